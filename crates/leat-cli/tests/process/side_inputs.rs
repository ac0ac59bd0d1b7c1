//! `FOR SYSTEM_TIME AS OF`: what is found, and what is read again after a restart.

use std::ops::Range;

use crate::harness::sql::*;
use crate::harness::*;
use crate::spilling::TIGHT;

const LATEST: &str =
    "SELECT e.v, s.label FROM events e LEFT JOIN side FOR SYSTEM_TIME AS OF PROCTIME() s ON s.id = e.v";
const AS_OF: &str = "SELECT e.k, s.label FROM events e LEFT JOIN side FOR SYSTEM_TIME AS OF e.ts AS s ON s.id = e.v";
const KEYED: &str = ", PRIMARY KEY (id) NOT ENFORCED";

/// A job over `events` and `side`, which is read from the folder of that name.
fn sandbox(events: &str, (key, format, options): (&str, &str, &str), query: &str) -> Sandbox {
    let with = files("side", format, options);
    let side = format!(
        "CREATE TABLE side (id INT, label STRING, since TIMESTAMP(3), WATERMARK FOR since AS since{key}) {with};"
    );
    let sandbox = Sandbox::new(&format!("{side}\n{}", job(events, query)));
    std::fs::create_dir(sandbox.path("side")).unwrap();
    sandbox
}

