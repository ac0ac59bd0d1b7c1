use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use leat::{Bytes, CallLimits, RejectKind, Table, Window, Windowed};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::*;

#[test]
fn stateless_steps_split_and_merge() {
    let (driver, input, output) = drive(|_, events| {
        let (large, small) = events.map(|event| event.value).filter(|value| *value != 0).split(|value| *value > 9);
        large.flat_map(|value| [value, -value]).merge(small).map(|value| Bytes::from(value.to_string()))
    });
    driver.send(&input, [0, 1, 20].map(|value| event(1, value, 0))).unwrap();
    assert_eq!(sorted(output.take()), ["-20", "1", "20"].map(Bytes::from));
}

#[test]
fn windows_agree_with_a_model_across_crashes() {
    let (size, slide, delay) = (30, 20, 25);
    let (flow, (input, source), mut random) = (Flow::new("test"), inlet::<Event>(100), StdRng::seed_from_u64(7));
    let sums = keyed(flow.read("events", source).event_time(ms(delay as u64), |event| event.at))
        .map_values(|event| event.value)
        .window(Window::Hopping { size: ms(size as u64), slide: ms(slide as u64) })
        .reduce("sums", |sum, value| *sum += value);
    let (output, mut driver) = (collect("results", sums), Driver::start(flow.build().unwrap()).unwrap());
    let (mut expected, mut watermark, mut late) = (BTreeMap::new(), i64::MIN, 0);
    for round in 0..4 {
        let mut next = |row: i64| event(random.random_range(0..3), row, round * 80 + row + random.random_range(0..60));
        let batch: Vec<_> = (0..80).map(&mut next).collect();
        for Event { key, value, at } in &batch {
            let starts: Vec<_> =
                (-2..40).map(|n| n * slide).filter(|start| (*start..start + size).contains(&at.0)).collect();
            if starts[0] + size <= watermark {
                late += 1;
            } else {
                starts.into_iter().for_each(|start| *expected.entry((*key, start)).or_insert(0) += value);
            }
            watermark = watermark.max(at.0 - delay);
        }
        if round % 2 == 0 { driver.send(&input, batch) } else { driver.send_and_crash(&input, batch) }.unwrap();
    }
    let before_end = output.take();
    assert!(!before_end.is_empty() && late > 0);
    assert_eq!(driver.finish().unwrap().totals.late, late);
    let results = before_end.into_iter().chain(output.take()).map(|sum| ((sum.key, sum.start.0), sum.value));
    assert_eq!(sorted(results.collect()), Vec::from_iter(expected));
    assert!(driver.rejects().unwrap().iter().all(|reject| reject.kind == RejectKind::Late && reject.place.is_some()));
}

#[test]
fn sessions_close_and_their_results_can_be_windowed_again() {
    let (driver, input, output) = drive(|_, events| {
        let sessions = keyed(events).window(Window::Session(ms(10))).count("sessions");
        let add =
            |all: &mut Vec<_>, session: Windowed<u64, u64>| all.push((session.start.0, session.end.0, session.value));
        sessions.key_by(|_| ()).window(Window::Tumbling(ms(100))).aggregate("all", add, |all, later| all.extend(later))
    });
    driver.send(&input, [event(1, 0, 0), event(1, 0, 8), event(2, 0, 9), event(1, 0, 50), event(1, 0, 100)]).unwrap();
    let results: Vec<_> = output.take().into_iter().map(|all| sorted(all.value)).collect();
    assert_eq!(results, [[(0, 18, 2), (9, 19, 1), (50, 60, 1)]]);
}

#[test]
fn streams_join_within_a_time() {
    let flow = Flow::new("test");
    let ((orders, left), (payments, right)) = (events(&flow, "orders"), events(&flow, "payments"));
    let ((left, left_too), (right, right_too)) = (left.fork(), right.fork());
    let pairs = keyed(left).join("pairs", keyed(right), ms(10)).map(|(order, payment)| (order.value, payment.value));
    let unpaid = keyed(left_too).left_join("unpaid", keyed(right_too), ms(10)).filter(|(_, payment)| payment.is_none());
    let (pairs, unpaid) = (collect("pairs", pairs), collect("unpaid", unpaid.map(|(order, _)| order.value)));
    let mut driver = Driver::start(flow.build().unwrap()).unwrap();
    driver.send(&orders, [event(1, 1, 100), event(2, 2, 100)]).unwrap();
    driver.restart().unwrap();
    driver.send(&payments, [89, 90, 110].map(|at| event(1, at, at))).unwrap();
    assert_eq!((sorted(pairs.take()), unpaid.take()), (vec![(1, 90), (1, 110)], vec![]));
    driver.send(&payments, [event(1, 111, 111), event(2, 111, 111)]).unwrap();
    assert_eq!((pairs.take(), unpaid.take()), (vec![], vec![2]));
}

#[test]
fn a_table_join_finds_the_version_of_the_time() {
    let flow = Flow::new("test");
    let ((orders, stream), (rates, table)) = (events(&flow, "orders"), events(&flow, "rates"));
    let priced = keyed(stream).join_table("priced", keyed(table).map_values(|rate| rate.value));
    let output = collect("results", priced.map(|(order, rate)| (order.at.0, rate)));
    let driver = Driver::start(flow.build().unwrap()).unwrap();
    driver.send(&orders, [5, 15, 25].map(|at| event(1, 0, at))).unwrap();
    driver.send(&rates, [event(1, 7, 10), event(1, 8, 20), event(1, 9, 30)]).unwrap();
    assert_eq!(sorted(output.take()), [(5, None), (15, Some(7)), (25, Some(8))]);
}

