use leat::{Change, Window};

use crate::*;

#[test]
fn event_time_passes_through_a_query() {
    #[derive(Serialize, Deserialize)]
    struct Total {
        total: i64,
    }
    let (mut driver, input, output) = drive(|flow, events| {
        events.view("events");
        flow.function("scaled", |(value, factor): (i64, Option<i64>)| Ok(value * factor.unwrap_or(10)));
        let query = "SELECT window_time AS rowtime, SUM(scaled(`value`, NULL)) AS total
            FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(rowtime), INTERVAL '1' SECOND)) GROUP BY window_start, window_end, window_time";
        let totals = flow.sql::<Total>("totals", query).key_by(|_| ()).map_values(|row| row.total);
        totals.window(Window::Tumbling(ms(2000))).reduce("most", |most, total| *most = total.max(*most))
    });
    driver.send(&input, [event(1, 1, 0), event(2, 2, 999), event(1, 2, 1000)]).unwrap();
    driver.send_and_crash(&input, [event(1, 9, 2000)]).unwrap();
    assert_eq!(output.take().iter().map(|most| (most.start.0, most.value)).collect::<Vec<_>>(), [(0, 30)]);
}

const COUNTS: &str = "SELECT `key`, COUNT(*) FROM events GROUP BY `key`";

#[test]
fn a_query_that_updates_gives_changes() {
    let (driver, input, output) = drive(|flow, events| {
        events.view("events");
        flow.sql_changes::<(u64, u64)>("counts", COUNTS)
    });
    (0..2).for_each(|_| driver.send(&input, [event(7, 0, 0)]).unwrap());
    assert_eq!(output.take(), [Change::Insert((7, 1)), Change::Retract((7, 1)), Change::Insert((7, 2))]);
}

#[test]
fn a_query_that_does_not_fit_is_refused() {
    let refusal = |query: &str| {
        let flow = Flow::new("test");
        events(&flow, "events").1.view("events");
        flow.function("twice", |value: i64| Ok(2 * value));
        collect("results", flow.sql::<Event>("query", query));
        flow.build()
    };
    assert_says(refusal(COUNTS), &["use sql_changes"]);
    assert_says(refusal("SELECT `key`, `at` FROM events"), &["it has no column `value`"]);
    assert_says(refusal("SELECT twice(`at`) FROM events"), &["TWICE takes (BIGINT)"]);
}
