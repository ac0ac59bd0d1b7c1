//! A read-committed consumer sees each result once, whatever happens to the worker.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const KEYS: i32 = 5;

/// Sums each second's numbers by key, from one topic to another.
struct Sums {
    input: Topic,
    output: Topic,
    sandbox: Sandbox,
    seconds: i32,
    kafka: Kafka,
}

impl Sums {
    fn new(sink_options: &str) -> Self {
        let kafka = Kafka::start();
        let (input, output) = (kafka.topic("in", 3), kafka.topic("out", 3));
        let sums = Self { input, output, sandbox: Sandbox::new(""), seconds: 0, kafka };
        sums.write_script(sink_options);
        sums
    }

    fn write_script(&self, sink_options: &str) {
        // Partitions are filled one after another, so a row may be a whole feed behind.
        let columns =
            "k INT, s BIGINT, n INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts - INTERVAL '10' SECOND";
        let sink_options = format!(", 'key.format' = 'raw', 'key.fields' = 'k'{sink_options}");
        let script = format!(
            "{} {} INSERT INTO o SELECT k, MIN(s), SUM(n)
             FROM TABLE(TUMBLE(TABLE i, DESCRIPTOR(ts), INTERVAL '1' SECOND)) GROUP BY k, window_start, window_end;",
            table("i", columns, &self.input, ""),
            table("o", "k INT, s BIGINT, total INT", &self.output, &sink_options)
        );
        self.sandbox.write("job.sql", script);
    }

