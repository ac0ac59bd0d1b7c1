//! A job that follows its input, with windows, a join, retractions, a side input and each kind of
//! reject. What it must give is worked out here, with none of leat's code.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use leat_testbed::kafka::{Kafka, Record, Topic};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rdkafka::producer::BaseProducer;

use super::{Cluster, FOUR_TASKS};
use crate::harness::sql::{FOLLOW, KEEP_BAD_ROWS, files};
use crate::harness::{Sandbox, comes_true, fold, json_rows};

const SPLITS: u64 = 4;
const CUSTOMERS: u64 = 30;
/// A round has one order a second. The watermark trails by more, since splits are filled one after another.
const ROUND: u64 = 40;
const FIRST_SECOND: u64 = 6000;
const SINKS: [(&str, &str, &str); 4] = [
    ("copied", "id BIGINT, cents_each BIGINT", "json"),
    ("windows", "customer BIGINT, first_id BIGINT, n BIGINT, cents BIGINT", "json"),
    ("joined", "id BIGINT, earlier_cents BIGINT", "json"),
    ("ranking", "region BIGINT, customer BIGINT, total BIGINT", "debezium-json"),
];
const QUERIES: &str = "
    INSERT INTO copied SELECT id, cents / items FROM orders;
    INSERT INTO windows SELECT customer, MIN(id), COUNT(*), SUM(cents)
        FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end, customer;
    INSERT INTO joined SELECT o.id, e.cents FROM orders o JOIN orders e ON o.earlier = e.id;
    INSERT INTO ranking SELECT region, customer, total FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY region ORDER BY total DESC, customer) AS place FROM (
                SELECT c.region, o.customer, SUM(o.cents) AS total
                FROM orders o JOIN customers FOR SYSTEM_TIME AS OF PROCTIME() c ON c.id = o.customer
                GROUP BY c.region, o.customer))
        WHERE place <= 3;";

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    Undecodable,
    NoItems,
    Late,
}

struct Order {
    id: u64,
    customer: u64,
    cents: u64,
    /// Another order, from any time before.
    earlier: u64,
    flaw: Option<Flaw>,
}

pub struct Orders {
    folder: PathBuf,
    input: Option<(Topic, BaseProducer)>,
    outputs: BTreeMap<&'static str, Topic>,
    fed: Vec<Order>,
    random: StdRng,
}

/// Some orders have no customer.
fn region_of(customer: u64) -> Option<u64> {
    (customer >= 2).then_some(customer % 5)
}

fn topic_options(topic: &Topic, format: &str, options: &str) -> String {
    format!("WITH ('connector' = 'kafka', 'format' = '{format}', {}{options})", topic.options())
}

impl Order {
    fn line(&self) -> String {
        let Self { id, customer, cents, earlier, flaw } = *self;
        let (items, second) = match flaw {
            Some(Flaw::Undecodable) => ("oops", FIRST_SECOND + id),
            Some(Flaw::NoItems) => ("0", FIRST_SECOND + id),
            Some(Flaw::Late) => ("2", 0),
            None => ("2", FIRST_SECOND + id),
        };
        format!(
            r#"{{"id":{id},"customer":{customer},"cents":{cents},"earlier":{earlier},"items":{items},"s":{second}}}"#
        )
    }
}

impl Orders {
    pub fn in_files() -> (Self, Cluster) {
        Self::new(None, None, 1)
    }

    /// It reads from, and writes to, the brokers that are given, and otherwise files. One round is fed.
    pub fn new(from: Option<&Kafka>, to: Option<&Kafka>, seed: u64) -> (Self, Cluster) {
        let sandbox = Sandbox::new("");
        let customers = (0..CUSTOMERS).filter_map(|id| Some(format!("{id},{}\n", region_of(id)?)));
        sandbox.write("side/customers.csv", customers.collect::<String>());
        let input = from.map(|kafka| {
            (kafka.topic("orders", SPLITS as i32), kafka.brokers.client(&[("enable.idempotence", "true")]))
        });
        let outputs = to.iter().flat_map(|kafka| SINKS.map(|(name, ..)| (name, kafka.topic(name, 1)))).collect();
        let random = StdRng::seed_from_u64(seed);
        let mut orders = Self { folder: sandbox.path("in"), input, outputs, fed: Vec::new(), random };
        sandbox.write("job.sql", orders.script());
        orders.feed();
        (orders, Cluster::new(sandbox))
    }

    fn script(&self) -> String {
        let input = match &self.input {
            Some((topic, _)) => topic_options(topic, "json", KEEP_BAD_ROWS),
            None => files("in", "json", &format!("{FOLLOW}{KEEP_BAD_ROWS}")),
        };
        let sinks = SINKS.map(|(name, columns, format)| {
            let with = match self.outputs.get(name) {
                Some(topic) => topic_options(topic, format, ""),
                None => files(&format!("out/{name}"), format, ""),
            };
            format!("CREATE TABLE {name} ({columns}) {with};")
        });
        format!(
            "{FOUR_TASKS}
            CREATE TABLE orders (id BIGINT, customer BIGINT, cents BIGINT, earlier BIGINT, items BIGINT, s BIGINT,
                ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts - INTERVAL '{ROUND}' SECOND) {input};
            CREATE TABLE customers (id BIGINT, region BIGINT, PRIMARY KEY (id) NOT ENFORCED) {};
            {}
            EXECUTE STATEMENT SET BEGIN {QUERIES} END;",
            files("side", "csv", FOLLOW),
            sinks.concat(),
        )
    }

