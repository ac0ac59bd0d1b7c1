//! A Rust job with state, timers and an end-of-stream hook. Its workers are this test binary, run again.

use leat::{Context, Control, End, Fallible, Flow, Notice, Table, Task, Timer, Timestamp, Uses, ValueState};
use serde::{Deserialize, Serialize};

use super::*;

const NAME: &str = "LEAT_TEST_WORKER";
const KEYS: u64 = 12;
const SESSION: Duration = Duration::from_secs(4);
const SUM: ValueState<u64, i64> = ValueState::new("sum");

#[derive(Serialize, Deserialize)]
struct Event {
    key: u64,
    value: i64,
    is_slow: bool,
}

#[derive(Serialize, Deserialize)]
struct Note {
    text: String,
}

struct Sums;

fn note(cx: &mut Context<'_, Sums>, what: &str, value: i64) -> Fallible {
    Ok(cx.emit(Note { text: format!("{} {what} {} {value}", cx.run_id(), cx.key()?) })?)
}

impl Task for Sums {
    type Key = u64;
    type Input = Event;
    type Output = Note;

    fn declare(&self, uses: &mut Uses<u64>) {
        uses.state(SUM);
    }

    fn process(&self, event: Event, cx: &mut Context<'_, Self>) -> Fallible {
        if event.is_slow {
            std::thread::sleep(SESSION * 3 / 2);
        }
        SUM.update(cx, |sum| *sum += event.value)?;
        cx.set_timer(Timer::EventTime(Timestamp(event.value + 1)))?;
        Ok(cx.set_timer(Timer::WallClock(Timestamp(event.value)))?)
    }

    fn on_timer(&self, timer: Timer, cx: &mut Context<'_, Self>) -> Fallible {
        note(cx, if matches!(timer, Timer::EventTime(_)) { "event" } else { "clock" }, timer.time().0)
    }

    fn on_end_of_stream(&self, end: &mut End<'_, Self>) -> Fallible {
        end.for_each_key(SUM, |cx| {
            let sum = SUM.get(cx)?.unwrap_or_default();
            note(cx, "sum", sum)
        })
    }
}

#[test]
#[ignore = "the tests of this file run it"]
fn worker() {
    let Ok(name) = std::env::var(NAME) else { return };
    let flow = Flow::new("job");
    flow.partitions(4);
    flow.read::<Event>("events", Table::json("in").option("source.monitor-interval", "20 ms"))
        .event_time(Duration::from_millis(10), |event| Timestamp(event.value))
        .key_by(|event| event.key)
        .process("sums", Sums)
        .write("notes", Table::json("out"));
    let (job, control) = (flow.build().unwrap().state(".leat/job"), Control::default());
    let mut options = job.options("job");
    (options.local_dir, options.threads) = (Some(name.into()), 1);
    (options.commit_interval, options.session_timeout) = (Duration::from_millis(50), SESSION);
    job.run(&options, &control).unwrap();
    let rejoins = control.take_notices().iter().filter(|notice| matches!(notice, Notice::Rejoining(_))).count();
    eprintln!("run {}, joined again {rejoins} times", control.run_id().unwrap());
}

fn start(cluster: &mut Cluster, name: &'static str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "--nocapture", "cluster::rust_jobs::worker"]);
    let process = Process::start(command.env(NAME, name).current_dir(cluster.sandbox.path("")));
    cluster.add(name, process);
}

/// Gives each key an event, and waits until they are committed. Rounds are 10 ms apart.
fn feed(cluster: &mut Cluster, round: u64, is_slow: bool) {
    for key in 0..KEYS {
        let event = Event { key, value: 10 * round as i64, is_slow: is_slow && key == 0 };
        cluster.sandbox.append(&format!("in/{}.json", key % 4), serde_json::to_string(&event).unwrap() + "\n");
    }
    cluster.await_read("events", (round + 1) * KEYS);
}

fn pair() -> Cluster {
    let mut cluster = Cluster::new(Sandbox::new(""));
    (0..4).for_each(|file| cluster.sandbox.write(&format!("in/{file}.json"), ""));
    ["a", "b"].into_iter().for_each(|name| start(&mut cluster, name));
    assert_eq!(cluster.balance().split_stages(), 2);
    cluster
}

/// Each timer has fired once, and the hook has seen each key once, in the one run.
#[track_caller]
fn finish_exactly(cluster: &mut Cluster, rounds: u64) -> Vec<Exit> {
    let run = cluster.layout().run.id;
    let clocks = || cluster.sandbox.rows("out").iter().filter(|row| row.contains("clock")).count() as u64;
    comes_true(|| clocks() >= rounds * KEYS);
    cluster.ok("drain");
    let exits = cluster.all_exit(0, &[&format!("run {run},")]);
    let timers = (0..rounds).flat_map(|round| [("clock", 10 * round), ("event", 10 * round + 1)]);
    let notes = timers.chain([("sum", 5 * rounds * (rounds - 1))]);
    let run = &run;
    let mut expected: Vec<_> =
        notes.flat_map(|(what, value)| (0..KEYS).map(move |key| format!("{run} {what} {key} {value}"))).collect();
    expected.sort();
    assert_eq!(cluster.sandbox.rows("out"), expected);
    exits
}

#[test]
fn state_and_timers_move_with_their_tasks_and_all_code_sees_one_run_id() {
    let mut cluster = pair();
    for (round, victim) in [(0, "a"), (2, "b"), (4, "a")] {
        feed(&mut cluster, round, false);
        cluster.take(victim).end_with(libc::SIGKILL).killed();
        feed(&mut cluster, round + 1, false);
        start(&mut cluster, victim);
        cluster.balance();
    }
    finish_exactly(&mut cluster, 6);
}

#[test]
fn slow_work_is_not_death() {
    let mut cluster = pair();
    feed(&mut cluster, 0, true);
    feed(&mut cluster, 1, false);
    assert!(finish_exactly(&mut cluster, 2).iter().all(|exit| exit.stderr.contains("joined again 0 times")));
}
