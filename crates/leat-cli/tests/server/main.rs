//! Runs real `leat server` processes, on SQLite and on PostgreSQL.

// Clippy does not count a test binary's helper functions as tests.
#![allow(clippy::unwrap_used)]

/// Makes two tests of each function that takes a `Team`, one for each database.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(crate::team::Team::on_sqlite()) })+
        }
        mod postgres {
            $(#[test] fn $test() { super::$test(crate::team::Team::on_postgres()) })+
        }
    };
}

mod api;
mod client;
mod coordinators;
mod failures;
mod jobs;
mod node;
mod races;
mod team;
mod tracked_runs;
