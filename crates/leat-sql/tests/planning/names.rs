//! The names of state, and the details that tell whether a job has changed.

use std::collections::BTreeSet;

use leat_engine::graph::Operator;

use crate::{TUMBLE, graph, plan, refusal};

fn state_names(statements: &str) -> BTreeSet<String> {
    let graph = graph(statements);
    let stateful = graph.nodes().iter().filter(|node| {
        matches!(
            node.operator,
            Operator::Read(_) | Operator::Aggregate(_) | Operator::Join(_) | Operator::Rank(_) | Operator::Over(_)
        )
    });
    stateful.map(|node| node.name.clone()).collect()
}

fn described(statements: &str) -> String {
    graph(statements).nodes().iter().map(|node| format!("{}: {}\n", node.name, node.detail)).collect()
}

#[test]
fn filters_and_aliases_keep_the_names_of_state() {
    let plain = state_names("SELECT LOWER(channel), SUM(price) FROM bid GROUP BY LOWER(channel)");
    assert_eq!(
        plain,
        state_names(
            "SELECT LOWER(channel), SUM(price) FROM bid WHERE LOWER(channel) <> '' AND auction > 1 GROUP BY LOWER(channel)"
        )
    );
    assert_eq!(
        plain,
        state_names("SELECT c, SUM(p) FROM (SELECT LOWER(channel) AS c, price AS p FROM bid) GROUP BY c")
    );
    let join = "SELECT price, seller FROM bid JOIN auction ON id = auction";
    assert_eq!(state_names(join), state_names(&format!("{join} WHERE channel = 'a'")));
}

#[test]
fn state_that_does_not_fit_has_another_name() {
    let queries = [
        "SELECT SUM(price) FROM bid GROUP BY auction".to_owned(),
        "SELECT SUM(DISTINCT price) FROM bid GROUP BY auction".to_owned(),
        "SELECT SUM(price + 1) FROM bid GROUP BY auction".to_owned(),
        "SELECT SUM(price) FROM bid GROUP BY channel".to_owned(),
        format!("SELECT SUM(price) FROM {TUMBLE} GROUP BY window_end"),
        format!("SELECT SUM(price) FROM {} GROUP BY window_end", TUMBLE.replace("10", "20")),
        "SELECT price FROM bid ORDER BY auction LIMIT 3".to_owned(),
        "SELECT price FROM bid ORDER BY auction LIMIT 4".to_owned(),
        "SELECT channel FROM bid ORDER BY auction LIMIT 4".to_owned(),
    ];
    let names: BTreeSet<_> = queries.iter().flat_map(|query| state_names(query)).collect();
    assert_eq!(names.len(), queries.len() + 1, "{names:#?}");
}

#[test]
fn twins_keep_their_own_state_when_they_change_places() {
    let count = |channel| format!("SELECT COUNT(*) FROM bid WHERE channel = '{channel}' GROUP BY auction");
    let name_of_first = |first, second| {
        let graph = graph(&format!("{} UNION ALL {}", count(first), count(second)));
        graph.nodes().iter().find(|node| matches!(node.operator, Operator::Aggregate(_))).unwrap().name.clone()
    };
    assert_ne!(name_of_first("a", "b"), name_of_first("b", "a"));
    assert_eq!(name_of_first("a", "b"), name_of_first("a", "c"));
}

#[test]
fn details_are_stable_and_follow_behaviour() {
    let job = |path, limit| {
        format!(
            "CREATE TABLE out WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = 'json') AS \
             SELECT price, NOW() AS seen, 'a\nb' AS text FROM bid WHERE auction IN (1, 2, 3, 4, {limit})"
        )
    };
    assert_eq!(described(&job("a", 5)), described(&job("a", 5)));
    assert_ne!(described(&job("a", 5)), described(&job("b", 5)));
    assert_ne!(described(&job("a", 5)), described(&job("a", 6)));
    assert!(graph(&job("a", 5)).nodes().iter().all(|node| !node.detail.contains('\n')));
}

#[test]
fn values_from_the_environment_are_never_shown() {
    let table = |options| format!("CREATE TABLE t (a INT) WITH ('connector' = 'filesystem', {options});");
    let table_at = table("'path' = 'in/${HIDDEN}', 'format' = 'json'");
    let shown = [
        described(&format!("{table_at} SELECT * FROM t")),
        described(&format!("{table_at} INSERT INTO t VALUES (1)")),
        refusal(&table("'path' = 'in', 'format' = '${HIDDEN}'")),
    ];
    assert!(shown.iter().all(|text| text.contains("${HIDDEN}") && !text.contains("hunter2")), "{shown:#?}");
}

#[test]
fn the_path_of_dead_letters_is_masked_too() {
    let plan = plan(
        "SET 'pipeline.dead-letter-table' = 'dead'; \
         CREATE TABLE dead (reason STRING) WITH ('connector' = 'filesystem', 'path' = 'out/${HIDDEN}', 'format' = 'json'); \
         SELECT id FROM past",
    );
    assert_eq!(plan.path_mask.apply("cannot write out/hunter2/part"), "cannot write out/${HIDDEN}/part");
}
