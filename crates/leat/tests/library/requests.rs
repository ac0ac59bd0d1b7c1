//! What a cluster asks of its coordinator and its store stays within the formulas of the operations guide.

use std::time::{Duration, Instant};

use leat::{Control, Counters, Job, Request, ResultFormat, Status};

use crate::{PATIENCE, ms};

const WORKERS: u64 = 3;
const INTERVAL: Duration = ms(200);

fn until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE);
        std::thread::sleep(ms(20));
    }
}

fn is_balanced(status: Status) -> bool {
    status.workers.len() as u64 == WORKERS
        && status.tasks.iter().all(|task| task.owner == task.intended && task.lags.len() == 1)
}

#[test]
fn requests_follow_the_formulas_and_stop_with_the_input() {
    struct Stop<'a>(&'a [Control]);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.iter().for_each(|control| control.request(Request::Suspend));
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("in");
    std::fs::create_dir(&input).unwrap();
    let script = format!(
        "CREATE TABLE events (k BIGINT) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'json',
            'source.monitor-interval' = '20 ms');
        CREATE TABLE counts WITH ('connector' = 'blackhole') AS SELECT k, COUNT(*) AS n FROM events GROUP BY k;",
        input.display()
    );
    let controls: Vec<Control> = (0..WORKERS).map(|_| Control::default()).collect();
    let sum = |count: fn(Counters) -> u64| controls.iter().map(|control| count(control.counters())).sum::<u64>();
    let counts = || {
        [
            sum(|all| all.coordinator_writes),
            sum(|all| all.store.writes),
            sum(|all| all.store.reads),
            sum(|all| all.store.lists),
        ]
    };
    let is_idle = || {
        let before = counts();
        std::thread::sleep(INTERVAL * 5);
        counts() == before
    };
    std::thread::scope(|scope| {
        let _stop = Stop(&controls);
        for control in &controls {
            let job = Job::from_sql(&script, "job", ResultFormat::Json).unwrap().state(folder.path().join("state"));
            let job = job.configure(|options| {
                (options.threads, options.commit_interval) = (1, INTERVAL);
                (options.snapshot_interval, options.session_timeout) = (PATIENCE * 10, PATIENCE);
            });
            scope.spawn(move || job.run(&job.options("job"), control).unwrap());
        }
        let status = || controls[0].status();
        until(|| status().is_some_and(is_balanced) && is_idle());

        let (before, began, rows) =
            (counts(), Instant::now(), (0..64).map(|key| format!("{{\"k\":{key}}}\n")).collect::<String>());
        for file in 0..100 {
            std::fs::write(input.join(format!("{file}.json")), &rows).unwrap();
            std::thread::sleep(ms(30));
        }
        until(|| status().unwrap().rows.read["events"] == 6400 && is_idle());
        let ([swaps, writes, reads, lists], after) = (before, counts());
        let [swaps, writes, reads, lists] = [after[0] - swaps, after[1] - writes, after[2] - reads, after[3] - lists];

        // The last five intervals were idle.
        let most_commits = WORKERS * (began.elapsed().div_duration_f64(INTERVAL) as u64 - 4);
        assert_eq!((writes, lists), (status().unwrap().run.commits, 0));
        assert!(
            (writes..=most_commits).contains(&swaps),
            "{swaps} swaps for {writes} commits, of at most {most_commits}"
        );
        assert!((writes..=2 * (WORKERS - 1) * writes).contains(&reads), "{reads} reads for {writes} commits");
    });
}
