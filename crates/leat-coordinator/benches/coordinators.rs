//! How quickly each coordinator commits, tells of a change and notices a frozen worker, and what idling costs.
//!
//! `cargo bench -p leat-coordinator`, after `scripts/install-servers`. The servers keep their default timings.
#![allow(clippy::unwrap_used)]

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use leat_coordinator::{Change, Coordinator, DEFAULT_SESSION_TIMEOUT, Sqlite, Write, connect};
use leat_testbed::{Postgres, Process, ZooKeeper, wait_until};

const HEADS: usize = 100;
const SWAPS: usize = 300;
const FREEZES: u32 = 3;
const IDLE: Duration = Duration::from_secs(10);

fn main() {
    if let Ok(address) = env::var("LEAT_BENCH_MEMBER") {
        let _membership = open(&address).join("frozen").unwrap();
        loop {
            thread::park();
        }
    }
    println!("| Coordinator | Swap | Swap to notification | Read | Frozen worker seen gone | Idle CPU |");
    measure("SQLite", tempfile::tempdir().unwrap().path().to_str().unwrap());
    measure("PostgreSQL", &Postgres::start().url());
    measure("ZooKeeper", &ZooKeeper::start_with("tickTime=2000").url());
}

fn open(address: &str) -> Box<dyn Coordinator> {
    match address.contains("://") {
        true => connect(address, DEFAULT_SESSION_TIMEOUT).unwrap(),
        false => Box::new(Sqlite::open(address.as_ref(), DEFAULT_SESSION_TIMEOUT).unwrap()),
    }
}

fn measure(name: &str, address: &str) {
    let (reader, (tell, told)) = (open(address), mpsc::channel());
    let _watch = reader.watch(Arc::new(move || _ = tell.send(Instant::now())));
    let _membership = reader.join("reader").unwrap();
    let [swap, notification, read] = commit_heads(&*open(address), &*reader, &told);

    let before = cpu_time();
    thread::sleep(IDLE);
    let idle = 100.0 * (cpu_time() - before).div_duration_f64(IDLE);

    let gone: Vec<_> = (0..FREEZES).map(|trial| freeze_a_member(address, &*reader, &told, trial)).collect();
    let (soonest, latest) = (gone.iter().min().unwrap(), gone.iter().max().unwrap());
    println!("| {name} | {swap:.1?} | {notification:.1?} | {read:.1?} | {soonest:.1?} to {latest:.1?} | {idle:.1}% |");
}

/// The medians of a swap of one head of 2 KB, of the time from its start to a notification, and of reading all heads.
fn commit_heads(writer: &dyn Coordinator, reader: &dyn Coordinator, told: &mpsc::Receiver<Instant>) -> [Duration; 3] {
    let value = |round: usize| format!("{round:8}").repeat(256);
    let put =
        |head: usize, expected, round| Change { key: format!("run/{head}"), expected, write: Write::Put(value(round)) };
    let mut version = writer.swap(&(0..HEADS).map(|head| put(head, None, 0)).collect::<Vec<_>>()).unwrap();
    let mut samples = [const { Vec::new() }; 3];
    for round in 1..=SWAPS {
        thread::sleep(Duration::from_millis(5));
        told.try_iter().for_each(drop);
        let started = Instant::now();
        version = writer.swap(&[put(0, version, round)]).unwrap();
        samples[0].push(started.elapsed());
        samples[1].push(told.recv().unwrap().saturating_duration_since(started));
        let started = Instant::now();
        let records = reader.read("run/").unwrap();
        samples[2].push(started.elapsed());
        assert!(records.len() == HEADS && records[0].value == value(round));
    }
    samples.map(|mut times| *times.select_nth_unstable(SWAPS / 2).1)
}

fn freeze_a_member(address: &str, reader: &dyn Coordinator, told: &mpsc::Receiver<Instant>, trial: u32) -> Duration {
    let folder = tempfile::tempdir().unwrap();
    let mut member = Process::start(&env::current_exe().unwrap(), folder.path(), |command| {
        command.env("LEAT_BENCH_MEMBER", address)
    });
    wait_until("the member joins", || reader.members().unwrap().len() == 2);
    // Each trial falls elsewhere between two heartbeats.
    thread::sleep(Duration::from_millis(650) * trial);
    member.signal(libc::SIGSTOP);
    let started = Instant::now();
    while reader.members().unwrap() != ["reader"] {
        told.recv().unwrap();
    }
    started.elapsed()
}

fn cpu_time() -> Duration {
    let status = fs::read_to_string("/proc/self/stat").unwrap();
    let ticks = status.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    ticks.map(|ticks| Duration::from_millis(10) * ticks.parse().unwrap()).sum()
}
