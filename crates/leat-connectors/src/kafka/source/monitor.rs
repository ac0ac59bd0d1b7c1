//! Asks the brokers, on a thread of its own, what readers need to know and must not wait for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use leat_core::{Context, Error, ErrorKind, Result, time};
use parking_lot::{Condvar, Mutex};

use super::listing::{Extent, Listing};
use crate::kafka::Topics;
use crate::kafka::client::{Client, Moment, Partition};

/// The least time between two rounds of questions.
const SPACING: Duration = Duration::from_millis(25);

pub struct Monitor {
    pub client: Client,
    topics: Arc<Topics>,
    needs_tombstones: bool,
    state: Mutex<State>,
    asked: Condvar,
}

#[derive(Default)]
struct State {
    listing: Arc<Listing>,
    listed_at: Option<Instant>,
    wants_listing: bool,
    /// The partitions whose ends the next round asks for, and who waits for each.
    questions: BTreeMap<Partition, Option<Waker>>,
    ends: BTreeMap<Partition, End>,
    failure: Option<Error>,
}

/// Where a partition ended, at some moment after `as_of`.
#[derive(Clone, Copy)]
pub struct End {
    pub offset: i64,
    pub as_of: Instant,
    /// That moment on the wall clock.
    pub time: i64,
}

impl Monitor {
    pub fn start(client: Client, topics: Arc<Topics>, needs_tombstones: bool) -> Result<Arc<Self>> {
        let monitor =
            Arc::new(Self { client, topics, needs_tombstones, state: Mutex::default(), asked: Condvar::new() });
        let (thread, own) = (std::thread::Builder::new().name("leat-kafka".to_owned()), monitor.clone());
        thread.spawn(move || own.serve()).context(|| "cannot start a thread")?;
        Ok(monitor)
    }

    pub fn stop(&self) {
        self.client.contact.close();
        let _state = self.state.lock();
        self.asked.notify_all();
    }

    /// Forgets all that it knows, for a new start.
    pub fn reset(&self) {
        *self.state.lock() = State::default();
    }

    /// Waits for the first listing only. If the one at hand is older than `life`, a later call gets a newer one.
    pub fn listing(&self, life: Option<Duration>) -> Result<Arc<Listing>> {
        if self.state.lock().listed_at.is_none() {
            self.note(Listing::take(&self.client, &self.topics, self.needs_tombstones)?);
        }
        let mut state = self.state.lock();
        if state.listed_at.zip(life).is_some_and(|(listed_at, life)| listed_at.elapsed() >= life / 2) {
            state.wants_listing = true;
            self.asked.notify_all();
        }
        state.failure.clone().map_or_else(|| Ok(state.listing.clone()), Err)
    }

    /// Measures all partitions again, and waits for that.
    pub fn measure(&self, partition: &Partition) -> Result<Option<Extent>> {
        let listing = Listing::default().renewed(&self.client, &self.topics, self.needs_tombstones)?;
        let extent = listing.0.get(partition).copied();
        self.note(listing);
        Ok(extent)
    }

    /// Asks where a partition ends now.
    pub fn ask(&self, partition: &Partition, waker: Option<&Waker>) {
        self.state.lock().questions.insert(partition.clone(), waker.cloned());
        self.asked.notify_all();
    }

    /// The latest that is known of a partition.
    pub fn news(&self, partition: &Partition) -> Result<(Option<Extent>, Option<End>)> {
        let state = self.state.lock();
        let news = (state.listing.0.get(partition).copied(), state.ends.get(partition).copied());
        state.failure.clone().map_or(Ok(news), Err)
    }

    fn note(&self, listing: Listing) {
        let mut state = self.state.lock();
        (state.listing, state.listed_at) = (Arc::new(listing), Some(Instant::now()));
    }

    fn serve(&self) {
        let contact = &self.client.contact;
        loop {
            let mut state = self.state.lock();
            let is_idle =
                |state: &mut State| state.questions.is_empty() && !state.wants_listing && !contact.is_closed();
            self.asked.wait_while(&mut state, is_idle);
            if contact.is_closed() {
                return;
            }
            drop(state);
            // Readers ask again each second, so a round that was given up is not missed.
            if let Err(error) = contact.wait(|| self.round().map(Some)) {
                self.state.lock().failure = Some(error).filter(|error| error.kind() != ErrorKind::Unavailable);
            }
            std::thread::sleep(SPACING);
        }
    }

    fn round(&self) -> Result<()> {
        let (wants_listing, known) = {
            let state = self.state.lock();
            (state.wants_listing, state.listing.clone())
        };
        let listing = if wants_listing {
            known.renewed(&self.client, &self.topics, self.needs_tombstones).map(Some)?
        } else {
            None
        };
        let mut state = self.state.lock();
        // A listing that was noted meanwhile is the newer.
        if let Some(listing) = listing.filter(|_| Arc::ptr_eq(&state.listing, &known)) {
            (state.listing, state.listed_at, state.wants_listing) = (Arc::new(listing), Some(Instant::now()), false);
        }
        let (as_of, time, mut questions) = (Instant::now(), time::now(), std::mem::take(&mut state.questions));
        questions.retain(|partition, _| state.listing.0.contains_key(partition));
        drop(state);
        let partitions: Vec<_> = questions.keys().cloned().collect();
        let offsets = self.client.try_offsets(&partitions, Moment::End);
        let mut state = self.state.lock();
        let Ok(offsets) = offsets else {
            questions.append(&mut state.questions);
            (state.questions, state.wants_listing) = (questions, true);
            return offsets.map(drop);
        };
        state.ends.extend(partitions.into_iter().zip(offsets.into_iter().map(|offset| End { offset, as_of, time })));
        drop(state);
        questions.into_values().flatten().for_each(Waker::wake);
        Ok(())
    }
}
