//! Tables at `s3://` paths, against a real server.

use std::fs;

use leat::Store;
use leat_testbed::minio::{BUCKET, SECRET, variables};
use leat_testbed::{Minio, Relay, Server};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::harness::packing::{gzip, zstd};
use crate::harness::sql::{COPY, FOLLOW, SUMS, events, files, job, lines, overwriting_job};
use crate::harness::{RUN, Sandbox};

const ONE_COMMIT: &str = "run job.sql --catch-up --commit-interval 1h";

/// A sandbox whose `in` and `out` are in a bucket. Its requests pass through a relay, which counts them.
struct Bucket {
    sandbox: Sandbox,
    store: Store,
    relay: Relay,
    server: Minio,
}

impl Bucket {
    fn new(script: &str) -> Self {
        let server = Minio::start();
        let relay = Relay::start(server.port());
        let sandbox = Sandbox::new("").with_variables(variables(relay.port()));
        let bucket = Self { sandbox, store: server.store(""), relay, server };
        bucket.set_script(script);
        bucket
    }

    fn set_script(&self, script: &str) {
        self.sandbox.write("job.sql", script.replace("'path' = '", &format!("'path' = '{BUCKET}/")));
    }

    fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.store.upload(name, contents.as_ref().len() as u64, || contents.as_ref()).unwrap();
    }

    /// The sandbox, with a fresh copy of the bucket's `out`.
    fn fetched(&self) -> &Sandbox {
        fs::remove_dir_all(self.sandbox.path("out")).ok();
        for file in self.store.list("out").unwrap() {
            self.store.read(&file.name).unwrap().inspect(|contents| self.sandbox.write(&file.name, contents));
        }
        &self.sandbox
    }

    /// The lines of a result, as CSV and without the header.
    fn query(&self, script: &str) -> Vec<String> {
        self.set_script(script);
        let mut lines: Vec<_> =
            self.sandbox.ok("run job.sql --format csv").stdout.lines().skip(1).map(str::to_owned).collect();
        lines.sort();
        lines
    }
}

#[test]
fn a_path_means_an_object_a_folder_or_a_glob() {
    let bucket = Bucket::new("");
    let names =
        ["in/a.csv", "in/b.txt", "in/[x].csv", "in/x.csv", "in/sub/c.csv", "in/_tmp/d.csv", "in/.e.csv", "in2/f.csv"];
    names.iter().for_each(|name| bucket.put(name, "1\n"));
    bucket.put("in/empty.csv", "");
    let script = |path: &str| {
        let with = files(path, "csv", "");
        format!("CREATE TABLE t (n INT, p STRING METADATA FROM 'file.path' VIRTUAL) {with}; SELECT p FROM t")
    };
    for (path, expected) in [
        ("in/a.csv", &["in/a.csv"][..]),
        ("in/", &["in/[x].csv", "in/a.csv", "in/b.txt", "in/sub/c.csv", "in/x.csv"]),
        ("in/*.csv", &["in/[x].csv", "in/a.csv", "in/x.csv"]),
        ("in/[x].csv", &["in/[x].csv"]),
        ("in*/**/[c-f].csv", &["in/sub/c.csv", "in2/f.csv"]),
        ("in/s*", &["in/sub/c.csv"]),
        ("in/_t*", &["in/_tmp/d.csv"]),
    ] {
        let expected: Vec<_> = expected.iter().map(|name| format!("{BUCKET}/{name}")).collect();
        assert_eq!(bucket.query(&script(path)), expected, "{path}");
    }
    for (path, message) in [("i", "s3://leat/i: no such file"), ("in/*.x", "no file matches s3://leat/in/*.x")] {
        bucket.set_script(&script(path));
        bucket.sandbox.leat("run job.sql").code(1).says(&[message]);
    }
}

#[test]
fn compressed_objects_are_inferred_and_read() {
    let (bucket, mut random) = (Bucket::new(""), StdRng::seed_from_u64(1));
    let rows: String = (1..=70_000)
        .map(|n| format!("{n};x{:032x}{:032x}\n", random.random::<u128>(), random.random::<u128>()))
        .collect();
    bucket.put("in/day=1/a.csv.gz", gzip(format!("n;note\n{rows}")));
    bucket.put("in/day=2/b.csv.zst", zstd("note;n\nx;1"));
    let script = "CREATE TABLE t WITH ('connector' = 'filesystem', 'path' = 'in', 'scan.sample-size' = '1MB');
                  SELECT `day`, SUM(n) FROM t GROUP BY `day`";
    assert_eq!(bucket.query(script), ["1,2450035000", "2,1"]);
}

