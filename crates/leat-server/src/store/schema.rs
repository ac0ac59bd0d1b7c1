//! The schema, as the migrations that build it. Its version also covers the JSON in the rows.

use leat_core::{Error, Result};

use super::database::Database;

/// The schema's version is the number of these that have been applied. One that is released never changes.
pub const MIGRATIONS: &[&str] = &["
    CREATE TABLE leat_server_jobs (
        sequence BIGINT PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        executor TEXT NOT NULL,
        version BIGINT NOT NULL,
        status TEXT NOT NULL,
        session TEXT,
        execution TEXT,
        state_root TEXT,
        finished_at BIGINT,
        record TEXT NOT NULL,
        definition TEXT NOT NULL
    );
    CREATE INDEX leat_server_jobs_by_status ON leat_server_jobs (status, sequence, executor);
    CREATE INDEX leat_server_jobs_by_end ON leat_server_jobs (finished_at);
    CREATE TABLE leat_server_logs (
        job TEXT NOT NULL,
        start BIGINT NOT NULL,
        stop BIGINT NOT NULL,
        text TEXT NOT NULL,
        PRIMARY KEY (job, start)
    );
    CREATE TABLE leat_server_reports (job TEXT PRIMARY KEY, report TEXT NOT NULL);
    CREATE TABLE leat_server_templates (name TEXT PRIMARY KEY, template TEXT NOT NULL);
    CREATE TABLE leat_server_leases (
        server TEXT PRIMARY KEY,
        session TEXT NOT NULL,
        expires_at BIGINT NOT NULL,
        peer TEXT NOT NULL
    )"];

pub fn migrate(database: &Database, migrations: &[&str]) -> Result<()> {
    let transaction = |sql: &str| database.batch(&format!("{}; {sql}; COMMIT", database.dialect().begin_migration));
    let version = || -> Result<usize> {
        let count = database.find("SELECT COUNT(*) FROM leat_server_migrations", &[], |row| row.integer(0))?;
        usize::try_from(count.unwrap_or(0)).map_err(Error::corrupt)
    };
    transaction("CREATE TABLE IF NOT EXISTS leat_server_migrations (version BIGINT PRIMARY KEY)")?;
    loop {
        let found = version()?;
        if found > migrations.len() {
            let known = migrations.len();
            return Err(Error::corrupt(format!(
                "the database has schema version {found}, and this leat knows versions up to {known}; upgrade leat"
            )));
        }
        let Some(next) = migrations.get(found) else { return Ok(()) };
        // Of servers that start together, all but one fail on the version's key.
        let applied = transaction(&format!("INSERT INTO leat_server_migrations VALUES ({}); {next}", found + 1));
        if applied.is_err() && version()? == found {
            return applied;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Address;

    #[test]
    fn a_migration_keeps_rows_and_is_all_or_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let database = Database::new(Address::Sqlite(folder.path().join("db")), runtime.handle().clone());
        let first = "CREATE TABLE t (a BIGINT); INSERT INTO t VALUES (3)";
        let second = "ALTER TABLE t ADD COLUMN b BIGINT DEFAULT 4";
        migrate(&database, &[first]).unwrap();
        migrate(&database, &[first, &format!("{second}; NONSENSE")]).unwrap_err();
        migrate(&database, &[first, second]).unwrap();
        assert_eq!(database.find("SELECT SUM(a + b) FROM t", &[], |row| row.integer(0)).unwrap(), Some(7));
        let refusal = migrate(&database, &[first]).unwrap_err().to_string();
        assert!(refusal.contains("schema version 2"), "{refusal}");
    }
}
