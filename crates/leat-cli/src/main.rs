//! The `leat` command.

mod arguments;
mod report;
mod run;
mod script;
mod signals;
mod steer;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use leat::{ErrorKind, Request, Result};

use arguments::{Arguments, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match dispatch(Arguments::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.kind() == ErrorKind::OutputClosed => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(&format!("error: {error}"));
            ExitCode::from(if error.kind() == ErrorKind::Invalid { 2 } else { 1 })
        }
    }
}

fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Explain { source, state } => steer::explain(&source, state),
        Command::Status { target, json } => steer::status(&target, json),
        Command::Rejects { target, json } => steer::rejects(&target, json),
        Command::Suspend(target) => steer::ask(&target, Request::Suspend),
        Command::Drain(target) => steer::ask(&target, Request::Drain),
        Command::Cancel(target) => steer::cancel(&target),
    }
}
