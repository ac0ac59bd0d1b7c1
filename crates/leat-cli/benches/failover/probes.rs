//! The input, and a reader of the output that notes when each probe's result appears.
//!
//! There are enough probe keys for every task to have some, so the longest gap of any probe is no
//! shorter than that of any task, moved or not.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant};

use leat_testbed::wait_until;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

const NOTE_BYTES: u64 = 192;
const FILES: u64 = 4;
/// Probes have the ids below this.
const PROBES: u64 = 96;
/// This often each probe gets a row, and so do a few of the old keys, whose state is on disk.
const TICK: Duration = Duration::from_millis(20);
const OLD_KEYS_A_TICK: usize = 20;

/// For each probe, its counts and when they appeared.
type Sightings = BTreeMap<u64, Vec<(u64, Instant)>>;

pub struct Probes {
    shared: Arc<Shared>,
    feeder: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    ticks: AtomicU64,
    is_fed: AtomicBool,
    sightings: Mutex<Sightings>,
}

fn input(folder: &Path, file: u64) -> PathBuf {
    folder.join(format!("in/{file}.csv"))
}

/// Scatters the old keys' ids.
fn old_id(key: u64) -> u64 {
    (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 1) | (1 << 62)
}

/// Writes a random note for enough keys to make `size` bytes of state, and returns their number.
pub fn write_history(folder: &Path, size: u64) -> u64 {
    fs::create_dir(folder.join("in")).unwrap();
    let (keys, mut random) = (size.div_ceil(NOTE_BYTES), StdRng::seed_from_u64(1));
    for number in 0..FILES {
        let mut file = BufWriter::new(File::create(input(folder, number)).unwrap());
        for key in (number..keys).step_by(FILES as usize) {
            write!(file, "{},", old_id(key)).unwrap();
            (0..NOTE_BYTES / 32).for_each(|_| write!(file, "{:032x}", random.random::<u128>()).unwrap());
            writeln!(file).unwrap();
        }
        file.into_inner().unwrap().sync_all().unwrap();
    }
    keys
}

impl Probes {
    pub fn start(folder: &Path, keys: u64) -> Self {
        let (shared, folder) = (Arc::new(Shared::default()), folder.to_owned());
        let (watching, out, feeding) = (Arc::downgrade(&shared), folder.join("out"), shared.clone());
        std::thread::spawn(move || {
            while let Some(shared) = watching.upgrade() {
                take_output(&out, &mut shared.sightings.lock().unwrap());
                sleep(Duration::from_millis(5));
            }
        });
        Self { shared, feeder: std::thread::spawn(move || feed(&folder, keys, &feeding)) }
    }

    pub fn longest_gap_since(&self, began: Instant) -> Duration {
        let (sightings, now) = (self.shared.sightings.lock().unwrap(), Instant::now());
        assert_eq!(sightings.len() as u64, PROBES, "some probe has had no result");
        let longest = |seen: &Vec<(u64, Instant)>| {
            let times: Vec<_> = seen.iter().map(|&(_, time)| time).chain([now]).collect();
            times.windows(2).filter(|pair| pair[1] > began).map(|pair| pair[1] - pair[0]).max()
        };
        sightings.values().filter_map(longest).max().unwrap()
    }

    /// Checks that each probe's counts have only risen, and to the number of its rows. Returns how many there were.
    pub fn finish(self) -> usize {
        self.shared.is_fed.store(true, SeqCst);
        self.feeder.join().unwrap();
        let (sightings, ticks) = (&self.shared.sightings, self.shared.ticks.load(SeqCst));
        wait_until("the last counts", || {
            sightings.lock().unwrap().values().all(|seen| seen.last().unwrap().0 >= ticks)
        });
        let sightings = sightings.lock().unwrap();
        for (probe, seen) in &*sightings {
            assert!(seen.is_sorted_by(|a, b| a.0 < b.0) && seen.last().unwrap().0 == ticks, "probe {probe}: {seen:?}");
        }
        sightings.values().map(Vec::len).sum()
    }
}

fn feed(folder: &Path, keys: u64, shared: &Shared) {
    let mut files: Vec<_> =
        (0..FILES).map(|file| File::options().append(true).open(input(folder, file)).unwrap()).collect();
    let mut random = StdRng::seed_from_u64(2);
    while !shared.is_fed.load(SeqCst) {
        let mut texts = vec![String::new(); files.len()];
        let old = (0..OLD_KEYS_A_TICK).map(|_| old_id(random.random_range(0..keys)));
        (0..PROBES).chain(old).for_each(|id| writeln!(texts[(id % FILES) as usize], "{id},0").unwrap());
        files.iter_mut().zip(texts).for_each(|(file, text)| file.write_all(text.as_bytes()).unwrap());
        shared.ticks.fetch_add(1, SeqCst);
        sleep(TICK);
    }
}

/// Reads the files that have been published, in order, and removes them.
fn take_output(out: &Path, sightings: &mut Sightings) {
    let listed = fs::read_dir(out).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        listed.filter(|file| file.file_name().to_string_lossy().starts_with("part-")).map(|file| file.path()).collect();
    files.sort();
    let now = Instant::now();
    for file in files {
        for line in fs::read_to_string(&file).unwrap().lines() {
            let row = &serde_json::from_str::<Value>(line).unwrap()["after"];
            if let Some(probe) = row["id"].as_u64().filter(|&id| id < PROBES) {
                sightings.entry(probe).or_default().push((row["n"].as_u64().unwrap(), now));
            }
        }
        fs::remove_file(file).unwrap();
    }
}
