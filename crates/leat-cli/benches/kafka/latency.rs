//! The time from producing a row to consuming its result read-committed, with frequent commits.

use std::process::Stdio;
use std::time::{Duration, Instant};

use leat_testbed::kafka::{Kafka, Record};
use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

const INTERVAL: Duration = Duration::from_millis(50);
const ROWS_PER_SECOND: u32 = 10_000;
/// The first rows meet a broker's code before it is warm, and are not counted.
const WARM_UP: u32 = 5 * ROWS_PER_SECOND;
const ROWS: u32 = WARM_UP + 20 * ROWS_PER_SECOND;
const PARTITIONS: i32 = 4;
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(kafka: &Kafka) -> bool {
    let (input, output) = (kafka.topic("in", PARTITIONS), kafka.topic("out", PARTITIONS));
    let (mut leat, _state) = super::leat(&format!(
        "CREATE TABLE i (n INT) WITH ('connector' = 'kafka', 'format' = 'json', {});
         CREATE TABLE o (n INT) WITH ('connector' = 'kafka', 'format' = 'csv', {});
         INSERT INTO o SELECT n FROM i;",
        input.options(),
        output.options()
    ));
    let interval = format!("{}ms", INTERVAL.as_millis());
    let mut leat = leat.args(["--commit-interval", &interval]).stderr(Stdio::null()).spawn().unwrap();
    let consumer = output.consumer(&[("fetch.wait.max.ms", "10")]);
    let next = || -> u32 {
        let message = consumer.poll(PATIENCE).expect("a row comes").unwrap();
        message.payload_view::<str>().unwrap().unwrap().parse().unwrap()
    };
    let properties = [("enable.idempotence", "true"), ("linger.ms", "1"), ("delivery.report.only.error", "true")];
    let producer: BaseProducer = kafka.brokers.client(&properties);
    input.write_with(&producer, [Record::new(format!(r#"{{"n":{ROWS}}}"#))]);
    assert_eq!(next(), ROWS);

    // A row's latency counts from when it was due, so a producer that falls behind hides nothing.
    let began = Instant::now();
    let due = |row: u32| began + Duration::from_secs(1) * row / ROWS_PER_SECOND;
    let mut latencies = vec![None; ROWS as usize];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for row in 0..ROWS {
                if due(row) > Instant::now() {
                    std::thread::sleep(Duration::from_millis(1));
                    producer.poll(Duration::ZERO);
                }
                let (key, value) = (row.to_be_bytes(), format!(r#"{{"n":{row}}}"#));
                producer
                    .send(BaseRecord::to(&input.name).key(&key).payload(&value))
                    .map_err(|(error, _)| error)
                    .unwrap();
            }
            producer.flush(PATIENCE).unwrap();
        });
        for row in (0..ROWS).map(|_| next()) {
            assert!(latencies[row as usize].replace(due(row).elapsed()).is_none(), "row {row} came twice");
        }
    });
    leat.kill().and_then(|()| leat.wait()).unwrap();
    let mut latencies: Vec<_> = latencies.into_iter().skip(WARM_UP as usize).map(Option::unwrap).collect();
    latencies.sort_unstable();
    let [p50, p99, max] = [50, 99, 100].map(|percent| latencies[(latencies.len() - 1) * percent / 100]);
    println!(
        "latency: at {ROWS_PER_SECOND} rows a second, with commits every {interval}: \
         p50 {p50:.0?}, p99 {p99:.0?}, max {max:.0?} (target: p99 under {:?})",
        INTERVAL * 3
    );
    p99 < INTERVAL * 3
}
