//! Named workers that share a job, and what `status` says of them.

mod assignment;
mod corruption;
mod faults;
mod flow;
mod layout;
mod orders;
mod outages;
mod runs;
mod rust_jobs;
mod steering;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Duration;

use leat_testbed::{Minio, Server, minio};

use crate::harness::{Exit, Process, Sandbox, comes_true};
use layout::Layout;
use orders::Orders;

/// Few tasks, so that debug builds keep up.
const FOUR_TASKS: &str = "SET 'parallelism.default' = '4';";
/// For tests that wait for a session to expire. A loaded machine may make others expire too.
const SHORT_SESSION: &str = "--session-timeout 3s";
/// What a worker says when its log was sealed by another.
const REJOINS: &str = "log was sealed";

struct Cluster {
    /// Dropped before their folder.
    workers: BTreeMap<&'static str, Process>,
    sandbox: Sandbox,
    /// The flag that leads to the state location.
    state: String,
    variables: Vec<(&'static str, String)>,
}

impl Cluster {
    /// With its state in a folder, and the embedded coordinator.
    fn new(sandbox: Sandbox) -> Self {
        Self { workers: BTreeMap::new(), sandbox, state: "--state .leat/job".to_owned(), variables: Vec::new() }
    }

    fn with_coordinator(mut self, url: String) -> Self {
        self.variables.push(("LEAT_COORDINATOR", url));
        self
    }

    fn with_store(mut self, server: &Minio) -> Self {
        self.state = format!("--state {}/state", minio::BUCKET);
        self.variables.extend(minio::variables(server.port()));
        self
    }

    /// A subcommand of `leat`, for this cluster's state.
    fn command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.command(&format!("{arguments} {}", self.state));
        command.envs(self.variables.iter().cloned());
        command
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> Exit {
        Process::start(&mut self.command(arguments)).wait().code(0)
    }

    /// The command of the worker whose local folder is `name`. Unless `flags` say otherwise, no session expires.
    fn worker_command(&self, name: &str, flags: &str) -> Command {
        let defaults = [("--commit-interval", "50ms"), ("--threads", "1"), ("--session-timeout", "10min")];
        let mut command = self.command(&format!("run job.sql --local-dir {name} {flags}"));
        command.args(defaults.into_iter().filter(|(flag, _)| !flags.contains(flag)).flat_map(<[_; 2]>::from));
        command
    }

    fn start(&mut self, name: &'static str, flags: &str) -> &mut Process {
        self.start_with(name, flags, [])
    }

    fn start_with<const N: usize>(
        &mut self,
        name: &'static str,
        flags: &str,
        variables: [(&str, &str); N],
    ) -> &mut Process {
        let process = Process::start(self.worker_command(name, flags).envs(variables));
        self.add(name, process)
    }

    fn add(&mut self, name: &'static str, process: Process) -> &mut Process {
        assert!(self.workers.insert(name, process).is_none(), "{name} runs already");
        self.worker(name)
    }

    /// Starts workers, and waits until they share the tasks.
    #[track_caller]
    fn start_all(&mut self, names: &[&'static str], flags: &str) -> Layout {
        names.iter().for_each(|name| _ = self.start(name, flags));
        self.balance()
    }

    fn worker(&mut self, name: &str) -> &mut Process {
        self.workers.get_mut(name).unwrap()
    }

    /// Takes out a worker that is to end.
    fn take(&mut self, name: &str) -> Process {
        self.workers.remove(name).unwrap()
    }

    /// Waits for all workers to exit with this code and these words.
    #[track_caller]
    fn all_exit(&mut self, code: i32, words: &[&str]) -> Vec<Exit> {
        let mut exits = Vec::new();
        while let Some((_, worker)) = self.workers.pop_first() {
            exits.push(worker.wait().code(code).says(words));
        }
        exits
    }

    /// Ends the input, and sees all workers finish.
    #[track_caller]
    fn drain(&mut self) -> Vec<Exit> {
        self.ok("drain job.sql");
        self.all_exit(0, &["inished"])
    }

    /// Text in which each worker's id is replaced by its name.
    fn with_names(&self, mut text: String) -> String {
        for name in ["a", "b", "c", "d"] {
            for folder in fs::read_dir(self.sandbox.path(name)).into_iter().flatten().flatten() {
                let id = fs::read_to_string(folder.path().join("worker")).unwrap_or_default();
                text = if id.is_empty() { text } else { text.replace(&id, name) };
            }
        }
        text
    }

    /// `None` before the first run, or while the coordinator is away.
    fn try_layout(&self) -> Option<Layout> {
        let exit = Process::start(&mut self.command("status --json")).wait();
        exit.status.success().then(|| Layout::parse(&self.with_names(exit.stdout)))
    }

    #[track_caller]
    fn layout(&self) -> Layout {
        Layout::parse(&self.with_names(self.ok("status --json").stdout))
    }

    /// Waits for a condition. No worker may exit meanwhile.
    #[track_caller]
    fn until(&mut self, mut condition: impl FnMut(&Layout) -> bool) -> Layout {
        let (mut last, mut holds) = (None, false);
        comes_true(|| {
            // Each look starts a process, which takes processor time from the workers.
            std::thread::sleep(Duration::from_millis(60));
            last = self.try_layout();
            holds = last.as_ref().is_some_and(&mut condition);
            holds || self.workers.values_mut().any(Process::has_exited)
        });
        assert!(holds, "waited in vain; the status is {}", last.map(|last| last.to_string()).unwrap_or_default());
        last.unwrap()
    }

    /// Waits until its workers, and no others, share the tasks as they are meant to.
    #[track_caller]
    fn balance(&mut self) -> Layout {
        self.balance_while(|| ())
    }

    #[track_caller]
    fn balance_while(&mut self, mut meanwhile: impl FnMut()) -> Layout {
        let names: Vec<_> = self.workers.keys().copied().collect();
        self.until(|layout| {
            meanwhile();
            layout.is_balanced_over(&names)
        })
    }

    /// Waits until so many rows of a table are committed.
    #[track_caller]
    fn await_read(&mut self, table: &str, rows: u64) -> Layout {
        let layout = self.until(|layout| layout.read(table) >= rows);
        assert_eq!(layout.read(table), rows);
        layout
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let said = self.workers.iter().map(|(name, worker)| format!("{name} said:\n{}", worker.said()));
            eprintln!("{}", self.with_names(said.collect()));
        }
    }
}