#[test]
fn a_side_input_is_loaded_first_and_follows_updates_and_deletions() {
    let (flow, (prices, source)) = (Flow::new("test"), inlet::<(u64, Option<i64>)>(10));
    let (side, (orders, stream)) = (flow.read("prices", source).side_input("prices", Some), events(&flow, "orders"));
    let output = collect("results", keyed(stream).join_side_input(&side).map(|(_, price)| price));
    orders.send_blocking(event(1, 0, 0)).unwrap();
    prices.send_blocking((1, Some(5))).unwrap();
    let mut driver = Driver::start(flow.build().unwrap()).unwrap();
    for price in [Some(6), None] {
        driver.send(&prices, [(1, price)]).unwrap();
        driver.restart().unwrap();
        driver.send(&orders, [event(1, 0, 0)]).unwrap();
    }
    assert_eq!(output.take(), [Some(5), Some(6), None]);
}

#[test]
fn async_calls_are_bounded_keep_order_and_time_out() {
    let counters = Arc::new([const { AtomicUsize::new(0) }; 10]);
    let (shared, limits) = (counters.clone(), CallLimits { concurrency: 3, timeout: PATIENCE });
    let call = move |event: Event| {
        let counters = shared.clone();
        async move {
            let [all, most, keys @ ..] = &*counters;
            most.fetch_max(all.fetch_add(1, SeqCst) + 1, SeqCst);
            assert_eq!(keys[event.key as usize].fetch_add(1, SeqCst), 0, "a key has two calls in flight");
            futures_timer::Delay::new(ms(20 - event.value as u64)).await;
            [all, &keys[event.key as usize]].into_iter().for_each(|counter| _ = counter.fetch_sub(1, SeqCst));
            Ok(event.value)
        }
    };
    let flow = Flow::new("test");
    let (input, stream) = events(&flow, "events");
    let output = collect("results", keyed(stream).map_async("calls", limits, call));
    (0..16).for_each(|value| input.send_blocking(event(value as u64 / 2, value, 0)).unwrap());
    Driver::start(flow.build().unwrap()).unwrap();
    assert_eq!((output.take(), counters[1].load(SeqCst)), (Vec::from_iter(0..16), 3));

    let hang = |_| std::future::pending::<Fallible>();
    let (driver, input, _) =
        drive(|_, events| keyed(events).map_async("slow", CallLimits { timeout: ms(5), ..limits }, hang));
    assert_says(driver.send(&input, [event(1, 0, 0)]), &["channel, line 1", "slow: the call took more than 5ms"]);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
    Large,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    size: Size,
    #[serde(default)]
    weight: f32,
    parts: Vec<Option<Event>>,
    tags: BTreeMap<String, bool>,
}

#[test]
fn nested_records_pass_through_files_and_bad_ones_are_rejects() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let lines = r#"{"id":1,"size":"Large","parts":[null,{"key":2,"value":3,"at":"1970-01-01 00:00:01"}],"tags":{"a":true},"x":0}
        {"id":-1,"size":"Small","parts":[],"tags":{}}
        {"id":3,"note":"é","size":"Small","weight":1.5,"parts":[],"tags":{}}"#;
    std::fs::write(path("in.json"), lines).unwrap();
    let copy = |from: Table| {
        let flow = Flow::new("copy");
        flow.read::<Order>("orders", from).write("copies", Table::parquet(path("out")));
        flow.build().unwrap().start().finished().wait()
    };
    assert_says(copy(Table::json(path("in.json"))), &["in.json, line 2", "column id", "-1"]);
    assert_eq!(
        copy(Table::json(path("in.json")).option("json.ignore-parse-errors", "true")).unwrap().totals.undecodable,
        1
    );

    let flow = Flow::new("read");
    let orders = collect::<Order>("orders", flow.read("copies", Table::parquet(path("out"))));
    flow.build().unwrap().start().finished().wait().unwrap();
    let (parts, tags) = (vec![None, Some(event(2, 3, 1000))], [("a".to_owned(), true)].into());
    let second =
        Order { id: 3, note: Some("é".into()), size: Size::Small, weight: 1.5, parts: vec![], tags: [].into() };
    assert_eq!(orders.take(), [Order { id: 1, note: None, size: Size::Large, weight: 0.0, parts, tags }, second]);
}

#[test]
fn mistakes_are_reported_when_the_job_is_built() {
    fn refusal<T: Record>(steps: impl FnOnce(Stream<Event>) -> Stream<T>) -> leat::Result<leat::Job> {
        let flow = Flow::new("test");
        collect("results", steps(flow.read("events", inlet(1).1)));
        flow.build()
    }
    assert_says(refusal(|events| keyed(events).window(Window::Session(ms(1))).count("n")), &["need event time"]);
    assert_says(
        refusal(|events| events.filter(|_| true).event_time(ms(0), |event| event.at)),
        &["straight after read"],
    );
    assert_says(
        refusal(|events| keyed(events).count("n").key_by(|pair| pair.1).count("n")),
        &["two steps are called n"],
    );
    assert_says(refusal(|events| events.map(|event| Some(Some(event.key)))), &["Option of an Option"]);
    let timed = |events: Stream<Event>| keyed(events.event_time(ms(0), |event| event.at));
    assert_says(refusal(|events| timed(events).window(Window::Tumbling(ms(0))).count("n")), &["from 1 ms"]);
}
