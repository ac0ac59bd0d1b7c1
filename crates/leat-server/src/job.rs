//! A job, and the steps by which its status changes. A step counts once the store has swapped it in.

use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::state::RunLocation;
use crate::time::Time;

const ID_DIGITS: usize = 16;
/// Stops a job that brings its server down from doing so for ever.
const MAX_ATTEMPTS: usize = 100;

/// A random id, for a job, a server or a session.
pub fn new_id() -> String {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:0ID_DIGITS$x}", high ^ low)
}

pub fn is_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Queued,
    Started,
    Cancelling,
    Succeeded,
    Failed,
    Cancelled,
}

impl Status {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Sql,
    Command,
    Run,
}

/// What a job runs, with any template filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Definition {
    Sql(String),
    Command(Vec<String>),
    /// A run whose workers somebody else starts.
    Run(RunLocation),
}

/// A job as the API shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub name: String,
    pub kind: Kind,
    pub template: Option<String>,
    pub status: Status,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub submitted_at: Time,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    /// The server that runs it, or ran it to its end.
    pub server: Option<String>,
    /// Where its run keeps its state.
    pub state: Option<String>,
    pub idempotency_key: Option<String>,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub number: usize,
    pub server: Option<String>,
    /// The executor's name for it.
    pub execution: String,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub reason: Option<String>,
}

/// How an attempt ended.
#[derive(Clone, Debug)]
pub struct Ending {
    /// A final status, or `Queued` if another attempt is to resume the job.
    pub status: Status,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub at: Time,
}

impl Ending {
    pub fn succeeded() -> Self {
        Self { status: Status::Succeeded, reason: None, exit_code: None, at: Time::now() }
    }

    pub fn new(status: Status, reason: impl Display) -> Self {
        Self { status, reason: Some(reason.to_string()), ..Self::succeeded() }
    }
}

/// A job as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub job: Job,
    /// Its place in the order of submission.
    #[serde(skip)]
    pub sequence: i64,
    /// What a swap of this record expects to find.
    #[serde(skip)]
    pub version: i64,
    /// Tells a repeated request from another one under the same idempotency key.
    pub request_digest: String,
    /// The name of the executor that runs it.
    pub executor: String,
    /// The lease that it is held under.
    pub session: Option<String>,
    pub keeps_state: bool,
    /// The id of the state root that it first started in. Only a server with that root can resume it.
    pub state_root: Option<String>,
    /// The working folder of its first attempt, so that relative paths keep their meaning.
    pub directory: Option<PathBuf>,
    pub cancel_asked_at: Option<Time>,
    /// When a server last took it on itself to cancel this non-local job.
    pub cancel_sent_at: Option<Time>,
}

impl Record {
    pub fn queued(name: String, kind: Kind, executor: &str) -> Self {
        let job = Job {
            id: new_id(),
            name,
            kind,
            template: None,
            status: Status::Queued,
            reason: None,
            exit_code: None,
            submitted_at: Time::now(),
            started_at: None,
            finished_at: None,
            server: None,
            state: None,
            idempotency_key: None,
            attempts: Vec::new(),
        };
        Self {
            job,
            sequence: 0,
            version: 0,
            request_digest: String::new(),
            executor: executor.to_owned(),
            session: None,
            keeps_state: false,
            state_root: None,
            directory: None,
            cancel_asked_at: None,
            cancel_sent_at: None,
        }
    }

    /// The id of the attempt that is under way.
    pub fn execution(&self) -> Option<&str> {
        self.job.attempts.last().filter(|attempt| attempt.ended_at.is_none()).map(|attempt| attempt.execution.as_str())
    }

    pub fn started(mut self, execution: String, server: Option<String>) -> Self {
        let (started_at, job) = (self.latest(Time::now()), &mut self.job);
        (job.status, job.reason, job.server) = (Status::Started, None, server.clone());
        job.started_at.get_or_insert(started_at);
        let number = job.attempts.len() + 1;
        job.attempts.push(Attempt { number, server, execution, started_at, ended_at: None, reason: None });
        self
    }

    /// A job that has never started is cancelled at once. Any other has something to stop first.
    pub fn asked_to_cancel(mut self) -> Self {
        if self.job.attempts.is_empty() {
            return self.ended(Ending::new(Status::Cancelled, "cancelled on request, before it started"));
        }
        (self.job.status, self.cancel_asked_at) = (Status::Cancelling, Some(Time::now()));
        self
    }

    pub fn ended(mut self, Ending { status, reason, exit_code, at }: Ending) -> Self {
        let at = self.latest(at);
        let job = &mut self.job;
        if let Some(attempt) = job.attempts.last_mut().filter(|attempt| attempt.ended_at.is_none()) {
            (attempt.ended_at, attempt.reason) = (Some(at), reason.clone());
        }
        (job.reason, self.session) = (reason, None);
        match status {
            // It stays `cancelling`, with no owner, until a server has cancelled its run.
            Status::Queued if job.status == Status::Cancelling => job.server = None,
            Status::Queued if job.attempts.len() < MAX_ATTEMPTS => (job.status, job.server) = (status, None),
            Status::Queued => {
                (job.status, job.finished_at) = (Status::Failed, Some(at));
                job.reason = Some(format!("it was interrupted {MAX_ATTEMPTS} times"));
            }
            _ => (job.status, job.exit_code, job.finished_at) = (status, exit_code, Some(at)),
        }
        self
    }

    /// Keeps a job's times in order, though they come from the clocks of several servers.
    fn latest(&self, time: Time) -> Time {
        let last = self.job.attempts.last().map(|attempt| attempt.ended_at.unwrap_or(attempt.started_at));
        time.max(last.unwrap_or(self.job.submitted_at))
    }
}
