//! The command line.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use super::whereabouts::Whereabouts;

/// Runs jobs over streams and files, exactly once.
#[derive(Parser)]
#[command(
    name = "leat",
    version,
    after_help = "Exit status: 0 finished, caught up or suspended; 1 the job failed; 2 a wrong call or script."
)]
pub struct Arguments<S: Args, T: Args> {
    #[command(subcommand)]
    pub command: Command<S, T>,
}

#[derive(Subcommand)]
pub enum Command<S: Args, T: Args> {
    /// Run a job to its end, or until it is stopped
    Run(Box<Run<S>>),
    /// Show a job's stages, the state that each keeps, and what an upgrade would keep
    Explain {
        #[command(flatten)]
        source: S,
        #[command(flatten)]
        whereabouts: Whereabouts,
    },
    /// Show where a run stands
    Status {
        #[command(flatten)]
        target: T,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// List the rows that a run set aside, with their reasons
    Rejects {
        #[command(flatten)]
        target: T,
        /// Print a JSON object for each row
        #[arg(long)]
        json: bool,
    },
    /// Commit and stop, keeping windows open
    Suspend(T),
    /// End the input now, emit all windows, and finish
    Drain(T),
    /// Stop a run for good, at its last commit
    Cancel(T),
}

#[derive(Args)]
pub struct Run<S: Args> {
    #[command(flatten)]
    pub source: S,
    #[command(flatten)]
    pub whereabouts: Whereabouts,
    /// The folder for this worker's disposable copy of state, and its identity [default: `local` in the state folder; with a coordinator, .leat/JOB/local]
    #[arg(long, value_name = "DIR")]
    pub local_dir: Option<PathBuf>,
    /// The budget for state, caches and queues, such as 2GiB [default: half of the machine's or container's]
    #[arg(long, value_name = "SIZE", value_parser = budget)]
    pub memory: Option<usize>,
    /// Start, or go on with, the run of this name
    #[arg(long = "run", value_name = "KEY")]
    pub key: Option<String>,
    /// Start again from the beginning
    #[arg(long, conflicts_with_all = ["key", "upgrade"])]
    pub new_run: bool,
    /// Let a changed job take over the run's positions and state
    #[arg(long)]
    pub upgrade: bool,
    /// Let the upgrade lose this state, named as `leat explain` names it
    #[arg(long = "drop-state", value_name = "NAME", requires = "upgrade")]
    pub drop_states: Vec<String>,
    /// Read what is there now, commit, and exit with windows open
    #[arg(long)]
    pub catch_up: bool,
    /// The number of threads that process rows [default: all cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZero<u16>>,
    /// The time between commits [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    pub commit_interval: Option<Duration>,
    /// The longest time between snapshots of state that is changing [default: 1min]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    pub snapshot_interval: Option<Duration>,
    /// How many other workers keep a warm copy of each task, if there are that many [default: 1]
    #[arg(long, value_name = "N")]
    pub standbys: Option<u8>,
    /// This worker's rack; a task's copies are kept in different ones
    #[arg(long, value_name = "NAME")]
    pub rack: Option<String>,
    /// How long this worker may be silent before others take its tasks [default: 6s]
    #[arg(long, value_name = "TIME", value_parser = session)]
    pub session_timeout: Option<Duration>,
    #[command(flatten)]
    pub watch: super::watch::Watch,
}

/// A Rust job needs no argument to be found.
#[derive(Args)]
pub struct NoSource {}

fn interval(text: &str) -> Result<Duration, String> {
    duration(text, Duration::from_millis(1)..=Duration::from_secs(24 * 3600), "1 ms to 24 h")
}

fn session(text: &str) -> Result<Duration, String> {
    duration(text, Duration::from_millis(500)..=Duration::from_secs(600), "500 ms to 10 min")
}

fn duration(text: &str, allowed: RangeInclusive<Duration>, in_words: &str) -> Result<Duration, String> {
    let duration = crate::text::parse_duration(text).map_err(|error| error.to_string())?;
    if allowed.contains(&duration) { Ok(duration) } else { Err(format!("it must be from {in_words}")) }
}

fn budget(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<bytesize::ByteSize>()?.as_u64();
    usize::try_from(bytes).ok().filter(|&bytes| bytes >= 1 << 20).ok_or_else(|| "it must be at least 1MiB".to_owned())
}
