//! The SQL that writes.
//!
//! Each is sent as one message of the simple protocol, which the server runs as one transaction once it has all of
//! it. So a client that freezes, at whatever byte, holds no lock. That protocol has no parameters: the job's name and
//! the memberships' are of letters, digits and `-_.%@`, and all other text goes in Base64.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Write;
use crate::remote::{Roll, Step};

/// When a membership ends. Nobody could renew while the server was down, so its start counts as a renewal.
pub(super) const EXPIRY: &str = "(greatest(renewed, pg_postmaster_start_time()) + timeout)";

/// A commit must be durable, and each statement must see what was committed while the one before it waited.
pub(super) fn settings(job: &str, timeout: Duration) -> String {
    format!(
        "SET default_transaction_isolation = 'read committed';
         SET statement_timeout = {};
         SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
         LISTEN \"leat_{job}\"",
        timeout.as_millis()
    )
}

/// Gives a row with the version, or none for a conflict.
pub(super) fn swap(job: &str, steps: &[Step<'_>]) -> String {
    let rows: Vec<_> = steps.iter().map(row).collect();
    let step = format!("step (key, expected, value, deletes) AS (VALUES {})", rows.join(","));
    let as_expected = format!(
        "NOT EXISTS (SELECT FROM step WHERE expected IS DISTINCT FROM
            (SELECT version FROM leat_coordinator_records WHERE job = '{job}' AND key = step.key))"
    );
    if steps.iter().all(|step| *step.write == Write::Keep) {
        return format!("WITH {step} SELECT 0 WHERE {as_expected}");
    }
    // The clock keeps up with the time, so that no version returns even if the database is restored from a backup.
    format!(
        "INSERT INTO leat_coordinator_jobs AS known VALUES ('{job}', extract(epoch FROM now()) * 1000000)
            ON CONFLICT (job) DO UPDATE SET clock = greatest(known.clock + 1, excluded.clock);
         WITH {step},
         swap AS (SELECT clock FROM leat_coordinator_jobs WHERE job = '{job}' AND {as_expected}),
         put AS (
            INSERT INTO leat_coordinator_records SELECT '{job}', key, clock, value FROM step, swap WHERE value IS NOT NULL
            ON CONFLICT (job, key) DO UPDATE SET version = excluded.version, value = excluded.value),
         deleted AS (
            DELETE FROM leat_coordinator_records
            WHERE job = '{job}' AND key IN (SELECT key FROM step, swap WHERE deletes))
         SELECT clock, pg_notify('leat_{job}', '') FROM swap"
    )
}

fn row(Step { key, expected, write }: &Step<'_>) -> String {
    let bytes = |text: &str| format!("decode('{}', 'base64')", BASE64_STANDARD.encode(text));
    let expected = expected.map_or("NULL".to_owned(), |version| format!("'{version}'"));
    let value = if let Write::Put(value) = write { bytes(value) } else { "NULL::bytea".to_owned() };
    format!("({}, {expected}::bigint, {value}, {})", bytes(key), **write == Write::Delete)
}

/// Renews and removes memberships, those of others that have expired too. The last row has the milliseconds to the
/// next expiry, and a text that changes whenever a record or a membership does.
pub(super) fn beat(job: &str, roll: &Roll, timeout: Duration) -> String {
    let [present, left] = [&roll.present, &roll.left].map(|names| {
        let names: Vec<_> = names.iter().map(|name| format!("'{name}'")).collect();
        format!("ARRAY[{}]::text[]", names.join(","))
    });
    let timeout_ms = timeout.as_millis();
    // Others are told of a renewal only if the membership was not live before it.
    // A renewal that a crash loses is made up for by the restart. Skipping locked rows rules out a deadlock.
    format!(
        "SET LOCAL synchronous_commit = off;
         WITH kept AS (
            INSERT INTO leat_coordinator_members
            SELECT '{job}', unnest({present}), clock_timestamp(), '{timeout_ms} ms'
            ON CONFLICT (job, name) DO UPDATE SET renewed = excluded.renewed
            RETURNING name)
         SELECT pg_notify('leat_{job}', '') FROM kept WHERE name NOT IN (
            SELECT name FROM leat_coordinator_members WHERE job = '{job}' AND {EXPIRY} > clock_timestamp());
         WITH ended AS (
            DELETE FROM leat_coordinator_members WHERE job = '{job}' AND name IN (
                SELECT name FROM leat_coordinator_members
                WHERE job = '{job}' AND (name = ANY({left}) OR {EXPIRY} <= clock_timestamp()) FOR UPDATE SKIP LOCKED)
            RETURNING name)
         SELECT pg_notify('leat_{job}', '') FROM ended;
         SELECT ceil(extract(epoch FROM min({EXPIRY}) - clock_timestamp()) * 1000)::bigint,
            concat((SELECT clock FROM leat_coordinator_jobs WHERE job = '{job}'), ' ', sum(hashtext(name)))
         FROM leat_coordinator_members WHERE job = '{job}'"
    )
}
