//! Records that went before they were read.

use super::*;

const SKIP: &str = ", 'scan.on-gap' = 'skip'";
const ADVICE: &str = "set 'scan.on-gap' = 'skip' and run with --upgrade";

/// A job that has stopped at offset 100.
fn stopped(kafka: &Kafka) -> (Topic, Sandbox) {
    let topic = kafka.topic("in", 1);
    topic.write(numbers(0..100));
    let sandbox = Sandbox::new(&copy_to_files(&topic, ""));
    sandbox.ok(CATCH_UP);
    (topic, sandbox)
}

#[test]
fn a_retention_gap_stops_the_job_until_it_is_accepted() {
    let kafka = Kafka::start();
    let (topic, sandbox) = stopped(&kafka);
    topic.write(numbers(100..200));
    topic.write(numbers(200..210));
    topic.delete_before(200);
    let gap = format!("kafka://{}/0: offsets 100 to 199 were deleted before they were read", topic.name);
    sandbox.leat(RUN).code(1).says(&[&gap, ADVICE]);
    assert_eq!(copied(&sandbox).len(), 100);
    sandbox.write("job.sql", copy_to_files(&topic, SKIP));
    sandbox.ok("run job.sql --catch-up --upgrade").says(&["warning", &gap, "going on from offset 200"]);
    assert_eq!(copied(&sandbox), Vec::from_iter((0..100).chain(200..210)));
}

#[test]
fn a_gap_that_opens_while_the_job_runs_stops_it() {
    let kafka = Kafka::start();
    let (topic, sandbox) = stopped(&kafka);
    let mut worker = sandbox.start(RUN);
    topic.write(numbers(100..101));
    await_copied(&sandbox, &mut worker, 0..101);
    worker.signal(libc::SIGSTOP);
    // A fetch that was waiting may still bring the first of these.
    topic.write(numbers(101..102));
    std::thread::sleep(std::time::Duration::from_millis(200));
    topic.write(numbers(102..200));
    topic.delete_before(200);
    worker.end_with(libc::SIGCONT).code(1).says(&["to 199 were deleted before they were read", ADVICE]);
}

#[test]
fn a_topic_that_was_created_again_stops_the_job() {
    let kafka = Kafka::start();
    let (topic, sandbox) = stopped(&kafka);
    topic.delete();
    topic.create(1, &[]);
    topic.write(numbers(100..110));
    sandbox.leat(RUN).code(1).says(&["created again", ADVICE]);
    sandbox.write("job.sql", copy_to_files(&topic, SKIP));
    sandbox.ok("run job.sql --catch-up --upgrade");
    assert_eq!(copied(&sandbox), Vec::from_iter(0..110));
}

/// This takes topic ids, which the mock has and noida-db lacks.
#[test]
fn a_longer_topic_of_the_same_name_is_told_from_the_one_that_was_read() {
    let (old, new, sandbox) = (Mock::start(), Mock::start(), Sandbox::new(""));
    let (read, longer) = (old.topic("in"), new.topic("in"));
    read.write(numbers(0..10));
    longer.write(numbers(10..50));
    sandbox.write("job.sql", copy_to_files(&read, ""));
    sandbox.ok(CATCH_UP);
    sandbox.write("job.sql", copy_to_files(&longer, ""));
    sandbox.leat("run job.sql --upgrade").code(1).says(&["created again, after it was read up to offset 10", ADVICE]);
}

#[test]
fn upserts_whose_tombstones_may_be_gone_stop_the_job() {
    let kafka = Kafka::start();
    let topic = kafka.topic_with("in", 1, &[("cleanup.policy", "compact"), ("delete.retention.ms", "1000")]);
    topic.write([number(1).keyed("a")]);
    let sandbox = Sandbox::new(&format!(
        "{} CREATE TABLE out WITH ('connector' = 'blackhole') AS SELECT SUM(n) AS total FROM t;",
        upsert_table("t", "n INT", &topic, "")
    ));
    sandbox.ok(CATCH_UP);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    topic.write([Record::tombstone("a")]);
    sandbox.leat(RUN).code(1).says(&["'delete.retention.ms' is 1000", ADVICE]);
}
