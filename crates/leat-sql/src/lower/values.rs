//! The rows of `VALUES`, as a source.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::Expr;
use leat_core::{BATCH_ROWS, Batch, Chunk, Decoded, Error, Next, Source, Split, SplitReader};
use leat_engine::graph::{Operator, Read};

use super::calculate::list;
use super::{Flow, Lowering, Variant, stream};
use crate::algebra::expr::{self, digest};
use crate::error::invalid;

/// A position is this version, and then whether the rows have been read.
const POSITION_VERSION: u8 = 1;

impl Lowering<'_> {
    pub(super) fn values(&mut self, variant: Variant, rows: &[Vec<Expr>]) -> Result<Flow> {
        let columns: Vec<_> = variant.columns.iter().copied().collect();
        let array = |&index: &usize| {
            ScalarValue::iter_to_array(
                rows.iter().map(|row| self.algebra.evaluate(&row[index])).collect::<Result<Vec<_>>>()?,
            )
        };
        let arrays = columns.iter().map(array).collect::<Result<_>>()?;
        let stream = stream(variant, &columns, vec![]);
        let batch = Batch::new(stream.schema.clone(), arrays, rows.len()).map_err(invalid)?;
        let text =
            list(rows.iter().map(|row| format!("({})", row.iter().map(expr::text).collect::<Vec<_>>().join(", "))));
        let read = Read {
            table: "VALUES".to_owned(),
            source: Arc::new(Values { batch, is_read: false }),
            stamps_rows: false,
            computed: None,
            time: None,
            keeps_bad_rows: false,
        };
        let name = format!("values {}", digest(&text));
        Ok(Flow::of(
            self.add(name, &format!("values {}", expr::shorten(text)), Operator::Read(read), vec![], stream),
            columns,
        ))
    }
}

/// The source, its one reader and that reader's one chunk.
#[derive(Clone)]
struct Values {
    batch: Batch,
    is_read: bool,
}

impl Source for Values {
    fn schema(&self) -> SchemaRef {
        self.batch.rows.schema()
    }

    fn discover(&self) -> leat_core::Result<Vec<Split>> {
        Ok(vec![Split { id: "VALUES".to_owned(), size: 1, version: String::new() }])
    }

    fn open(&self, _: &Split, position: Option<&[u8]>) -> leat_core::Result<Box<dyn SplitReader>> {
        match position.unwrap_or(&[POSITION_VERSION, 0]) {
            &[POSITION_VERSION, is_read] => Ok(Box::new(Self { is_read: is_read != 0, ..self.clone() })),
            _ => Err(Error::corrupt("the stored position in VALUES has an unknown format")),
        }
    }
}

impl SplitReader for Values {
    fn next(&mut self) -> leat_core::Result<Next> {
        Ok(if std::mem::replace(&mut self.is_read, true) { Next::Ended } else { Next::Chunk(Box::new(self.clone())) })
    }

    fn position(&self) -> Vec<u8> {
        vec![POSITION_VERSION, self.is_read.into()]
    }

    fn progress(&self) -> u64 {
        self.is_read.into()
    }
}

impl Chunk for Values {
    fn decode(self: Box<Self>) -> leat_core::Result<Decoded> {
        let slice = |start| self.batch.slice(start, BATCH_ROWS.min(self.batch.len() - start));
        Ok(Decoded { batches: (0..self.batch.len()).step_by(BATCH_ROWS).map(slice).collect(), rejects: vec![] })
    }
}
