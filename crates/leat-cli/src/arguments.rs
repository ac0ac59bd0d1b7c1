//! The command line.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// Runs SQL jobs over streams and files, exactly once.
#[derive(Parser)]
#[command(
    name = "leat",
    version,
    after_help = "Exit status: 0 finished, caught up or suspended; 1 the job failed; 2 a wrong call or script."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a job to its end, or until it is stopped
    Run(Run),
    /// Show a job's stages, the state that each keeps, and what an upgrade would keep
    Explain {
        #[command(flatten)]
        source: Source,
        /// The state folder of the run to compare it with [default: .leat/JOB, if it exists]
        #[arg(long, value_name = "DIR")]
        state: Option<PathBuf>,
    },
    /// Show where a run stands
    Status {
        #[command(flatten)]
        target: Target,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// List the rows that a run set aside, with their reasons
    Rejects {
        #[command(flatten)]
        target: Target,
        /// Print a JSON object for each row
        #[arg(long)]
        json: bool,
    },
    /// Commit and stop, keeping windows open
    Suspend(Target),
    /// End the input now, emit all windows, and finish
    Drain(Target),
    /// Stop a run for good, at its last commit
    Cancel(Target),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Source {
    /// The job's script
    #[arg(value_name = "JOB.sql")]
    pub script: Option<PathBuf>,
    /// The script itself
    #[arg(short = 'e', long = "execute", value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Option<String>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub source: Source,
    /// The folder for durable state [default: .leat/JOB; none if the script writes no table]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// The folder for this worker's disposable copy of state [default: `local` in the state folder]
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
    /// How to show the result of a SELECT [default: table on a terminal, else json]
    #[arg(long)]
    pub format: Option<Format>,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub struct Target {
    /// The job's script, to find its default state folder
    #[arg(value_name = "JOB.sql")]
    pub script: Option<PathBuf>,
    /// The job's state folder
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = leat::text::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    if allowed.contains(&interval) { Ok(interval) } else { Err("it must be from 1 ms to 24 h".to_owned()) }
}

fn budget(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<bytesize::ByteSize>()?.as_u64();
    usize::try_from(bytes).ok().filter(|&bytes| bytes >= 1 << 20).ok_or_else(|| "it must be at least 1MiB".to_owned())
}
