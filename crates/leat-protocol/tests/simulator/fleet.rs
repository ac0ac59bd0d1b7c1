//! Starts workers and commands, as an operator would.

use std::cell::Cell;
use std::rc::Rc;

use leat_core::{ErrorKind, Result};
use leat_protocol::RunStatus;

use crate::checks;
use crate::services::Link;
use crate::sim::{Process, Sim, trace};
use crate::worker::{self, Ending, Options};

pub struct Worker {
    pub options: Options,
    pub process: Rc<Process>,
    pub ending: Rc<Cell<Option<Ending>>>,
}

pub struct Fleet {
    pub sim: Rc<Sim>,
    /// A place for each machine, with the last worker that it started.
    pub workers: Vec<Worker>,
    /// The key that workers are started with.
    pub key: Option<String>,
}

impl Fleet {
    pub fn new(sim: Rc<Sim>) -> Self {
        Self { key: sim.settings.has_keys.then(|| sim.name("key")), sim, workers: Vec::new() }
    }

    /// How a worker is started on a new disk, with the job that the run now has.
    pub fn options(&self) -> Options {
        let version = self.sim.truth().roster.fingerprint.parse().unwrap_or(0);
        Options { id: self.sim.name("w"), key: self.key.clone(), version, ..Options::default() }
    }

    pub fn add(&mut self, options: Options) {
        trace!(self.sim, "starting {options:?}");
        let (sim, own, ending) = (self.sim.clone(), options.clone(), Rc::new(Cell::new(None)));
        let outcome = ending.clone();
        let process = self.sim.start(&options.id, |process| async move {
            let result = worker::run(Rc::new(Link::new(sim.clone(), process, true)), &own).await;
            trace!(sim, "{} exits: {result:?}", own.id);
            checks::exit(&sim, &result);
            outcome.set(result.ok());
        });
        self.workers.push(Worker { options, process, ending });
    }

    pub fn add_new_run(&mut self) {
        self.key = self.key.as_ref().map(|_| self.sim.name("key"));
        self.add(Options { new_run: self.key.is_none(), ..self.options() });
    }

    /// Starts workers again that have exited, until there are as many as there should be.
    pub fn replenish(&mut self, keeps_disk: impl Fn() -> bool) {
        let mut gone: Vec<_> = self.workers.extract_if(.., |worker| !worker.process.is_running()).collect();
        while self.workers.len() < self.sim.settings.workers {
            let (options, old) = (self.options(), gone.pop().filter(|_| keeps_disk()));
            self.add(Options { id: old.map_or(options.id, |old| old.options.id), ..options });
        }
    }

    /// Runs a command, which then collects garbage.
    pub fn command(&self, name: &str, act: impl AsyncFnOnce(&Link) -> Result<()> + 'static) -> Rc<Process> {
        let sim = self.sim.clone();
        trace!(sim, "command {name}");
        self.sim.start(name, |process| async move {
            let link = Link::new(sim, process, false);
            let result = async { act(&link).await.and(leat_protocol::collect(&link, None).await) }.await;
            let kind = result.as_ref().err().map(leat_core::Error::kind);
            assert!(
                matches!(kind, None | Some(ErrorKind::Unavailable | ErrorKind::Invalid)),
                "a command failed: {result:?}"
            );
        })
    }

    pub fn status(&self) -> Option<RunStatus> {
        self.sim.truth().run.as_ref().map(|run| run.status)
    }
}
