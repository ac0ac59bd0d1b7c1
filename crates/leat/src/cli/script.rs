//! From a script on the command line to a job with a name and a state folder.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum};

use super::subject::{Planned, Subject, default_state};
use crate::{Admin, Error, Job, Result, ResultFormat, State};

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
#[group(required = true, multiple = true)]
pub struct Target {
    /// The job's script, to find its default state folder
    #[arg(value_name = "JOB.sql")]
    pub script: Option<PathBuf>,
    /// The job's state folder
    #[arg(long, value_name = "DIR", value_parser = super::arguments::state_folder())]
    pub state: Option<PathBuf>,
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
        crate::admin(&target.state()?)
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
            Some(path) => {
                let unreadable = |error| Error::invalid(format!("cannot read {}: {error}", path.display()));
                Job::from_sql(
                    &std::fs::read_to_string(path).map_err(unreadable)?,
                    &path.display().to_string(),
                    results,
                )?
            }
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

impl Target {
    fn state(&self) -> Result<State> {
        if let Some(state) = &self.state {
            return Ok(state.into());
        }
        let planned = Source { script: self.script.clone(), sql: None, format: None }.plan()?;
        planned.options.state.ok_or_else(|| Error::invalid("the script writes no table, so it keeps no state"))
    }
}
