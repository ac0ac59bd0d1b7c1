//! A job's records at the coordinator, and its state location.
//!
//! ```text
//! binding          the id that the state location holds too
//! run/current      the current run
//! run/log/LOG      a log's head, and where the run stood at its last change
//! retired/KEY      a key whose run was superseded
//! ```

use leat_coordinator::{Change, Coordinator, DEFAULT_SESSION_TIMEOUT, Record, Sqlite, Version, Write};
use leat_core::{Context, Error, Result};
use leat_protocol::{Head, Run};
use leat_state::log::{Binding, Location, Store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::snapshots::RestorePoints;
use super::{State, new_id};
use crate::Totals;

const FORMAT: u32 = 1;
const CURRENT: &str = "run/current";

pub(super) struct Ledger {
    pub coordinator: Box<dyn Coordinator>,
    pub location: Location,
    pub binding: Binding,
}

/// Every record is JSON in this envelope.
#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    value: T,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Log {
    pub head: Head,
    pub has_rejects: bool,
    pub standing: Standing,
}

/// What each of a run's logs takes over from the one before.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    pub progress: Progress,
    pub commits: u64,
    pub points: RestorePoints,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    pub totals: Totals,
    pub tasks: Vec<TaskProgress>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TaskProgress {
    pub id: String,
    pub state: String,
    pub watermark: i64,
    pub waiting_for: Option<String>,
}

/// The run and all logs, as of one moment.
pub(super) struct View {
    pub run: Option<Run>,
    run_version: Option<Version>,
    /// In the order in which they were opened.
    pub logs: Vec<(Log, Version)>,
}

fn decode<T: DeserializeOwned>(record: &Record) -> Result<T> {
    let unreadable =
        |cause: String| Error::corrupt(format!("the coordinator's record {} is unreadable: {cause}", record.key));
    let envelope: Envelope<serde_json::Value> =
        serde_json::from_str(&record.value).map_err(|error| unreadable(error.to_string()))?;
    if envelope.format != FORMAT {
        return Err(unreadable(format!(
            "it has format version {}, and this leat reads version {FORMAT}",
            envelope.format
        )));
    }
    serde_json::from_value(envelope.value).map_err(|error| unreadable(error.to_string()))
}

fn write(key: String, expected: Option<Version>, value: &impl Serialize) -> Result<Change> {
    Ok(Change {
        key,
        expected,
        write: Write::Put(serde_json::to_string(&Envelope { format: FORMAT, value }).map_err(Error::internal)?),
    })
}

impl Log {
    pub fn write(&self, expected: Option<Version>) -> Result<Change> {
        write(self.key(), expected, self)
    }

    pub fn key(&self) -> String {
        format!("run/log/{}", self.head.log)
    }
}

impl View {
    /// The current run's logs.
    pub fn own_logs(&self) -> impl DoubleEndedIterator<Item = &Log> {
        self.logs.iter().map(|(log, _)| log).filter(|log| self.run.as_ref().is_some_and(|run| run.id == log.head.run))
    }

    /// Where the current run stands.
    pub fn standing(&self) -> Standing {
        self.own_logs().next_back().map(|log| log.standing.clone()).unwrap_or_default()
    }

    pub fn write_run(&self, run: &Run) -> Result<Change> {
        write(CURRENT.to_owned(), self.run_version, run)
    }

    /// Seals every open log and replaces the run, so that whoever had it can commit nothing more.
    pub fn take_over(&self, run: &Run) -> Result<Vec<Change>> {
        let open = self.logs.iter().filter(|(log, _)| !log.head.sealed);
        let seals = open.map(|(log, version)| {
            Log { head: Head { sealed: true, ..log.head.clone() }, ..log.clone() }.write(Some(*version))
        });
        let superseded =
            self.run.as_ref().filter(|old| old.id != run.id).and_then(|old| Some((old.key.as_ref()?, &old.id)));
        seals
            .chain(superseded.map(|(key, id)| write(format!("retired/{key}"), None, id)))
            .chain([self.write_run(run)])
            .collect()
    }
}

impl Ledger {
    /// Opens a state folder, making it for the job `name` if it is new.
    pub fn create(state: &State, name: &str) -> Result<Self> {
        let folder = &state.folder;
        std::fs::create_dir_all(folder).context(|| format!("cannot make the state folder {}", folder.display()))?;
        let (location, coordinator) = (
            Location::new(state.store.clone().map_or_else(|| Store::folder(folder), Ok)?),
            Box::new(Sqlite::open(folder, DEFAULT_SESSION_TIMEOUT)?),
        );
        // The record is made first, so a file without one means that the coordinator was lost.
        if location.binding()?.is_none() {
            if !coordinator.read(CURRENT)?.is_empty() && location.binding()?.is_none() {
                return Err(location.unbound());
            }
            let proposed = Binding { id: new_id(), job: name.to_owned() };
            coordinator.swap(&[write("binding".to_owned(), None, &proposed)?])?;
            location.bind(&coordinator.read("binding")?.first().map_or(Ok(proposed), decode)?)?;
        }
        match (location.binding()?, coordinator.read("binding")?.first().map(decode).transpose()?) {
            (Some(binding), Some(recorded)) if binding == recorded => Ok(Self { coordinator, location, binding }),
            _ => Err(Error::corrupt(format!(
                "{} belongs to another coordinator, or its coordinator.db was lost",
                folder.display()
            ))),
        }
    }

    /// Opens a state folder that a job has run in.
    pub fn open(state: &State) -> Result<Self> {
        let folder = &state.folder;
        if !Sqlite::exists(folder) {
            return Err(Error::invalid(format!("no job has run with the state folder {}", folder.display())));
        }
        Self::create(state, "job")
    }

    pub fn view(&self) -> Result<View> {
        let mut view = View { run: None, run_version: None, logs: Vec::new() };
        for record in self.coordinator.read("run/")? {
            match record.key.as_str() {
                CURRENT => (view.run, view.run_version) = (Some(decode(&record)?), Some(record.version)),
                _ => view.logs.push((decode(&record)?, record.version)),
            }
        }
        Ok(view)
    }

    pub fn current(&self) -> Result<Option<Run>> {
        self.coordinator.read(CURRENT)?.first().map(decode).transpose()
    }

    pub fn is_retired(&self, key: &str) -> Result<bool> {
        let name = format!("retired/{key}");
        Ok(self.coordinator.read(&name)?.iter().any(|record| record.key == name))
    }

    /// Makes the changes that `decide` returns for the present records, until they find them unchanged.
    pub fn update(&self, decide: impl Fn(&View) -> Result<Vec<Change>>) -> Result<()> {
        loop {
            let changes = decide(&self.view()?)?;
            if changes.is_empty() || self.coordinator.swap(&changes)?.is_some() {
                return Ok(());
            }
        }
    }

    /// The worker that owns the run, if it is alive.
    pub fn live_owner(&self, run: &Run) -> Result<Option<String>> {
        let members = self.coordinator.members()?;
        Ok(run.owner.clone().filter(|owner| members.contains(owner)))
    }
}
