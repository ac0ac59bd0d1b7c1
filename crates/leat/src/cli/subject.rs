//! What a command acts on.

use std::path::{Path, PathBuf};

use super::arguments::{NoSource, StateOnly};
use crate::{Admin, Job, Result, RunOptions, State};

pub struct Planned {
    pub job: Job,
    pub options: RunOptions,
}

/// Finds a job by the arguments `S`, and its run by the arguments `T`.
pub trait Subject<S, T> {
    fn plan(&self, source: &S) -> Result<Planned>;
    fn admin(&self, target: &T) -> Result<Admin>;
}

impl Subject<NoSource, StateOnly> for Job {
    fn plan(&self, _: &NoSource) -> Result<Planned> {
        let options = self.options("job");
        Ok(Planned { job: self.clone(), options: RunOptions { state: Some(own_state(&options)), ..options } })
    }

    fn admin(&self, target: &StateOnly) -> Result<Admin> {
        self.admin(&target.state.as_ref().map_or_else(|| own_state(&self.options("job")), State::from))
    }
}

fn own_state(options: &RunOptions) -> State {
    options.state.clone().unwrap_or_else(|| default_state(&options.name).into())
}

/// `.leat/NAME`, with whatever could lead out of that folder written as `%XX`.
pub fn default_state(name: &str) -> PathBuf {
    let escape = |(at, letter): (usize, char)| match letter {
        '/' | '\\' | '%' | '\0'..' ' => format!("%{:02X}", u32::from(letter)),
        '.' if at == 0 => "%2E".to_owned(),
        _ => letter.to_string(),
    };
    Path::new(".leat").join(name.char_indices().map(escape).collect::<String>())
}
