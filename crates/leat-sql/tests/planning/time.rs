//! Windows, watermarks and the bounds of joins.

use leat_engine::graph::{Emit, Frame, Graph, Grid, Grouping, Operator, SourceTime};

use crate::{TUMBLE, all, graph, is_append_only};

/// For each aggregate, the lead of the column that closes its groups.
fn closing_leads(graph: &Graph) -> Vec<Option<i64>> {
    let lead = |(id, node): (usize, &leat_engine::graph::Node)| match &node.operator {
        Operator::Aggregate(aggregate) => Some(match aggregate.grouping {
            Grouping::Final { closes_with: Some(time) }
            | Grouping::Sliced { time, .. }
            | Grouping::Session { time, .. } => graph.input(id, 0).lead(time),
            _ => None,
        }),
        _ => None,
    };
    graph.nodes().iter().enumerate().filter_map(lead).collect()
}

#[test]
fn a_tumbling_window_is_one_key_that_the_watermark_closes() {
    for query in [
        format!("SELECT window_start, COUNT(*) FROM {TUMBLE} GROUP BY window_start, window_end, window_time"),
        "SELECT TUMBLE_START(ts, INTERVAL '10' SECOND), COUNT(*) FROM bid GROUP BY TUMBLE(ts, INTERVAL '10' SECOND)"
            .to_owned(),
    ] {
        let graph = graph(&query);
        assert!(matches!(all!(graph, Read)[0].time, Some(SourceTime::Event { column: 0, delay: 4000, .. })));
        assert_eq!(all!(graph, Aggregate)[0].keys.len(), 1);
        assert_eq!(closing_leads(&graph), [Some(1)]);
    }
}

#[test]
fn cascaded_windows_close_with_the_windows_that_feed_them() {
    let first = format!(
        "CREATE VIEW v AS SELECT window_end AS e, window_time AS t, auction FROM {TUMBLE} GROUP BY window_end, window_time, auction;"
    );
    let by_end = graph(&format!("{first} SELECT COUNT(*) FROM v GROUP BY e"));
    assert_eq!(closing_leads(&by_end), [Some(1), Some(0)]);
    let by_time = graph(&format!(
        "{first} SELECT COUNT(*) FROM HOP(TABLE v, DESCRIPTOR(t), INTERVAL '1' MINUTE, INTERVAL '2' MINUTE) GROUP BY window_end"
    ));
    assert_eq!(closing_leads(&by_time), [Some(1), Some(-1)]);
}

#[test]
fn hopping_windows_are_sliced_unless_a_call_reads_their_columns() {
    let hop = "TABLE(HOP(DATA => TABLE bid, TIMECOL => DESCRIPTOR(ts), SIZE => INTERVAL '10' SECOND, SLIDE => INTERVAL '3' SECOND, \
               OFFSET => INTERVAL '1' SECOND))";
    let sliced = graph(&format!("SELECT MAX(price) FROM {hop} WHERE auction > 1 GROUP BY window_start, window_end"));
    let windows = Grid::Hop { size: 10_000, slide: 3000, offset: 1000 }.into();
    assert_eq!(all!(sliced, Aggregate)[0].grouping, Grouping::Sliced { time: 1, windows });
    assert!(all!(sliced, Unnest).is_empty());
    let expanded = graph(&format!("SELECT MAX(window_time) FROM {hop} GROUP BY window_start, window_end"));
    assert_eq!((all!(expanded, Unnest).len(), closing_leads(&expanded)), (1, vec![Some(1)]));
}

#[test]
fn a_filter_after_session_does_not_change_the_sessions() {
    let sessions = "TABLE(SESSION(TABLE bid PARTITION BY (auction, channel), DESCRIPTOR(ts), INTERVAL '5' SECOND))";
    let graph = graph(&format!(
        "SELECT SUM(price) FROM {sessions} WHERE price > 3 GROUP BY channel, auction, window_start, window_end"
    ));
    let aggregate = all!(graph, Aggregate).remove(0);
    assert!(matches!(aggregate.grouping, Grouping::Session { gap: 5000, .. }));
    assert!(aggregate.calls.iter().all(|call| call.filter.is_some()));
}

