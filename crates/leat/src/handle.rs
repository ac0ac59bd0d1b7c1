//! A job that runs inside the host's process.

use std::any::TypeId;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::{Either, Shared, select};
use leat_engine::{Errand, Pairs, Reply, StateRead};

use crate::pending::delay;
use crate::reads::{Keys, Query, Reads};
use crate::task::state::span;
use crate::{
    Activity, Admin, Control, Error, Job, KeyedState, Notice, Outcome, Pending, Reading, Request, Result, Status,
    Totals, encoding,
};

/// How long `status` waits for a job that is starting to be on record.
const STARTUP: Duration = Duration::from_secs(1);

/// Keys, each with what a state holds for it.
type Entries<S> = Vec<(<S as KeyedState>::Key, <S as KeyedState>::Contents)>;

/// Watches and steers a started job, and reads its state. No method blocks.
///
/// When the last clone is dropped, the job is asked to suspend.
#[derive(Clone)]
pub struct Handle(Arc<Running>);

struct Running {
    /// Only while the job runs, so that its channels close when it stops.
    job: std::sync::Weak<Job>,
    outline: Job,
    control: Arc<Control>,
    reads: Reads,
    #[cfg(feature = "http")]
    address: Option<std::net::SocketAddr>,
    outcome: Shared<Pending<Outcome>>,
}

/// What a job has done so far, committed or not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metrics {
    /// What has become of the run's records.
    pub rows: Totals,
    /// How far it has got in its input, or in restoring its state.
    pub activity: Activity,
}

impl Job {
    /// Starts it on threads of its own, and returns at once. It touches neither signals nor arguments.
    /// If it cannot start, [`Handle::finished`] says why.
    pub fn start(self) -> Handle {
        self.start_with(Control::default())
    }

    pub(crate) fn start_with(self, control: Control) -> Handle {
        self.code.adopt_runtime();
        let (outline, job, control) = (self.outline(), Arc::new(self), Arc::new(control));
        let (weak, own) = (Arc::downgrade(&job), control.clone());
        #[cfg_attr(not(feature = "http"), expect(unused_mut))]
        let (mut options, mut reads) = (job.options("job"), Reads::new(&job, control.clone()));
        #[cfg(feature = "http")]
        let serving = crate::http::serve(&job, &mut options, &mut reads);
        #[cfg(feature = "http")]
        let address = serving.as_ref().ok().and_then(|serving| Some(serving.as_ref()?.1.address));
        let outcome = Pending::spawn(move || {
            let outcome = crate::faults::guarded(|| {
                #[cfg(feature = "http")]
                let _serving = serving?;
                job.run(&options, &own)
            });
            own.abort();
            outcome
        });
        Handle(Arc::new(Running {
            job: weak,
            outline,
            control,
            reads,
            #[cfg(feature = "http")]
            address,
            outcome: outcome.shared(),
        }))
    }
}

impl Handle {
    /// How the job ends: it finishes, is suspended or fails.
    pub fn finished(&self) -> Pending<Outcome> {
        let running = self.0.clone();
        Pending::new(async move { running.outcome.clone().await })
    }

    /// Where it listens, if it was given an address with [`Job::http`] and could take it.
    #[cfg(feature = "http")]
    pub fn address(&self) -> Option<std::net::SocketAddr> {
        self.0.address
    }

    /// What it has done so far.
    pub fn metrics(&self) -> Metrics {
        Metrics { rows: self.0.control.totals(), activity: self.0.control.activity() }
    }

    /// What has happened to it since the last call, such as a restore or a snapshot.
    pub fn take_notices(&self) -> Vec<Notice> {
        self.0.control.take_notices()
    }

    /// Its run as of the last commit, as `leat status` shows it. The job must have a state folder.
    pub fn status(&self) -> Pending<Status> {
        // A read of no task is answered as soon as the job is running.
        let started = self.ask(|reply| {
            let visit = Box::new(|_: &mut _, _: &mut _| Ok(()));
            Errand::Read(StateRead {
                node: String::new(),
                key: None,
                partitions: None,
                takes_copies: false,
                visit,
                reply,
            })
        });
        let handle = self.clone();
        Pending::spawn(move || {
            block_on(select(started, delay(STARTUP)));
            handle.admin()?.status()
        })
    }

    /// Commits and stops, keeping windows open, so that the next start goes on from there.
    /// If that takes longer than `deadline`, it is an error, and the job stops at its last commit.
    pub fn suspend(&self, deadline: Duration) -> Pending<Outcome> {
        self.stop(Request::Suspend, deadline)
    }

    /// Ends the input where it stands, fires all windows and timers, calls the hooks, and finishes the run.
    /// If that takes longer than `deadline`, it is an error, and the job stops at its last commit.
    pub fn drain(&self, deadline: Duration) -> Pending<Outcome> {
        self.stop(Request::Drain, deadline)
    }

    /// Stops the run for good at its last commit. It waits up to `deadline` for the job's threads;
    /// any that are stuck in your code by then can commit nothing more.
    pub fn cancel(&self, deadline: Duration) -> Pending<()> {
        let (handle, job) = (self.clone(), self.0.job.upgrade());
        self.0.control.abort();
        Pending::spawn(move || {
            let stopped = handle.wait_for(deadline);
            match (handle.0.outline.options("job").state, job) {
                (Some(state), Some(job)) => job.admin(&state)?.cancel().map(drop),
                (Some(_), None) => handle.admin()?.cancel().map(drop),
                (None, _) => stopped.map(drop),
            }
        })
    }

