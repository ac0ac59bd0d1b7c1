//! The `leat` command, and its flags and subcommands for a job that is written in Rust.

mod arguments;
#[cfg(feature = "sql")]
mod help;
mod report;
mod run;
#[cfg(feature = "sql")]
mod script;
mod signals;
mod steer;
mod subject;
mod terminal;
mod watch;
mod whereabouts;

use std::process::ExitCode;

use clap::{Args, Parser};

use crate::{ErrorKind, Job, Request, Result};
use arguments::{Arguments, Command, NoSource};
use subject::Subject;

/// Runs the `leat` command with this process's arguments.
///
/// While a job runs with `--memory`, `trim` is called ten times a second, so that the allocator
/// can give back what spills have freed.
#[cfg(feature = "sql")]
pub fn main(trim: fn()) -> ExitCode {
    exit(dispatch(&script::Scripts, Arguments::parse().command, trim))
}

/// Like [`main`], with the subcommands `C` added, which `run` carries out.
#[cfg(feature = "sql")]
pub fn main_with<C: clap::Subcommand>(trim: fn(), run: fn(C) -> Result<()>) -> ExitCode {
    use clap::{CommandFactory, FromArgMatches};

    type Own = Arguments<script::Source, script::Target>;
    let own = Own::command();
    let about = own.get_about().cloned().unwrap_or_default();
    let leat = help::extend(C::augment_subcommands(own).about(about));
    let matches = leat.clone().get_matches();
    let result = if let Some(arguments) = matches.subcommand_matches(help::COMPLETIONS) {
        Ok(help::print_completions(leat, arguments))
    } else if matches.subcommand_name().is_some_and(C::has_subcommand) {
        C::from_arg_matches(&matches).map(run)
    } else {
        Own::from_arg_matches(&matches).map(|arguments| dispatch(&script::Scripts, arguments.command, trim))
    };
    exit(result.unwrap_or_else(|error| error.exit()))
}

impl Job {
    /// Takes over the process's arguments and signals, and does to this job what `leat` would do
    /// to a script: `run`, `explain`, `status`, `rejects`, `suspend`, `drain` or `cancel`.
    ///
    /// The job's own options are the flags' defaults. Its state is in `.leat/NAME` unless it has a folder.
    pub fn main(self) -> ExitCode {
        exit(dispatch(&self, Arguments::<NoSource, whereabouts::Whereabouts>::parse().command, || ()))
    }
}

fn exit(result: Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.kind() == ErrorKind::OutputClosed => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(&format!("error: {error}"));
            ExitCode::from(if error.kind() == ErrorKind::Invalid { 2 } else { 1 })
        }
    }
}

fn dispatch<S: Args, T: Args>(subject: &impl Subject<S, T>, command: Command<S, T>, trim: fn()) -> Result<()> {
    match command {
        Command::Run(arguments) => run::run(|| subject.plan(&arguments.source), &arguments, trim),
        Command::Explain { source, whereabouts } => steer::explain(subject.plan(&source)?, &whereabouts),
        Command::Status { target, json } => steer::status(&subject.admin(&target)?, json),
        Command::Rejects { target, json } => steer::rejects(&subject.admin(&target)?, json),
        Command::Suspend(target) => steer::ask(&subject.admin(&target)?, Request::Suspend),
        Command::Drain(target) => steer::ask(&subject.admin(&target)?, Request::Drain),
        Command::Cancel(target) => steer::cancel(&subject.admin(&target)?),
    }
}
