//! What runs, and how often.

use leat_engine::graph::{Emit, Graph, Grouping, JoinKind, Operator, Unnest};

use crate::{all, field_names, graph, is_append_only};

/// How many times the details of the graph's calculations have `text`, where it is not a column's name.
fn computed(graph: &Graph, text: &str) -> usize {
    let calculations =
        graph.nodes().iter().enumerate().filter(|(_, node)| matches!(node.operator, Operator::Calculate(_)));
    let count = |(id, node): (usize, &leat_engine::graph::Node)| {
        let columns = graph.input(id, 0).schema.fields().iter();
        columns
            .fold(node.detail.clone(), |detail, field| detail.replace(field.name(), "_"))
            .to_uppercase()
            .matches(text)
            .count()
    };
    calculations.map(count).sum()
}

#[test]
fn all_scans_of_a_table_share_one_read_of_the_columns_they_use() {
    let graph = graph("SELECT a.price FROM bid a JOIN bid b ON a.auction = b.auction WHERE b.channel = 'web'");
    assert_eq!(all!(graph, Read).len(), 1);
    assert_eq!(field_names(&graph.nodes()[0]), ["bid.auction", "bid.price", "bid.channel"]);
    assert!(all!(graph, Read)[0].time.is_none());
    assert_eq!(all!(graph, Join)[0].output.len(), 1);
}

#[test]
fn equal_sub_plans_run_once() {
    let totals = "(SELECT auction, SUM(price) AS total FROM bid GROUP BY auction)";
    let graph = graph(&format!("SELECT a.auction, b.auction FROM {totals} a JOIN {totals} b ON a.total = b.total"));
    assert_eq!(all!(graph, Aggregate).len(), 1);
}

#[test]
fn views_that_each_use_the_last_twice_plan_in_linear_size() {
    let views = (1..40).map(|n| {
        format!(
            "CREATE VIEW v{n} AS SELECT id + id AS id FROM (SELECT * FROM v{0} UNION ALL SELECT * FROM v{0});",
            n - 1
        )
    });
    let graph = graph(&format!(
        "CREATE VIEW v0 AS SELECT id FROM past; {} SELECT * FROM v39 WHERE id > 0",
        views.collect::<String>()
    ));
    assert!(graph.nodes().len() < 100);
}

#[test]
fn unused_calls_are_not_computed() {
    let graph = graph("SELECT n FROM (SELECT auction, COUNT(*) AS n, MAX(channel) AS c FROM bid GROUP BY auction)");
    assert_eq!(all!(graph, Aggregate)[0].calls.len(), 1);
    assert_eq!(field_names(&graph.nodes()[0]), ["bid.auction"]);
}

#[test]
fn a_repeated_expression_is_computed_once() {
    let graph = graph("SELECT LOWER(channel), UPPER(LOWER(channel)) FROM bid WHERE LOWER(channel) <> 'web'");
    assert_eq!(computed(&graph, "LOWER("), 1);
}

#[test]
fn nested_filters_and_projections_are_one_node() {
    let graph = graph(
        "SELECT p FROM (SELECT price AS p, channel FROM (SELECT * FROM bid WHERE auction > 1)) WHERE channel = 'a'",
    );
    assert_eq!(all!(graph, Calculate).len(), 1);
}

#[test]
fn a_condition_that_can_fail_stays_behind_its_guard() {
    let filters = |query| {
        let details = graph(query).nodes().iter().map(|node| node.detail.clone()).collect::<Vec<_>>();
        ["bid.price <> 0", "> 7", "ON "].map(|text| details.iter().position(|detail| detail.contains(text)))
    };
    let [guard, division, _] =
        filters("SELECT auction FROM (SELECT * FROM bid WHERE price <> 0) WHERE auction / price > 7");
    assert!(guard.is_some() && guard < division);
    let [guard, division, join] =
        filters("SELECT label FROM bid JOIN labels ON id = auction WHERE auction / price > 7 AND price <> 0");
    assert!(guard.is_some() && guard < join && join < division);
}

#[test]
fn a_filter_on_the_padded_side_makes_an_outer_join_inner() {
    let join = "SELECT price FROM bid LEFT JOIN labels ON id = auction";
    assert!(is_append_only(&format!("{join} WHERE label = 'a'")));
    assert!(!is_append_only(&format!("{join} WHERE label IS NULL")));
}

#[test]
fn a_filter_on_a_rank_makes_a_top_n_of_the_columns_used() {
    let ranked = "(SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bid)";
    for (condition, last, numbered) in
        [("place <= 3", 3, false), ("4 > place", 3, false), ("place = 2", 2, true), ("place BETWEEN 2 AND 5", 5, true)]
    {
        let rank = all!(graph(&format!("SELECT channel FROM {ranked} WHERE {condition}")), Rank).remove(0);
        assert_eq!((rank.last, rank.numbered, rank.output.len(), rank.emit), (Some(last), numbered, 1, Emit::Updating));
    }
}

