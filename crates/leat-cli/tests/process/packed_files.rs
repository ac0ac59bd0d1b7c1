//! Files that can only be read from their start resume exactly once too.

use crate::harness::Sandbox;
use crate::harness::packing::{gzip, utf16, zstd};

const ROWS: u64 = 12_000;

fn csv() -> String {
    "n,padding\n".to_owned() + &(0..ROWS).map(|n| format!("{n},\"é\n{:400}\"\n", "")).collect::<String>()
}

/// Kills each start at a commit, which is stored but not made, or made but not published.
fn survives_kills(name: &str, options: &str, contents: Vec<u8>) {
    let sandbox = Sandbox::new(&format!(
        "CREATE TABLE t (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'in', {options});
         CREATE TABLE sink WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'csv') AS SELECT n FROM t"
    ));
    sandbox.write(name, contents);
    let mut kills_midway = 0;
    for step in ["committed:1", "stored:2"].iter().cycle().take(200) {
        let exit = sandbox.kill_at(step, "run job.sql --commit-interval 1ms --threads 1");
        if !exit.was_killed() {
            exit.code(0);
            break;
        }
        kills_midway += usize::from((1..ROWS).contains(&sandbox.rows_read()));
    }
    let mut numbers: Vec<u64> = sandbox.rows("out").iter().map(|row| row.parse().unwrap()).collect();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..ROWS) && kills_midway > 0, "{kills_midway} kills fell midway");
}

#[test]
fn gzip_survives_kills() {
    survives_kills("in/a.csv.gz", "'format' = 'csv'", gzip(csv()));
}

#[test]
fn utf16_survives_kills() {
    survives_kills("in/a.csv", "'format' = 'csv', 'csv.encoding' = 'utf-16le'", utf16(&csv()));
}

#[test]
fn a_zstd_array_survives_kills() {
    let items: Vec<_> = (0..ROWS).map(|n| format!("{{\n\"n\":{n},\"padding\":\"{:400}\"}}", "")).collect();
    survives_kills("in/a.json.zst", "'format' = 'json'", zstd(format!("[{}]", items.join(","))));
}
