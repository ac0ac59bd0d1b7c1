//! Kills a real process at each step of a commit. That process is this test binary, run again.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use leat::Table;
use leat::connect::{Polled, Source};

use crate::*;

const FOLDER: &str = "LEAT_TEST_FOLDER";
const THREADS: &str = "LEAT_TEST_THREADS";
const EVENTS: Events = Events { count: 6000, keys: 50 };

/// Events whose value and time are their number.
pub(crate) struct Events {
    pub count: u64,
    pub keys: u64,
}

impl Source for Events {
    type Item = Event;
    type Position = u64;

    fn splits(&self) -> Fallible<Vec<String>> {
        Ok(vec!["all".to_owned()])
    }

    fn read(&self, _: &str, next: &mut u64) -> Fallible<Polled<Event>> {
        // Slow enough for several commits.
        std::thread::sleep(ms(2));
        let numbers = std::mem::replace(next, self.count.min(*next + 100))..*next;
        let events: Vec<_> = numbers.map(|number| event(number % self.keys, number as i64, number as i64)).collect();
        Ok(if events.is_empty() { Polled::Ended } else { Polled::Records(events) })
    }
}

#[test]
#[ignore = "the test of kills runs it"]
fn victim() {
    let (Ok(folder), Ok(threads)) = (std::env::var(FOLDER), std::env::var(THREADS)) else { return };
    let script = Script {
        process: |event, cx| {
            cx.set_timer(Timer::EventTime(event.at + ms(500)))?;
            (SUMS.process)(event, cx)
        },
        on_timer: |timer, cx| Ok(cx.emit((cx.key()?, -timer.time().0))?),
        ..SUMS
    };
    let (flow, folder) = (Flow::streaming("victim"), Path::new(&folder));
    let events = flow.read("events", EVENTS).event_time(ms(0), |event| event.at);
    keyed(events).process("task", script).write("results", Table::csv(folder.join("results")));
    let job = flow.build().unwrap().state(folder.join("state"));
    let job = job.configure(|options| (options.threads, options.commit_interval) = (threads.parse().unwrap(), ms(20)));
    job.start().finished().wait().unwrap();
}

#[test]
fn state_timers_and_the_hook_take_effect_once_whenever_the_process_dies() {
    let Events { count, keys } = EVENTS;
    let timers = (0..count).map(|number| format!("{},-{}", number % keys, number + 500));
    let sums = (0..keys).map(|key| format!("{key},{}", (key..count).step_by(keys as usize).sum::<u64>()));
    let expected = sorted(timers.chain(sums).collect());
    for step in ["cut", "staged", "stored", "committed", "published"] {
        let folder = tempfile::tempdir().unwrap();
        let is_killed = |kill_at: &str, threads: usize| {
            let mut victim = Command::new(std::env::current_exe().unwrap());
            victim.args(["--ignored", "--exact", "crashes::victim"]).stdout(Stdio::null());
            victim.env(FOLDER, folder.path()).env(THREADS, threads.to_string()).env("LEAT_KILL_AT", kill_at);
            let status = victim.status().unwrap();
            assert!(status.success() || status.signal() == Some(9), "{status}");
            !status.success()
        };
        // A start that dies at its first commit is followed by one that dies at its second, so that
        // every commit, the hook's too, meets a kill.
        let kills = (0..300).take_while(|start| is_killed(&format!("{step}:{}", 1 + start % 2), 1 + start % 3)).count();
        assert!((1..300).contains(&kills), "{kills} kills at {step}");
        assert!(lines_in(&folder.path().join("results")) == expected, "the output differs after kills at {step}");
    }
}
