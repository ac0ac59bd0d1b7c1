//! Where runs keep their state, and what their records say.

use std::path::Path;

use leat::{Admin, RunStatus, RunSummary};
use leat_core::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::folder::identity;
use crate::job::{Ending, Status};

/// The `--state` and `--coordinator` of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunLocation {
    pub state: String,
    pub coordinator: Option<String>,
}

impl RunLocation {
    pub fn admin(&self) -> Result<Admin> {
        if self.coordinator.is_some() {
            return Err(Error::invalid("only the embedded coordinator is supported"));
        }
        leat::admin(&self.state.as_str().into())
    }

    /// The run's record, after cancelling it if `cancel` is set and it is not over.
    pub fn conclude(&self, cancel: bool) -> Result<RunSummary> {
        let admin = self.admin()?;
        let run = admin.status()?.run;
        if cancel && !run.status.is_final() { Ok(admin.cancel()?.run) } else { Ok(run) }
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
    coordinator: Option<Url>,
}

impl StateRoot {
    pub fn open(location: Option<&str>, coordinator: Option<&str>, data_folder: &Path) -> Result<Self> {
        let unreadable = |cause| Error::invalid(format!("the coordinator's URL: {cause}"));
        let coordinator = coordinator.map(Url::parse).transpose().map_err(unreadable)?;
        if let Some(bucket) = location.filter(|location| location.starts_with("s3://")) {
            if coordinator.is_none() {
                return Err(Error::invalid("state in S3 needs a --coordinator"));
            }
            let location = bucket.trim_end_matches('/').to_owned();
            return Ok(Self { id: location.clone(), location, coordinator });
        }
        let folder = location.map_or_else(|| Ok(data_folder.join("state")), std::path::absolute)?;
        std::fs::create_dir_all(&folder).context(|| folder.display())?;
        let location = folder.to_str().ok_or_else(|| Error::invalid("the state folder's path is not UTF-8"))?;
        Ok(Self { id: identity(&folder.join(".id"))?, location: location.to_owned(), coordinator })
    }

    pub fn is_in_s3(&self) -> bool {
        self.location.starts_with("s3://")
    }

    pub fn of(&self, job: &str) -> RunLocation {
        let coordinator = self.coordinator.clone().map(|mut url| {
            url.set_path(&format!("{}/{job}", url.path().trim_end_matches('/')));
            url.into()
        });
        RunLocation { state: format!("{}/{job}", self.location), coordinator }
    }
}

/// A URL that is fit to show.
pub fn without_password(url: &str) -> String {
    let Ok(mut url) = Url::parse(url) else { return "(a URL that cannot be shown)".to_owned() };
    url.set_password(None).ok();
    let kept: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| !name.contains("password")).collect();
    url.set_query(None);
    if !kept.is_empty() {
        url.query_pairs_mut().extend_pairs(kept);
    }
    url.into()
}
