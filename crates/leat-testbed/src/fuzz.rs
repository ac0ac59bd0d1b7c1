//! Seeded fuzzing. `LEAT_FUZZ=100` makes each test try a hundred times as many cases.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};

use rand::prelude::*;

use crate::PATIENCE;

/// Calls `case` with a generator for each seed, and names the seed of a panic or a hang.
pub fn fuzz(cases: u64, mut case: impl FnMut(&mut StdRng)) {
    let factor: u64 = std::env::var("LEAT_FUZZ").map_or(1, |factor| factor.parse().expect("LEAT_FUZZ is a number"));
    let (starts, started) = channel();
    std::thread::spawn(move || {
        let mut seed = 0;
        loop {
            match started.recv_timeout(PATIENCE) {
                Ok(next) => seed = next,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    // What `eprintln!` writes would be lost with the test's captured output.
                    _ = std::io::Write::write_all(&mut std::io::stderr(), format!("seed {seed} hangs\n").as_bytes());
                    std::process::abort();
                }
            }
        }
    });
    for seed in 0..cases * factor {
        starts.send(seed).unwrap();
        let passed = catch_unwind(AssertUnwindSafe(|| case(&mut StdRng::seed_from_u64(seed)))).is_ok();
        assert!(passed, "seed {seed} failed");
    }
}

/// `original` after a few edits, some of which put in one of `words`.
pub fn mutate(random: &mut StdRng, original: &[u8], words: &[&[u8]]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.random_range(1..=3) {
        let start = random.random_range(0..=bytes.len());
        let part = start..bytes.len().min(start + random.random_range(0..=4));
        let replacement = match random.random_range(0..8) {
            0 => Vec::new(),
            1 => bytes[part.clone()].repeat(random.random_range(2..=12)),
            2 | 3 => part.clone().map(|_| random.random()).collect(),
            4 => part.clone().map(|_| *original.choose(random).unwrap_or(&0)).collect(),
            _ => words.choose(random).map_or_else(Vec::new, |word| word.to_vec()),
        };
        bytes.splice(part, replacement);
    }
    bytes
}
