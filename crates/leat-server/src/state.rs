//! Where runs keep their state, and what their records say.

use std::path::Path;

use leat::{Admin, RunStatus, RunSummary, State, Store};
use leat_coordinator::{DEFAULT_SESSION_TIMEOUT, connect};
use leat_core::{Context, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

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

/// A URL up to its `?`, and its parameters. The `url` crate does not read a list of hosts.
fn split_parameters(url: &str) -> (&str, impl Iterator<Item = &str>) {
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    (place, query.split('&').filter(|parameter| !parameter.is_empty()))
}

fn join_parameters<'a>(place: &str, parameters: impl Iterator<Item = &'a str>) -> String {
    format!("{place}?{}", parameters.collect::<Vec<_>>().join("&")).trim_end_matches('?').to_owned()
}

/// One job's own part of a coordinator: a child of ZooKeeper's path, or a `job` in PostgreSQL.
fn for_job(coordinator: &str, job: &str) -> String {
    let (place, parameters) = split_parameters(coordinator);
    if place.starts_with("zk://") {
        return join_parameters(&format!("{}/{job}", place.trim_end_matches('/')), parameters);
    }
    let own = format!("job={job}");
    join_parameters(place, parameters.filter(|parameter| !parameter.starts_with("job=")).chain([own.as_str()]))
}

/// A URL that is fit to show.
pub fn without_password(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let (place, parameters) = split_parameters(rest.rsplit_once('@').map_or(rest, |(_, rest)| rest));
    join_parameters(&format!("{scheme}://{place}"), parameters.filter(|parameter| !parameter.starts_with("password=")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_has_its_own_part_of_the_coordinator() {
        assert_eq!(for_job("zk://u:p@a:1,b:2", "7"), "zk://u:p@a:1,b:2/7");
        assert_eq!(for_job("zk://a/leat/?sslmode=disable", "7"), "zk://a/leat/7?sslmode=disable");
        assert_eq!(for_job("postgres://a,b/leat", "7"), "postgres://a,b/leat?job=7");
        assert_eq!(for_job("postgres://a/leat?job=x&user=u", "7"), "postgres://a/leat?user=u&job=7");
    }

    #[test]
    fn no_password_is_shown() {
        assert_eq!(without_password("postgres://u:p@ss@a:1,b/leat?job=x"), "postgres://a:1,b/leat?job=x");
        assert_eq!(without_password("postgres://a/leat?password=p"), "postgres://a/leat");
    }
}
