//! Where runs keep their state, and what their records say.

use std::path::Path;

use leat::{Admin, RunStatus, RunSummary, State, Store};
use leat_coordinator::{DEFAULT_SESSION_TIMEOUT, connect};
use leat_core::{Context, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::folder::identity;
use crate::job::{Ending, Status};
use crate::urls::for_job;

/// The `--state` and `--coordinator` of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunLocation {
    pub state: String,
    pub coordinator: Option<String>,
}

impl RunLocation {
    /// The same place, whatever the working folder of whoever reads it.
    pub fn anchored(self) -> Result<Self> {
        if self.state.starts_with("s3://") {
            return Ok(self);
        }
        let folder = std::path::absolute(&self.state).map_err(|cause| Error::invalid(format!("`state`: {cause}")))?;
        Ok(Self { state: folder.display().to_string(), ..self })
    }

    pub fn admin(&self) -> Result<Admin> {
        let coordinator = self.coordinator.clone().filter(|url| !url.is_empty());
        let store = in_s3(&self.state, coordinator.as_deref())?.then(|| Store::s3(&self.state)).transpose()?;
        leat::admin(&State { folder: self.state.as_str().into(), store, coordinator })
    }

    /// The record of the run with this key, after cancelling it if `cancel` is set and it is not over.
    pub fn conclude(&self, key: &str, cancel: bool) -> Result<RunSummary> {
        let admin = self.admin()?;
        let run = admin.status()?.run;
        if run.key.as_deref() != Some(key) {
            return Err(Error::new(ErrorKind::Superseded, format!("run {} has taken its place", run.id)));
        }
        if cancel && !run.status.is_final() { Ok(admin.cancel()?.run) } else { Ok(run) }
    }
}

fn in_s3(state: &str, coordinator: Option<&str>) -> Result<bool> {
    match (state.starts_with("s3://"), coordinator) {
        (true, None) => Err(Error::invalid("state in S3 needs a --coordinator")),
        (is_in_s3, _) => Ok(is_in_s3),
    }
}

/// What a run's record means for its job, if the run is over or has failed.
pub fn ending_of(run: &RunSummary) -> Option<Ending> {
    match run.status {
        RunStatus::Running | RunStatus::Suspended => None,
        RunStatus::Finished => Some(Ending::succeeded()),
        RunStatus::Failed => Some(Ending::new(Status::Failed, run.reason.as_deref().unwrap_or("its run failed"))),
        RunStatus::Cancelled => Some(Ending::new(Status::Cancelled, "its run was cancelled")),
    }
}

/// Holds the state of a server's SQL jobs, each under its id.
#[derive(Clone)]
pub struct StateRoot {
    /// The same for two servers only if they see the same files. A folder's path would not show that.
    pub id: String,
    location: String,
    coordinator: Option<String>,
}

impl StateRoot {
    pub fn open(location: Option<&str>, coordinator: Option<&str>, data_folder: &Path) -> Result<Self> {
        let coordinator = coordinator.filter(|url| !url.is_empty());
        // A wrong URL or login is reported now. A coordinator that is merely away can come back before a job needs it.
        if let Some(Err(error)) = coordinator.map(|url| connect(&for_job(url, "probe"), DEFAULT_SESSION_TIMEOUT))
            && error.kind() == ErrorKind::Invalid
        {
            return Err(error).context(|| "--coordinator");
        }
        let coordinator = coordinator.map(str::to_owned);
        if let Some(bucket) = location
            && in_s3(bucket, coordinator.as_deref())?
        {
            Store::s3(bucket).context(|| "--state")?;
            let location = bucket.trim_end_matches('/').to_owned();
            return Ok(Self { id: location.clone(), location, coordinator });
        }
        let folder = location.map_or_else(|| Ok(data_folder.join("state")), std::path::absolute)?;
        std::fs::create_dir_all(&folder).context(|| folder.display())?;
        let location = folder.to_str().ok_or_else(|| Error::invalid("the state folder's path is not UTF-8"))?;
        Ok(Self { id: identity(&folder.join(".id"))?, location: location.to_owned(), coordinator })
    }

    pub fn of(&self, job: &str) -> RunLocation {
        let coordinator = self.coordinator.as_deref().map(|url| for_job(url, job));
        RunLocation { state: format!("{}/{job}", self.location), coordinator }
    }
}