#[test]
fn output_is_append_only_wherever_time_allows() {
    let auctions = "TABLE(TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND))";
    let first = |order| {
        format!(
            "SELECT price FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY {order}) AS n FROM bid) WHERE n = 1"
        )
    };
    let interval = "a.id = b.auction AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' HOUR";
    for query in [
        "SELECT DISTINCT channel FROM bid".to_owned(),
        first("ts"),
        first("pt"),
        format!(
            "SELECT price FROM (SELECT *, RANK() OVER (PARTITION BY window_start, window_end ORDER BY price) AS n FROM {TUMBLE}) WHERE n < 4"
        ),
        format!(
            "SELECT price FROM {TUMBLE} b FULL JOIN {auctions} a ON a.window_start = b.window_start AND a.window_end = b.window_end"
        ),
        format!("SELECT price FROM auction a LEFT JOIN bid b ON {interval}"),
        format!("SELECT id FROM auction a WHERE NOT EXISTS (SELECT * FROM bid b WHERE {interval})"),
        "SELECT price FROM bid WHERE auction IN (SELECT id FROM auction)".to_owned(),
    ] {
        assert!(is_append_only(&query), "{query}");
    }
    for query in
        [first("ts DESC"), first("price"), "SELECT price FROM auction LEFT JOIN bid ON id = auction".to_owned()]
    {
        assert!(!is_append_only(&query), "{query}");
    }
}

#[test]
fn processing_time_orders_by_arrival() {
    let last = graph(
        "SELECT price FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY pt DESC) AS n FROM bid) WHERE n = 1",
    );
    let rank = all!(last, Rank).remove(0);
    assert!(
        rank.order.is_empty() && rank.newest_first && rank.emit == Emit::Updating && !all!(last, Read)[0].stamps_rows
    );
    let over = all!(graph("SELECT SUM(amount) OVER (ORDER BY PROCTIME()) FROM past"), Over).remove(0);
    assert!(over.presorted && over.frame == Frame::Rows(None));
}

#[test]
fn a_table_is_read_once_for_each_clock() {
    let count = |time| {
        format!(
            "SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR({time}), INTERVAL '1' SECOND)) GROUP BY window_end"
        )
    };
    let reads =
        all!(graph(&format!("{} UNION ALL {} UNION ALL SELECT price FROM bid", count("ts"), count("pt"))), Read);
    let times: Vec<_> = reads.iter().map(|read| read.time.clone()).collect();
    assert!(matches!(times[..], [Some(SourceTime::Event { .. }), Some(SourceTime::Processing)]));
}

#[test]
fn any_comparison_of_times_bounds_a_join() {
    let graph =
        graph("SELECT price FROM auction a JOIN bid b ON a.id = b.auction WHERE b.ts BETWEEN a.ts AND a.expires");
    let id = graph.nodes().iter().position(|node| matches!(node.operator, Operator::Join(_))).unwrap();
    let sides = all!(graph, Join).remove(0).sides;
    let named = |port: usize| {
        let side = &sides[port];
        [side.time, side.earliest, side.latest]
            .map(|column| column.map(|at| graph.input(id, port).schema.field(at).name().as_str()))
    };
    assert_eq!(named(0), [Some("auction.ts"), Some("auction.ts"), Some("auction.expires")]);
    assert_eq!(named(1), [Some("bid.ts"), None, Some("bid.ts")]);
    assert!(all!(graph, Read).iter().all(|read| read.time.is_some()));

    let batch = crate::graph("SELECT a.id FROM past a JOIN past b ON a.ts < b.ts + INTERVAL '1' SECOND");
    assert!(all!(batch, Join)[0].sides[1].latest.is_some() && all!(batch, Read)[0].time.is_none());
}

#[test]
fn an_interval_join_holds_back_the_watermark_by_its_span() {
    let joined = "SELECT a.ts FROM auction a JOIN bid b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '3' SECOND";
    let graph = graph(&format!(
        "SELECT COUNT(*) FROM TUMBLE(({joined}), DESCRIPTOR(ts), INTERVAL '1' SECOND) GROUP BY window_end"
    ));
    assert_eq!(closing_leads(&graph), [Some(1 - 3000)]);
}

#[test]
fn a_cast_makes_a_time_column_plain() {
    let graph =
        graph("SELECT price FROM auction a JOIN bid b ON CAST(a.ts AS TIMESTAMP(3)) = CAST(b.ts AS TIMESTAMP(3))");
    assert!(all!(graph, Read).iter().all(|read| read.time.is_none()));
}

#[test]
fn a_computed_event_time_is_computed_as_the_table_is_read() {
    let table = "CREATE TABLE t (raw STRING, ts AS CAST(raw AS TIMESTAMP(3)), WATERMARK FOR ts AS ts) \
                 WITH ('connector' = 'filesystem', 'path' = 't', 'format' = 'json', 'source.monitor-interval' = '1s');";
    let read = all!(graph(&format!("{table} SELECT COUNT(*) OVER (ORDER BY ts) FROM t")), Read).remove(0);
    assert!(read.computed.is_some() && matches!(read.time, Some(SourceTime::Event { column: 1, delay: 0, .. })));
}
