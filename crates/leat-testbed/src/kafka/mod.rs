//! A Kafka broker, and clients for it.
//!
//! The broker is `noida-db`, unless `LEAT_TEST_KAFKA` has the address of another. Then
//! `LEAT_TEST_KAFKA_PROPERTIES` may hold librdkafka's properties for it, as `name=value,name=value`.

mod gate;
mod mock;
mod topic;

use std::net::TcpStream;
use std::path::{Path, PathBuf};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::{ClientConfig, Offset};
use tempfile::TempDir;

pub use gate::Gate;
pub use mock::Mock;
pub use topic::{Record, Topic};

use crate::{Port, Process, installed};

/// How to reach a cluster.
#[derive(Clone)]
pub struct Brokers {
    /// As for `bootstrap.servers`.
    pub servers: String,
    /// What else a client needs.
    pub properties: Vec<(String, String)>,
}

impl Brokers {
    /// The options of a table that is there.
    pub fn options(&self) -> String {
        let properties = self.properties.iter().map(|(name, value)| format!(", 'properties.{name}' = '{value}'"));
        format!("'properties.bootstrap.servers' = '{}'{}", self.servers, properties.collect::<String>())
    }

    /// A client of rdkafka with further properties.
    pub fn client<T: FromClientConfig>(&self, properties: &[(&str, &str)]) -> T {
        let mut config: ClientConfig = self.properties.iter().cloned().collect();
        config.extend(properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        config.set("bootstrap.servers", &self.servers).set("enable.metrics.push", "false").create().unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[])
    }
}

/// A cluster for one test.
pub struct Kafka {
    /// Where it is.
    pub brokers: Brokers,
    own: Option<(Process, Port, TempDir)>,
}

impl Kafka {
    /// The cluster of `LEAT_TEST_KAFKA`, or else a new broker.
    pub fn start() -> Self {
        let Ok(servers) = std::env::var("LEAT_TEST_KAFKA") else { return Self::start_own() };
        let properties = std::env::var("LEAT_TEST_KAFKA_PROPERTIES").unwrap_or_default();
        let pairs = properties.split(',').filter_map(|pair| pair.split_once('='));
        let properties = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self { brokers: Brokers { servers, properties }, own: None }
    }

    /// A new broker, which the test may freeze. It keeps its records in memory.
    pub fn start_own() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
        let mut process = Process::start(&program(&installed("venv/lib")), folder.path(), |command| {
            command.args(["start", "--only", "kafka", "--host", "127.0.0.1", "--data-dir", "data", "--kafka-port"]);
            command.arg(port.number.to_string())
        });
        process.await_ready(|| TcpStream::connect(("127.0.0.1", port.number)).is_ok());
        let brokers = Brokers { servers: format!("127.0.0.1:{}", port.number), properties: Vec::new() };
        Self { brokers, own: Some((process, port, folder)) }
    }

    /// Sends a signal, such as `libc::SIGSTOP`, to a broker from [`start_own`](Self::start_own).
    pub fn signal(&mut self, signal: i32) {
        self.own.as_mut().expect("the broker is the test's own").0.signal(signal);
    }

    /// Creates a topic whose name starts with `stem`, and is new even on a shared cluster.
    pub fn topic(&self, stem: &str, partitions: i32) -> Topic {
        self.topic_with(stem, partitions, &[])
    }

    /// The same with settings, such as `cleanup.policy`.
    pub fn topic_with(&self, stem: &str, partitions: i32, config: &[(&str, &str)]) -> Topic {
        let topic = Topic { name: unique(stem), brokers: self.brokers.clone() };
        topic.create(partitions, config);
        topic
    }
}

/// A name that starts with `stem`, and that no other test has.
pub fn unique(stem: &str) -> String {
    format!("{stem}-{:08x}", rand::random::<u32>())
}

/// The broker itself. The command of the same name is a launcher, which passes no signal on.
fn program(libraries: &Path) -> PathBuf {
    let pythons = std::fs::read_dir(libraries).unwrap().flatten();
    let mut programs = pythons.map(|python| python.path().join("site-packages/noida_db/noida-db"));
    programs.find(|program| program.exists()).expect("noida-db is not installed; run scripts/install-tools")
}

impl Topic {
    /// Creates it, and waits until every partition has a leader.
    pub fn create(&self, partitions: i32, config: &[(&str, &str)]) {
        let new = NewTopic::new(&self.name, partitions, TopicReplication::Fixed(-1));
        let new = config.iter().fold(new, |new, (name, value)| new.set(name, value));
        let admin = self.brokers.admin();
        // A topic that was just deleted may still be there.
        crate::wait_until("the topic is created", || {
            pollster::block_on(admin.create_topics([&new], &AdminOptions::new())).unwrap()[0].is_ok()
        });
        self.await_partitions(&admin, partitions);
    }

    /// Deletes it.
    pub fn delete(&self) {
        let deleted = pollster::block_on(self.brokers.admin().delete_topics(&[&self.name], &AdminOptions::new()));
        deleted.unwrap().remove(0).unwrap();
    }

    /// Raises its number of partitions.
    pub fn grow_to(&self, partitions: i32) {
        let (admin, new) = (self.brokers.admin(), rdkafka::admin::NewPartitions::new(&self.name, partitions as usize));
        pollster::block_on(admin.create_partitions([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.await_partitions(&admin, partitions);
    }

    /// Deletes the records of partition 0 before an offset, as retention does.
    pub fn delete_before(&self, offset: i64) {
        let (admin, list) = (self.brokers.admin(), self.list(0..1, Offset::Offset(offset)));
        let deleted = pollster::block_on(admin.delete_records(&list, &AdminOptions::new())).unwrap();
        deleted.elements()[0].error().unwrap();
    }

    fn await_partitions(&self, admin: &AdminClient<DefaultClientContext>, partitions: i32) {
        let has = |partition| admin.inner().fetch_watermarks(&self.name, partition, crate::PATIENCE / 100).is_ok();
        let refresh = || admin.inner().fetch_metadata(Some(&self.name), crate::PATIENCE).is_ok();
        crate::wait_until("the topic has its partitions", || refresh() && (0..partitions).all(has));
    }
}
