//! The options of `leat server`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use leat_core::text::parse_duration;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:7420";
pub const DEFAULT_DATA_DIR: &str = ".leat/.server";
/// In the data folder.
pub const TOKEN_FILE: &str = "token";

/// What every child gets of the server's environment.
const ALWAYS_PASSED: [&str; 7] = ["HOME", "LANG", "LC_ALL", "PATH", "SSL_CERT_DIR", "SSL_CERT_FILE", "TZ"];
const NEVER_PASSED: [&str; 5] = ["LEAT_COORDINATOR", "LEAT_DB", "LEAT_TOKEN", "LEAT_ZOOKEEPER_PASSWORD", "PGPASSWORD"];

/// The options of `leat server`.
#[derive(clap::Args)]
pub struct Settings {
    /// The database that servers share: sqlite://FILE or postgres://… [default: jobs.db in the data folder]
    #[arg(long, value_name = "URL", env = "LEAT_DB", hide_env_values = true)]
    pub(crate) db: Option<String>,
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_LISTEN)]
    pub(crate) listen: SocketAddr,
    /// This server's own folder, for its id, its token and its jobs' staging folders
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    pub(crate) data_dir: PathBuf,
    /// Where SQL jobs keep their state. Servers that share it adopt each other's jobs [default: in the data folder]
    #[arg(long, value_name = "DIR|s3://…")]
    pub(crate) state: Option<String>,
    /// The coordinator of SQL jobs: zk://… or postgres://… [default: SQLite in each job's state folder]
    #[arg(long, value_name = "URL", env = "LEAT_COORDINATOR", hide_env_values = true)]
    pub(crate) coordinator: Option<String>,
    /// How many jobs this server runs at once. With 0 it only serves the API
    #[arg(long, value_name = "N", default_value_t = 16)]
    pub(crate) max_running_jobs: u32,
    /// How many jobs may wait, over all servers
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) max_queued_jobs: u32,
    /// How long this server may be silent before the others take its jobs
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = lease)]
    pub(crate) lease: Duration,
    /// The time between SIGTERM and SIGKILL
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = span)]
    pub(crate) cancel_grace: Duration,
    /// How long a finished job, its logs and its staging folder are kept
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = span)]
    pub(crate) keep: Duration,
    /// How much is kept of the end of each attempt's log
    #[arg(long, value_name = "SIZE", default_value = "4MiB", value_parser = size)]
    pub(crate) max_log_size: usize,
    /// The memory budget of each SQL job [default: that of `leat run`]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub(crate) job_memory: Option<usize>,
    /// An environment variable that jobs may see, and scripts may read as ${NAME}
    #[arg(long, value_name = "NAME", value_parser = passable, value_delimiter = ',')]
    pub(crate) pass_env: Vec<String>,
}

impl Settings {
    /// The allow-listed variables that are set.
    pub(crate) fn job_environment(&self) -> BTreeMap<String, OsString> {
        let names = ALWAYS_PASSED.into_iter().chain(self.pass_env.iter().map(String::as_str));
        names.filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?))).collect()
    }
}

fn span(text: &str) -> Result<Duration, String> {
    let span = parse_duration(text).map_err(|error| error.to_string())?;
    if span <= Duration::from_hours(24 * 36_500) { Ok(span) } else { Err("it must be at most 36500 d".to_owned()) }
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = span(text)?;
    if lease >= Duration::from_secs(1) { Ok(lease) } else { Err("it must be at least 1 s".to_owned()) }
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<bytesize::ByteSize>()?.as_u64();
    usize::try_from(bytes).ok().filter(|&bytes| bytes >= 1024).ok_or_else(|| "it must be at least 1KiB".to_owned())
}

fn passable(name: &str) -> Result<String, String> {
    if name.is_empty() || name.contains('=') {
        Err("give only the variable's name".to_owned())
    } else if NEVER_PASSED.contains(&name) {
        Err("it is the server's own secret".to_owned())
    } else {
        Ok(name.to_owned())
    }
}
