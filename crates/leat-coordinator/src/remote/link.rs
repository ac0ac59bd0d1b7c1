//! A handle's one session, opened again whenever it is lost.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use leat_core::{Context, ErrorKind, Result};
use parking_lot::Mutex;

use super::runtime::{block_on, within};
use super::{Service, Session};
use crate::Notify;

pub(super) struct Link<S: Service> {
    pub service: S,
    pub events: Arc<Events>,
    pub timeout: Duration,
    session: Mutex<Option<Arc<S::Session>>>,
    opening: tokio::sync::Mutex<()>,
}

impl<S: Service> Link<S> {
    pub fn new(service: S, timeout: Duration) -> Self {
        Self { service, events: Arc::default(), timeout, session: Mutex::default(), opening: Default::default() }
    }

    /// Tries `work` once, for at most the session timeout.
    pub fn call<T>(&self, work: impl AsyncFnOnce(&S::Session) -> Result<T>) -> Result<T> {
        let mut used = None;
        let result = block_on(within(self.timeout, async { work(used.insert(self.session().await?)).await }));
        self.conclude(used, result)
    }

    pub async fn session(&self) -> Result<Arc<S::Session>> {
        let _turn = self.opening.lock().await;
        if let Some(session) = self.session.lock().clone().filter(|session| !session.is_closed()) {
            return Ok(session);
        }
        let session = Arc::new(self.service.open(self.events.clone()).await?);
        *self.session.lock() = Some(session.clone());
        // Nobody heard of changes meanwhile.
        self.events.changed();
        self.events.beat_now();
        Ok(session)
    }

    /// Gives up a session that has failed, and names the server in the error.
    pub fn conclude<T>(&self, used: Option<Arc<S::Session>>, result: Result<T>) -> Result<T> {
        if let (Some(used), Err(error)) = (used, &result)
            && error.kind() == ErrorKind::Unavailable
        {
            self.session.lock().take_if(|current| Arc::ptr_eq(current, &used));
            self.events.beat_now();
        }
        result.context(|| self.service.describe())
    }
}

/// Carries news from a session to the watches and the heartbeat.
#[derive(Default)]
pub(crate) struct Events {
    watches: Mutex<Vec<std::sync::Weak<SyncSender<()>>>>,
    beat: tokio::sync::Notify,
}

impl Events {
    /// A record or the set of members may have changed.
    pub fn changed(&self) {
        // A full channel holds a call that has yet to start, which will do for this change too.
        self.watches.lock().retain(|watch| watch.upgrade().map(|watch| watch.try_send(())).is_some());
    }

    /// The memberships need attention, as they do when a session ends.
    pub fn beat_now(&self) {
        self.beat.notify_one();
    }

    pub(super) async fn await_beat(&self, pause: Duration) {
        tokio::time::timeout(pause, self.beat.notified()).await.ok();
    }

    /// `notify` gets a thread of its own, so that it cannot hold up heartbeats.
    pub(super) fn subscribe(&self, notify: Notify) -> Arc<SyncSender<()>> {
        let (watch, changes) = mpsc::sync_channel(1);
        let thread = std::thread::Builder::new().name("leat-watch".to_owned());
        thread.spawn(move || changes.iter().for_each(|()| notify())).expect("a thread can be started");
        let watch = Arc::new(watch);
        self.watches.lock().push(Arc::downgrade(&watch));
        watch
    }
}
