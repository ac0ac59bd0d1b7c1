//! This server's lease on the jobs that it runs.
//!
//! The database's clock decides when a lease lapses. The times kept here only make this server cautious.

use std::time::{Duration, Instant};

use leat_core::{Error, Result};
use parking_lot::Mutex;

use crate::job::new_id;
use crate::server::note;
use crate::store::{Peer, Store};

pub struct Lease {
    peer: Peer,
    length: Duration,
    standing: Mutex<Standing>,
    /// Held while the lease's row is written.
    is_released: Mutex<bool>,
}

#[derive(Clone)]
struct Standing {
    /// Jobs are held by a session. One that was revoked never comes back.
    session: String,
    /// When the last successful renewal was sent.
    renewed: Instant,
    /// Since when every renewal has succeeded in good time.
    unbroken_since: Option<Instant>,
}

impl Lease {
    /// Ends the session of this server's earlier process at once, since the data folder's lock shows that it is dead.
    pub fn take(store: &Store, peer: Peer, length: Duration) -> Result<Self> {
        let (session, renewed) = (new_id(), Instant::now());
        store.take_lease(&peer, &session, length, true)?;
        let standing = Mutex::new(Standing { session, renewed, unbroken_since: Some(renewed) });
        Ok(Self { peer, length, standing, is_released: Mutex::new(false) })
    }

    pub fn session(&self) -> String {
        self.standing.lock().session.clone()
    }

    /// Whether it was renewed so lately that it cannot be about to lapse.
    pub fn is_fresh(&self) -> bool {
        self.standing.lock().renewed.elapsed() < self.length / 2
    }

    /// Whether it is fresh, and the last try to renew it succeeded.
    pub fn is_sound(&self) -> bool {
        self.is_fresh() && self.standing.lock().unbroken_since.is_some()
    }

    /// Whether the database has answered for the length of a whole lease, in which any live server could renew its own.
    pub fn is_steady(&self) -> bool {
        self.is_fresh() && self.standing.lock().unbroken_since.is_some_and(|since| since.elapsed() >= self.length)
    }

    /// Renews it if that is due, and takes a new one if it was revoked.
    pub fn keep(&self, store: &Store) -> Result<()> {
        let is_released = self.is_released.lock();
        let (before, sent) = (self.standing.lock().clone(), Instant::now());
        if *is_released || sent - before.renewed < (self.length / 8).min(Duration::from_secs(1)) {
            return Ok(());
        }
        let outcome = self.renew(store, &before.session);
        let mut standing = self.standing.lock();
        let is_prompt = before.renewed.elapsed() < self.length / 2;
        standing.unbroken_since =
            outcome.is_ok().then(|| before.unbroken_since.filter(|_| is_prompt).unwrap_or_else(Instant::now));
        outcome.map(|()| standing.renewed = sent)
    }

    fn renew(&self, store: &Store, session: &str) -> Result<()> {
        if store.renew_lease(session, self.length)? {
            return Ok(());
        }
        // Changing the session first makes the tracker end this server's children, even if no new lease can be had.
        let session = new_id();
        self.standing.lock().session.clone_from(&session);
        if !store.take_lease(&self.peer, &session, self.length, false)? {
            let id = &self.peer.id;
            return Err(Error::invalid(format!("another server has the id {id}; was the data folder copied?")));
        }
        note("warning: this server's lease was revoked; it ends the jobs that it held, and goes on with a new one");
        Ok(())
    }

    /// Gives it up for good.
    pub fn release(&self, store: &Store) -> Result<()> {
        *self.is_released.lock() = true;
        store.release_lease(&self.session())
    }
}
