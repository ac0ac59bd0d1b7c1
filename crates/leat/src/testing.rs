//! Runs a job in a test: on the real engine, one step at a time, with a clock that the test moves.
//!
//! ```
//! use leat::connect::{inlet, outlet};
//! use leat::testing::Driver;
//! use leat::{Flow, ValueState};
//!
//! let ((words, source), (sink, counts)) = (inlet::<String>(100), outlet(usize::MAX));
//! let flow = Flow::new("words");
//! flow.read("words", source).key_by(String::clone).count("counts").write("counts", sink);
//!
//! let mut driver = Driver::start(flow.build()?)?;
//! driver.send(&words, ["leat".to_owned()])?;
//! driver.restart()?;
//! driver.send(&words, ["leat".to_owned()])?;
//!
//! assert_eq!(counts.take(), [("leat".to_owned(), 1), ("leat".to_owned(), 2)]);
//! assert_eq!(driver.get("counts", ValueState::<String, u64>::AGGREGATE, &"leat".to_owned())?, Some(2));
//! # Ok::<(), leat::Error>(())
//! ```

use std::ops::RangeBounds;
use std::time::Duration;

use futures::FutureExt;
use leat_engine::Errand;
use tempfile::TempDir;

use crate::connect::Inlet;
use crate::pending::YEAR;
use crate::{Control, Error, Handle, Job, KeyedState, Outcome, Pending, Reject, Request, Result, Timestamp};

/// The number of partitions, unless the flow sets it.
const PARTITIONS: usize = 4;

/// A job under test. When a method returns, the job has processed all the input that there is, fired
/// the timers that are due, committed, and published its output. An error is the job's own.
///
/// State is in a temporary folder, and the wall clock starts at `Timestamp(0)`. An
/// [`outlet`](crate::connect::outlet) needs room for all that one step emits.
pub struct Driver {
    job: Job,
    handle: Handle,
    now: Timestamp,
    folder: TempDir,
}

fn launch(job: Job, folder: &TempDir, now: Timestamp) -> Handle {
    let control = Control::default();
    control.set_clock(now.0);
    let job = job.state(folder.path()).configure(|options| options.commit_interval = YEAR);
    job.with_default_partitions(PARTITIONS).start_with(control)
}

impl Driver {
    /// Starts a job.
    pub fn start(job: Job) -> Result<Self> {
        let (folder, now) = (TempDir::new()?, Timestamp(0));
        let driver = Self { handle: launch(job.clone(), &folder, now), job, now, folder };
        driver.settle().map(|()| driver)
    }

    /// Sends values through one of the job's channels.
    pub fn send<T>(&self, inlet: &Inlet<T>, values: impl IntoIterator<Item = T>) -> Result<()> {
        self.offer(inlet, values).and_then(|()| self.settle())
    }

    /// Like [`send`](Self::send), but the job crashes after processing the values and before committing
    /// them. It is then restarted, and processes them again.
    pub fn send_and_crash<T>(&mut self, inlet: &Inlet<T>, values: impl IntoIterator<Item = T>) -> Result<()> {
        self.offer(inlet, values).and_then(|()| self.run(false)).and_then(|()| self.restart())
    }

    /// Lets the job catch up with its sources, such as a file that the test has added to.
    pub fn settle(&self) -> Result<()> {
        self.run(true)
    }

    /// The job's wall clock.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Moves the wall clock on. Event time moves only with the records.
    pub fn advance(&mut self, by: Duration) -> Result<()> {
        self.now = self.now + by;
        self.handle.control().set_clock(self.now.0);
        self.settle()
    }

    /// Stops the job as a crash would, if it has not failed, and starts it again from its last commit.
    pub fn restart(&mut self) -> Result<()> {
        self.restart_as(self.job.clone())
    }

    /// Restarts with another version of the job.
    pub fn restart_as(&mut self, job: Job) -> Result<()> {
        self.crash();
        (self.handle, self.job) = (launch(job.clone(), &self.folder, self.now), job);
        self.settle()
    }

    /// Ends the input, so that windows and timers fire and the hooks run.
    pub fn finish(&self) -> Result<Outcome> {
        self.settle()?;
        self.handle.control().request(Request::Drain);
        self.handle.finished().wait()
    }

    /// A key's committed state; see [`Handle::get`].
    pub fn get<S: KeyedState>(&self, step: &str, state: S, key: &S::Key) -> Result<Option<S::Contents>> {
        self.answer(self.handle.get(step, state, key))
    }

    /// The committed state of a range of keys, in order; `..` gives all.
    pub fn range<S: KeyedState>(
        &self,
        step: &str,
        state: S,
        keys: impl RangeBounds<S::Key>,
    ) -> Result<Vec<(S::Key, S::Contents)>> {
        self.answer(self.handle.range(step, state, keys, usize::MAX))
    }

    /// The run's committed rejects.
    pub fn rejects(&self) -> Result<Vec<Reject>> {
        let mut rejects = Vec::new();
        self.handle.admin()?.rejects(|reject| {
            rejects.push(reject);
            Ok(())
        })?;
        Ok(rejects)
    }

    fn offer<T>(&self, inlet: &Inlet<T>, values: impl IntoIterator<Item = T>) -> Result<()> {
        for mut value in values {
            while let Some(returned) = inlet.offer(value)? {
                let ended = || Error::invalid("the channel is full, and the job has ended");
                self.handle.ask(|reply| Errand::Settle { commits: false, reply }).wait()?.ok_or_else(ended)?;
                value = returned;
            }
        }
        Ok(())
    }

    fn run(&self, commits: bool) -> Result<()> {
        self.handle.ask(|reply| Errand::Settle { commits, reply }).wait().map(drop)
    }

    fn answer<T>(&self, read: Pending<T>) -> Result<T> {
        self.settle()?;
        read.now_or_never()
            .unwrap_or_else(|| Err(Error::invalid("the state has changes that no task has asked to commit")))
    }

    fn crash(&self) {
        self.handle.control().abort();
        // How it ended has been reported already, or is this very abort.
        self.handle.finished().wait().ok();
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.crash();
    }
}
