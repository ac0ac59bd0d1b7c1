use std::time::{Duration, Instant};

use leat_core::time::{END, START};

use super::schedule::{Chore, Pace, Schedule};

const POLL: Duration = Duration::from_secs(1);

fn schedule(splits: usize, poll_interval: Option<Duration>, now: Instant) -> Schedule {
    let pace = Pace {
        poll_interval,
        catches_up: false,
        by_watermark: true,
        by_clock: false,
        idle_timeout: None,
        has_fixed_splits: poll_interval.is_none(),
    };
    let mut schedule = Schedule::new(pace, now);
    (0..splits).for_each(|_| _ = schedule.add(START, 1, false));
    schedule
}

/// The next split to read, and its peers' watermark.
fn next_read(schedule: &mut Schedule, now: Instant) -> Option<(usize, i64)> {
    std::iter::from_fn(|| schedule.next_chore(now))
        .find_map(|chore| if let Chore::Read { split, peers } = chore { Some((split, peers)) } else { None })
}

/// Reads the next split, which has rows up to `watermark` or none. Returns it, and the reader's watermark.
fn read(schedule: &mut Schedule, now: Instant, watermark: Option<i64>) -> (usize, i64) {
    let (split, peers) = next_read(schedule, now).unwrap();
    schedule.claimed(split, watermark.is_some(), now);
    match watermark {
        Some(watermark) => schedule.advance(split, watermark),
        None => schedule.adopt(split, peers),
    }
    (split, schedule.settle(0))
}

#[test]
fn the_split_that_is_furthest_behind_is_read_and_an_unopened_one_holds_the_watermark() {
    let now = Instant::now();
    let mut schedule = schedule(3, None, now);
    let reads = [30, 10, 20, 25, 40].map(|watermark| read(&mut schedule, now, Some(watermark)));
    assert_eq!(reads, [(0, START), (1, START), (2, 10), (1, 20), (2, 25)]);
    let ends = [1, 0, 2].map(|split| {
        schedule.end(split);
        schedule.settle(0)
    });
    assert_eq!(ends, [30, 40, END]);
}

#[test]
fn a_quiet_split_adopts_the_slowest_flowing_peer_and_then_the_fastest_of_all() {
    let now = Instant::now();
    let mut schedule = schedule(3, Some(POLL), now);
    let reads = [Some(100), Some(50), None, None, None].map(|watermark| read(&mut schedule, now, watermark));
    assert_eq!(reads, [(0, START), (1, START), (2, 50), (1, 50), (0, 50)]);
    assert_eq!(next_read(&mut schedule, now), None, "it may adopt only once its source has been asked again");
    assert_eq!(read(&mut schedule, now + POLL / 10, None), (2, 100));
    assert_eq!(next_read(&mut schedule, now + POLL / 2), None, "with all quiet, time stands still");
}
