//! The store is taken away while a job runs.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use leat::{Control, Ending, ErrorKind, Outcome, Request};
use leat_testbed::{Minio, Server};

use crate::sums::{KEYS, Sums};

/// Only a hang takes this long, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
fn until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "waited in vain");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Starts the job, and waits until it has published something.
fn start(sums: &mut Sums) -> (Arc<Control>, JoinHandle<leat::Result<Outcome>>) {
    let (job, mut options, control) = (sums.job.clone(), sums.options.clone(), Arc::new(Control::default()));
    options.snapshot_interval = Duration::from_millis(50);
    sums.feed(0..KEYS / 2);
    let shared = control.clone();
    let worker = thread::spawn(move || job.run(&options, &shared));
    let is_published = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("part-");
    until(|| sums.path("out").read_dir().is_ok_and(|entries| entries.flatten().any(is_published)));
    (control, worker)
}

fn rides_out(take_away: fn(&mut Minio), bring_back: fn(&mut Minio)) {
    let mut server = Minio::start();
    let mut sums = Sums::new(server.store("state"));
    let (control, worker) = start(&mut sums);
    take_away(&mut server);
    sums.feed(0..KEYS);
    thread::sleep(Duration::from_secs(4));
    bring_back(&mut server);
    until(|| control.activity().rows == sums.rows || worker.is_finished());
    control.request(Request::Suspend);
    assert_eq!(worker.join().unwrap().unwrap().ending, Ending::Suspended);
    sums.assert_exact();
}

fn stops_and_resumes(take_away: fn(&mut Minio), bring_back: fn(&mut Minio), cause: &str) {
    let mut server = Minio::start();
    let mut sums = Sums::new(server.store("state").with_patience(Duration::from_secs(5)));
    let (_, worker) = start(&mut sums);
    take_away(&mut server);
    sums.feed(0..KEYS);
    until(|| worker.is_finished());
    let error = worker.join().unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(
        ["s3://leat/state/", cause, "gave up after"].iter().all(|part| error.to_string().contains(part)),
        "{error}"
    );

    bring_back(&mut server);
    sums.options.state.as_mut().unwrap().store = Some(server.store("state"));
    sums.lose_disk();
    sums.catch_up();
    sums.assert_exact();
}

fn freeze(server: &mut Minio) {
    server.signal(libc::SIGSTOP);
}

fn thaw(server: &mut Minio) {
    server.signal(libc::SIGCONT);
}

#[test]
fn a_job_rides_out_a_restart_of_the_store() {
    rides_out(Minio::kill, Minio::restart);
}

#[test]
fn a_job_rides_out_a_frozen_store() {
    rides_out(freeze, thaw);
}

#[test]
fn a_job_stops_if_the_store_stays_away_and_later_resumes() {
    stops_and_resumes(Minio::kill, Minio::restart, "refused");
}

#[test]
fn a_job_stops_if_the_store_stays_frozen_and_later_resumes() {
    stops_and_resumes(freeze, thaw, "did not answer");
}
