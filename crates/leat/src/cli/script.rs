//! From a script on the command line to a job with a name and a state folder.

use std::fmt::Display;
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, ValueEnum};

use super::subject::{Planned, Subject};
use super::whereabouts::{Whereabouts, default_state};
use crate::{Admin, Error, Job, Result, ResultFormat};

#[derive(Args)]
#[group(skip)]
#[command(group(ArgGroup::new("source").args(["script", "sql"]).required(true)))]
pub struct Source {
    /// The job's script
    #[arg(value_name = "JOB.sql")]
    pub script: Option<PathBuf>,
    /// The script itself
    #[arg(short = 'e', long = "execute", value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Option<String>,
    /// How to show the result of a SELECT [default: table on a terminal, else json]
    #[arg(long)]
    pub format: Option<Format>,
}

#[derive(Args)]
#[group(skip)]
#[command(group(ArgGroup::new("target").args(["script", "state"]).required(true).multiple(true)))]
pub struct Target {
    /// The job's script, to find its default state folder
    #[arg(value_name = "JOB.sql")]
    pub script: Option<PathBuf>,
    #[command(flatten)]
    pub whereabouts: Whereabouts,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

/// The jobs that the arguments name.
pub struct Scripts;

impl Subject<Source, Target> for Scripts {
    fn plan(&self, source: &Source) -> Result<Planned> {
        source.plan()
    }

    fn admin(&self, target: &Target) -> Result<Admin> {
        let plan = |script| Source { script: Some(script), sql: None, format: None }.plan();
        let planned = target.script.clone().map(plan).transpose();
        // Given the state, a script that no longer plans is no obstacle.
        let planned = if target.whereabouts.state.is_some() { planned.unwrap_or(None) } else { planned? };
        let own = planned.as_ref().and_then(|planned| planned.options.state.clone());
        let state = target.whereabouts.state("job", own)?;
        let state = state.ok_or_else(|| Error::invalid("the script writes no table, so it keeps no state"))?;
        // Only the job's own sinks can log in to publish its last commit.
        match planned {
            Some(planned) => planned.job.admin(&state),
            None => crate::admin(&state),
        }
    }
}

impl Source {
    fn plan(&self) -> Result<Planned> {
        let results = match self.format {
            Some(Format::Csv) => ResultFormat::Csv,
            Some(Format::Table) => ResultFormat::Table,
            None if std::io::stdout().is_terminal() => ResultFormat::Table,
            Some(Format::Json) | None => ResultFormat::Json,
        };
        let job = match &self.script {
            Some(path) => Job::from_sql(&read_script(path)?, &path.display().to_string(), results)?,
            None => Job::from_sql(self.sql.as_deref().unwrap_or_default(), "-e", results)?,
        };
        // A script without a file is known by what it writes, so that an edit does not make it another job.
        let stem =
            self.script.as_ref().and_then(|path| path.file_stem()).map(|stem| stem.to_string_lossy().into_owned());
        let mut options = job.options(stem.as_ref().or(job.written_tables().first()).map_or("query", String::as_str));
        options.state = (!job.written_tables().is_empty()).then(|| default_state(&options.name).into());
        Ok(Planned { job, options })
    }
}

fn read_script(path: &Path) -> Result<String> {
    let (unreadable, mut bytes) =
        (|cause: &dyn Display| Error::invalid(format!("cannot read {}: {cause}", path.display())), Vec::new());
    let start = File::open(path).map(|file| file.take(leat_sql::MAX_SCRIPT_BYTES as u64 + 1));
    start.and_then(|mut start| start.read_to_end(&mut bytes)).map_err(|error| unreadable(&error))?;
    leat_sql::check_size(bytes.len(), &path.display().to_string())?;
    String::from_utf8(bytes).map_err(|error| unreadable(&format_args!("it is not UTF-8: {error}")))
}
