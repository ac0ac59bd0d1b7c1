//! What a command acts on.

use super::arguments::NoSource;
use super::whereabouts::{Whereabouts, default_state};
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

impl Subject<NoSource, Whereabouts> for Job {
    fn plan(&self, _: &NoSource) -> Result<Planned> {
        let options = self.options("job");
        Ok(Planned { job: self.clone(), options: RunOptions { state: Some(own_state(&options)), ..options } })
    }

    fn admin(&self, target: &Whereabouts) -> Result<Admin> {
        let options = self.options("job");
        let own = own_state(&options);
        self.admin(&target.state(&options.name, Some(own.clone()))?.unwrap_or(own))
    }
}

/// A Rust job always keeps state.
fn own_state(options: &RunOptions) -> State {
    options.state.clone().unwrap_or_else(|| default_state(&options.name).into())
}
