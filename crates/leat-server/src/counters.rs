//! What this process has done, for `/metrics`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::job::{Job, Status};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Counters {
    pub submitted: Counter,
    pub started: Counter,
    pub resumed: Counter,
    /// The time that the started jobs spent in the queue.
    pub waited_millis: Counter,
    pub succeeded: Counter,
    pub failed: Counter,
    pub cancelled: Counter,
    pub runs_cancelled: Counter,
}

impl Counters {
    pub fn started(&self, job: &Job) {
        let [first] = &job.attempts[..] else { return self.resumed.add() };
        self.started.add();
        self.waited_millis.0.fetch_add(first.started_at.since(job.submitted_at).as_millis() as u64, Relaxed);
    }

    /// The count of jobs that this server has given a final status.
    pub fn ended(&self, status: Status) -> Option<&Counter> {
        match status {
            Status::Succeeded => Some(&self.succeeded),
            Status::Failed => Some(&self.failed),
            Status::Cancelled => Some(&self.cancelled),
            Status::Queued | Status::Started | Status::Cancelling => None,
        }
    }
}
