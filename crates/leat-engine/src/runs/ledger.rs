//! A job's records at the coordinator, and its state location.
//!
//! ```text
//! binding          the id that the state location holds too
//! run/current      the current run
//! run/roster       its tasks
//! run/log/LOG      a log's head, and all else that its worker tells the others
//! retired/KEY      a key whose run was superseded
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use leat_coordinator::{self as coordinator, Coordinator, Sqlite};
use leat_core::{Context, Error, Result};
use leat_protocol::{Change, Key, Record, Version, View, Write};
use leat_state::log::{Binding, Location, Store};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{State, format_1, new_id};

const FORMAT: u32 = 2;
const BINDING: &str = "binding";
const CURRENT: &str = "run/current";
const ROSTER: &str = "run/roster";

pub(super) struct Ledger {
    pub coordinator: Box<dyn Coordinator>,
    pub location: Location,
    pub binding: Binding,
    /// The records as they were last read or written, so that only new versions are parsed.
    parsed: Mutex<BTreeMap<String, (Version, Record)>>,
    /// The number of swaps that it has tried.
    pub swaps: AtomicU64,
}

/// Every record is JSON in this envelope.
#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    value: T,
}

fn unreadable(record: &coordinator::Record, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the coordinator's record {} is unreadable: {cause}", record.key))
}

fn format_of(record: &coordinator::Record) -> Result<u32> {
    let envelope = serde_json::from_str::<Envelope<serde::de::IgnoredAny>>(&record.value);
    match envelope.map_err(|error| unreadable(record, error))?.format {
        format @ 1..=FORMAT => Ok(format),
        other => Err(unreadable(
            record,
            format!("it has format version {other}, and this leat reads versions up to {FORMAT}"),
        )),
    }
}

pub(super) fn decode<T: DeserializeOwned>(record: &coordinator::Record) -> Result<T> {
    format_of(record)?;
    serde_json::from_str(&record.value)
        .map(|envelope: Envelope<T>| envelope.value)
        .map_err(|error| unreadable(record, error))
}

fn put(value: &impl Serialize) -> Result<coordinator::Write> {
    serde_json::to_string(&Envelope { format: FORMAT, value }).map(coordinator::Write::Put).map_err(Error::internal)
}

fn name(key: &Key) -> String {
    match key {
        Key::Run => CURRENT.to_owned(),
        Key::Roster => ROSTER.to_owned(),
        Key::Log(log) => format!("run/log/{log}"),
        Key::Retired(key) => format!("retired/{key}"),
    }
}

fn encode(Change { key, expected, write }: &Change) -> Result<coordinator::Change> {
    let write = match write {
        Write::Put(Record::Run(run)) => put(&**run)?,
        Write::Put(Record::Roster(roster)) => put(&**roster)?,
        Write::Put(Record::Log(log)) => put(&**log)?,
        Write::Put(Record::Retired { run, .. }) => put(run)?,
        Write::Delete => coordinator::Write::Delete,
        Write::Keep => coordinator::Write::Keep,
    };
    Ok(coordinator::Change { key: name(key), expected: *expected, write })
}