#[test]
fn every_format_reads_back_with_its_partitions() {
    let bucket = Bucket::new("");
    for format in ["json", "csv", "parquet", "debezium-json"] {
        let table = format!("CREATE TABLE t (v INT, k STRING) PARTITIONED BY (k) {};", files(format, format, ""));
        bucket.set_script(&format!("{table} INSERT INTO t VALUES (1, '../a b'), (2, '100%+é?'), (3, NULL), (4, '_x')"));
        bucket.sandbox.ok(&format!("run job.sql --state {format}"));
        assert_eq!(bucket.store.list(format).unwrap().len(), 4);
        let rows = bucket.query(&format!("{table} SELECT v, k FROM t"));
        let rows: Vec<_> = rows.iter().map(|row| row.trim_start_matches("+I,")).collect();
        assert_eq!(rows, ["1,../a b", "2,100%+é?", "3,", "4,_x"], "{format}");
    }
}

#[test]
fn large_objects_take_few_requests_and_only_the_wanted_columns() {
    const ROWS: u64 = 150_000;
    let (bucket, mut random) = (Bucket::new(""), StdRng::seed_from_u64(1));
    let mut note = || format!("{:032x}{:032x}", random.random::<u128>(), random.random::<u128>());
    let text: String = (0..ROWS).map(|n| format!("{n},{}\n", note())).collect();
    bucket.put("in/large.csv", &text);
    let table = |name, format| format!("CREATE TABLE {name} (n BIGINT, note STRING) {};", files(name, format, ""));
    let tables = table("in", "csv").replace("TABLE in", "TABLE source") + &table("copied", "parquet");

    bucket.set_script(&format!("{tables} INSERT INTO copied SELECT * FROM source"));
    bucket.sandbox.ok("run job.sql --commit-interval 1h");
    let (requests, downloaded) = bucket.relay.take_counts();
    assert!(requests < 20 && downloaded < text.len() + (64 << 10), "{requests} requests, {downloaded} bytes");

    let [file] = &bucket.store.list("copied").unwrap()[..] else { panic!("one commit writes one file") };
    assert_eq!(bucket.query(&format!("{tables} SELECT SUM(n) FROM copied")), [(ROWS * (ROWS - 1) / 2).to_string()]);
    let (requests, downloaded) = bucket.relay.take_counts();
    assert!(requests < 10 && downloaded < file.size as usize * 6 / 10, "{requests} requests, {downloaded} bytes");

    let greatest = text.lines().filter_map(|line| line.split(',').nth(1)).max().unwrap();
    assert_eq!(bucket.query(&format!("{tables} SELECT MAX(note) FROM copied")), [greatest]);
    let (requests, downloaded) = bucket.relay.take_counts();
    assert!(requests < 10 && downloaded < file.size as usize * 3 / 2, "{requests} requests, {downloaded} bytes");
}

#[test]
fn a_followed_prefix_gives_each_row_once() {
    let bucket = Bucket::new(&job(FOLLOW, COPY));
    let mut worker = bucket.sandbox.start(RUN);
    bucket.put("in/1.json", lines(&[("a", 1, 1)]).trim_end());
    worker.until(|| bucket.fetched().rows("out") == ["a 1"]);
    bucket.put("in/1.json", lines(&[("a", 1, 1), ("a", 2, 2)]));
    bucket.put("in/2.json", lines(&[("b", 3, 3)]));
    worker.until(|| bucket.fetched().rows("out") == ["a 1", "a 2", "b 3"]);
    assert!(worker.has_thread("leat-objects"));
    worker.end_with(libc::SIGTERM).code(0);
}

#[test]
fn a_job_on_local_files_starts_no_threads_for_object_stores() {
    let sandbox = Sandbox::new(&job(FOLLOW, COPY));
    sandbox.write("in/1.json", lines(&[("a", 1, 1)]));
    sandbox.ok(ONE_COMMIT);
    sandbox.write("in/2.json", lines(&[("a", 2, 2)]));
    let mut worker = sandbox.start(RUN);
    sandbox.await_rows(&mut worker, &["a 1", "a 2"]);
    assert!(!worker.has_thread("leat-objects"));
}

#[test]
fn objects_that_were_read_cost_no_request_and_may_not_be_rewritten() {
    let bucket = Bucket::new(&job(", 'source.monitor-interval' = '1 h'", COPY));
    let requests_to_resume = |numbers: std::ops::Range<i64>| {
        numbers.for_each(|number| bucket.put(&format!("in/{number}.json"), lines(&[("a", number, 1)])));
        bucket.sandbox.ok(ONE_COMMIT);
        bucket.relay.take_counts();
        bucket.sandbox.ok(ONE_COMMIT);
        bucket.relay.take_counts().0
    };
    assert_eq!(requests_to_resume(0..1), requests_to_resume(1..40));
    assert_eq!(bucket.fetched().rows("out").len(), 40);
    bucket.put("in/2.json", lines(&[("a", 7, 1)]));
    bucket.sandbox.leat(ONE_COMMIT).code(1).says(&["s3://leat/in/2.json", "was replaced"]);
}

#[test]
fn a_bad_row_is_placed_and_can_be_mended() {
    let (bucket, good) = (Bucket::new(&job("", SUMS)), lines(&[("a", 1, 1)]).repeat(60_000));
    bucket.put("in/1.json", format!("{good}{{oops\n"));
    bucket.sandbox.leat(RUN).code(1).says(&["s3://leat/in/1.json, line 60001"]);
    bucket.put("in/1.json", good + &lines(&[("a", 5, 1)]));
    bucket.sandbox.ok(RUN);
    assert_eq!(bucket.fetched().rows("out"), ["a 60005"]);
}