#[test]
fn not_in_is_two_anti_joins_over_distinct_values() {
    let graph = graph("SELECT id FROM past WHERE id NOT IN (SELECT id FROM labels)");
    let joins: Vec<_> = all!(graph, Join).iter().map(|join| (join.kind, join.sides[0].keys.len())).collect();
    assert_eq!(joins, [(JoinKind::Anti, 1), (JoinKind::Anti, 0)]);
    assert_eq!(all!(graph, Aggregate).len(), 2);
}

#[test]
fn batch_mode_emits_only_final_rows() {
    let query = "SELECT label, COUNT(*) FROM past LEFT JOIN labels USING (id) GROUP BY label";
    let batch = graph(query);
    assert!(batch.nodes().iter().all(|node| node.output.append_only && node.output.time_columns.is_empty()));
    assert_eq!(all!(batch, Aggregate)[0].grouping, Grouping::Final { closes_with: None });
    assert!(!is_append_only(&format!("SET 'execution.runtime-mode' = 'streaming'; {query}")));
    assert!(is_append_only(&format!("CREATE VIEW unused AS SELECT * FROM bid; {query}")));
}

#[test]
fn a_bounded_changelog_is_consolidated_in_batch_mode() {
    let table =
        "CREATE TABLE log (id INT) WITH ('connector' = 'filesystem', 'path' = 'log', 'format' = 'debezium-json');";
    let graph = graph(&format!("{table} SELECT * FROM log"));
    assert_eq!(all!(graph, Rank)[0].emit, Emit::Final { closes_with: None });
    assert!(graph.nodes()[1..].iter().all(|node| node.output.append_only));
}

#[test]
fn order_by_tells_a_tables_column_from_a_result_of_the_same_name() {
    let order = |query| all!(graph(query), Rank).remove(0).order;
    let expected = order("SELECT amount AS other FROM past ORDER BY id DESC, other");
    assert_eq!(order("SELECT amount AS id FROM past ORDER BY past.id DESC, id"), expected);
    assert_eq!(order("SELECT past.id FROM past, labels ORDER BY labels.id, 1").len(), 2);
}

#[test]
fn order_by_sorts_only_where_it_can_be_seen() {
    assert!(all!(graph("SELECT COUNT(*) FROM (SELECT * FROM past ORDER BY id)"), Rank).is_empty());
    let sort = all!(graph("SELECT id, amount FROM past ORDER BY 2 DESC LIMIT 5 OFFSET 2"), Rank).remove(0);
    assert_eq!((sort.offset, sort.last, sort.order[0].column, sort.order[0].nulls_first), (2, Some(7), 1, false));
    assert_eq!(all!(graph("SELECT * FROM bid ORDER BY price LIMIT 5"), Rank)[0].emit, Emit::Updating);
}

#[test]
fn each_grouping_set_is_an_aggregate() {
    let keys = |sets| -> Vec<_> {
        let graph = graph(&format!("SELECT COUNT(*) FROM past GROUP BY {sets}"));
        all!(graph, Aggregate).iter().map(|aggregate| aggregate.keys.len()).collect()
    };
    assert_eq!(keys("ROLLUP (id, amount)"), [0, 1, 2]);
    assert_eq!(keys("ts, CUBE (id, amount)"), [1, 2, 2, 3]);
    assert_eq!(keys("()"), [0]);
}

#[test]
fn unnest_needs_no_join() {
    let graph = graph("SELECT price, tag, n FROM bid LEFT JOIN UNNEST(tags) WITH ORDINALITY AS t (tag, n) ON TRUE");
    assert_eq!(all!(graph, Unnest), [Unnest { column: 1, keeps_empty: true, numbered: true }]);
    assert!(all!(graph, Join).is_empty());
}

#[test]
fn correlated_subqueries_join_by_their_equalities() {
    let joins = |condition| -> Vec<_> {
        let graph = graph(&format!("SELECT id FROM past p WHERE {condition}"));
        all!(graph, Join).iter().map(|join| (join.kind, join.sides[0].keys.len())).collect()
    };
    assert_eq!(joins("(id, amount) IN (SELECT id, 1 FROM labels)"), [(JoinKind::Semi, 2)]);
    assert_eq!(joins("amount > 1 OR EXISTS (SELECT * FROM labels l WHERE l.id = p.id)"), [(JoinKind::Mark, 1)]);
    assert_eq!(joins("0 = (SELECT COUNT(*) FROM labels l WHERE l.id = p.id)"), [(JoinKind::Left, 1)]);
}