impl Ledger {
    /// Opens a job's state. If it is new, it is made for the job `name`, or is an error if there is none.
    pub fn open(state: &State, name: Option<&str>, session_timeout: Duration) -> Result<Self> {
        let folder = &state.folder;
        let unused = |place: String| Error::invalid(format!("no job has run with {place}"));
        if name.is_none() && state.coordinator.is_none() && !Sqlite::exists(folder) {
            return Err(unused(format!("the state folder {}", folder.display())));
        }
        if name.is_some() && (state.coordinator.is_none() || state.store.is_none()) {
            std::fs::create_dir_all(folder).context(|| format!("cannot make the state folder {}", folder.display()))?;
        }
        let coordinator = match &state.coordinator {
            Some(url) => coordinator::connect(url, session_timeout)?,
            None => Box::new(Sqlite::open(folder, session_timeout)?),
        };
        let recorded = || coordinator.read(BINDING)?.first().map(decode::<Binding>).transpose();
        if name.is_none() && state.coordinator.is_some() && recorded()?.is_none() {
            return Err(unused(coordinator.describe()));
        }
        let location = Location::new(state.store.clone().map_or_else(|| Store::folder(folder), Ok)?);
        // The record is made first, so a file without one means that the coordinator was lost.
        if location.binding()?.is_none() {
            if !coordinator.read(CURRENT)?.is_empty() && location.binding()?.is_none() {
                return Err(location.unbound());
            }
            let proposed = Binding { id: new_id(), job: name.unwrap_or("job").to_owned() };
            coordinator.swap(&[coordinator::Change {
                key: BINDING.to_owned(),
                expected: None,
                write: put(&proposed)?,
            }])?;
            location.bind(&recorded()?.unwrap_or(proposed))?;
        }
        let bound = location.binding()?;
        // A swap that writes nothing brings this handle's reads up to date.
        if recorded()?.is_none() {
            coordinator.swap(&[coordinator::Change {
                key: BINDING.to_owned(),
                expected: None,
                write: coordinator::Write::Keep,
            }])?;
        }
        match recorded()?.filter(|recorded| bound.as_ref() == Some(recorded)) {
            Some(binding) => Ok(Self { coordinator, location, binding, parsed: Mutex::default(), swaps: 0.into() }),
            None => Err(Error::corrupt(format!(
                "{} belongs to another coordinator than {}, or that has lost its records",
                location.describe(),
                coordinator.describe()
            ))),
        }
    }

    pub fn view(&self) -> Result<View> {
        let (records, mut view) = (self.coordinator.read("run/")?, View::default());
        let checked = |view: View| {
            view.check()
                .context(|| format!("the records of {} do not agree", self.coordinator.describe()))
                .map(|()| view)
        };
        if let Some(converted) = self.in_format_1(&records)? {
            converted.into_iter().for_each(|(record, version)| view.insert(record, version.unwrap_or_default()));
            return checked(view);
        }
        let mut parsed = self.parsed.lock();
        let mut earlier = std::mem::take(&mut *parsed);
        for stored in records {
            let record = match (earlier.remove(&stored.key), stored.key.as_str()) {
                (Some((version, record)), _) if version == stored.version => record,
                (_, CURRENT) => Record::Run(Arc::new(decode(&stored)?)),
                (_, ROSTER) => Record::Roster(Arc::new(decode(&stored)?)),
                _ => Record::Log(Arc::new(decode(&stored)?)),
            };
            view.insert(record.clone(), stored.version);
            parsed.insert(stored.key, (stored.version, record));
        }
        checked(view)
    }

    pub fn swap(&self, changes: &[Change]) -> Result<Option<Version>> {
        self.swaps.fetch_add(1, Relaxed);
        let version = self.coordinator.swap(&changes.iter().map(encode).collect::<Result<Vec<_>>>()?)?;
        for change in changes {
            if let (Write::Put(record), Some(version)) = (&change.write, version) {
                self.parsed.lock().insert(name(&change.key), (version, record.clone()));
            }
        }
        Ok(version)
    }

    pub fn is_retired(&self, key: &str) -> Result<bool> {
        let name = name(&Key::Retired(key.to_owned()));
        Ok(self.coordinator.read(&name)?.iter().any(|record| record.key == name))
    }

    /// Rewrites records of format 1, which must be done before any is changed.
    pub fn migrate(&self) -> Result<()> {
        while let Some(converted) = self.in_format_1(&self.coordinator.read("run/")?)? {
            let change =
                |(record, expected): (Record, _)| Change { key: record.key(), expected, write: Write::Put(record) };
            self.swap(&converted.into_iter().map(change).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn in_format_1(&self, records: &[coordinator::Record]) -> Result<Option<format_1::Converted>> {
        match records.split_first() {
            Some((run, logs)) if logs.last().is_none_or(|last| last.key != ROSTER) && format_of(run)? == 1 => {
                format_1::convert(run, logs).map(Some)
            }
            _ => Ok(None),
        }
    }
}
