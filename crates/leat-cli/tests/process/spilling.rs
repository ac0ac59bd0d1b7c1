//! State that is larger than memory, its snapshots, and its time to live.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::harness::sql::*;
use crate::harness::*;

/// The least budget, so that a few thousand keys spill.
pub const TIGHT: &str = "--memory 1MiB --local-dir local";

/// Rows over 5,000 long keys.
pub fn keyed_lines(values: Range<u64>) -> String {
    values.map(|v| lines(&[(&key(v), v as i64, 0)])).collect()
}

fn key(v: u64) -> String {
    format!("{:0100}", v * 7919 % 5000)
}

/// What [`SUMS`] comes to for those rows.
pub fn keyed_sums(values: Range<u64>) -> Vec<String> {
    let mut sums = BTreeMap::<String, u64>::new();
    values.for_each(|v| *sums.entry(key(v)).or_default() += v);
    sums.into_iter().map(|(key, sum)| format!("{key} {sum}")).collect()
}

fn size_of(sandbox: &Sandbox, folder: &str) -> u64 {
    let size = |file| std::fs::metadata(sandbox.path(folder).join(file)).map_or(0, |file| file.len());
    sandbox.files(folder).into_iter().map(size).sum()
}

fn stored(sandbox: &Sandbox) -> u64 {
    size_of(sandbox, ".leat/job/commits") + size_of(sandbox, ".leat/job/snapshots")
}

#[test]
fn spilled_state_is_exact_through_kills_at_each_step_of_snapshots_and_restores() {
    let sandbox = Sandbox::new(&updating_job(FOLLOW, SUMS));
    let run = format!("{CATCH_UP} {TIGHT} --snapshot-interval 1ms --commit-interval 5ms");
    let steps = ["flushed", "committed:2", "uploaded", "recorded", "fetched", "committed", "restoring", "ending"];
    for (round, step) in (0..).zip(steps) {
        sandbox.write(&format!("in/{round}a.json"), keyed_lines(round * 6000..round * 6000 + 3000));
        sandbox.write(&format!("in/{round}b.json"), keyed_lines(round * 6000 + 3000..(round + 1) * 6000));
        if round % 2 == 0 {
            std::fs::remove_dir_all(sandbox.path("local")).ok();
        }
        sandbox.kill_at(step, &format!("{run} --threads {}", 1 + round % 3)).killed();
    }
    sandbox.ok(&run);
    assert_eq!(sandbox.folded("out"), keyed_sums(0..48_000));
}

#[test]
fn a_warm_disk_fetches_nothing_and_an_empty_one_everything() {
    let sandbox = Sandbox::new(&updating_job(FOLLOW, SUMS));
    let run = format!("{CATCH_UP} {TIGHT}");
    sandbox.append("in/a.json", keyed_lines(0..6000));
    sandbox.ok(&run);
    sandbox.append("in/a.json", keyed_lines(6000..7000));
    sandbox.ok(&run).says(&["fetched 0 B,", "applied 0 commits"]);
    std::fs::remove_dir_all(sandbox.path("local")).unwrap();
    sandbox.append("in/a.json", keyed_lines(7000..8000));
    sandbox.ok(&run).says(&["reused 0 B ", "applied 0 commits"]);
    assert_eq!(sandbox.folded("out"), keyed_sums(0..8000));
}

#[test]
fn storage_stays_level_while_the_same_keys_keep_changing() {
    let sandbox = Sandbox::new(&updating_job(FOLLOW, SUMS));
    let mut sizes = Vec::new();
    for round in 0..12 {
        sandbox.append("in/a.json", keyed_lines(round * 5000..(round + 1) * 5000));
        sandbox.ok(&format!("{CATCH_UP} --local-dir local"));
        sizes.push(stored(&sandbox) + size_of(&sandbox, "local"));
    }
    let (early, late) = (sizes[..6].iter().max().unwrap(), sizes[6..].iter().max().unwrap());
    assert!(*late < early + early / 10, "{sizes:?}");
    assert_eq!(sandbox.folded("out"), keyed_sums(0..60_000));

    sandbox.ok("drain job.sql");
    sandbox.ok("run job.sql --local-dir local");
    assert_eq!(stored(&sandbox) + size_of(&sandbox, "local"), 0, "a finished run keeps no state");
}

