//! Restores state from S3, beside a bare download of the same files.
//!
//! `cargo bench -p leat --bench restore -- [SIZE]`, after `scripts/install-servers`. SIZE is 1GB by
//! default, and the target folder needs room for five times as much.

#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt, stream};
use leat::object_store::ObjectStoreExt;
use leat::{Control, Job, Notice, Request, Restored, ResultFormat, RunOptions, State, Store};
use leat_testbed::Minio;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

const NOTE_BYTES: u64 = 192;
const ROUNDS: usize = 3;
const DOWNLOADS: usize = 16;

fn main() {
    let size = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let size = size.map_or(ByteSize::gb(1), |size| size.parse().expect("SIZE is a size such as 1GB")).as_u64();
    let (server, keys) = (Minio::start(), size.div_ceil(NOTE_BYTES));
    let mut bench = Bench::new(server.store("state"), size);

    bench.feed((0..keys).chain([0]));
    let (built, _) = saved(&bench.catch_up());
    assert!(built >= size, "only {built} bytes of state were built");
    println!("state: {keys} keys, {}", shown(built));

    let mut ratios = Vec::new();
    for round in 1..=ROUNDS {
        fs::remove_dir_all(bench.path("local")).unwrap();
        let (restore, restored, files) = bench.first_row();
        let (bare, bytes) = bare_download(&server.store("state"), &files, &bench.path("bare"));
        assert_eq!((bytes, restored.reused), (restored.fetched, 0), "both must fetch the same");
        ratios.push(restore.div_duration_f64(bare));
        println!(
            "empty disk, round {round}: first row after {restore:.2?} ({:.2?} restoring); bare download of {} files, {}: {bare:.2?}",
            restored.took,
            files.len(),
            shown(bytes),
        );
    }
    ratios.sort_by(f64::total_cmp);
    println!("empty disk: {:.2} times the bare download in the median round; the target is 1.5", ratios[ROUNDS / 2]);

    let (restart, Restored { fetched, reused, .. }, _) = bench.first_row();
    println!("warm disk: first row after {restart:.2?}; {fetched} bytes fetched, {} reused", shown(reused));

    bench.feed((1..keys).step_by(100));
    let (size, uploaded) = saved(&bench.catch_up());
    let share = 100.0 * uploaded as f64 / size as f64;
    println!("1% of keys changed: snapshots uploaded {} of {}, {share:.2}%", shown(uploaded), shown(size));
}

/// A job that keeps a note for each key, and publishes the keys that it has seen three times.
struct Bench {
    job: Job,
    options: RunOptions,
    files: u64,
    folder: TempDir,
}

impl Bench {
    fn new(store: Store, size: u64) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = folder.path().display();
        fs::create_dir(folder.path().join("in")).unwrap();
        let script = format!(
            "CREATE TABLE events (id BIGINT, note STRING) WITH ('connector' = 'filesystem', 'path' = '{root}/in',
                'format' = 'csv', 'source.monitor-interval' = '1 s');
            CREATE TABLE frequent WITH ('connector' = 'filesystem', 'path' = '{root}/out', 'format' = 'debezium-json')
                AS SELECT id, COUNT(*) AS seen, MAX(note) AS note FROM events GROUP BY id HAVING COUNT(*) >= 3;"
        );
        let job = Job::from_sql(&script, "restore", ResultFormat::Json).unwrap();
        let mut options = job.options("restore");
        options.state = Some(State { store: Some(store), ..folder.path().join("coordinator").into() });
        options.local_dir = Some(folder.path().join("local"));
        options.memory = Some((size as usize / 4).max(4 << 20));
        Self { job, options, files: 0, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Adds a file with a random note for each key. The keys' ids are scattered.
    fn feed(&mut self, keys: impl Iterator<Item = u64>) {
        self.files += 1;
        let mut random = StdRng::seed_from_u64(self.files);
        let mut file = BufWriter::new(File::create(self.path(&format!("in/{}.csv", self.files))).unwrap());
        for key in keys {
            write!(file, "{},", key.wrapping_mul(0x9E37_79B9_7F4A_7C15) as i64).unwrap();
            (0..NOTE_BYTES / 32).for_each(|_| write!(file, "{:032x}", random.random::<u128>()).unwrap());
            writeln!(file).unwrap();
        }
        file.into_inner().unwrap().sync_all().unwrap();
    }

    fn catch_up(&self) -> Vec<Notice> {
        let (mut options, control) = (self.options.clone(), Control::default());
        options.catch_up = true;
        self.job.run(&options, &control).unwrap();
        control.take_notices()
    }

    /// Times a start until the result of one new row is published, which takes that key's restored
    /// state. Also gives the files that are then on the local disk.
    fn first_row(&mut self) -> (Duration, Restored, Vec<String>) {
        self.feed([0].into_iter());
        fs::remove_dir_all(self.path("out")).unwrap();
        let (mut options, control) = (self.options.clone(), Control::default());
        options.commit_interval = Duration::from_millis(10);
        let started = Instant::now();
        let (took, files) = std::thread::scope(|scope| {
            let worker = scope.spawn(|| self.job.run(&options, &control).unwrap());
            while !names(&self.path("out")).iter().any(|name| name.starts_with("part-")) && !worker.is_finished() {
                std::thread::sleep(Duration::from_millis(2));
            }
            let (took, local) = (started.elapsed(), self.path("local"));
            let files = names(&local)
                .iter()
                .flat_map(|folder| names(&local.join(folder)))
                .filter(|name| name != "worker")
                .collect();
            control.request(Request::Suspend);
            (took, files)
        });
        let restored = |notice| if let Notice::Restored(restored) = notice { Some(restored) } else { None };
        (took, control.take_notices().into_iter().find_map(restored).unwrap(), files)
    }
}

/// Times the plainest parallel download there is, with none of leat's code, and counts its bytes.
fn bare_download(store: &Store, files: &[String], folder: &Path) -> (Duration, u64) {
    fs::create_dir(folder).unwrap();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(DOWNLOADS).enable_all().build().unwrap();
    let started = Instant::now();
    let downloads = stream::iter(files).map(|name| {
        let (objects, key, path) = (store.objects().clone(), format!("snapshots/{name}"), folder.join(name));
        runtime.spawn(async move {
            let (found, mut file) = (objects.get(&key.into()).await.unwrap(), File::create(path).unwrap());
            let (size, mut pieces) = (found.meta.size, found.into_stream());
            while let Some(piece) = pieces.try_next().await.unwrap() {
                file.write_all(&piece).unwrap();
            }
            size
        })
    });
    let sizes: Vec<u64> = runtime.block_on(downloads.buffer_unordered(DOWNLOADS).try_collect()).unwrap();
    let took = started.elapsed();
    fs::remove_dir_all(folder).unwrap();
    (took, sizes.iter().sum())
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

/// The size of the last snapshot, and what all of them uploaded.
fn saved(notices: &[Notice]) -> (u64, u64) {
    notices.iter().fold((0, 0), |before, notice| match notice {
        Notice::Saved { size, uploaded } => (*size, before.1 + uploaded),
        _ => before,
    })
}

fn shown(bytes: u64) -> impl std::fmt::Display {
    ByteSize(bytes).display().si()
}