    /// Adds a round of orders, some to each split.
    pub fn feed(&mut self) {
        let (first, random) = (self.count(), &mut self.random);
        self.fed.extend((first..first + ROUND).map(|id| Order {
            id,
            customer: random.random_range(0..CUSTOMERS),
            cents: 2 * random.random_range(1..5000),
            earlier: random.random_range(0..=id),
            flaw: match id % 53 {
                10 => Some(Flaw::Undecodable),
                20 => Some(Flaw::NoItems),
                30 => Some(Flaw::Late),
                _ => None,
            },
        }));
        let new = &self.fed[first as usize..];
        if let Some((topic, producer)) = &self.input {
            let records = new.iter().map(|order| Record::new(order.line()).to((order.id % SPLITS) as i32));
            return topic.write_with(producer, records);
        }
        for split in 0..SPLITS {
            let lines = new.iter().filter(|order| order.id % SPLITS == split).map(|order| order.line() + "\n");
            let file = OpenOptions::new().create(true).append(true).open(self.folder.join(format!("{split}.json")));
            file.unwrap().write_all(lines.collect::<String>().as_bytes()).unwrap();
        }
    }

    pub fn count(&self) -> u64 {
        self.fed.len() as u64
    }

    /// Adds a round, and waits until it is committed.
    #[track_caller]
    pub fn flow_through(&mut self, cluster: &mut Cluster) -> super::Layout {
        self.feed();
        cluster.await_read("orders", self.count())
    }

    /// Drains the job, and checks all that it has given.
    #[track_caller]
    pub fn finish_exactly(&mut self, cluster: &mut Cluster) -> Vec<crate::harness::Exit> {
        self.flow_through(cluster);
        let exits = cluster.drain();
        self.assert_exact(cluster);
        exits
    }

    #[track_caller]
    pub fn assert_exact(&self, cluster: &Cluster) {
        for (name, mut expected) in self.expected() {
            expected.sort();
            // A broker may show a transaction a moment after it has confirmed its commit.
            comes_true(|| self.outputs.is_empty() || self.written(cluster, name).len() >= expected.len());
            let found = self.written(cluster, name);
            let first = found.iter().zip(&expected).find(|(found, expected)| found != expected);
            assert!(found == expected, "{name} has {} rows, not {}; see {first:?}", found.len(), expected.len());
        }
        let (layout, flaws) = (cluster.layout(), [Flaw::Undecodable, Flaw::NoItems, Flaw::Late]);
        let counts = flaws.map(|flaw| self.fed.iter().filter(|order| order.flaw == Some(flaw)).count());
        assert_eq!((&*layout.run.status, layout.read("orders")), ("finished", self.count()));
        assert_eq!(["undecodable", "uncomputable", "late"].map(|kind| layout.rows[kind].clone()), counts);
        let rejects = cluster.ok("rejects --json").stdout;
        assert_eq!(rejects.lines().count(), counts.iter().sum::<usize>());
        assert_eq!(std::collections::BTreeSet::from_iter(rejects.lines()).len(), rejects.lines().count());
        cluster.sandbox.assert_no_strays("out");
    }

    fn written(&self, cluster: &Cluster, sink: &str) -> Vec<String> {
        let mut rows = match self.outputs.get(sink) {
            Some(topic) => topic.texts().iter().flat_map(|text| json_rows(text)).collect(),
            None => cluster.sandbox.rows_in_order(&format!("out/{sink}")),
        };
        if sink == "ranking" {
            return fold(rows);
        }
        rows.sort();
        rows
    }

    fn expected(&self) -> [(&'static str, Vec<String>); 4] {
        let decoded = || self.fed.iter().filter(|order| order.flaw != Some(Flaw::Undecodable));
        let without = |flaw| decoded().filter(move |order| order.flaw != Some(flaw));
        let copied = without(Flaw::NoItems).map(|order| format!("{} {}", order.id, order.cents / 2));

        let mut windows = BTreeMap::new();
        for order in without(Flaw::Late) {
            let (_, n, cents) = windows.entry((order.id / 60, order.customer)).or_insert((order.id, 0, 0));
            (*n, *cents) = (*n + 1, *cents + order.cents);
        }
        let windows =
            windows.iter().map(|((_, customer), (first, n, cents))| format!("{customer} {first} {n} {cents}"));

        let pairs = decoded().map(|order| (order, &self.fed[order.earlier as usize]));
        let joined = pairs.filter(|(_, earlier)| earlier.flaw != Some(Flaw::Undecodable));
        let joined = joined.map(|(order, earlier)| format!("{} {}", order.id, earlier.cents));

        let mut totals = BTreeMap::<u64, u64>::new();
        decoded().for_each(|order| *totals.entry(order.customer).or_default() += order.cents);
        let mut ranked: Vec<_> =
            totals.into_iter().filter_map(|(customer, total)| Some((region_of(customer)?, customer, total))).collect();
        ranked.sort_by_key(|&(region, customer, total)| (region, std::cmp::Reverse(total), customer));
        let ranking = ranked.chunk_by(|a, b| a.0 == b.0).flat_map(|region| region.iter().take(3));
        let ranking = ranking.map(|(region, customer, total)| format!("{region} {customer} {total}"));

        [
            ("copied", copied.collect()),
            ("windows", windows.collect()),
            ("joined", joined.collect()),
            ("ranking", ranking.collect()),
        ]
    }
}