fn row(id: i64, label: &str, second: u64) -> String {
    format!(r#"{{"id":{id},"label":"{label}","since":"{}"}}"#, timestamp(second))
}

fn rows(ids: Range<i64>, label: &str) -> String {
    ids.map(|id| row(id, label, 0) + "\n").collect()
}

fn change(before: Option<String>, after: Option<String>) -> String {
    let op = if before.is_none() {
        "c"
    } else if after.is_none() {
        "d"
    } else {
        "u"
    };
    let [before, after] = [before, after].map(|row| row.unwrap_or("null".into()));
    format!("{{\"op\":\"{op}\",\"before\":{before},\"after\":{after}}}\n")
}

fn asking_for(ids: impl IntoIterator<Item = i64>) -> String {
    ids.into_iter().map(|id| lines(&[("a", id, 0)])).collect()
}

fn side_rows_read(sandbox: &Sandbox) -> u64 {
    sandbox.status()["rows"]["read"]["side"].as_u64().unwrap()
}

#[test]
fn the_first_stream_row_finds_the_last_of_a_million_keys_and_again_after_a_wipe() {
    let sandbox = sandbox(FOLLOW, (KEYED, "csv", FOLLOW), LATEST);
    sandbox.write("side/a.csv", (0..1_000_000).map(|id| format!("{id},x{},\n", id % 10)).collect::<String>());
    for id in [999_999, 999_998] {
        sandbox.append("in/a.json", asking_for([id]));
        sandbox.ok(&format!("{CATCH_UP} --local-dir local"));
        std::fs::remove_dir_all(sandbox.path("local")).unwrap();
    }
    assert_eq!(sandbox.rows_in_order("out"), ["999999 x9", "999998 x8"]);
    assert_eq!(side_rows_read(&sandbox), 1_000_000);
}

#[test]
fn updates_and_deletes_reach_later_stream_rows() {
    let sandbox = sandbox(FOLLOW, (KEYED, "debezium-json", FOLLOW), LATEST);
    let (old, new) = (row(1, "old", 0), row(1, "new", 0));
    let mut worker = sandbox.start(RUN);
    let changes = [change(None, Some(old.clone())), change(Some(old), Some(new.clone())), change(Some(new), None)];
    let mut read = 0;
    for (change, count) in changes.iter().zip([1, 2, 1]) {
        sandbox.append("side/a.json", change);
        sandbox.await_read(&mut worker, read + count);
        sandbox.append("in/a.json", asking_for([1]));
        read += count + 1;
        sandbox.await_read(&mut worker, read);
    }
    worker.end_with(libc::SIGTERM).code(0);
    assert_eq!(sandbox.rows_in_order("out"), ["1 old", "1 new", "1 null"]);
}

#[test]
fn a_filter_does_not_bring_back_a_replaced_row_and_a_followed_side_keeps_no_job_running() {
    let query = "SELECT e.v, s.label FROM events e JOIN side FOR SYSTEM_TIME AS OF PROCTIME() s ON s.id = e.v AND s.label <> 'no' WHERE e.v > 0";
    let sandbox = sandbox("", (KEYED, "json", FOLLOW), query);
    sandbox.write("side/a.json", rows(0..3, "yes") + &rows(2..3, "no"));
    sandbox.write("in/a.json", asking_for(0..4));
    sandbox.ok("run job.sql").says(&["Finished"]);
    assert_eq!(sandbox.rows("out"), ["1 yes"]);
}

#[test]
fn each_row_finds_the_version_of_its_time() {
    for mode in ["", STREAMING] {
        let sandbox = sandbox("", (KEYED, "debezium-json", ""), AS_OF);
        sandbox.write("job.sql", format!("{mode}{}", std::fs::read_to_string(sandbox.path("job.sql")).unwrap()));
        let versions = [
            change(None, Some(row(1, "first", 10))),
            change(Some(row(1, "first", 10)), Some(row(1, "second", 20))),
            change(Some(row(1, "second", 30)), None),
            change(None, Some(row(1, "third", 40))),
        ];
        sandbox.write("side/a.json", versions.concat());
        let asked = [("a", 1, 9), ("b", 1, 10), ("c", 1, 19), ("d", 1, 20), ("e", 2, 25), ("f", 1, 30), ("g", 1, 99)];
        sandbox.write("in/a.json", lines(&asked));
        sandbox.ok("run job.sql");
        assert_eq!(
            sandbox.rows("out"),
            ["a null", "b first", "c first", "d second", "e null", "f null", "g third"],
            "{mode}"
        );
    }
}

#[test]
fn a_row_waits_through_a_restart_until_the_versions_have_passed_its_time() {
    let sandbox = sandbox(FOLLOW, (KEYED, "json", FOLLOW), AS_OF);
    sandbox.append("side/a.json", row(1, "first", 10) + "\n");
    sandbox.append("in/a.json", lines(&[("a", 1, 5), ("b", 1, 25)]));
    sandbox.ok(CATCH_UP);
    assert_eq!(sandbox.rows("out"), ["a null"]);
    sandbox.append("side/a.json", row(1, "second", 20) + "\n" + &row(1, "third", 30) + "\n");
    sandbox.append("in/a.json", lines(&[("c", 1, 26)]));
    sandbox.ok(CATCH_UP);
    assert_eq!(sandbox.rows("out"), ["a null", "b second", "c second"]);
}

#[test]
fn a_new_run_reads_only_what_was_added_and_everything_if_more_has_changed() {
    for follow in ["", FOLLOW] {
        let sandbox = sandbox("", (KEYED, "json", follow), LATEST);
        let again = |expected: [&str; 2], read: u64| {
            ["out", "local"].iter().for_each(|folder| _ = std::fs::remove_dir_all(sandbox.path(folder)));
            sandbox.ok(&format!("run job.sql --new-run {TIGHT}"));
            assert_eq!(
                (sandbox.rows("out"), side_rows_read(&sandbox)),
                (expected.map(String::from).into(), read),
                "{follow}"
            );
        };
        sandbox.write("in/a.json", asking_for([0, 4999]));
        sandbox.write("side/a.json", rows(0..5000, "old"));
        again(["0 old", "4999 old"], 5000);
        again(["0 old", "4999 old"], 0);
        sandbox.append(if follow.is_empty() { "side/b.json" } else { "side/a.json" }, rows(0..50, "new"));
        again(["0 new", "4999 old"], 50);
        sandbox.write("side/a.json", rows(0..5000, "two"));
        again(
            if follow.is_empty() { ["0 new", "4999 two"] } else { ["0 two", "4999 two"] },
            if follow.is_empty() { 5050 } else { 5000 },
        );
    }
}

/// Without a primary key rows add up, so one that is skipped or applied twice shows in the answer.
#[test]
fn snapshots_taken_while_the_side_is_written_hold_exactly_their_records() {
    let sandbox = sandbox(FOLLOW, ("", "json", FOLLOW), LATEST);
    let run = format!("run job.sql {TIGHT} --commit-interval 5ms --snapshot-interval 1ms");
    let mut written = 0;
    for (round, step) in ["recorded", "uploaded:2", "recorded:2", "stored:3", "recorded"].into_iter().enumerate() {
        // The last but one starts a new run from the snapshot that the kill before it left.
        let arguments = if round == 3 { format!("{run} --new-run") } else { run.clone() };
        let mut worker = Process::start(sandbox.command(&arguments).env("LEAT_KILL_AT", step));
        assert!(comes_true(|| {
            sandbox.append("side/a.json", rows(written..written + 20, "x"));
            written += 20;
            worker.has_exited()
        }));
        worker.wait().killed();
        std::fs::remove_dir_all(sandbox.path("local")).unwrap();
    }
    sandbox.write("in/a.json", asking_for(0..written));
    sandbox.ok(&format!("{run} --catch-up"));
    assert_eq!(sandbox.rows_in_order("out"), (0..written).map(|id| format!("{id} x")).collect::<Vec<_>>());
    assert!(side_rows_read(&sandbox) < written as u64, "the new run started from a snapshot");
}
