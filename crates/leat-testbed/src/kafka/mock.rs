//! librdkafka's mock of a broker, which can be made to answer with errors.

use rdkafka::ClientConfig;
use rdkafka::bindings::{rd_kafka_handle_mock_cluster, rd_kafka_mock_set_controller_id};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, DefaultProducerContext, Producer};

use super::{Brokers, Topic};

/// One broker. It shows aborted records, and keeps only a few megabytes.
pub struct Mock(BaseProducer);

impl Mock {
    /// Starts one.
    #[allow(unsafe_code)]
    pub fn start() -> Self {
        let owner: BaseProducer = ClientConfig::new().set("test.mock.num.brokers", "1").create().unwrap();
        // SAFETY: the client is alive, and has a mock cluster. Admin requests wait for a controller.
        unsafe { rd_kafka_mock_set_controller_id(rd_kafka_handle_mock_cluster(owner.client().native_ptr()), 1) };
        Self(owner)
    }

    /// Its controls.
    pub fn cluster(&self) -> MockCluster<'_, DefaultProducerContext> {
        self.0.client().mock_cluster().unwrap()
    }

    /// Creates a topic of one partition.
    pub fn topic(&self, name: &str) -> Topic {
        self.cluster().create_topic(name, 1, 1).unwrap();
        // Its transaction markers have no valid checksum.
        let properties = vec![("check.crcs".to_owned(), "false".to_owned())];
        Topic { name: name.to_owned(), brokers: Brokers { servers: self.cluster().bootstrap_servers(), properties } }
    }
}
