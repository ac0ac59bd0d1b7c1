//! A table that takes a job's rejects, in the commit that sets them aside.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use leat_core::{BATCH_ROWS, Batch, Context, Error, Reject, Result, Sink, SinkWriter};

use super::{Graph, Operator};

/// A longer text is cut, so that the record that was too much for the job is not too much for the table.
const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
enum Part {
    Text(fn(&Reject) -> Option<&str>),
    Number(fn(&Reject) -> Option<u64>),
}

const PARTS: [(&str, Part); 5] = [
    ("kind", Part::Text(|reject| Some(reject.kind.name()))),
    ("split", Part::Text(|reject| Some(&reject.place.as_ref()?.split))),
    ("line", Part::Number(|reject| Some(reject.place.as_ref()?.line))),
    ("reason", Part::Text(|reject| Some(&reject.reason))),
    ("record", Part::Text(|reject| Some(&reject.record))),
];

/// A sink for rejects.
#[derive(Clone)]
pub struct DeadLetters {
    pub(super) table: String,
    pub(super) sink: Arc<dyn Sink>,
    schema: SchemaRef,
    parts: Vec<Part>,
}

impl DeadLetters {
    /// All the columns that such a table can have.
    pub fn columns() -> Schema {
        let data_type = |part| if matches!(part, Part::Text(_)) { DataType::Utf8View } else { DataType::Int64 };
        Schema::new(PARTS.map(|(name, part)| Field::new(name, data_type(part), true)).to_vec())
    }

    /// `sink` takes rows of `schema`, which has some of the [`columns`](Self::columns) in any order.
    pub fn new(table: &str, schema: &Schema, sink: Arc<dyn Sink>) -> Result<Self> {
        let known = Self::columns();
        let index = |field: &Arc<Field>| {
            let found = known.fields().iter().position(|known| known == field);
            found.ok_or_else(|| {
                Error::invalid(format!(
                    "the column `{}` is not one that a reject has: kind STRING, split STRING, line BIGINT, \
                     reason STRING and record STRING, none of them NOT NULL",
                    field.name()
                ))
            })
        };
        let parts = schema.fields().iter().map(|field| Ok(PARTS[index(field)?].1)).collect::<Result<_>>()?;
        Ok(Self { table: table.to_owned(), sink, schema: Arc::new(schema.clone()), parts })
    }

    fn write(&self, writer: &dyn SinkWriter, rejects: &[Reject]) -> Result<()> {
        for rejects in rejects.chunks(BATCH_ROWS) {
            let columns = self.parts.iter().map(|part| -> ArrayRef {
                match part {
                    Part::Text(text) => Arc::new(StringViewArray::from_iter(
                        rejects
                            .iter()
                            .map(|reject| text(reject).map(|text| &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])),
                    )),
                    Part::Number(number) => Arc::new(Int64Array::from_iter(
                        rejects.iter().map(|reject| number(reject).map(u64::cast_signed)),
                    )),
                }
            });
            writer.encode(Batch::new(self.schema.clone(), columns.collect(), rejects.len())?)?()?;
        }
        Ok(())
    }
}

impl Graph {
    /// Sends rejects to a table too. No bad row of a source that is in the graph stops the job then.
    pub fn send_rejects_to(&mut self, dead_letters: DeadLetters) {
        for node in &mut self.nodes {
            if let Operator::Read(read) = &mut node.operator {
                read.keeps_bad_rows = true;
            }
        }
        self.dead_letters = Some(dead_letters);
    }

    /// Adds an epoch's rejects to it, just before its cut. `writers` are those of [`sinks`](Self::sinks).
    pub(crate) fn write_rejects(&self, writers: &[Box<dyn SinkWriter>], rejects: &[Reject]) -> Result<()> {
        let Some((letters, writer)) = self.dead_letters.as_ref().zip(writers.last()) else { return Ok(()) };
        letters.write(&**writer, rejects).context(|| format!("cannot write to {}", letters.table))
    }
}