    /// Adds ten seconds, and so closes ten windows for each key.
    fn feed(&mut self) {
        let rows = (self.seconds..self.seconds + 10).flat_map(|s| (0..KEYS * 3).map(move |at| (s, at / 3, at % 3)));
        self.input
            .write(rows.map(|(s, k, part)| Record::new(format!(r#"{{"k":{k},"s":{s},"n":{}}}"#, s + k)).to(part)));
        self.seconds += 10;
    }

    fn expected(&self) -> Vec<String> {
        let closed = (0..self.seconds - 11).flat_map(|s| (0..KEYS).map(move |k| (k, s)));
        sorted(closed.map(|(k, s)| format!(r#"{{"k":{k},"s":{s},"total":{}}}"#, 3 * (s + k))).collect())
    }

    fn results(&self) -> Vec<String> {
        sorted(self.output.read().into_iter().map(|record| String::from_utf8(record.value.unwrap()).unwrap()).collect())
    }

    #[track_caller]
    fn check(&self) {
        // A broker may show a transaction a moment after it has confirmed its commit.
        crate::harness::comes_true(|| self.results().len() >= self.expected().len());
        assert_eq!(self.results(), self.expected());
    }

    /// Has a commit with results made, and killed at a step.
    #[track_caller]
    fn crash_at(&mut self, step: &str) {
        self.feed();
        self.feed();
        self.sandbox.kill_at(step, ONE_COMMIT).killed();
    }
}

const ONE_COMMIT: &str = "run job.sql --catch-up --commit-interval 1h";

#[test]
fn fifty_random_kills() {
    let (mut sums, mut random) = (Sums::new(""), StdRng::seed_from_u64(5));
    for round in 0..50 {
        let commits = || sums.sandbox.status()["run"]["commits"].as_u64().unwrap_or(0);
        let (before, mut worker) = (commits(), sums.sandbox.start(RUN));
        sums.feed();
        // Two of three kills fall among commits, and the rest in the recovery before them.
        if round % 3 != 0 {
            worker.until(|| sums.sandbox.status()["run"]["commits"].as_u64().unwrap_or(0) > before);
        }
        std::thread::sleep(Duration::from_millis(random.random_range(0..if round % 3 == 0 { 400 } else { 60 })));
        worker.end_with(libc::SIGKILL).killed();
    }
    sums.sandbox.ok(CATCH_UP);
    sums.check();
    let independent = sums.output.read_independently().into_iter();
    assert_eq!(
        sorted(independent.map(|record| record["value"].as_str().unwrap().to_owned()).collect()),
        sums.expected()
    );
}

#[test]
fn a_kill_at_each_step_of_a_commit() {
    let mut sums = Sums::new("");
    for step in ["cut", "staged", "stored", "committed", "kafka-sent", "kafka-marked", "kafka-committed", "published"] {
        sums.crash_at(step);
        sums.sandbox.ok(CATCH_UP);
        sums.check();
    }
}

#[test]
fn a_kill_at_each_step_of_the_recovery_from_a_kill() {
    let mut sums = Sums::new("");
    sums.crash_at("kafka-marked");
    for step in ["kafka-init", "kafka-sent", "kafka-marked", "kafka-committed"] {
        sums.sandbox.kill_at(step, ONE_COMMIT).killed();
    }
    sums.sandbox.ok(CATCH_UP);
    sums.check();
}

#[test]
fn staying_down_past_the_transaction_timeout() {
    let mut sums = Sums::new(", 'properties.transaction.timeout.ms' = '5000'");
    sums.crash_at("kafka-marked");
    // Apache Kafka looks for such transactions every ten seconds. noida-db never does.
    std::thread::sleep(Duration::from_secs(if std::env::var_os("LEAT_TEST_KAFKA").is_some() { 17 } else { 6 }));
    assert_eq!(sums.results(), [""; 0]);
    sums.sandbox.ok(CATCH_UP);
    sums.check();
}

#[test]
fn an_epoch_of_several_transactions_goes_on_where_it_stopped() {
    let kafka = Kafka::start();
    let (input, output) = (kafka.topic("in", 1), kafka.topic("out", 2));
    input.write(numbers(0..200));
    let tables = table("i", "n INT", &input, "") + &table("o", "n INT, s STRING", &output, "");
    let sandbox = Sandbox::new(&format!("{tables} INSERT INTO o SELECT n, REPEAT('x', 50000) FROM i;"));
    sandbox.kill_at("kafka-marked:2", ONE_COMMIT).killed();
    assert!((1..200).contains(&output.read().len()));
    sandbox.ok(CATCH_UP);
    let counts = "SELECT COUNT(*), COUNT(DISTINCT n) FROM o";
    assert_eq!(rows(&format!("{} {counts}", table("o", "n INT", &output, BOUNDED))), ["200,200"]);
}

#[test]
fn an_old_owner_that_thaws_publishes_nothing_again() {
    for step in ["committed", "kafka-sent", "kafka-marked"] {
        let mut sums = Sums::new("");
        sums.feed();
        sums.feed();
        let command = format!("{ONE_COMMIT} --session-timeout 2s");
        let mut old = Process::start(sums.sandbox.command(&command).env("LEAT_FREEZE_AT", step));
        old.until_frozen();
        sums.feed();
        let mut new = sums.sandbox.start(RUN);
        new.until(|| sums.results().len() >= sums.expected().len());
        old.signal(libc::SIGCONT);
        old.until_it_says("Standing by");
        old.end_with(libc::SIGTERM).code(0);
        new.end_with(libc::SIGTERM).code(0);
        sums.check();
    }
}

#[test]
fn two_that_publish_one_commit_at_once_both_succeed() {
    let mut sums = Sums::new("");
    sums.crash_at("committed");
    let cancels = [(); 3].map(|()| sums.sandbox.start("cancel job.sql"));
    cancels.into_iter().for_each(|cancel| drop(cancel.wait().code(0)));
    sums.check();
}

#[test]
fn lost_markers_halt_the_job_until_it_may_send_again() {
    let mut sums = Sums::new("");
    let markers = sums.kafka.topic_with("markers", 1, &[("cleanup.policy", "compact")]);
    let options = format!(", 'sink.marker-topic' = '{}'", markers.name);
    sums.write_script(&options);
    let mut worker = Process::start(sums.sandbox.command(RUN).env("LEAT_KILL_AT", "kafka-sent:2"));
    while !worker.has_exited() {
        sums.feed();
    }
    worker.wait().killed();
    markers.delete();
    markers.create(1, &[("cleanup.policy", "compact")]);
    sums.sandbox.leat(CATCH_UP).code(1).says(&["cannot be trusted", "'at-least-once' and --upgrade"]);
    sums.write_script(&format!("{options}, 'sink.delivery-guarantee' = 'at-least-once'"));
    sums.sandbox.ok("run job.sql --catch-up --upgrade");
    sums.check();
}

#[test]
fn a_marker_that_is_ahead_of_the_state_halts_the_job() {
    let mut sums = Sums::new("");
    let markers = sums.kafka.topic_with("markers", 1, &[("cleanup.policy", "compact")]);
    sums.write_script(&format!(", 'sink.marker-topic' = '{}'", markers.name));
    sums.crash_at("published");
    sums.check();
    let key = markers.read().remove(0).key.unwrap();
    markers.write([Record::new(r#"{"version":1,"epoch":2,"sent":1,"records":1}"#).keyed(key)]);
    sums.sandbox.leat(CATCH_UP).code(1).says(&["it is ahead of the job's state"]);
}
