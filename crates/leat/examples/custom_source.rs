//! A bounded source of one's own: the numbers below a million, in four splits.
//!
//! `cargo run -p leat --example custom_source` prints their sum for each last digit.

use leat::connect::{Polled, Source};
use leat::{Fallible, Flow, Table};

struct Numbers {
    splits: u64,
    each: u64,
}

impl Source for Numbers {
    type Item = u64;
    /// How many of the split's numbers have been read.
    type Position = u64;

    fn splits(&self) -> Fallible<Vec<String>> {
        Ok((0..self.splits).map(|split| split.to_string()).collect())
    }

    fn read(&self, split: &str, read: &mut u64) -> Fallible<Polled<u64>> {
        let (first, count) = (split.parse::<u64>()? * self.each + *read, (self.each - *read).min(5000));
        *read += count;
        Ok(if count == 0 { Polled::Ended } else { Polled::Records((first..first + count).collect()) })
    }
}

fn main() -> leat::Result<()> {
    let flow = Flow::new("sums");
    flow.read("numbers", Numbers { splits: 4, each: 250_000 })
        .key_by(|number| number % 10)
        .reduce("sums", |sum, number| *sum += number)
        .write("sums", Table::new("print"));
    flow.build()?.start().finished().wait().map(drop)
}
