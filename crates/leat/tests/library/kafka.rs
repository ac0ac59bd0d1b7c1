//! Topics from Rust.

use leat::{SideInput, Table};
use leat_testbed::kafka::{Kafka, Record as Message, Topic};

use super::*;

#[derive(Serialize, Deserialize)]
struct Order {
    offset: i64,
    item: String,
    timestamp: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Price {
    item: String,
    cents: Option<i64>,
    tombstone: bool,
}

#[derive(Serialize, Deserialize)]
struct Priced {
    timestamp: Timestamp,
    item: String,
    offset: i64,
    cents: Option<i64>,
}

struct Pricing(SideInput<String, i64>);

impl Task for Pricing {
    type Key = String;
    type Input = Order;
    type Output = Priced;

    fn declare(&self, uses: &mut Uses<String>) {
        uses.side_input(&self.0);
    }

    fn process(&self, Order { offset, item, timestamp }: Order, cx: &mut Context<'_, Self>) -> Fallible {
        let cents = self.0.get(cx, &item)?;
        cx.emit(Priced { timestamp, item, offset, cents })?;
        Ok(())
    }
}

fn table(topic: &Topic) -> Table {
    let table = Table::kafka(&topic.brokers.servers, &topic.name, "json").option("scan.bounded.mode", "latest-offset");
    topic
        .brokers
        .properties
        .iter()
        .fold(table, |table, (name, value)| table.option(&format!("properties.{name}"), value))
}

fn keyed_table(topic: &Topic) -> Table {
    table(topic).option("key.format", "raw").option("key.fields", "item").option("value.fields-include", "EXCEPT_KEY")
}

#[test]
fn a_job_prices_a_topic_by_a_compacted_one_and_sets_bad_records_aside() {
    let kafka = Kafka::start();
    let [orders, prices, priced, dead] = ["orders", "prices", "priced", "dead"].map(|name| kafka.topic(name, 1));
    let price = |item: &str| Message::new(r#"{"cents":5}"#).keyed(item);
    prices.write([price("tea"), price("jam"), Message::tombstone("jam")]);
    let values = [r#"{"item":"tea"}"#, "{", r#"{"item":"jam"}"#];
    orders.write(values.map(|value| Message { timestamp: Some(4_000_000_000_000), ..Message::new(value) }));

    let flow = Flow::new("pricing");
    flow.dead_letters("dead", table(&dead));
    let changes = flow.read("prices", keyed_table(&prices).option("scan.tombstones", "keep").metadata(["tombstone"]));
    let side = changes.side_input("cents", |price: Price| [(price.item, price.cents.filter(|_| !price.tombstone))]);
    flow.read::<Order>("orders", table(&orders).metadata(["offset", "timestamp"]))
        .key_by(|order| order.item.clone())
        .process("pricing", Pricing(side))
        .write("priced", keyed_table(&priced).metadata(["timestamp"]));
    let job = flow.build().unwrap();
    job.run(&job.options("pricing"), &Default::default()).unwrap();

    leat_testbed::wait_until("the output shows", || priced.read().len() == 2 && dead.read().len() == 1);
    assert_eq!(sorted(priced.texts()), [r#"jam={"offset":2,"cents":null}"#, r#"tea={"offset":0,"cents":5}"#]);
    assert_eq!(priced.read()[0].timestamp, Some(4_000_000_000_000));
    assert!(dead.texts()[0].contains(r#""line":1"#));
}