    /// What the task `step` has committed for a key, from the worker that owns the key.
    ///
    /// It comes at once if the key's partition has not changed since the last commit, and else with the next.
    pub fn get<S: KeyedState>(&self, step: &str, state: S, key: &S::Key) -> Pending<Option<S::Contents>> {
        let reading = self.read_one(step, state, key, false);
        Pending::new(async { Ok(reading.await?.value) })
    }

    /// The first `limit` keys in a range for which the task `step` has this state, in order. Each worker
    /// gives the keys that it owns, all as of one commit.
    pub fn range<S: KeyedState>(
        &self,
        step: &str,
        state: S,
        keys: impl RangeBounds<S::Key>,
        limit: usize,
    ) -> Pending<Entries<S>> {
        let reading = self.read_range(step, state, keys, limit, false);
        Pending::new(async { Ok(reading.await?.value) })
    }

    /// Like [`get`](Self::get), but takes this worker's standby copy if it has one, and says how far that lags.
    /// That needs no other worker, so it also works while the owner is down.
    pub fn get_nearest<S: KeyedState>(
        &self,
        step: &str,
        state: S,
        key: &S::Key,
    ) -> Pending<Reading<Option<S::Contents>>> {
        self.read_one(step, state, key, true)
    }

    /// Like [`range`](Self::range), but takes this worker's standby copies, and gives the greatest of their lags.
    pub fn range_nearest<S: KeyedState>(
        &self,
        step: &str,
        state: S,
        keys: impl RangeBounds<S::Key>,
        limit: usize,
    ) -> Pending<Reading<Entries<S>>> {
        self.read_range(step, state, keys, limit, true)
    }

    pub(crate) fn control(&self) -> &Control {
        &self.0.control
    }

    /// Sends an errand. The answer is `None` if the job ends first, and its error if it fails.
    pub(crate) fn ask<T: Send + 'static>(&self, errand: impl FnOnce(Reply<T>) -> Errand) -> Pending<Option<T>> {
        let ((sender, answer), outcome) = (oneshot::channel(), self.finished());
        self.0.control.send(errand(Box::new(|result| drop(sender.send(result)))));
        Pending::new(async {
            match answer.await {
                Ok(answer) => answer.map(Some),
                Err(oneshot::Canceled) => outcome.await.map(|_| None),
            }
        })
    }

    pub(crate) fn admin(&self) -> Result<Admin> {
        let state = self.0.outline.options("job").state;
        crate::admin(&state.ok_or_else(|| Error::invalid("the job has no state folder, and so no run on record"))?)
    }

    fn read_one<S: KeyedState>(
        &self,
        step: &str,
        state: S,
        key: &S::Key,
        takes_copies: bool,
    ) -> Pending<Reading<Option<S::Contents>>> {
        let unpack = |found: Pairs| found.first().map(|(_, packed)| S::unpack(packed)).transpose();
        self.read(step, state, encoding::key_bytes(key).map(Keys::One), takes_copies, unpack)
    }

    fn read_range<S: KeyedState>(
        &self,
        step: &str,
        state: S,
        keys: impl RangeBounds<S::Key>,
        limit: usize,
        takes_copies: bool,
    ) -> Pending<Reading<Entries<S>>> {
        let unpack = |found: Pairs| {
            found.iter().map(|(key, packed)| Ok((encoding::read_key(key)?, S::unpack(packed)?))).collect()
        };
        self.read(step, state, span(&keys).map(|span| Keys::First(limit, span)), takes_copies, unpack)
    }

    fn read<S: KeyedState, T: Send + 'static>(
        &self,
        step: &str,
        state: S,
        keys: Result<Keys>,
        takes_copies: bool,
        unpack: fn(Pairs) -> Result<T>,
    ) -> Pending<Reading<T>> {
        let (reads, name, outcome) = (&self.0.reads, state.named().name, self.finished());
        let declared = reads.declared(step, name).filter(|declared| declared.type_id == TypeId::of::<S>());
        let mistaken = || Error::invalid(format!("no task called {step} declares a state `{name}` of this type"));
        let query = |keys| Query { step: step.to_owned(), state: name.to_owned(), keys, takes_copies };
        let found = declared.ok_or_else(mistaken).and(keys).map(|keys| reads.anywhere(query(keys)));
        Pending::new(async move {
            match found?.await? {
                Some(Reading { value, lag }) => Ok(Reading { value: unpack(value)?, lag }),
                None => outcome.await.and(Err(Error::invalid("the job has stopped, so its state cannot be read"))),
            }
        })
    }

    fn stop(&self, request: Request, deadline: Duration) -> Pending<Outcome> {
        let handle = self.clone();
        self.0.control.request(request);
        Pending::spawn(move || handle.wait_for(deadline).inspect_err(|_| handle.0.control.abort())?)
    }

    /// How the job ended, or an error if it has not within `deadline`.
    fn wait_for(&self, deadline: Duration) -> Result<Result<Outcome>> {
        match block_on(select(self.finished(), delay(deadline))) {
            Either::Left((outcome, _)) => Ok(outcome),
            Either::Right(_) => {
                Err(Error::io(format!("the job did not stop within {deadline:?}, and was told to abort")))
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.control.request(Request::Suspend);
    }
}
