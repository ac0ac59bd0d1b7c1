//! Tracks runs whose workers somebody else starts, by their records at the coordinator. Every server can.

use std::collections::{HashMap, HashSet};

use leat::Admin;
use leat_core::{Error, Result};
use parking_lot::Mutex;

use super::{Executor, Progress};
use crate::job::{Definition, Ending, Record, Status};
use crate::state::ending_of;

#[derive(Default)]
pub struct RunExecutor {
    admins: Mutex<HashMap<String, Admin>>,
}

impl RunExecutor {
    pub const NAME: &str = "run";

    pub fn execution_id(run: &str) -> String {
        format!("{}:{run}", Self::NAME)
    }
}

fn progress(admin: &Admin, execution: &str) -> Result<Progress> {
    let run = admin.status()?.run;
    if RunExecutor::execution_id(&run.id) != execution {
        return Ok(Progress::Ended(Ending::new(Status::Cancelled, format!("run {} has superseded its run", run.id))));
    }
    Ok(ending_of(&run).map_or(Progress::Running, Progress::Ended))
}

impl Executor for RunExecutor {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn submit(&self, execution: &str, _: &Record, definition: Definition) -> Result<()> {
        let Definition::Run(location) = definition else { return Err(Error::corrupt("the job names no run")) };
        self.admins.lock().insert(execution.to_owned(), location.admin()?);
        Ok(())
    }

    fn status(&self, execution: &str) -> Result<Progress> {
        self.admins.lock().get(execution).map_or(Ok(Progress::Unknown), |admin| progress(admin, execution))
    }

    fn cancel(&self, execution: &str) -> Result<()> {
        match self.admins.lock().get(execution) {
            Some(admin) if matches!(progress(admin, execution)?, Progress::Running) => admin.cancel().map(drop),
            _ => Ok(()),
        }
    }

    fn retain(&self, executions: &HashSet<&str>) {
        self.admins.lock().retain(|id, _| executions.contains(id.as_str()));
    }
}