#[test]
fn one_key_can_be_larger_than_the_budget() {
    let query = "
        SELECT COUNT(*) AS pairs, COUNT(DISTINCT a.k) AS kinds, SUM(a.v) AS total
        FROM (SELECT * FROM events WHERE v >= 0) a JOIN (SELECT * FROM events WHERE v < 0) b ON a.ts = b.ts";
    let sandbox = Sandbox::new(&updating_job(FOLLOW, query));
    let run = format!("{CATCH_UP} {TIGHT}");
    sandbox.append("in/a.json", (0..30_000).map(|v| lines(&[(&format!("{v:0100}"), v, 0)])).collect::<String>());
    sandbox.ok(&run);
    sandbox.append("in/a.json", lines(&[("probe", -1, 0), ("probe", -2, 0)]));
    sandbox.ok(&run);
    assert_eq!(sandbox.folded("out"), [format!("60000 30000 {}", 29_999 * 30_000)]);
    assert!(sandbox.status()["snapshot_sizes"].as_array().unwrap().last().unwrap().as_u64().unwrap() > 4 << 20);
}

#[test]
fn restoring_no_entries_or_one_gives_just_those() {
    let sandbox = Sandbox::new(&updating_job(FOLLOW, &format!("{SUMS} HAVING k <> ''")));
    for line in [("", 9, 0), ("a", 1, 0), ("a", 2, 0)] {
        sandbox.append("in/a.json", lines(&[line]));
        sandbox.ok(&format!("{CATCH_UP} {TIGHT}"));
        std::fs::remove_dir_all(sandbox.path("local")).unwrap();
    }
    assert_eq!(sandbox.rows_in_order("out"), ["+a 1", "-a 1", "+a 3"]);
}

fn with_ttl(ttl: &str, query: &str) -> Sandbox {
    Sandbox::new(&format!("SET 'table.exec.state.ttl' = '{ttl}';\n{}", updating_job(FOLLOW, query)))
}

#[test]
fn state_is_kept_for_its_time_to_live_and_no_longer() {
    let first =
        "SELECT k, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) AS n FROM events) WHERE n = 1";
    let joined = "SELECT a.v AS x, b.v AS y FROM events a JOIN events b ON a.k = b.k AND a.v < b.v";
    let cases: [(&str, &[&str], &[&str]); 3] = [
        (SUMS, &["+a 1", "-a 1", "+a 3"], &["+a 1", "+a 2"]),
        (first, &["+a 1"], &["+a 1", "+a 2"]),
        (joined, &["+1 2"], &[]),
    ];
    for (query, kept, expired) in cases {
        for (ttl, expected) in [("1 h", kept), ("50 ms", expired)] {
            let sandbox = with_ttl(ttl, query);
            for v in [1, 2] {
                sandbox.append("in/a.json", lines(&[("a", v, 0)]));
                sandbox.ok(CATCH_UP);
                std::thread::sleep(Duration::from_millis(60));
            }
            assert_eq!(sandbox.rows_in_order("out"), expected, "{ttl}: {query}");
        }
    }
}

#[test]
fn expired_state_leaves_the_disk_and_the_state_location() {
    let sandbox = with_ttl("3 s", SUMS);
    sandbox.append("in/a.json", keyed_lines(0..5000));
    let mut worker = sandbox.start(&format!("{RUN} {TIGHT} --snapshot-interval 50ms"));
    worker.until(|| stored(&sandbox) > 500_000);
    worker.until(|| stored(&sandbox) + size_of(&sandbox, "local") < 100_000);
    worker.end_with(libc::SIGTERM).code(0);

    std::fs::remove_dir_all(sandbox.path("local")).unwrap();
    sandbox.append("in/a.json", keyed_lines(5001..5002));
    sandbox.ok(&format!("{CATCH_UP} {TIGHT}"));
    assert_eq!(sandbox.rows_in_order("out").last().unwrap(), &format!("+{} 5001", key(1)));
}
