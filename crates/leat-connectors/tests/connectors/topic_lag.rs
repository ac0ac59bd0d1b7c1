//! What a partition's reader knows of records that it has not read.

use std::sync::Arc;

use leat_connectors::{Column, Table};
use leat_core::Supervisor;
use leat_core::arrow::datatypes::DataType;
use leat_testbed::kafka::{Kafka, Record};
use leat_testbed::wait_until;

use crate::harness::schema;

#[test]
fn a_reader_sees_its_partition_grow_before_the_next_discovery() {
    let kafka = Kafka::start_own();
    let topic = kafka.topic("lag", 1);
    let options = [
        ("connector", "kafka"),
        ("format", "json"),
        ("topic", &topic.name),
        ("properties.bootstrap.servers", &topic.brokers.servers),
    ];
    let table = Table {
        name: "t".to_owned(),
        schema: Arc::new(schema(&[("n", DataType::Int32)])),
        partitioned_by: Vec::new(),
        primary_key: Vec::new(),
        options: options.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
    };
    let source = table.reading(&[Column::Physical(0)]).unwrap().source;
    source.attach(&Supervisor::default());
    source.resolve(None).unwrap();
    let mut reader = source.open(&source.discover().unwrap()[0], None).unwrap();
    for size in [100, 200] {
        topic.write((0..100).map(|_| Record::new("{}")));
        wait_until("the reader knows the size", || reader.size() == Some(size));
    }
    assert_eq!(reader.progress(), 0);
}
