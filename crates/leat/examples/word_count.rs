//! Counts the words of JSON lines such as `{"text": "to be or not to be"}`, and ends when they do.
//!
//! `cargo run -p leat --features cli --example word_count -- run` reads `lines/` and writes `counts/`.

use std::process::ExitCode;

use leat::{Context, End, Fallible, Flow, Table, Task, Uses, ValueState};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Line {
    text: String,
}

#[derive(Serialize, Deserialize)]
struct Count {
    word: String,
    count: u64,
}

const COUNT: ValueState<String, u64> = ValueState::new("count");

struct Counter;

impl Task for Counter {
    type Key = String;
    type Input = String;
    type Output = Count;

    fn declare(&self, uses: &mut Uses<String>) {
        uses.state(COUNT);
    }

    fn process(&self, _word: String, cx: &mut Context<'_, Self>) -> Fallible {
        COUNT.update(cx, |count| *count += 1)?;
        Ok(())
    }

    fn on_end_of_stream(&self, end: &mut End<'_, Self>) -> Fallible {
        end.for_each_key(COUNT, |cx| {
            let count = COUNT.get(cx)?.unwrap_or_default();
            Ok(cx.emit(Count { word: cx.key()?, count })?)
        })
    }
}

fn main() -> leat::Result<ExitCode> {
    let flow = Flow::new("word_count");
    flow.read::<Line>("lines", Table::json("lines"))
        .flat_map(|line| line.text.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>())
        .key_by(String::clone)
        .process("counter", Counter)
        .write("counts", Table::json("counts"));
    Ok(flow.build()?.main())
}
