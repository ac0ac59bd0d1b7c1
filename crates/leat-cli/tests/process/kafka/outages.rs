//! Brokers that are gone, slow or failing. These tests always have brokers of their own.

use std::time::{Duration, Instant};

use leat_testbed::Port;
use leat_testbed::kafka::Brokers;
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaRespErr as Fault};

use super::*;

fn copy_job(input: &Topic, output: &Topic, options: &str) -> Sandbox {
    let group = ", 'properties.group.id' = 'copiers'";
    let tables = table("i", "n INT", input, group) + &table("o", "n INT", output, options);
    Sandbox::new(&format!("{tables} INSERT INTO o SELECT n FROM i;"))
}

fn texts(range: Range<i32>) -> Vec<String> {
    numbers(range).map(|record| record.text()).collect()
}

#[test]
fn a_broker_that_never_answered_is_named() {
    let port = Port::reserve();
    let brokers = Brokers { servers: format!("127.0.0.1:{}", port.number), properties: vec![] };
    let script = copy_to_files(&Topic { name: "in".to_owned(), brokers: brokers.clone() }, "");
    let cause = format!("Kafka at {} cannot be reached", brokers.servers);
    Sandbox::new(&script).leat(RUN).code(1).says(&[&cause, "Connection refused"]);
}

#[test]
fn an_outage_is_waited_out_and_sigterm_ends_the_wait() {
    let mut kafka = Kafka::start_own();
    let (input, output) = (kafka.topic("in", 1), kafka.topic("out", 1));
    let (sandbox, waiting) = (copy_job(&input, &output, ""), format!("warning: Kafka at {}", kafka.brokers.servers));
    input.write(numbers(0..5));
    let mut worker = sandbox.start(RUN);
    worker.until(|| output.texts() == texts(0..5));
    kafka.signal(libc::SIGSTOP);
    worker.until_it_says(&waiting);
    kafka.signal(libc::SIGCONT);
    input.write(numbers(5..10));
    worker.until(|| output.texts() == texts(0..10));
    // With nothing left to publish, it needs no broker to suspend.
    worker.until(|| input.group_offsets("copiers") == [Some(10)]);
    kafka.signal(libc::SIGSTOP);
    worker.end_with(libc::SIGTERM).code(0);
}

#[test]
fn sigterm_ends_a_publish_that_waits_and_the_next_start_finishes_it() {
    let mut kafka = Kafka::start_own();
    let (input, output) = (kafka.topic("in", 1), kafka.topic("out", 1));
    let sandbox = copy_job(&input, &output, "");
    input.write(numbers(0..5));
    let mut worker = Process::start(sandbox.command(RUN).env("LEAT_FREEZE_AT", "kafka-sent"));
    worker.until_frozen();
    kafka.signal(libc::SIGSTOP);
    worker.signal(libc::SIGCONT);
    worker.until_it_says("waiting for it");
    let asked = Instant::now();
    worker.end_with(libc::SIGTERM).code(1).says(&["cannot publish to o", &kafka.brokers.servers]);
    // The usual time before a supervisor kills.
    assert!(asked.elapsed() < Duration::from_secs(30));
    kafka.signal(libc::SIGCONT);
    sandbox.ok(CATCH_UP);
    assert_eq!(output.texts(), texts(0..5));
}

#[test]
fn errors_that_pass_are_retried_and_others_are_reported() {
    let mock = Mock::start();
    let [input, output, _] = ["in", "out", "leat-markers"].map(|name| mock.topic(name));
    input.write(numbers(0..5));
    let faults = [
        (Api::ListOffsets, Fault::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION),
        (Api::Fetch, Fault::RD_KAFKA_RESP_ERR__TRANSPORT),
        (Api::InitProducerId, Fault::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS),
        (Api::AddPartitionsToTxn, Fault::RD_KAFKA_RESP_ERR_PRODUCER_FENCED),
        (Api::Produce, Fault::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS),
        (Api::EndTxn, Fault::RD_KAFKA_RESP_ERR_NOT_COORDINATOR),
    ];
    faults.into_iter().for_each(|(api, fault)| mock.cluster().request_errors(api, &[fault; 2]));
    let sandbox = copy_job(&input, &output, "");
    sandbox.ok(CATCH_UP);
    assert_eq!(output.texts(), texts(0..5));

    input.write(numbers(5..10));
    mock.cluster().request_errors(Api::AddPartitionsToTxn, &[Fault::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    sandbox.leat(CATCH_UP).code(1).says(&["cannot publish to o", "uthorization failed"]);
    mock.cluster().request_errors(Api::OffsetCommit, &[Fault::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED]);
    sandbox.ok(CATCH_UP).says(&["only the lag that tools show is affected"]);
    assert_eq!(output.texts(), texts(0..10));
}
