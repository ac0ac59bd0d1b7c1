//! Where rows go.
//!
//! Output becomes visible in three steps: a writer stages an epoch's rows, the engine commits the
//! staged output's receipt together with the job's state, and the sink publishes that receipt.

use crate::{Batch, Result, Supervisor};

/// A table that can be written.
pub trait Sink: Send + Sync {
    /// The connector's name. It is stored with each receipt, so that a process that does not have
    /// the job can still finish publishing it.
    fn kind(&self) -> &'static str;

    /// Called before anything else by each worker that is going to run it.
    fn attach(&self, _supervisor: &Supervisor) {}

    /// Whether a new run replaces the output of earlier ones.
    fn overwrites(&self) -> bool {
        false
    }

    /// Starts writing, beside any other workers of the run. Earlier logs that are not
    /// [spared](SinkContext::spared) have published all that they will ever commit, so whatever else they staged
    /// may be deleted. What later logs staged must stay: this worker may have been frozen meanwhile.
    fn open(&self, context: &SinkContext) -> Result<Box<dyn SinkWriter>>;

    /// Deletes what a log, and the earlier ones that are not spared, staged and will never commit.
    fn discard(&self, _context: &SinkContext) -> Result<()> {
        Ok(())
    }

    /// Makes committed output visible. After a crash it is called again with the same receipt.
    fn publish(&self, receipt: &[u8]) -> Result<()>;

    /// A text that differs whenever the output published by `run` has been changed or removed.
    fn output_version(&self, _run: &str) -> Result<String> {
        Ok(String::new())
    }
}

/// Who is writing. The ids are hexadecimal.
#[derive(Clone, Debug)]
pub struct SinkContext {
    /// The job's name, which outlives its state.
    pub job: String,
    /// The id of the state location. Output staged under another id belongs to another job.
    pub location: String,
    /// The id of the run.
    pub run: String,
    /// The id of this start of this worker. It sorts after those of all earlier starts in the location.
    pub log: String,
    /// Tells this sink from the job's others, which may write to the same place.
    pub sink: usize,
    /// The other logs that are open, or have output to publish. What they have staged must stay.
    pub spared: Vec<String>,
}

/// Adds rows that are already encoded to the open epoch.
pub type Append<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;

/// Stages one worker's output for one sink. All of the worker's threads share it.
pub trait SinkWriter: Send + Sync {
    /// Encodes a batch. Threads do this side by side, and then call the results in row order.
    fn encode(&self, batch: Batch) -> Result<Append<'_>>;

    /// How many bytes of the open epoch it holds in memory. Too many bring the next cut forward.
    fn held_bytes(&self) -> usize {
        0
    }

    /// Ends the epoch, while all processing waits; `None` if it has nothing to publish.
    fn cut(&self, end: EpochEnd) -> Result<Option<Box<dyn Staged>>>;
}

/// What follows an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochEnd {
    /// Another epoch.
    Continues,
    /// This worker stops, and the run may be resumed.
    Suspends,
    /// Nothing: the run is finished.
    Finishes,
}

/// One epoch's output.
pub trait Staged: Send {
    /// Makes it durable but not visible, beside the next epoch's work, and returns a receipt that
    /// holds all that [`Sink::publish`] needs. The receipt is stored, so it must carry a version.
    fn store(self: Box<Self>) -> Result<Vec<u8>>;
}
