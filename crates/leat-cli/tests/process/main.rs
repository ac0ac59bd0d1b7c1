//! Runs the `leat` binary as its users do: real processes, files and signals.

// Clippy does not count a test binary's helper functions as tests.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod cluster;
mod commands;
mod crashes;
mod damage;
mod endings;
mod examples;
mod file_forms;
mod file_limits;
mod following;
mod full_disk;
mod harness;
mod inference;
mod kafka;
mod limits;
mod manual;
mod packed_files;
mod runs;
mod s3;
mod side_inputs;
mod spilling;
mod standard_input;
mod stopping;
mod terminal;
mod time;
mod updates;
mod upgrades;
mod workers;
mod workload;
mod zones;
