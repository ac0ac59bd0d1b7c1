//! Side inputs from compacted topics.

use std::fs;

use super::*;

const KEYS: i32 = 20_000;

struct Job {
    orders: Topic,
    prices: Topic,
    sandbox: Sandbox,
    /// Dropped last.
    _kafka: Kafka,
}

impl Job {
    /// It has looked up the last of many keys, and its first.
    fn after_first_start(config: &[(&str, &str)]) -> Self {
        let kafka = Kafka::start();
        let (orders, prices) = (kafka.topic("orders", 1), kafka.topic_with("prices", 1, config));
        let tables = table("orders", "n INT, arrived AS PROCTIME()", &orders, "")
            + &upsert_table("prices", "n INT", &prices, "");
        let sandbox = Sandbox::new(&format!(
            "{tables} {TO_FILES} SELECT o.n AS item, COALESCE(p.n, -1) AS price
             FROM orders o LEFT JOIN prices FOR SYSTEM_TIME AS OF o.arrived p ON p.k = CAST(o.n AS STRING);"
        ));
        prices.write((0..KEYS).map(|key| number(key * 2).keyed(key.to_string())));
        let job = Self { orders, prices, sandbox, _kafka: kafka };
        job.look_up(CATCH_UP, &[(KEYS - 1, KEYS * 2 - 2), (0, 0)]);
        job
    }

    /// Orders items, and checks their prices.
    #[track_caller]
    fn look_up(&self, command: &str, expected: &[(i32, i32)]) -> Exit {
        fs::remove_dir_all(self.sandbox.path("out")).ok();
        self.orders.write(expected.iter().map(|&(item, _)| number(item)));
        let (exit, rows) = (self.sandbox.ok(command), self.sandbox.rows("out"));
        for (item, price) in expected {
            assert!(rows.contains(&format!("{item} {price}")), "{item} does not cost {price} in {rows:?}");
        }
        exit
    }

    fn prices_read(&self) -> i64 {
        self.sandbox.status()["rows"]["read"]["prices"].as_i64().unwrap()
    }
}

const NEW_RUN: &str = "run job.sql --catch-up --new-run";

#[test]
fn a_side_input_comes_from_its_snapshot_and_only_the_delta_from_the_topic() {
    let job = Job::after_first_start(&[("cleanup.policy", "compact")]);
    job.prices.write([Record::tombstone("1"), number(77).keyed("2")]);
    fs::remove_dir_all(job.sandbox.path(".leat/job/local")).unwrap();
    job.look_up(CATCH_UP, &[(KEYS - 2, KEYS * 2 - 4), (1, -1), (2, 77)]).says(&["Restored"]);
    assert_eq!(job.prices_read(), i64::from(KEYS) + 2);

    job.prices.write([Record::tombstone("3")]);
    job.look_up(NEW_RUN, &[(3, -1), (4, 8), (2, 77)]);
    assert_eq!(job.prices_read(), 1);
}

#[test]
fn a_snapshot_that_is_older_than_retention_is_not_used() {
    for command in [CATCH_UP, NEW_RUN] {
        let job = Job::after_first_start(&[("cleanup.policy", "compact,delete")]);
        job.prices.write([Record::tombstone("1")]);
        job.prices.write([number(77).keyed("2")]);
        job.prices.delete_before(i64::from(KEYS) + 1);
        job.look_up(command, &[(1, -1), (2, 77)]);
        // What was built again is what later starts have.
        job.look_up(CATCH_UP, &[(5, -1), (2, 77)]);
    }
}

#[test]
fn a_snapshot_that_is_older_than_tombstones_live_is_not_used() {
    let job = Job::after_first_start(&[("cleanup.policy", "compact"), ("delete.retention.ms", "1000")]);
    for (command, total) in [(CATCH_UP, 2 * KEYS + 1), (NEW_RUN, KEYS + 2)] {
        std::thread::sleep(std::time::Duration::from_millis(1100));
        job.prices.write([Record::tombstone("1")]);
        job.look_up(command, &[(1, -1), (2, 4)]);
        assert_eq!(job.prices_read(), i64::from(total));
    }
}
