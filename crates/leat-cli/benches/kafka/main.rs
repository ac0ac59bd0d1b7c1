//! `cargo bench -p leat-cli --bench kafka [-- cpu | latency]`. Each checks its answer, and fails if it misses its target.
//!
//! The broker is the tests' own, unless `LEAT_TEST_KAFKA` names another.

#![allow(clippy::unwrap_used)]

mod cpu;
mod latency;

use std::process::{Command, ExitCode};

use leat_testbed::kafka::Kafka;
use tempfile::TempDir;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let is_met = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => cpu::run(&Kafka::start()) & latency::run(&Kafka::start()),
        ["cpu"] => cpu::run(&Kafka::start()),
        ["latency"] => latency::run(&Kafka::start()),
        [cpu::BARE_LOOP, topic] => cpu::bare_loop(&Kafka::start(), topic),
        _ => panic!("the benchmarks are `cpu` and `latency`"),
    };
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// `leat run`, with its state in a new folder on the disk of the target folder.
fn leat(script: &str) -> (Command, TempDir) {
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_leat"));
    command.args(["run", "-e", script]).current_dir(&folder);
    (command, folder)
}
