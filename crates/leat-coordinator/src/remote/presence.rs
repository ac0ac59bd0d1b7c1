//! The heartbeat, which keeps a session open and makes the server's memberships those that this handle wants.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use leat_core::{Context, Result};
use parking_lot::Mutex;

use super::link::{Events, Link};
use super::runtime::{Task, silence, within};
use super::{Service, Session};
use crate::{Membership, RENEWALS_PER_TIMEOUT};

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How long leaving waits for the server. The heartbeat goes on trying, and the membership expires anyway.
const FAREWELL: Duration = Duration::from_millis(500);

/// The names of a handle's memberships.
#[derive(Clone, Default)]
pub(crate) struct Roll {
    pub present: BTreeSet<String>,
    /// Those that have ended, and may still be on the server.
    pub left: BTreeSet<String>,
}

#[derive(Default)]
struct Wishes {
    roll: Roll,
    /// Those who wait for the next beat's result.
    waiting: Vec<Sender<Result<()>>>,
}

pub(super) struct Presence {
    wishes: Arc<Mutex<Wishes>>,
    events: Arc<Events>,
    timeout: Duration,
    server: String,
    _heartbeat: Task,
}

impl Presence {
    pub fn start<S: Service>(link: Arc<Link<S>>) -> Arc<Self> {
        let wishes = Arc::<Mutex<Wishes>>::default();
        let (events, timeout, server) = (link.events.clone(), link.timeout, link.service.describe());
        Arc::new(Self { _heartbeat: Task::spawn(heartbeat(link, wishes.clone())), wishes, events, timeout, server })
    }

    pub fn join(self: &Arc<Self>, name: String) -> Result<Membership> {
        let member = Member { presence: self.clone(), name: name.clone() };
        self.change(self.timeout, |roll| _ = roll.present.insert(name))?;
        Ok(Box::new(member))
    }

    fn change(&self, patience: Duration, change: impl FnOnce(&mut Roll)) -> Result<()> {
        let (waiter, result) = mpsc::channel();
        let mut wishes = self.wishes.lock();
        change(&mut wishes.roll);
        wishes.waiting.push(waiter);
        drop(wishes);
        self.events.beat_now();
        result.recv_timeout(patience).unwrap_or_else(|_| Err(silence(patience)).context(|| &self.server))
    }
}

struct Member {
    presence: Arc<Presence>,
    name: String,
}

impl Drop for Member {
    fn drop(&mut self) {
        self.presence.change(FAREWELL, |roll| roll.left.extend(roll.present.take(&self.name))).ok();
    }
}

async fn heartbeat<S: Service>(link: Arc<Link<S>>, wishes: Arc<Mutex<Wishes>>) {
    let period = link.timeout / RENEWALS_PER_TIMEOUT;
    loop {
        let session = within(link.timeout, link.session()).await;
        let (roll, waiting) = {
            let mut wishes = wishes.lock();
            (wishes.roll.clone(), std::mem::take(&mut wishes.waiting))
        };
        let result = match &session {
            // A connection that has gone silent is given up while there is still time to renew on another.
            Ok(session) => within(link.timeout / 2, session.beat(&roll)).await,
            Err(error) => Err(error.clone()),
        };
        let result = link.conclude(session.ok(), result);
        for waiter in waiting {
            waiter.send(result.clone().map(drop)).ok();
        }
        match result {
            Ok(due) => {
                wishes.lock().roll.left.retain(|name| !roll.left.contains(name));
                link.events.await_beat(due.map_or(period, |due| due.min(period))).await;
            }
            Err(_) => tokio::time::sleep(RETRY_PAUSE.min(period)).await,
        }
    }
}
