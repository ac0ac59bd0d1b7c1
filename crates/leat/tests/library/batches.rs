//! A connector that works on Arrow batches, written with the public traits alone.

use std::sync::Arc;

use leat::Result;
use leat::connect::Batches;
use leat::connect::batch::arrow::array::Int64Array;
use leat::connect::batch::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use leat::connect::batch::{Batch, Chunk, Decoded, Next, Source, Split, SplitReader};

use crate::*;

/// Counts down, with a chunk for each number.
#[derive(Clone, Copy)]
struct Countdown(u8);

impl Source for Countdown {
    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("number", DataType::Int64, true)]))
    }

    fn discover(&self) -> Result<Vec<Split>> {
        Ok(vec![Split { id: "all".to_owned(), size: 0, version: String::new() }])
    }

    fn open(&self, _: &Split, position: Option<&[u8]>) -> Result<Box<dyn SplitReader>> {
        Ok(Box::new(position.map_or(*self, |position| Self(position[0]))))
    }
}

impl SplitReader for Countdown {
    fn next(&mut self) -> Result<Next> {
        let Some(next) = self.0.checked_sub(1) else { return Ok(Next::Ended) };
        Ok(Next::Chunk(Box::new(std::mem::replace(self, Self(next)))))
    }

    fn position(&self) -> Vec<u8> {
        vec![self.0]
    }

    fn progress(&self) -> u64 {
        0
    }
}

impl Chunk for Countdown {
    fn decode(self: Box<Self>) -> Result<Decoded> {
        let batch = Batch::new(self.schema(), vec![Arc::new(Int64Array::from(vec![i64::from(self.0)]))], 1)?;
        Ok(Decoded { batches: vec![batch], rejects: vec![] })
    }
}

#[test]
fn its_columns_become_a_stream() {
    let flow = Flow::new("test");
    let output = collect::<(u8,)>("results", flow.read("countdown", Batches(Countdown(3))));
    flow.build().unwrap().start().finished().wait().unwrap();
    assert_eq!(output.take(), [(3,), (2,), (1,)]);
}