#[test]
fn overwrite_replaces_only_the_job_s_own_objects() {
    let bucket = Bucket::new(&overwriting_job(""));
    bucket.put("out/theirs.csv", "theirs\n");
    for value in [1, 2] {
        bucket.put("in/1.json", lines(&[("a", value, 1)]));
        bucket.sandbox.ok(RUN);
        assert_eq!(bucket.fetched().rows("out"), [format!("a {value}"), "theirs".to_owned()]);
    }
    let published = bucket.store.list("out").unwrap();
    bucket.sandbox.ok(RUN);
    assert_eq!(bucket.store.list("out").unwrap(), published);
}

/// A job that copies rows into three partitions, and the rows that each call of the closure adds to them.
fn partitioned_copy() -> (Bucket, impl Fn(&Bucket, i64) -> Vec<String>) {
    let with = files("out", "csv", "");
    let table = format!("CREATE TABLE answer (k STRING, v BIGINT) PARTITIONED BY (k) {with};");
    let bucket = Bucket::new(&format!("{}{table} INSERT INTO answer {COPY}", events(FOLLOW)));
    let feed = |bucket: &Bucket, value| {
        bucket.put(&format!("in/{value}.json"), lines(&["a", "b", "c"].map(|key| (key, value, 1))));
        ["a", "b", "c"].map(|key| format!("k={key}/{value}")).into()
    };
    (bucket, feed)
}

#[test]
fn kills_at_each_step_of_the_commit_change_nothing() {
    let ((bucket, feed), mut expected) = (partitioned_copy(), Vec::new());
    for (step, value) in ["cut", "staged", "stored", "committed", "published"].into_iter().zip(1..) {
        let (before, new) = (expected.clone(), feed(&bucket, value));
        expected.extend(new);
        expected.sort();
        bucket.sandbox.kill_at(step, ONE_COMMIT).killed();
        assert_eq!(bucket.fetched().rows("out"), if step == "published" { &expected[..] } else { &before }, "{step}");
        bucket.sandbox.ok(ONE_COMMIT);
        assert_eq!(bucket.fetched().rows("out"), expected, "{step}");
        bucket.sandbox.assert_no_strays("out");
    }
}

#[test]
fn a_kill_between_copying_and_deleting_changes_nothing() {
    let (bucket, feed) = partitioned_copy();
    let (expected, sandbox) = (feed(&bucket, 1), &bucket.sandbox);
    sandbox.kill_at("committed", ONE_COMMIT).killed();
    let keep = |folder: &str, name: &std::path::Path| {
        let name = format!("{folder}/{}", name.display());
        (fs::read(sandbox.path(&name)).unwrap(), name)
    };
    let state: Vec<_> = sandbox.files(".leat").iter().map(|name| keep(".leat", name)).collect();
    let staged: Vec<_> = bucket.fetched().files("out").iter().map(|name| keep("out", name)).collect();
    sandbox.ok(ONE_COMMIT);

    // As if all three had been copied, and only one deleted.
    fs::remove_dir_all(sandbox.path(".leat")).unwrap();
    state.iter().for_each(|(contents, name)| sandbox.write(name, contents));
    staged[1..3].iter().for_each(|(contents, name)| bucket.put(name, contents));
    sandbox.ok(ONE_COMMIT);
    assert_eq!(bucket.fetched().rows("out"), expected);
    sandbox.assert_no_strays("out");
}

#[test]
fn a_job_rides_out_a_restart_of_the_store() {
    let (mut bucket, feed) = partitioned_copy();
    let (mut expected, mut worker) = (feed(&bucket, 1), bucket.sandbox.start(RUN));
    worker.until(|| bucket.fetched().rows("out") == expected);
    expected.extend(feed(&bucket, 2));
    expected.sort();
    bucket.server.kill();
    std::thread::sleep(std::time::Duration::from_secs(1));
    bucket.server.restart();
    worker.until(|| bucket.fetched().rows("out") == expected);
    worker.end_with(libc::SIGTERM).code(0);
    bucket.fetched().assert_no_strays("out");
}

#[test]
fn what_cannot_work_is_refused() {
    let bucket = Bucket::new(&job("", COPY));
    for command in ["run job.sql", "status", "explain job.sql"] {
        bucket.sandbox.leat(&format!("{command} --state s3://leat/state")).code(2).says(&["needs a coordinator"]);
    }
    bucket.put("in/1.json", lines(&[("a", 1, 1)]));
    bucket.put("out", "an object");
    bucket.sandbox.leat(RUN).code(1).says(&["s3://leat/out is a file"]);

    bucket.sandbox.write("job.sql", job("", COPY).replace("'in'", "'s3://nowhere/in'"));
    let exit = bucket.sandbox.leat(RUN).code(1).says(&["s3://nowhere/in", "NoSuchBucket"]);
    assert!(!exit.stderr.contains(SECRET));
}
