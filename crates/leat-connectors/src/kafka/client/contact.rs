//! What a table's clients have heard of their brokers, and how long they wait for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use leat_core::{Error, ErrorKind, Result, Supervisor};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::ProducerContext;

use crate::kafka::properties::Properties;

/// How long a step of a wait should block.
pub(super) const SLICE: Duration = Duration::from_millis(100);
/// A wait is worth a word after this long.
const SILENCE: Duration = Duration::from_secs(3);
/// A cluster that has never answered more likely has a wrong address than an outage.
const FIRST_CONTACT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Contact {
    pub properties: Properties,
    supervisor: Mutex<Supervisor>,
    has_answered: AtomicBool,
    is_closed: AtomicBool,
    /// The latest failure of a connection, and when it was heard of.
    last_fault: Mutex<Option<(Fault, Instant)>>,
}

/// A failure in librdkafka's words.
#[derive(Clone)]
pub(super) struct Fault {
    pub code: Code,
    pub text: String,
}

impl From<KafkaError> for Fault {
    fn from(error: KafkaError) -> Self {
        let code = error.rdkafka_error_code().unwrap_or(Code::InvalidArgument);
        match error {
            KafkaError::Transaction(error) => Self { code, text: error.string() },
            _ => Self { code, text: code.to_string() },
        }
    }
}

impl Fault {
    /// Whether trying again cannot help.
    pub fn is_final(&self) -> bool {
        matches!(
            self.code,
            Code::BadCompression
                | Code::BadMessage
                | Code::ClusterAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::InvalidArgument
                | Code::InvalidConfig
                | Code::InvalidGroupId
                | Code::InvalidRecord
                | Code::InvalidReplicationFactor
                | Code::InvalidRequest
                | Code::InvalidRequiredAcks
                | Code::InvalidTimestamp
                | Code::InvalidTopic
                | Code::InvalidTransactionTimeout
                | Code::MessageBatchTooLarge
                | Code::MessageSizeTooLarge
                | Code::NotImplemented
                | Code::PolicyViolation
                | Code::TopicAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed
                | Code::UnsupportedCompressionType
                | Code::UnsupportedFeature
                | Code::UnsupportedForMessageFormat
                | Code::UnsupportedVersion
        )
    }
}

impl Contact {
    pub fn new(properties: Properties) -> Arc<Self> {
        // This keeps OpenSSL from freeing its tables at exit, under clients that are still closing.
        openssl_sys::init();
        let (supervisor, has_answered, is_closed, last_fault) = Default::default();
        Arc::new(Self { properties, supervisor, has_answered, is_closed, last_fault })
    }

    pub fn attach(&self, supervisor: &Supervisor) {
        *self.supervisor.lock() = supervisor.clone();
    }

    pub fn supervisor(&self) -> Supervisor {
        self.supervisor.lock().clone()
    }

    /// Ends the waits of threads that nobody waits for.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    /// Repeats `step` until it gives a value or an error that will not pass. `None` means that the
    /// step has waited a moment, for an answer that may yet come.
    pub fn wait<T>(&self, mut step: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let (began, mut pause, mut cause) = (Instant::now(), FIRST_PAUSE, None);
        loop {
            match step() {
                Ok(Some(value)) => {
                    self.has_answered.store(true, Relaxed);
                    return Ok(value);
                }
                Ok(None) => {}
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                Err(error) => {
                    cause = Some(error);
                    std::thread::sleep(pause);
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
            self.may_wait_on(began, cause.as_ref())?;
        }
    }

    fn may_wait_on(&self, began: Instant, cause: Option<&Error>) -> Result<()> {
        let is_new = !self.has_answered.load(Relaxed);
        let fault = self.last_fault.lock().clone().filter(|(_, heard)| is_new || heard.elapsed() < SILENCE * 10);
        let servers = self.properties.servers();
        let is_refusal =
            fault.as_ref().is_some_and(|(fault, _)| matches!(fault.code, Code::Authentication | Code::SSL));
        let error = match (fault, cause) {
            (Some((Fault { code: Code::Authentication, text }, _)), _) => {
                let user = self.properties.get("sasl.username").unwrap_or_default();
                Error::unavailable(format!("Kafka at {servers} refuses the login of '{user}': {text}"))
            }
            (Some((fault, _)), _) => {
                Error::unavailable(format!("Kafka at {servers} cannot be reached: {}", fault.text))
            }
            (None, Some(cause)) => cause.clone(),
            (None, None) => Error::unavailable(format!("Kafka at {servers} does not answer")),
        };
        match began.elapsed() {
            _ if is_new && is_refusal => Err(Error::io(error)),
            _ if self.is_closed() => Err(error),
            waited if is_new && waited > FIRST_CONTACT => Err(error),
            waited if waited > SILENCE => self.supervisor().keep_waiting(error),
            _ => Ok(()),
        }
    }

    /// The error for a request that failed. It is [`ErrorKind::Unavailable`] if the request should be repeated.
    pub(super) fn error(&self, what: &str, fault: &Fault) -> Error {
        let (servers, text) = (self.properties.servers(), self.properties.scrub(&fault.text));
        let kind = if fault.is_final() { ErrorKind::Io } else { ErrorKind::Unavailable };
        Error::new(kind, format!("Kafka at {servers} failed to {what}: {text}"))
    }

    pub(super) fn create<T: FromClientConfigAndContext<Context>>(
        self: &Arc<Self>,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<T> {
        let context = Context { contact: self.clone(), faults: 0.into(), undelivered: None.into() };
        let created =
            self.properties.config(defaults, fixed).set_log_level(RDKafkaLogLevel::Emerg).create_with_context(context);
        created.map_err(|error| {
            let cause = if let KafkaError::ClientCreation(cause) = error { cause } else { error.to_string() };
            Error::invalid(format!("its Kafka properties cannot be used: {}", self.properties.scrub(&cause)))
        })
    }
}

/// Hears what librdkafka reports of one client.
pub(super) struct Context {
    contact: Arc<Contact>,
    /// How often a connection has failed.
    pub faults: AtomicU64,
    /// Why the first record that was not delivered was not.
    pub undelivered: Mutex<Option<Fault>>,
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        self.faults.fetch_add(1, Relaxed);
        // What follows is a timing, which would make each warning a new one.
        let text = self.contact.properties.scrub(reason.split(" (after ").next().unwrap_or(reason));
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        if !matches!(code, Code::AllBrokersDown | Code::Fatal | Code::Fenced) {
            *self.contact.last_fault.lock() = Some((Fault { code, text }, Instant::now()));
        }
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.undelivered.lock().get_or_insert_with(|| error.clone().into());
        }
    }
}
