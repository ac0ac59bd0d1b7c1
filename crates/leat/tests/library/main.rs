//! The Rust library, as its users call it.

#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod batches;
mod crashes;
mod embedding;
mod examples;
mod kafka;
mod requests;
mod routing;
mod sql;
mod streams;
mod tasks;

use std::path::Path;
use std::time::Duration;

use leat::connect::{Inlet, Outlet, inlet, outlet};
use leat::testing::Driver;
use leat::{Context, End, Fallible, Flow, KeyedStream, Record, Stream, Task, Timer, Timestamp, Uses};
use serde::{Deserialize, Serialize};

/// Long enough for a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Event {
    key: u64,
    value: i64,
    at: Timestamp,
}

fn event(key: u64, value: i64, at: i64) -> Event {
    Event { key, value, at: Timestamp(at) }
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A stream whose watermark is its newest time.
fn events(flow: &Flow, name: &str) -> (Inlet<Event>, Stream<Event>) {
    let (sender, source) = inlet::<Event>(100);
    (sender, flow.read(name, source).event_time(Duration::ZERO, |event| event.at))
}

fn keyed(events: Stream<Event>) -> KeyedStream<u64, Event> {
    events.key_by(|event| event.key)
}

fn collect<T: Record>(name: &str, stream: Stream<T>) -> Outlet<T> {
    let (sink, results) = outlet(usize::MAX);
    stream.write(name, sink);
    results
}

/// Starts a job of one input and one output.
fn drive<T: Record>(steps: impl FnOnce(&Flow, Stream<Event>) -> Stream<T>) -> (Driver, Inlet<Event>, Outlet<T>) {
    let flow = Flow::new("test");
    let (input, stream) = events(&flow, "events");
    let output = collect("results", steps(&flow, stream));
    (Driver::start(flow.build().unwrap()).unwrap(), input, output)
}

fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
    values.sort();
    values
}

/// The lines of a sink's finished files, sorted.
fn lines_in(folder: &Path) -> Vec<String> {
    let files = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let finished = files.filter(|file| !file.file_name().to_string_lossy().starts_with(['.', '_']));
    let text: String = finished.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    sorted(text.lines().map(str::to_owned).collect())
}

#[track_caller]
fn assert_says<T>(result: leat::Result<T>, parts: &[&str]) {
    let message = result.err().expect("it must fail").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

/// A task that is made of functions.
#[derive(Clone, Copy)]
struct Script {
    declare: fn(&mut Uses<u64>),
    process: fn(Event, &mut Context<'_, Self>) -> Fallible,
    on_timer: fn(Timer, &mut Context<'_, Self>) -> Fallible,
    on_end: fn(&mut End<'_, Self>) -> Fallible,
}

const IDLE: Script = Script { declare: |_| {}, process: |_, _| Ok(()), on_timer: |_, _| Ok(()), on_end: |_| Ok(()) };

impl Task for Script {
    type Key = u64;
    type Input = Event;
    type Output = (u64, i64);

    fn declare(&self, uses: &mut Uses<u64>) {
        (self.declare)(uses);
    }

    fn process(&self, event: Event, cx: &mut Context<'_, Self>) -> Fallible {
        (self.process)(event, cx)
    }

    fn on_timer(&self, timer: Timer, cx: &mut Context<'_, Self>) -> Fallible {
        (self.on_timer)(timer, cx)
    }

    fn on_end_of_stream(&self, end: &mut End<'_, Self>) -> Fallible {
        (self.on_end)(end)
    }
}

const SUM: leat::ValueState<u64, i64> = leat::ValueState::new("sum");

/// Sums each key's values, and emits the sums at the end.
const SUMS: Script = Script {
    declare: |uses| uses.state(SUM),
    process: |event, cx| Ok(SUM.update(cx, |sum| *sum += event.value).map(drop)?),
    on_end: |end| end.for_each_key(SUM, emit_sum),
    ..IDLE
};

fn emit_sum(cx: &mut Context<'_, Script>) -> Fallible {
    let sum = SUM.get(cx)?.unwrap_or_default();
    Ok(cx.emit((cx.key()?, sum))?)
}
