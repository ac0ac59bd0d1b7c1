//! The sink of a bare `SELECT`.

use std::sync::Arc;

use leat_core::arrow::array::{ArrayRef, StringViewArray};
use leat_core::arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use leat_core::{Append, Batch, EpochEnd, Result, Sink, SinkWriter, Staged};

use super::table::TableWriter;
use super::{Console, Lines, op};
use crate::ResultFormat;
use crate::format::csv::CsvEncoder;
use crate::format::json::Json;
use crate::format::{changes, unweighted};

/// The sink that shows the result of a bare `SELECT` on standard output.
///
/// An `updating` result gets a first column that says whether each row is inserted or deleted.
pub fn result_sink(schema: SchemaRef, format: ResultFormat, updating: bool, bounded: bool) -> Result<Arc<dyn Sink>> {
    let fields = if updating { with_op(schema.fields()) } else { schema.fields().clone() };
    let open = move || -> Box<dyn SinkWriter> {
        let writer = match format {
            ResultFormat::Table => Box::new(TableWriter::new(&fields, bounded)),
            ResultFormat::Json => Lines::writer(Json::default().encoder(fields.clone()), String::new(), false),
            ResultFormat::Csv => {
                let encoder = CsvEncoder::for_results(&fields);
                let header = encoder.header().to_owned();
                Lines::writer(Arc::new(encoder), header, false)
            }
        };
        if updating { Box::new(WithOp { schema: Arc::new(Schema::new(fields.clone())), writer }) } else { writer }
    };
    Ok(Arc::new(Console { overwrite: false, open }))
}

fn with_op(fields: &Fields) -> Fields {
    let mut name = "op".to_owned();
    while fields.find(&name).is_some() {
        name.insert(0, '_');
    }
    [Arc::new(Field::new(name, DataType::Utf8View, true))].iter().chain(fields).cloned().collect()
}

/// Turns weights into an op column.
struct WithOp {
    schema: SchemaRef,
    writer: Box<dyn SinkWriter>,
}

impl SinkWriter for WithOp {
    fn encode(&self, batch: Batch) -> Result<Append<'_>> {
        let rows = unweighted(&batch)?.rows;
        let ops: ArrayRef =
            Arc::new(StringViewArray::from_iter_values(changes(&batch).map(|(_, retracts)| op(retracts))));
        let columns = [&[ops], rows.columns()].concat();
        self.writer.encode(Batch::new(self.schema.clone(), columns, rows.num_rows())?)
    }

    fn held_bytes(&self) -> usize {
        self.writer.held_bytes()
    }

    fn cut(&self, end: EpochEnd) -> Result<Option<Box<dyn Staged>>> {
        self.writer.cut(end)
    }
}
