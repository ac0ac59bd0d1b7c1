//! A worker that drives the protocol as the engine does, thread for thread.

mod applicant;
mod board;
mod commit_loop;
mod copies;
mod keeper;
mod launch;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use leat_core::{Error, Result};

pub use launch::{Ending, Options, run};

use crate::job::Job;
use crate::services::Link;
use crate::sim::Sim;

/// What the threads of one log share.
struct Session {
    sim: Rc<Sim>,
    link: Rc<Link>,
    job: Rc<Job>,
    log: String,
    board: RefCell<board::Board>,
    copies: RefCell<copies::Copies>,
    keeper: RefCell<keeper::Keeper>,
    /// The fault that ended a thread.
    failure: RefCell<Option<Error>>,
    is_stopping: Cell<bool>,
    threads: Cell<usize>,
}

impl Session {
    fn start(link: Rc<Link>, job: Rc<Job>, log: String) -> Rc<Self> {
        let (sim, board) = (link.sim.clone(), RefCell::new(board::Board::new(&job)));
        let (copies, keeper, failure, is_stopping, threads) = Default::default();
        let session = Rc::new(Self { sim, link, job, log, board, copies, keeper, failure, is_stopping, threads });
        session.spawn(Self::restore);
        session.spawn(Self::follow);
        session.spawn(Self::keep);
        session
    }

    fn spawn(self: &Rc<Self>, body: impl AsyncFnOnce(&Self) -> Result<()> + 'static) {
        let session = self.clone();
        self.threads.update(|threads| threads + 1);
        self.sim.executor.spawn(self.link.process.life.clone(), async move {
            let result = body(&session).await;
            session.failure.replace_with(|earlier| earlier.take().or(result.err()));
            session.threads.update(|threads| threads - 1);
            session.link.process.bell.ring();
        });
    }

    fn check(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Waits for the other threads to finish what they are doing.
    async fn stop(&self) {
        self.is_stopping.set(true);
        self.copies.borrow().wake();
        self.keeper.borrow().bell.ring();
        while self.threads.get() > 0 {
            self.sim.executor.wait(&self.link.process.bell, u64::MAX).await;
        }
    }
}
