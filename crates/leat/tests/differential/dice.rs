//! The source of every choice that a seed makes.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

pub struct Dice(RefCell<Xoshiro256PlusPlus>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(Xoshiro256PlusPlus::seed_from_u64(seed)))
    }

    pub fn int(&self, range: RangeInclusive<i64>) -> i64 {
        self.0.borrow_mut().random_range(range)
    }

    pub fn count(&self, range: RangeInclusive<usize>) -> usize {
        self.0.borrow_mut().random_range(range)
    }

    pub fn percent(&self, chance: i64) -> bool {
        self.int(1..=100) <= chance
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.count(0..=choices.len() - 1)].clone()
    }

    /// One of the items, unless there are none.
    pub fn any<'a, T: Clone + 'a>(&self, items: impl IntoIterator<Item = &'a T>) -> Option<T> {
        self.some(items, 1..=1).pop()
    }

    /// A number of different items in a random order, or all if there are fewer.
    pub fn some<'a, T: Clone + 'a>(
        &self,
        items: impl IntoIterator<Item = &'a T>,
        count: RangeInclusive<usize>,
    ) -> Vec<T> {
        let mut items: Vec<&T> = items.into_iter().collect();
        items.shuffle(&mut *self.0.borrow_mut());
        items.into_iter().take(self.count(count)).cloned().collect()
    }

    /// The text, or nothing.
    pub fn perhaps(&self, chance: i64, text: impl FnOnce() -> String) -> String {
        if self.percent(chance) { text() } else { String::new() }
    }
}
