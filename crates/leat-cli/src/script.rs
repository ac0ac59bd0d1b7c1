//! From a script on the command line to a job with a name and a state folder.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use leat::{Error, Job, Result, ResultFormat, RunOptions, State};

use crate::arguments::{Format, Source, Target};

pub struct Planned {
    pub job: Job,
    pub options: RunOptions,
}

impl Source {
    pub fn plan(&self, format: Option<Format>) -> Result<Planned> {
        let results = match format {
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
    pub fn state(&self) -> Result<State> {
        if let Some(state) = &self.state {
            return Ok(state.into());
        }
        let planned = Source { script: self.script.clone(), sql: None }.plan(None)?;
        planned.options.state.ok_or_else(|| Error::invalid("the script writes no table, so it keeps no state"))
    }
}

/// `.leat/NAME`, with whatever could lead out of that folder written as `%XX`.
fn default_state(name: &str) -> PathBuf {
    let escape = |(at, letter): (usize, char)| match letter {
        '/' | '\\' | '%' | '\0'..' ' => format!("%{:02X}", u32::from(letter)),
        '.' if at == 0 => "%2E".to_owned(),
        _ => letter.to_string(),
    };
    Path::new(".leat").join(name.char_indices().map(escape).collect::<String>())
}
