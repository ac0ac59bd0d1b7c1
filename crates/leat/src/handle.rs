//! A job that runs inside the host's process.

use std::any::TypeId;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::{Either, Shared, select};
use leat_engine::{Errand, KeyedStore, Pairs, Reply, StateRead};

use crate::pending::delay;
use crate::task::state::span;
use crate::{
    Activity, Admin, Control, Error, Job, KeyedState, Notice, Outcome, Pending, Request, Result, Status, Totals,
    encoding,
};

/// How long `status` waits for a job that is starting to be on record.
const STARTUP: Duration = Duration::from_secs(1);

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
        let outcome = Pending::spawn(move || {
            let outcome = crate::faults::guarded(|| job.run(&job.options("job"), &own));
            own.abort();
            outcome
        });
        Handle(Arc::new(Running { job: weak, outline, control, outcome: outcome.shared() }))
    }
}

impl Handle {
    /// How the job ends: it finishes, is suspended or fails.
    pub fn finished(&self) -> Pending<Outcome> {
        let running = self.0.clone();
        Pending::new(async move { running.outcome.clone().await })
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
        let (handle, started) = (self.clone(), self.read("", None, |_, _| Ok(())));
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

    /// What the task `step` has committed for a key.
    ///
    /// It comes at once if the key's partition has not changed since the last commit, and else with the next.
    pub fn get<S: KeyedState>(&self, step: &str, state: S, key: &S::Key) -> Pending<Option<S::Contents>> {
        let read = self.check(step, state).and(encoding::key_bytes(key)).map(|key| {
            self.read(step, Some(key.clone()), move |store, found| {
                found.extend(S::pack(store, state.named().id, &key)?.map(|packed| (Vec::new(), packed)));
                Ok(())
            })
        });
        Pending::new(async { read?.await?.first().map(|(_, packed)| S::unpack(packed)).transpose() })
    }

    /// The first `limit` keys in a range for which the task `step` has this state, in order, all as of one commit.
    pub fn range<S: KeyedState>(
        &self,
        step: &str,
        state: S,
        keys: impl RangeBounds<S::Key>,
        limit: usize,
    ) -> Pending<Vec<(S::Key, S::Contents)>> {
        let read = self.check(step, state).and(span(&keys)).map(|span| {
            self.read(step, None, move |store, found| {
                let (id, mut from) = (state.named().id, span.0.clone());
                for _ in 0..limit {
                    let next = store.next_key(id, from.as_ref().map(Vec::as_slice))?.map(<[u8]>::to_vec);
                    let Some(key) = next.filter(|key| span.contains(key)) else { break };
                    found.extend(S::pack(store, id, &key)?.map(|packed| (key.clone(), packed)));
                    from = Bound::Excluded(key);
                }
                Ok(())
            })
        });
        Pending::new(async move {
            let mut found = read?.await?;
            found.sort_unstable();
            found.iter().take(limit).map(|(key, packed)| Ok((encoding::read_key(key)?, S::unpack(packed)?))).collect()
        })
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

    fn read(
        &self,
        step: &str,
        key: Option<Vec<u8>>,
        visit: impl Fn(&mut KeyedStore, &mut Pairs) -> Result<()> + Send + 'static,
    ) -> Pending<Pairs> {
        let found =
            self.ask(|reply| Errand::Read(StateRead { node: step.to_owned(), key, visit: Box::new(visit), reply }));
        Pending::new(async {
            let answer =
                found.await?.ok_or_else(|| Error::invalid("the job has stopped, so its state cannot be read"))?;
            match answer.elsewhere.first() {
                Some(task) => {
                    Err(Error::unavailable(format!("that state is at worker {}, and has no copy here", task.worker)))
                }
                None => Ok(answer.pairs),
            }
        })
    }

    fn check<S: KeyedState>(&self, step: &str, state: S) -> Result<()> {
        if self.0.outline.code.states.contains(&(step.to_owned(), state.named().id.number, TypeId::of::<S>())) {
            return Ok(());
        }
        Err(Error::invalid(format!("no task called {step} declares a state `{}` of this type", state.named().name)))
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
