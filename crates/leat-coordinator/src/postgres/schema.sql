-- Workers that start together take turns. The number spells "leat".
SELECT pg_advisory_xact_lock(1818583412);

CREATE TABLE IF NOT EXISTS leat_coordinator_format (version integer PRIMARY KEY);
INSERT INTO leat_coordinator_format VALUES (1) ON CONFLICT DO NOTHING;

-- A swap locks its job's row, and takes its version from the clock there.
CREATE TABLE IF NOT EXISTS leat_coordinator_jobs (job text PRIMARY KEY, clock bigint NOT NULL);

-- Keys and values are UTF-8, kept as bytes so that the database's encoding and collation do not matter.
CREATE TABLE IF NOT EXISTS leat_coordinator_records (
    job text,
    key bytea,
    version bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (job, key)
);

CREATE TABLE IF NOT EXISTS leat_coordinator_members (
    job text,
    name text,
    renewed timestamptz NOT NULL,
    timeout interval NOT NULL,
    PRIMARY KEY (job, name)
);
