use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use leat::{Ending, ListState, MapState, ValueState};

use crate::*;

fn run(script: Script) -> (Driver, Inlet<Event>, Outlet<(u64, i64)>) {
    drive(|_, events| keyed(events).process("task", script))
}

#[test]
fn value_map_and_list_state_survive_crashes_and_can_be_read() {
    const COUNTS: MapState<u64, i64, u32> = MapState::new("counts");
    const HISTORY: ListState<u64, i64> = ListState::new("history");
    let (mut driver, input, output) = run(Script {
        declare: |uses| {
            uses.state(SUM);
            uses.state(COUNTS);
            uses.state(HISTORY);
        },
        process: |Event { key, value, .. }, cx| {
            if value == 0 {
                cx.reject("zero")?;
                COUNTS.remove(cx, &5)?;
                return Ok(HISTORY.clear(cx)?);
            }
            let count = COUNTS.get(cx, &value)?.unwrap_or(0);
            COUNTS.insert(cx, &value, &(count + 1))?;
            HISTORY.push(cx, &value)?;
            SUM.update(cx, |sum| *sum += value)?;
            let (history, positive) = (HISTORY.get(cx)?.len(), COUNTS.range(cx, 0..)?.len());
            Ok(cx.emit((key, (10 * history + positive) as i64))?)
        },
        ..IDLE
    });
    driver.send(&input, [event(300, 5, 0), event(2, 5, 0)]).unwrap();
    driver.send_and_crash(&input, [event(300, -1, 0), event(300, 5, 0), event(7, 1, 0), event(2, 0, 0)]).unwrap();
    assert_eq!(sorted(output.take()), [(2, 11), (7, 11), (300, 11), (300, 21), (300, 31)]);
    assert_eq!(driver.range("task", SUM, ..).unwrap(), [(2, 5), (7, 1), (300, 9)]);
    assert_eq!(driver.range("task", SUM, 3..300).unwrap(), [(7, 1)]);
    assert_eq!(driver.range("task", COUNTS, ..).unwrap(), [(7, vec![(1, 1)]), (300, vec![(-1, 1), (5, 2)])]);
    assert_eq!(driver.get("task", HISTORY, &300).unwrap(), Some(vec![5, -1, 5]));
    assert_eq!(driver.get("task", HISTORY, &2).unwrap(), None);
    assert_says(driver.get("task", ValueState::<u64, u8>::new("sum"), &2), &["of this type"]);
    let rejects: Vec<_> =
        driver.rejects().unwrap().into_iter().map(|reject| (reject.to_string(), reject.record)).collect();
    assert_eq!(rejects, [("channel, line 6: task: zero".to_owned(), r#"{"key":2,"value":0,"at":0}"#.to_owned())]);
}

#[test]
fn state_expires_after_its_last_write() {
    const BRIEF: ValueState<u64, i64> = ValueState::new("brief").ttl(ms(1600));
    let (mut driver, input, _) = run(Script {
        declare: |uses| uses.state(BRIEF),
        process: |event, cx| Ok(BRIEF.set(cx, &event.value)?),
        ..IDLE
    });
    driver.send(&input, [event(1, 1, 0), event(2, 2, 0)]).unwrap();
    driver.advance(ms(1500)).unwrap();
    driver.send(&input, [event(2, 3, 0)]).unwrap();
    driver.restart().unwrap();
    assert_eq!(driver.range("task", BRIEF, ..).unwrap().len(), 2);
    driver.advance(ms(200)).unwrap();
    assert_eq!(driver.range("task", BRIEF, ..).unwrap(), [(2, 3)]);
}

#[test]
fn timers_fire_once_on_either_clock() {
    let (mut driver, input, output) = run(Script {
        process: |Event { value, .. }, cx| {
            match value {
                0 => {}
                1..1000 => cx.set_timer(Timer::EventTime(Timestamp(value)))?,
                1000.. => cx.set_timer(Timer::WallClock(Timestamp(value)))?,
                _ => cx.cancel_timer(Timer::EventTime(Timestamp(-value)))?,
            }
            Ok(())
        },
        on_timer: |timer, cx| Ok(cx.emit((cx.key()?, timer.time().0))?),
        ..IDLE
    });
    driver.send(&input, [20, 10, 10, 15, -15, 30, 1000, 2000].map(|value| event(1, value, 0))).unwrap();
    driver.send_and_crash(&input, [event(2, 0, 30)]).unwrap();
    assert_eq!(output.take(), [(1, 10), (1, 20)]);
    driver.advance(ms(1000)).unwrap();
    driver.restart().unwrap();
    assert_eq!(output.take(), [(1, 1000)]);
    driver.finish().unwrap();
    assert_eq!(output.take(), [(1, 30), (1, 2000)]);
}

#[test]
fn the_hook_follows_the_timers_and_a_periodic_timer_ends() {
    let (driver, input, output) = run(Script {
        process: |event, cx| Ok(cx.set_timer(Timer::EventTime(event.at + ms(10)))?),
        on_timer: |timer, cx| {
            SUM.update(cx, |ticks| *ticks += 1)?;
            Ok(cx.set_timer(Timer::EventTime(timer.time() + ms(10)))?)
        },
        ..SUMS
    });
    driver.send(&input, (0..20).map(|key| event(key, 0, 0))).unwrap();
    input.close();
    assert_eq!(driver.finish().unwrap().ending, Ending::Finished);
    assert_eq!(sorted(output.take()), Vec::from_iter((0..20).map(|key| (key, 2))));
}

#[test]
fn a_fault_names_its_step_and_record_and_loses_nothing() {
    static IS_MENDED: AtomicBool = AtomicBool::new(false);
    let (mut driver, input, output) = run(Script {
        process: |event, cx| {
            assert!(event.value != 2 || IS_MENDED.load(SeqCst), "two is too many");
            (SUMS.process)(event, cx)
        },
        ..SUMS
    });
    driver.send(&input, [event(1, 4, 0)]).unwrap();
    assert_says(
        driver.send(&input, [event(1, 1, 0), event(1, 2, 0)]),
        &["channel, line 3: task: panicked: two is too many"],
    );
    IS_MENDED.store(true, SeqCst);
    driver.restart().unwrap();
    driver.finish().unwrap();
    assert_eq!(output.take(), [(1, 7)]);

    let (driver, input, _) =
        drive(|_, events| events.try_map(|event| Ok(u8::try_from(event.value)?)).map(|byte| byte / 2));
    assert_says(
        driver.send(&input, [event(1, 1, 0), event(1, 300, 0)]),
        &["line 2: try_map at", "tasks.rs:", "out of range"],
    );
}

#[test]
fn a_changed_state_type_is_refused_at_start_and_a_new_default_is_not() {
    #[derive(Default, Serialize, Deserialize)]
    struct Old {
        sum: i64,
    }
    #[derive(Default, Serialize, Deserialize)]
    struct New {
        #[serde(default)]
        count: i64,
        sum: i64,
    }
    let ((input, source), (sink, output)) = (inlet::<Event>(10), outlet(usize::MAX));
    let job = |script: Script| {
        let flow = Flow::new("test");
        keyed(flow.read("events", source.clone())).process("task", script).write("results", sink.clone());
        flow.build().unwrap()
    };
    const OLD: ValueState<u64, Old> = ValueState::new("sum");
    const NEW: ValueState<u64, New> = ValueState::new("sum");
    let old = Script {
        declare: |uses| uses.state(OLD),
        process: |event, cx| Ok(OLD.set(cx, &Old { sum: event.value })?),
        ..IDLE
    };
    let mut driver = Driver::start(job(old)).unwrap();
    driver.send(&input, [event(1, 5, 0)]).unwrap();
    assert_says(
        driver.restart_as(job(SUMS)),
        &["the value state `sum` of task", "it was struct { sum: i64 }, and is now i64"],
    );
    let new = Script {
        declare: |uses| uses.state(NEW),
        process: |_, cx| {
            Ok(NEW.update(cx, |new| new.count += 1).and_then(|new| cx.emit((new.count as u64, new.sum)))?)
        },
        ..IDLE
    };
    driver.restart_as(job(new)).unwrap();
    driver.send(&input, [event(1, 0, 0)]).unwrap();
    assert_eq!(output.take(), [(1, 5)]);
}

#[test]
fn with_manual_commits_tasks_ask_and_the_hook_decides_about_the_tail() {
    static COMMITS_TAIL: AtomicBool = AtomicBool::new(false);
    let script = Script {
        process: |event, cx| {
            if event.value == 0 {
                cx.request_commit();
            }
            cx.emit((event.key, event.value))?;
            (SUMS.process)(event, cx)
        },
        on_end: |end| {
            end.for_each_key(SUM, emit_sum)?;
            Ok(if COMMITS_TAIL.load(SeqCst) || end.partition().0 > 0 { end.commit() } else { end.discard() }?)
        },
        ..SUMS
    };
    let (mut driver, input, output) = drive(|flow, events| {
        flow.manual_commits();
        keyed(events).process("task", script)
    });
    driver.send(&input, [event(1, 1, 0)]).unwrap();
    assert_says(driver.get("task", SUM, &1), &["no task has asked to commit"]);
    assert_eq!(output.take(), []);
    driver.send(&input, [event(1, 0, 0)]).unwrap();
    assert_eq!(output.take(), [(1, 1), (1, 0)]);
    driver.send(&input, [event(1, 2, 0)]).unwrap();
    assert_eq!((driver.finish().unwrap().ending, output.take()), (Ending::Discarded, vec![]));
    COMMITS_TAIL.store(true, SeqCst);
    driver.restart().unwrap();
    assert_eq!((driver.finish().unwrap().ending, output.take()), (Ending::Finished, vec![(1, 2), (1, 3)]));
}

#[test]
fn state_spills_unless_commits_are_manual() {
    let sums = |is_manual: bool| {
        let (flow, state) = (Flow::new("test"), tempfile::tempdir().unwrap());
        if is_manual {
            flow.manual_commits();
        }
        let events = flow.read("events", crashes::Events { count: 30_000, keys: 15_000 });
        let output = collect("results", keyed(events).process("task", SUMS));
        let job = flow.build().unwrap().state(state.path()).configure(|options| options.memory = Some(1 << 20));
        job.start().finished().wait().map(|_| sorted(output.take()))
    };
    assert_eq!(sums(false).unwrap(), Vec::from_iter((0..15_000).map(|key| (key, 2 * key as i64 + 15_000))));
    assert_says(sums(true), &["automatic commits are off"]);
}
