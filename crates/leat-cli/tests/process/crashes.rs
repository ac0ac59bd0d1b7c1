//! SIGKILL at any moment changes nothing in the output.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::harness::{CATCH_UP, Sandbox};
use crate::workload::{BOUNDED, MANY_FILES, ONE_FILE, ORDERS, STATELESS, Workload};

const COMMIT_STEPS: [&str; 5] = ["cut", "staged", "stored", "committed", "published"];
const ENDING_STEPS: [&str; 2] = ["ending", "ended"];
const FIRST_INPUT: &str = "in/orders/0.json";
/// A job that needs more starts than this makes no progress.
const MAX_STARTS: usize = 200;

/// Each start has another number of threads than the last.
fn run(start: usize) -> String {
    format!("run job.sql --commit-interval 5ms --threads {}", 1 + start % 3)
}

fn commits(sandbox: &Sandbox) -> u64 {
    sandbox.status()["run"]["commits"].as_u64().unwrap_or(0)
}

/// Kills the first start in its first commit, and every later one in its second.
fn kill_at_each_step_of_the_commit(workload: &Workload) {
    for step in COMMIT_STEPS {
        let sandbox = workload.sandbox();
        sandbox.kill_at(step, &run(0)).killed();
        if commits(&sandbox) > 0 {
            sandbox.kill_at("restoring", &run(1)).killed();
        }
        for start in 1.. {
            let before = commits(&sandbox);
            let exit = sandbox.kill_at(&format!("{step}:2"), &run(start));
            if !exit.was_killed() {
                exit.code(0);
                break;
            }
            // The first two steps are also passed by an epoch that has nothing to commit.
            assert!(commits(&sandbox) > before || COMMIT_STEPS[..2].contains(&step), "no progress before {step}");
            assert!(start < MAX_STARTS, "no end after kills at {step}");
        }
        workload.assert_exact(&sandbox);
    }
}

/// The run has state and a little input left, and its one further commit ends it.
fn kill_at_each_step_of_the_ending(workload: &Workload) {
    for step in ["started", "fetched"].iter().chain(&COMMIT_STEPS).chain(&ENDING_STEPS) {
        let sandbox = workload.sandbox();
        let input = std::fs::read_to_string(sandbox.path(FIRST_INPUT)).unwrap();
        let (most, last_line) = input.split_at(input.trim_end().rfind('\n').unwrap() + 1);
        sandbox.write(FIRST_INPUT, most);
        sandbox.ok(CATCH_UP);
        sandbox.append(FIRST_INPUT, last_line);
        sandbox.kill_at(step, "run job.sql --commit-interval 1h --threads 3").killed();
        sandbox.ok("run job.sql --threads 1");
        workload.assert_exact(&sandbox);
    }
}

/// Runs the job again and again, until enough kills have fallen in the middle of its input.
fn kill_at_random(workload: &Workload, seed: u64) {
    let (mut random, mut kills_midway) = (StdRng::seed_from_u64(seed), 0);
    let (mut sandbox, mut read, mut runs_for) = (workload.sandbox(), 0, Duration::from_millis(50));
    for start in 0..MAX_STARTS {
        let before = commits(&sandbox);
        let (started, mut worker) = (Instant::now(), sandbox.start(&run(start)));
        // Every other start lives to see a commit, which also tells how long that takes here.
        if start % 2 == 0 {
            worker.until(|| commits(&sandbox) > before || sandbox.status()["run"]["status"] == "finished");
            runs_for = started.elapsed();
        }
        std::thread::sleep(runs_for.mul_f64(random.random_range(0.0..if start % 2 == 0 { 0.3 } else { 1.0 })));
        let exit = worker.end_with(libc::SIGKILL);
        if exit.was_killed() {
            let before = std::mem::replace(&mut read, sandbox.rows_read());
            assert!(read >= before, "committed rows were lost");
            kills_midway += u32::from(before < read && read < ORDERS);
            continue;
        }
        exit.code(0);
        workload.assert_exact(&sandbox);
        if kills_midway >= 4 {
            return;
        }
        (sandbox, read) = (workload.sandbox(), 0);
    }
    panic!("only {kills_midway} kills followed some progress");
}

#[test]
fn one_big_file_killed_at_each_step_of_the_commit() {
    kill_at_each_step_of_the_commit(&ONE_FILE);
}

#[test]
fn many_files_killed_at_each_step_of_the_commit() {
    kill_at_each_step_of_the_commit(&MANY_FILES);
}

#[test]
fn a_stateless_job_killed_at_each_step_of_the_commit() {
    kill_at_each_step_of_the_commit(&STATELESS);
}

#[test]
fn a_stateful_job_killed_at_each_step_of_the_ending() {
    kill_at_each_step_of_the_ending(&BOUNDED);
}

#[test]
fn a_stateless_job_killed_at_each_step_of_the_ending() {
    kill_at_each_step_of_the_ending(&STATELESS);
}

#[test]
fn one_big_file_killed_at_random() {
    kill_at_random(&ONE_FILE, 1);
}

#[test]
fn many_files_killed_at_random() {
    kill_at_random(&MANY_FILES, 2);
}

#[test]
fn a_bounded_job_killed_at_random() {
    kill_at_random(&BOUNDED, 3);
}

#[test]
fn a_stateless_job_killed_at_random() {
    kill_at_random(&STATELESS, 4);
}

#[test]
fn kills_leave_nothing_behind_in_the_state_folder() {
    let (calm, killed) = (BOUNDED.sandbox(), BOUNDED.sandbox());
    let run = "run job.sql --commit-interval 1h";
    for step in ["started", "staged", "stored", "stored", "ended"] {
        killed.kill_at(step, run).killed();
    }
    for sandbox in [&calm, &killed] {
        sandbox.ok(run);
        BOUNDED.assert_exact(sandbox);
    }
    assert_eq!(killed.files(".leat").len(), calm.files(".leat").len(), "{:#?}", killed.files(".leat"));
}
