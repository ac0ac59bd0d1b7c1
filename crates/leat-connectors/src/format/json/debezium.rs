//! Debezium's change events, as rows with weights.

use std::sync::Arc;

use leat_core::arrow::array::{Array, AsArray, StructArray};
use leat_core::arrow::buffer::Buffer;
use leat_core::arrow::compute::interleave;
use leat_core::arrow::datatypes::{DataType, Field, Fields};
use leat_core::text::quoted;
use leat_core::{Batch, Error, Result};

use super::Json;
use crate::format::{Decoder, Encoder, Fault, Rows, changes};
use crate::options::{Checked, Options};

const SCHEMA_INCLUDE: &str = "debezium-json.schema-include";

// The fields of an event.
const BEFORE: usize = 0;
const AFTER: usize = 1;
const OP: usize = 2;

#[derive(Clone, Copy)]
pub struct Debezium {
    json: Json,
    /// Whether each event is wrapped as `{"schema": …, "payload": …}`.
    includes_schema: bool,
}

impl Debezium {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        Ok(Self { json: Json::parse_shared(options, "debezium-json")?, includes_schema: options.flag(SCHEMA_INCLUDE)? })
    }

    pub fn decoder(self, fields: Fields) -> Arc<dyn Decoder> {
        let row = |name| Field::new_struct(name, fields.clone(), true);
        let event = Fields::from(vec![row("before"), row("after"), Field::new("op", DataType::Utf8View, true)]);
        let line = if self.includes_schema { vec![Field::new_struct("payload", event, true)].into() } else { event };
        Arc::new(DebeziumDecoder { lines: self.json.decoder(line), includes_schema: self.includes_schema })
    }

    pub fn encoder(self, fields: Fields) -> Result<Arc<dyn Encoder>> {
        if self.includes_schema {
            return Err(Error::invalid(format!("'{SCHEMA_INCLUDE}' is only for reading")));
        }
        Ok(Arc::new(DebeziumEncoder { json: self.json, fields }))
    }
}

struct DebeziumDecoder {
    lines: Arc<dyn Decoder>,
    includes_schema: bool,
}

impl Decoder for DebeziumDecoder {
    fn decode(&self, block: &Buffer) -> Result<Rows> {
        let lines = self.lines.decode(block)?;
        let event = if self.includes_schema { lines.columns[0].as_struct().columns() } else { &lines.columns };
        let (images, ops) = ([event[BEFORE].as_struct(), event[AFTER].as_struct()], event[OP].as_string_view());
        let mut rows = Rows { faults: lines.faults, ..Rows::default() };
        let mut picks = Vec::with_capacity(ops.len());
        for (line, (op, &offset)) in ops.iter().zip(&lines.offsets).enumerate() {
            match self.images_of(op, images, line) {
                Ok(used) => {
                    picks.extend(used.iter().map(|&image| (image, line)));
                    rows.offsets.extend(used.iter().map(|_| offset));
                }
                Err(reason) => rows.faults.push(Fault { record: offset as usize, at: None, reason }),
            }
        }
        rows.faults.sort_by_key(|fault| fault.record);
        rows.weights = Some(picks.iter().map(|&(image, _)| if image == BEFORE { -1 } else { 1 }).collect());
        for (before, after) in images[BEFORE].columns().iter().zip(images[AFTER].columns()) {
            rows.columns.push(interleave(&[before, after], &picks)?);
        }
        Ok(rows)
    }
}

impl DebeziumDecoder {
    /// Which of its two rows an event uses.
    fn images_of(&self, op: Option<&str>, images: [&StructArray; 2], line: usize) -> Result<&'static [usize], String> {
        let used: &[usize] = match op {
            Some("c" | "r") => &[AFTER],
            Some("u") => &[BEFORE, AFTER],
            Some("d") => &[BEFORE],
            Some(other) => return Err(format!("field op: {} is not c, r, u or d", quoted(other))),
            None if self.includes_schema => {
                return Err(format!("there is no payload.op; if events have no schema, unset '{SCHEMA_INCLUDE}'"));
            }
            None => return Err(format!("there is no op; if events come with their schema, set '{SCHEMA_INCLUDE}'")),
        };
        match used.iter().find(|&&image| images[image].is_null(line)) {
            None => Ok(used),
            Some(&BEFORE) => Err("field before: an update or delete needs the whole old row; \
                                  in PostgreSQL, set the table's REPLICA IDENTITY to FULL"
                .to_owned()),
            Some(_) => Err("field after: an insert or update needs the new row".to_owned()),
        }
    }
}

struct DebeziumEncoder {
    json: Json,
    fields: Fields,
}

impl Encoder for DebeziumEncoder {
    fn encode(&self, batch: &Batch, out: &mut String) -> Result<()> {
        let object = self.json.object_writer(&self.fields, batch.rows.columns())?;
        for (row, retracts) in changes(batch) {
            out.push_str(if retracts { r#"{"before":"# } else { r#"{"before":null,"after":"# });
            object(out, row);
            out.push_str(if retracts { r#","after":null,"op":"d"}"# } else { r#","op":"c"}"# });
            out.push('\n');
        }
        Ok(())
    }
}
