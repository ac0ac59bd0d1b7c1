use std::sync::{Arc, Mutex, mpsc};

use leat::connect::{Delivery, Sink};
use leat::{Ending, Job, RunStatus};

use crate::*;

fn sums(state: &Path, script: Script) -> (Job, Inlet<Event>, Outlet<(u64, i64)>) {
    let flow = Flow::new("sums");
    let (input, stream) = events(&flow, "events");
    let output = collect("results", keyed(stream).process("task", script));
    (flow.build().unwrap().state(state).configure(|options| options.commit_interval = ms(20)), input, output)
}

#[tokio::test]
async fn a_job_in_a_runtime_is_read_suspended_resumed_and_drained() {
    let state = tempfile::tempdir().unwrap();
    let (job, input, output) = sums(state.path(), SUMS);
    let handle = job.clone().start();
    for key in 0..10 {
        input.send(event(key, 1, 0)).await.unwrap();
    }
    while handle.range("task", SUM, .., 100).await.unwrap().len() < 10 {
        tokio::time::sleep(ms(5)).await;
    }
    // What a read has shown is committed.
    assert_eq!(handle.status().await.unwrap().rows.read["events"], 10);
    assert_eq!(handle.metrics().rows.read["events"], 10);
    assert_eq!(handle.range("task", SUM, 4.., 3).await.unwrap(), [(4, 1), (5, 1), (6, 1)]);
    assert_eq!(handle.suspend(PATIENCE).await.unwrap().ending, Ending::Suspended);
    assert_says(handle.get("task", SUM, &1).await, &["the job has stopped"]);

    let handle = job.start();
    assert_eq!(handle.get("task", SUM, &1).await.unwrap(), Some(1));
    assert_eq!(handle.drain(PATIENCE).await.unwrap().ending, Ending::Finished);
    assert_eq!((output.take().len(), output.recv().await), (10, None));
}

#[test]
fn a_job_that_is_stuck_misses_its_deadline_and_can_be_cancelled() {
    let (state, (entered, is_stuck), (release, released)) =
        (tempfile::tempdir().unwrap(), mpsc::channel(), mpsc::channel::<()>());
    let (flow, released) = (Flow::new("stuck"), Mutex::new(released));
    let (input, stream) = events(&flow, "events");
    let output = collect(
        "results",
        stream.filter(move |_| entered.send(()).is_ok() && released.lock().unwrap().recv().is_err()),
    );
    let handle = flow.build().unwrap().state(state.path()).start();
    input.send_blocking(event(1, 1, 0)).unwrap();
    is_stuck.recv().unwrap();
    assert_says(handle.suspend(ms(20)).wait(), &["did not stop within 20ms"]);
    handle.cancel(ms(20)).wait().unwrap();
    drop(release);
    assert!(handle.finished().wait().is_err());
    assert_eq!((handle.status().wait().unwrap().run.status, output.take()), (RunStatus::Cancelled, vec![]));
}

#[test]
fn a_wall_clock_timer_fires_while_the_input_is_quiet() {
    let script = Script {
        process: |_, cx| Ok(cx.set_timer(Timer::WallClock(cx.now() + ms(50)))?),
        on_timer: |timer, cx| {
            cx.request_commit();
            Ok(cx.emit((cx.key()?, i64::from(cx.now() >= timer.time())))?)
        },
        ..IDLE
    };
    let state = tempfile::tempdir().unwrap();
    let (job, input, output) = sums(state.path(), script);
    let handle = job.configure(|options| options.commit_interval = PATIENCE * 100).start();
    input.send_blocking(event(3, 0, 0)).unwrap();
    assert_eq!(output.recv_blocking(), Some((3, 1)));
    handle.suspend(PATIENCE).wait().unwrap();
}

#[test]
fn an_inlet_keeps_what_a_failed_job_read() {
    let state = tempfile::tempdir().unwrap();
    let (job, input, _output) = sums(state.path(), Script { process: |_, _| Err("not yet".into()), ..IDLE });
    input.send_blocking(event(1, 5, 0)).unwrap();
    assert_says(job.clone().start().finished().wait(), &["not yet"]);
    assert_says(job.clone().configure(|options| options.threads = 0).start().finished().wait(), &["one thread"]);
    assert_says(job.start().finished().wait(), &["channel, line 1: task: not yet"]);
}

type Calls = Vec<(Delivery, Vec<i64>)>;

/// Fails the first time that it is called.
struct Flaky(Arc<Mutex<Calls>>);

impl Sink for Flaky {
    type Item = i64;

    fn publish(&self, delivery: &Delivery, records: Vec<i64>) -> Fallible {
        let mut calls = self.0.lock().unwrap();
        calls.push((delivery.clone(), records));
        if calls.len() == 1 { Err("the database is down".into()) } else { Ok(()) }
    }
}

#[test]
fn a_sink_that_fails_gets_the_same_delivery_again() {
    let (flow, calls) = (Flow::new("test"), Arc::new(Mutex::new(Vec::new())));
    let (input, stream) = events(&flow, "events");
    stream.map(|event| event.value).write("database", Flaky(calls.clone()));
    let mut driver = Driver::start(flow.build().unwrap()).unwrap();
    assert_says(driver.send(&input, [event(1, 1, 0)]), &["cannot publish to database: the database is down"]);
    driver.restart().unwrap();
    driver.send(&input, [event(1, 2, 0)]).unwrap();
    let calls = calls.lock().unwrap();
    assert_eq!(calls.iter().map(|(_, records)| records[..].to_vec()).collect::<Vec<_>>(), [[1], [1], [2]]);
    assert!(calls[0].0 == calls[1].0 && calls[1].0 < calls[2].0);
}

#[test]
fn the_default_features_need_neither_datafusion_nor_kafka() {
    let arguments =
        ["tree", "--offline", "--locked", "--package", "leat", "--edges", "normal,build", "--prefix", "none"];
    let mut cargo = std::process::Command::new(env!("CARGO"));
    let tree = cargo.args(arguments).env("CARGO_RESOLVER_FEATURE_UNIFICATION", "selected").output().unwrap();
    let tree = String::from_utf8(tree.stdout).unwrap();
    assert!(tree.contains("leat-engine") && !tree.contains("datafusion") && !tree.contains("rdkafka"), "{tree}");
}

#[test]
fn workers_of_a_job_that_reads_a_channel_take_turns() {
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        let flow = Flow::new("test");
        let (input, stream) = crate::events(&flow, "events");
        crate::collect("counts", crate::keyed(stream).count("counts"));
        (input, flow.build().unwrap().state(folder.path()).start())
    };
    let (_input, first) = start();
    while !first.status().wait().is_ok_and(|status| status.workers.len() == 1) {}
    let ((_input, second), began) = (start(), std::time::Instant::now());
    while !second.take_notices().iter().any(|notice| matches!(notice, leat::Notice::StandingBy(_))) {
        assert_eq!(first.status().wait().unwrap().workers.len(), 1);
        assert!(began.elapsed() < crate::PATIENCE);
    }
    for worker in [second, first] {
        worker.suspend(crate::PATIENCE).wait().unwrap();
    }
}
