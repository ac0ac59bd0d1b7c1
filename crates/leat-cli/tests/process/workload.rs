//! A job with every kind of state, sink and reject, and what it gives when nothing disturbs it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::harness::Sandbox;
use crate::harness::sql::{KEEP_BAD_ROWS, STREAMING, files, timestamp};

pub const ORDERS: u64 = 6000;
const CUSTOMERS: u64 = 40;
/// Each of the three kinds of bad row comes once in this many.
const BAD_EVERY: u64 = 500;

/// One file that takes many chunks, with windows that close as it is read.
pub static ONE_FILE: LazyLock<Workload> = LazyLock::new(|| Workload::new(1, STREAMING, true));
pub static MANY_FILES: LazyLock<Workload> = LazyLock::new(|| Workload::new(25, STREAMING, true));
/// All results of the stateful operators come at the end.
pub static BOUNDED: LazyLock<Workload> = LazyLock::new(|| Workload::new(9, "", true));
pub static STATELESS: LazyLock<Workload> = LazyLock::new(|| Workload::new(1, STREAMING, false));

pub struct Workload {
    script: String,
    inputs: Vec<String>,
    expected: Results,
}

#[derive(Default)]
struct Results {
    /// The sorted rows of each sink, and the rejects.
    rows: BTreeMap<&'static str, Vec<String>>,
    totals: Value,
}

impl Workload {
    fn new(files: u64, mode: &str, is_stateful: bool) -> Self {
        let mut workload =
            Self { script: script(mode, is_stateful), inputs: orders(files), expected: Results::default() };
        let sandbox = workload.sandbox();
        sandbox.ok("run job.sql --commit-interval 1h");
        workload.expected = results(&sandbox);

        let (Results { rows, totals }, bad) = (&workload.expected, ORDERS / BAD_EVERY);
        assert_eq!(totals["read"]["orders"], ORDERS);
        assert_eq!([&totals["undecodable"], &totals["uncomputable"]], [bad, bad]);
        assert_eq!(totals["late"], if is_stateful && mode == STREAMING { bad } else { 0 });
        assert_eq!(rows["out/copied"].len() as u64, ORDERS - 2 * bad);
        assert!(!is_stateful || rows.values().all(|rows| !rows.is_empty()));
        workload
    }

    pub fn sandbox(&self) -> Sandbox {
        let sandbox = Sandbox::new(&self.script);
        for (number, input) in self.inputs.iter().enumerate() {
            sandbox.write(&format!("in/orders/{number}.json"), input);
        }
        // Some orders have no customer.
        let customers: String = (3..CUSTOMERS).map(|id| format!("{id},customer {id}\n")).collect();
        sandbox.write("in/customers.csv", customers);
        sandbox
    }

    /// Asserts that the run in the sandbox has finished as if nothing had disturbed it.
    #[track_caller]
    pub fn assert_exact(&self, sandbox: &Sandbox) {
        assert_eq!(sandbox.status()["run"]["status"], "finished");
        let found = results(sandbox);
        for ((name, found), expected) in found.rows.iter().zip(self.expected.rows.values()) {
            let first = found.iter().zip(expected).find(|(found, expected)| found != expected);
            assert!(found == expected, "{name} has {} rows, not {}; see {first:?}", found.len(), expected.len());
        }
        assert_eq!(found.totals, self.expected.totals);
        sandbox.assert_no_strays("out");
    }
}

fn results(sandbox: &Sandbox) -> Results {
    let mut rows = BTreeMap::from(["out/copied", "out/windows", "out/joined"].map(|sink| (sink, sandbox.rows(sink))));
    rows.insert("out/ranking", sandbox.folded("out/ranking"));
    let mut rejects: Vec<_> = sandbox.rejects().iter().map(Value::to_string).collect();
    rejects.sort();
    rows.insert("rejects", rejects);

    // How often a row is revised depends on when commits fall, but what is left does not.
    let mut totals = sandbox.status()["rows"].take();
    let [written, retracted] = ["written", "retracted"]
        .map(|count| totals[count].as_object_mut().unwrap().remove("ranking").and_then(|n| n.as_u64()).unwrap_or(0));
    assert_eq!(written - retracted, rows["out/ranking"].len() as u64);
    Results { rows, totals }
}

fn script(mode: &str, is_stateful: bool) -> String {
    let stateful = "
        INSERT INTO windows SELECT window_start, COUNT(*), COUNT(DISTINCT customer), SUM(cents), region
            FROM TABLE(HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE, INTERVAL '3' MINUTE))
            GROUP BY window_start, window_end, region;
        INSERT INTO joined SELECT o.id, c.name FROM orders o JOIN customers c ON o.customer = c.id;
        INSERT INTO ranking SELECT region, customer, total FROM (
                SELECT *, ROW_NUMBER() OVER (PARTITION BY region ORDER BY total DESC, customer) AS place
                FROM (SELECT region, customer, SUM(cents) AS total FROM orders GROUP BY region, customer))
            WHERE place <= 5;";
    format!(
        "{mode}
        CREATE TABLE orders (id BIGINT, customer BIGINT, region STRING, cents BIGINT, items BIGINT, ts TIMESTAMP(3),
            WATERMARK FOR ts AS ts - INTERVAL '5' SECOND) {};
        CREATE TABLE customers (id BIGINT, name STRING) {};
        CREATE TABLE copied (id BIGINT, cents_each BIGINT, region STRING) PARTITIONED BY (region) {};
        CREATE TABLE windows (opens TIMESTAMP(3), n BIGINT, buyers BIGINT, cents BIGINT, region STRING)
            PARTITIONED BY (region) {};
        CREATE TABLE joined (id BIGINT, name STRING) {};
        CREATE TABLE ranking (region STRING, customer BIGINT, total BIGINT) {};
        EXECUTE STATEMENT SET BEGIN
            INSERT INTO copied SELECT id, cents / items, region FROM orders; {}
        END;",
        files("in/orders", "json", KEEP_BAD_ROWS),
        files("in/customers.csv", "csv", ", 'csv.ignore-parse-errors' = 'true'"),
        files("out/copied", "csv", ""),
        files("out/windows", "parquet", ""),
        files("out/joined", "json", ""),
        files("out/ranking", "debezium-json", ""),
        if is_stateful { stateful } else { "" },
    )
}

/// About one order a second, a little out of order. A long unused field makes the files big.
fn orders(files: u64) -> Vec<String> {
    let (mut random, note) = (StdRng::seed_from_u64(files), "x".repeat(1500));
    let mut inputs = vec![String::new(); files as usize];
    for id in 0..ORDERS {
        let (customer, cents) = (random.random_range(0..CUSTOMERS), random.random_range(1..10_000));
        let region = ["north", "south", "east"][random.random_range(0..3)];
        let (items, second) = match id % BAD_EVERY {
            100 => ("oops", 1000 + id),
            200 => ("0", 1000 + id),
            300 => ("1", 600 + id),
            _ => ("2", 1000 + id + random.random_range(0..4)),
        };
        let fields = format!(r#""id":{id},"customer":{customer},"region":"{region}","cents":{cents},"items":{items}"#);
        writeln!(inputs[(id % files) as usize], r#"{{{fields},"ts":"{}","note":"{note}"}}"#, timestamp(second))
            .unwrap();
    }
    inputs
}
