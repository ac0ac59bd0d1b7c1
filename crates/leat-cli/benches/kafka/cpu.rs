//! The processor time of summing a JSON field by key into a topic, against that of only consuming the records.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use leat_testbed::kafka::{Kafka, Record, Topic};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rdkafka::Message;

pub const BARE_LOOP: &str = "bare-loop";
const RECORDS: usize = 4_000_000;
const KEYS: u32 = 10_000;
const PARTITIONS: i32 = 8;
const ROUNDS: usize = 3;
const TARGET: f64 = 1.6;

pub fn run(kafka: &Kafka) -> bool {
    let (input, mut random, mut sums) = (kafka.topic("orders", PARTITIONS), StdRng::seed_from_u64(1), BTreeMap::new());
    input.write((0..RECORDS).map(|id| {
        let (key, amount) = (format!("user-{}", random.random_range(0..KEYS)), random.random_range(1..10_000_i64));
        let value = format!(r#"{{"id":{id},"user":"{key}","amount":{amount},"ts":{}}}"#, 1_700_000_000_000 + id);
        *sums.entry(key.clone()).or_insert(0) += amount;
        Record { partition: None, ..Record::new(value).keyed(key) }
    }));
    let expected: BTreeMap<_, _> = sums.into_iter().map(|(key, sum)| (key, format!(r#"{{"total":{sum}}}"#))).collect();
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let mut bare = Command::new(std::env::current_exe().unwrap());
        let bare = measure(bare.args([BARE_LOOP, &input.name]).env("LEAT_TEST_KAFKA", &kafka.brokers.servers));
        let output = kafka.topic("totals", PARTITIONS);
        let (mut leat, _state) = super::leat(&script(&input, &output));
        let leat = measure(&mut leat);
        let text = |bytes: Option<Vec<u8>>| String::from_utf8(bytes.unwrap()).unwrap();
        let latest = || output.read().into_iter().map(|record| (text(record.key), text(record.value)));
        leat_testbed::wait_until("the sums are right", || latest().collect::<BTreeMap<_, _>>() == expected);
        println!(
            "bare loop {:.2} CPU-s; leat {:.2} CPU-s in {:.2} s, which is {:.2}x",
            bare.0,
            leat.0,
            leat.1,
            leat.0 / bare.0
        );
        ratios.push(leat.0 / bare.0);
    }
    input.delete();
    ratios.sort_by(f64::total_cmp);
    println!("cpu: {RECORDS} records take {:.2}x the bare loop's time (target: {TARGET}x)", ratios[ROUNDS / 2]);
    ratios[ROUNDS / 2] <= TARGET
}

/// Streaming mode writes the changed sums at every commit, as a job that never ends would.
fn script(input: &Topic, output: &Topic) -> String {
    format!(
        "SET 'execution.runtime-mode' = 'streaming';
         CREATE TABLE orders (id BIGINT, `user` STRING, amount BIGINT, ts BIGINT)
         WITH ('connector' = 'kafka', 'format' = 'json', 'scan.bounded.mode' = 'latest-offset', {});
         CREATE TABLE totals (`user` STRING, total BIGINT, PRIMARY KEY (`user`) NOT ENFORCED)
         WITH ('connector' = 'upsert-kafka', 'key.format' = 'raw', 'value.format' = 'json',
               'value.fields-include' = 'EXCEPT_KEY', {});
         INSERT INTO totals SELECT `user`, SUM(amount) FROM orders GROUP BY `user`;",
        input.options(),
        output.options()
    )
}

/// Polls each record and looks at its length. The library's pause of a second after a full queue is cut short.
pub fn bare_loop(kafka: &Kafka, topic: &str) -> bool {
    let topic = Topic { name: topic.to_owned(), brokers: kafka.brokers.clone() };
    let consumer = topic.consumer(&[("fetch.queue.backoff.ms", "10")]);
    let len = |_| consumer.poll(Duration::from_secs(60)).unwrap().unwrap().payload().map_or(0, <[u8]>::len);
    (0..RECORDS).map(len).sum::<usize>() > RECORDS
}

/// The processor time and the wall time of a command, in seconds.
fn measure(command: &mut Command) -> (f64, f64) {
    let (before, began) = (time_of_children(), Instant::now());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (time_of_children() - before, began.elapsed().as_secs_f64())
}

#[allow(unsafe_code)]
fn time_of_children() -> f64 {
    // SAFETY: zeros are a valid `rusage`, and the call only fills it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage), 0);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}
