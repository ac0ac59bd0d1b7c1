//! Channels between a job and the process around it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_channel::{Receiver, Sender, TrySendError};
use leat_core::BATCH_ROWS;
use parking_lot::Mutex;

use super::{Delivery, Polled, Sink, Source};
use crate::{Error, Fallible, Record, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A channel into a job, which holds up to `capacity` values that the job has not read.
///
/// It keeps the values that the job has read until they are committed, so a job that fails and is
/// started again in this process loses none. Those that are uncommitted when the process dies are lost.
pub fn inlet<T: Record + Clone>(capacity: usize) -> (Inlet<T>, InletSource<T>) {
    let (sender, receiver) = async_channel::bounded(capacity.max(1));
    let (id, read) = (uuid::Uuid::new_v4().as_u64_pair().0, Arc::new(Mutex::new((0, VecDeque::new()))));
    (Inlet(sender.clone()), InletSource { id, receiver, _stays_open: sender, read })
}

/// The sending end of an [`inlet`]. Dropping it does not end the stream.
#[derive(Clone)]
pub struct Inlet<T>(Sender<T>);

/// The job's end of an [`inlet`].
#[derive(Clone)]
pub struct InletSource<T> {
    /// Tells its positions from those of an earlier process's channel.
    id: u64,
    receiver: Receiver<T>,
    _stays_open: Sender<T>,
    /// The number of committed values, and those that have been read since.
    read: Arc<Mutex<(u64, VecDeque<T>)>>,
}

fn closed() -> Error {
    Error::io("the channel is closed, or its job has stopped")
}

impl<T> Inlet<T> {
    /// Sends a value, once there is room.
    pub async fn send(&self, value: T) -> Result<()> {
        self.0.send(value).await.map_err(|_| closed())
    }

    /// Like [`send`](Self::send), for blocking code.
    pub fn send_blocking(&self, value: T) -> Result<()> {
        self.0.send_blocking(value).map_err(|_| closed())
    }

    /// Ends the stream for good, after the values that have been sent.
    pub fn close(&self) {
        self.0.close();
    }

    /// Sends a value, or returns it if there is no room.
    pub(crate) fn offer(&self, value: T) -> Result<Option<T>> {
        match self.0.try_send(value) {
            Ok(()) => Ok(None),
            Err(TrySendError::Full(value)) => Ok(Some(value)),
            Err(TrySendError::Closed(_)) => Err(closed()),
        }
    }
}

impl<T: Record + Clone> Source for InletSource<T> {
    type Item = T;
    /// The channel's id, and a number of values.
    type Position = (u64, u64);

    fn splits(&self) -> Fallible<Vec<String>> {
        Ok(vec!["channel".to_owned()])
    }

    fn read(&self, _: &str, position: &mut (u64, u64)) -> Fallible<Polled<T>> {
        let (was_closed, (committed, read)) = (self.receiver.is_closed(), &mut *self.read.lock());
        let next = if position.0 == self.id { position.1 } else { *committed };
        let done = next.checked_sub(*committed).ok_or("two sources read the same channel")? as usize;
        if done == read.len() {
            read.extend(std::iter::from_fn(|| self.receiver.try_recv().ok()).take(BATCH_ROWS));
        }
        let records: Vec<T> = read.range(done..).take(BATCH_ROWS).cloned().collect();
        *position = (self.id, next + records.len() as u64);
        Ok(match (records.is_empty(), was_closed) {
            (false, _) => Polled::Records(records),
            (true, false) => Polled::Quiet,
            (true, true) => Polled::Ended,
        })
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(POLL_INTERVAL)
    }

    fn is_local(&self) -> bool {
        true
    }

    fn has_fixed_splits(&self) -> bool {
        true
    }

    fn committed(&self, _: &str, (_, count): (u64, u64)) {
        let (committed, read) = &mut *self.read.lock();
        read.drain(..count.saturating_sub(*committed) as usize);
        *committed = count.max(*committed);
    }
}

/// A channel out of a job, which carries committed values. While `capacity` of them are unread, the
/// job waits; `usize::MAX` sets no limit.
///
/// A value comes once, however often the job is restarted in this process. If the process dies, the
/// unread values are lost, and those of the last commit may come again.
pub fn outlet<T: Record>(capacity: usize) -> (OutletSink<T>, Outlet<T>) {
    let (sender, receiver) =
        if capacity == usize::MAX { async_channel::unbounded() } else { async_channel::bounded(capacity.max(1)) };
    (OutletSink { sender, last: Arc::default() }, Outlet(receiver))
}

/// The job's end of an [`outlet`].
pub struct OutletSink<T> {
    sender: Sender<T>,
    last: Arc<Mutex<Option<Delivery>>>,
}

/// The receiving end of an [`outlet`]. If it is dropped, the job fails at its next output.
pub struct Outlet<T>(Receiver<T>);

impl<T> Outlet<T> {
    /// The next value; `None` once the job, and every clone of it, is gone.
    pub async fn recv(&self) -> Option<T> {
        self.0.recv().await.ok()
    }

    /// Like [`recv`](Self::recv), for blocking code.
    pub fn recv_blocking(&self) -> Option<T> {
        self.0.recv_blocking().ok()
    }

    /// The values that are there now.
    pub fn take(&self) -> Vec<T> {
        std::iter::from_fn(|| self.0.try_recv().ok()).collect()
    }
}

impl<T> Clone for OutletSink<T> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), last: self.last.clone() }
    }
}

impl<T: Record> Sink for OutletSink<T> {
    type Item = T;

    fn publish(&self, delivery: &Delivery, records: Vec<T>) -> Fallible {
        let mut last = self.last.lock();
        if last.as_ref() != Some(delivery) {
            records.into_iter().try_for_each(|record| self.sender.send_blocking(record).map_err(|_| closed()))?;
            *last = Some(delivery.clone());
        }
        Ok(())
    }
}
