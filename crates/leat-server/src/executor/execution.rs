//! One child process, from its start to the verdict on how it ended.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use leat::{RunStatus, RunSummary};
use leat_core::{Context, Result};
use parking_lot::Mutex;

use super::group::Group;
use super::launch::{Launch, Worker};
use super::output::Output;
use crate::bell::Bell;
use crate::job::{Ending, Status};
use crate::state::ending_of;
use crate::time::Time;

/// How long to wait for the last output. Only a process that has left the group can hold the pipe open.
const DRAIN: Duration = Duration::from_secs(2);

/// Why the server stops a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Cancel,
    Shutdown,
}

pub struct Execution {
    pub output: Output,
    pub worker: Option<Worker>,
    /// `None` once all its processes are killed.
    group: Mutex<Option<Group>>,
    /// With the time when SIGKILL is due.
    stop: OnceLock<(Stop, Instant)>,
    ending: OnceLock<Ending>,
}

impl Execution {
    /// Rings `bell` when it has ended. A process that cannot be started has ended already.
    pub fn start(launch: Result<Launch>, output: Output, bell: Arc<Bell>) -> Arc<Self> {
        let (command, worker) = match launch {
            Ok(Launch { command, worker }) => (Ok(command), worker),
            Err(error) => (Err(error), None),
        };
        let execution =
            Arc::new(Self { output, worker, group: Mutex::new(None), stop: OnceLock::new(), ending: OnceLock::new() });
        if let Err(error) = command.and_then(|command| execution.spawn(command, bell.clone())) {
            execution.kill();
            execution.ending.get_or_init(|| Ending::new(Status::Failed, format!("it could not be started: {error}")));
            bell.ring();
        }
        execution
    }

    fn spawn(self: &Arc<Self>, mut command: std::process::Command, bell: Arc<Bell>) -> Result<()> {
        let (pipe, writer) = std::io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let (is_open, closed) = mpsc::channel::<()>();
        let reader = self.clone();
        thread::Builder::new().name("job output".into()).spawn(move || {
            reader.output.collect(pipe);
            drop(is_open);
        })?;
        let program = command.get_program().display().to_string();
        let child = self.group.lock().insert(Group::new().context(|| "/bin/sh")?).spawn(command).context(|| program)?;
        let waiter = self.clone();
        thread::Builder::new().name("job".into()).spawn(move || {
            let ending = waiter.see_out(child, &closed);
            waiter.ending.get_or_init(|| ending);
            bell.ring();
        })?;
        Ok(())
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }

    /// Sends the group SIGTERM, and SIGKILL after `grace`. Only the first call counts.
    pub fn stop(self: &Arc<Self>, cause: Stop, grace: Duration) {
        let group = self.group.lock();
        let Some(processes) = group.as_ref().filter(|_| self.stop.set((cause, Instant::now() + grace)).is_ok()) else {
            return;
        };
        processes.signal(libc::SIGTERM);
        processes.signal(libc::SIGCONT);
        drop(group);
        let execution = Arc::downgrade(self);
        let timer = thread::Builder::new().name("job grace".into()).spawn(move || {
            thread::sleep(grace);
            execution.upgrade().inspect(|execution| execution.kill());
        });
        if timer.is_err() {
            self.kill();
        }
    }

    pub fn kill(&self) {
        self.group.lock().take();
    }

    fn see_out(&self, mut child: Child, closed: &mpsc::Receiver<()>) -> Ending {
        let (exit, stop) = (child.wait(), self.stop.get().copied());
        if let Some((_, deadline)) = stop {
            // Its own children get the rest of the grace. They are gone when the pipe closes.
            closed.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        }
        self.kill();
        let (at, stop) = (Time::now(), stop.map(|(cause, _)| cause));
        closed.recv_timeout(DRAIN).ok();
        let exit = match exit {
            Ok(exit) => exit,
            Err(error) => return Ending::new(Status::Failed, format!("its process was lost: {error}")),
        };
        let conclude = |worker: &Worker| Some(worker.run.as_ref()?.conclude(&worker.key, stop == Some(Stop::Cancel)));
        Ending { exit_code: exit.code(), at, ..self.verdict(exit, stop, self.worker.as_ref().and_then(conclude)) }
    }

    /// A worker exits with 0 when it is merely suspended, so its run's record comes before its exit code.
    fn verdict(&self, exit: ExitStatus, stop: Option<Stop>, run: Option<Result<RunSummary>>) -> Ending {
        let keeps_state = run.is_some();
        let run = run.and_then(Result::ok);
        match (stop, run.as_ref().and_then(ending_of)) {
            (_, Some(ending)) if ending.status == Status::Succeeded => ending,
            (Some(Stop::Cancel), _) => Ending::new(Status::Cancelled, "cancelled on request"),
            (_, Some(ending)) => ending,
            (Some(Stop::Shutdown), None) => {
                Ending::new(if keeps_state { Status::Queued } else { Status::Failed }, "its server was stopped")
            }
            (None, None) if exit.success() => match run.map(|run| run.status) {
                None | Some(RunStatus::Finished) => Ending::succeeded(),
                Some(_) => Ending::new(Status::Cancelled, "its run was suspended from outside the server"),
            },
            (None, None) => {
                let error = self.worker.as_ref().and_then(|_| self.output.last_error());
                let reason = match (exit.signal(), exit.code()) {
                    (Some(signal), _) => format!("it was killed by signal {signal}"),
                    (None, code) => error.unwrap_or_else(|| format!("it exited with code {}", code.unwrap_or(-1))),
                };
                Ending::new(Status::Failed, reason)
            }
        }
    }
}
