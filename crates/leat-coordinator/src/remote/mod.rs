//! What the coordinators across a network share: deadlines, reconnecting, heartbeats and a cache of values.

mod link;
mod presence;
pub(crate) mod runtime;
pub(crate) mod tls;
pub(crate) mod url;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leat_core::Result;
use parking_lot::Mutex;

pub(crate) use self::link::Events;
use self::link::Link;
use self::presence::Presence;
pub(crate) use self::presence::Roll;
use crate::{Change, Coordinator, Membership, Notify, Record, Version, Watch, Write, names};

const CACHED_PREFIXES: usize = 4;

/// A server, and one job's place on it.
pub(crate) trait Service: Send + Sync + 'static {
    type Session: Session;

    /// Opens a session that sees all that earlier ones saw, and tells `events` of every later change.
    fn open(&self, events: Arc<Events>) -> impl Future<Output = Result<Self::Session>> + Send;

    fn describe(&self) -> String;
}

/// One connection. It is replaced once it has closed or a call has found the server unavailable.
pub(crate) trait Session: Send + Sync + 'static {
    fn is_closed(&self) -> bool;

    /// `known` is what an earlier read of this prefix gave. Those values need not be fetched again.
    async fn read(&self, prefix: &str, known: &[Record]) -> Result<Vec<Record>>;

    /// There is at least one step, and each has a key of its own.
    async fn swap(&self, steps: &[Step<'_>]) -> Result<Option<Version>>;

    /// The names of the live memberships.
    async fn memberships(&self) -> Result<Vec<String>>;

    /// Makes or renews this handle's memberships, and removes those that have ended. It may say how soon to call
    /// again, so that another's expiry is noticed in time.
    fn beat(&self, roll: &Roll) -> impl Future<Output = Result<Option<Duration>>> + Send;
}

/// All that a swap does to one key.
pub(crate) struct Step<'a> {
    pub key: &'a str,
    pub expected: Option<Version>,
    pub write: &'a Write,
}

/// `None` if two changes expect different things of one key.
fn steps(changes: &[Change]) -> Option<Vec<Step<'_>>> {
    let mut steps = BTreeMap::new();
    for Change { key, expected, write } in changes {
        let step = steps.entry(key).or_insert(Step { key, expected: *expected, write });
        if step.expected != *expected {
            return None;
        }
        if *write != Write::Keep {
            step.write = write;
        }
    }
    Some(steps.into_values().collect())
}

/// The record of this key and version, among records in the order of their keys.
pub(crate) fn find<'a>(records: &'a [Record], key: &str, version: Version) -> Option<&'a Record> {
    let place = records.binary_search_by(|record| record.key.as_str().cmp(key)).ok()?;
    Some(&records[place]).filter(|record| record.version == version)
}

pub(crate) fn connect<S: Service>(service: S, session_timeout: Duration) -> Result<Box<dyn Coordinator>> {
    let link = Arc::new(Link::new(service, session_timeout));
    link.call(async |_| Ok(()))?;
    Ok(Box::new(Remote { link, presence: OnceLock::new(), latest_reads: Mutex::default() }))
}

struct Remote<S: Service> {
    link: Arc<Link<S>>,
    /// Started by the first membership or watch, so that a handle that only reads writes nothing.
    presence: OnceLock<Arc<Presence>>,
    latest_reads: Mutex<VecDeque<(String, Arc<Vec<Record>>)>>,
}

impl<S: Service> Remote<S> {
    fn presence(&self) -> &Arc<Presence> {
        self.presence.get_or_init(|| Presence::start(self.link.clone()))
    }
}

impl<S: Service> Coordinator for Remote<S> {
    fn read(&self, prefix: &str) -> Result<Vec<Record>> {
        let known = self.latest_reads.lock().iter().find(|(read, _)| read == prefix).map(|(_, known)| known.clone());
        let known = known.unwrap_or_default();
        let records = self.link.call(async |session| session.read(prefix, &known).await)?;
        let latest = (prefix.to_owned(), Arc::new(records.clone()));
        let mut reads = self.latest_reads.lock();
        reads.retain(|(read, _)| read != prefix);
        reads.push_front(latest);
        reads.truncate(CACHED_PREFIXES);
        Ok(records)
    }

    fn swap(&self, changes: &[Change]) -> Result<Option<Version>> {
        match steps(changes) {
            None => Ok(None),
            Some(steps) if steps.is_empty() => Ok(Some(0)),
            Some(steps) => self.link.call(async |session| session.swap(&steps).await),
        }
    }

    fn join(&self, worker: &str) -> Result<Membership> {
        self.presence().join(names::membership(worker))
    }

    fn members(&self) -> Result<Vec<String>> {
        Ok(names::workers(&self.link.call(async |session| session.memberships().await)?))
    }

    fn watch(&self, notify: Notify) -> Watch {
        Box::new((self.link.events.subscribe(notify), self.presence().clone()))
    }

    fn describe(&self) -> String {
        self.link.service.describe()
    }
}
