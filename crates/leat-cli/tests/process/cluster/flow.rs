//! Watermarks and side inputs between workers, and what an idle cluster does.

use leat_testbed::kafka::{Kafka, Record};

use super::*;
use crate::damage::paths;
use crate::harness::sql::*;

/// Each of four splits in turn is the only one with rows, so the busy one is on either worker. `add` gives a split some lines.
fn windows_close_while_other_splits_are_quiet(cluster: &mut Cluster, add: impl Fn(&Sandbox, u64, String)) {
    assert_eq!(cluster.start_all(&["a", "b"], "").split_stages(), 2);
    let (keys, mut expected) = (["p", "q", "r", "s", "t", "u"], Vec::new());
    for minute in 0..5 {
        // The last row closes the window, and leaves room for the first row of the next split.
        let rows = keys.iter().map(|key| (*key, 1, 120 * minute + 30)).chain([("z", 0, 120 * minute + 61)]);
        add(&cluster.sandbox, minute % 4, lines(&Vec::from_iter(rows)));
        expected.extend(keys.map(|key| format!("{:02}:00 {key} 1", 2 * minute)));
        expected.extend((minute > 0).then(|| format!("{:02}:00 z 0", 2 * minute - 1)));
        expected.sort();
        comes_true(|| cluster.sandbox.rows("out").len() >= expected.len());
        assert_eq!(cluster.sandbox.rows("out"), expected, "{}", cluster.layout());
    }
    assert_eq!(cluster.layout().rows["late"], 0);
}

#[test]
fn quiet_files_on_one_worker_hold_back_no_window() {
    let sandbox = Sandbox::new(&format!("{FOUR_TASKS}{}", job(FOLLOW, MINUTES)));
    // Two files come later, so some readers have none at first.
    (0..2).for_each(|file| sandbox.write(&format!("in/{file}.json"), ""));
    let add = |sandbox: &Sandbox, split, lines| sandbox.append(&format!("in/{split}.json"), lines);
    windows_close_while_other_splits_are_quiet(&mut Cluster::new(sandbox), add);
}

#[test]
fn quiet_partitions_on_one_worker_hold_back_no_window() {
    let kafka = Kafka::start();
    let topic = kafka.topic("events", 4);
    let with = format!("WITH ('connector' = 'kafka', 'format' = 'json', {})", topic.options());
    let script = job("", MINUTES).replace(&files("in", "json", ""), &with);
    let add =
        |_: &Sandbox, split, lines: String| topic.write(lines.lines().map(|line| Record::new(line).to(split as i32)));
    windows_close_while_other_splits_are_quiet(&mut Cluster::new(Sandbox::new(&format!("{FOUR_TASKS}{script}"))), add);
}

#[test]
fn a_backlog_on_one_worker_makes_no_row_late() {
    let server = leat_testbed::Postgres::start();
    let sandbox = Sandbox::new(&format!("{FOUR_TASKS}{}", job(FOLLOW, MINUTES)));
    (0..4).for_each(|file| sandbox.write(&format!("in/{file}.json"), ""));
    let mut cluster = Cluster::new(sandbox).with_coordinator(server.url());
    cluster.start_all(&["a", "b"], "");
    ["a", "b"].into_iter().for_each(|name| cluster.worker(name).signal(libc::SIGSTOP));
    ["a", "b"].into_iter().for_each(|name| cluster.worker(name).until_frozen());
    let minutes: String = (0..10).map(|minute| lines(&[("p", 1, 60 * minute + 1)])).collect();
    (0..4).for_each(|file| cluster.sandbox.append(&format!("in/{file}.json"), &minutes));
    cluster.worker("a").signal(libc::SIGCONT);
    cluster.await_read("events", 20);
    assert_eq!(cluster.sandbox.rows("out"), crate::harness::NONE);
    cluster.worker("b").signal(libc::SIGCONT);
    comes_true(|| cluster.sandbox.rows("out").len() >= 9);
    assert_eq!(cluster.sandbox.rows("out"), Vec::from_iter((0..9).map(|minute| format!("0{minute}:00 p 4"))));
}

#[test]
fn a_change_to_a_side_input_reaches_every_worker_and_outlives_its_reader() {
    let side = format!(
        "CREATE TABLE side (id INT, label STRING, PRIMARY KEY (id) NOT ENFORCED) {};",
        files("side", "csv", FOLLOW)
    );
    let query = "SELECT e.k, s.label FROM events e LEFT JOIN side FOR SYSTEM_TIME AS OF PROCTIME() s ON s.id = e.v";
    let mut cluster = Cluster::new(Sandbox::new(&format!("{FOUR_TASKS}{side}{}", job(FOLLOW, query))));
    cluster.sandbox.write("side/labels.csv", "");
    (0..4).for_each(|file| cluster.sandbox.write(&format!("in/{file}.json"), ""));
    let mut layout = cluster.start_all(&["a", "b", "c"], "");
    for label in ["first", "second", "third"] {
        cluster.sandbox.append("side/labels.csv", format!("1,{label}\n"));
        // Each file is asked until the worker that reads it has the change.
        let has_it = |file: &u64| {
            cluster.sandbox.append(&format!("in/{file}.json"), lines(&[(&format!("k{file}"), 1, 0)]));
            cluster.sandbox.rows("out").contains(&format!("k{file} {label}"))
        };
        assert!([0, 1, 2, 3].iter().all(|file| comes_true(|| has_it(file))), "{}", cluster.layout());
        let reader = layout.tasks.iter().find(|task| task.operator.contains("side")).unwrap().owner.clone().unwrap();
        if cluster.workers.len() > 1 {
            cluster.take(&reader).end_with(libc::SIGKILL).killed();
            layout = cluster.balance();
        }
    }
    assert_eq!(cluster.layout().read("side"), 3);
}

#[test]
fn an_idle_cluster_writes_nothing() {
    let (mut orders, mut cluster) = Orders::in_files();
    cluster.start_all(&["a", "b", "c"], "--snapshot-interval 100ms");
    orders.flow_through(&mut cluster);
    let versions = || {
        let files = [".leat", "out", "a", "b", "c"].into_iter().flat_map(|folder| paths(&cluster.sandbox, folder));
        // A worker shows that it is alive by touching a file of its own.
        let files = files.filter(|file| !file.parent().unwrap().ends_with("workers"));
        Vec::from_iter(files.map(|file| (fs::metadata(&file).and_then(|found| found.modified()).ok(), file)))
    };
    let is_still = || {
        let before = versions();
        std::thread::sleep(Duration::from_millis(2500));
        versions() == before
    };
    assert!(comes_true(is_still));
    orders.finish_exactly(&mut cluster);
}
