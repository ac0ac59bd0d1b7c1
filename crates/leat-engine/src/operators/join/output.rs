//! Puts the kept columns of a join's two sides together, for its condition and for its output.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow::compute::prep_null_mask_filter;
use arrow::datatypes::{Schema, SchemaRef};
use leat_core::{Batch, Expr, Result};
use leat_state::codec::Rows;

use crate::graph::{Join, JoinKind, Stream};
use crate::operators::stateless::test;
use crate::operators::{Columns, Out, around_bad_rows};

/// A side, and a place among its kept columns.
type Pick = (usize, usize);

pub(crate) struct Output {
    schema: SchemaRef,
    picks: Vec<Pick>,
    marks: bool,
    condition: Option<(Expr, SchemaRef, Vec<Pick>)>,
}

/// Rows of one side that are emitted, or retracted, without a row of the other.
#[derive(Default)]
pub(super) struct Singles {
    rows: Rows,
    weights: Vec<i64>,
    has_partner: Vec<bool>,
}

impl Singles {
    pub fn push(&mut self, row: &[u8], weight: i64, has_partner: bool) {
        self.rows.push(row);
        self.weights.push(weight);
        self.has_partner.push(has_partner);
    }
}

impl Output {
    /// The layout, and the columns that each side must keep for it.
    pub fn new(spec: &Join, inputs: [&Stream; 2], output: &Stream) -> (Self, [Vec<usize>; 2]) {
        let (left_width, mut kept) = (inputs[0].schema.fields().len(), [Vec::new(), Vec::new()]);
        let locate = |column: usize| if column < left_width { (0, column) } else { (1, column - left_width) };
        let mut pick = |&column: &usize| {
            let (side, index) = locate(column);
            if !kept[side].contains(&index) {
                kept[side].push(index);
            }
            (side, kept[side].iter().take_while(|&&other| other != index).count())
        };
        let picks = spec.output.iter().map(&mut pick).collect();
        let condition = spec.condition.as_ref().map(|condition| {
            let fields = condition
                .columns
                .iter()
                .map(|&column| locate(column))
                .map(|(side, index)| inputs[side].schema.field(index).clone());
            (
                condition.test.clone(),
                Arc::new(Schema::new(fields.collect::<Vec<_>>())),
                condition.columns.iter().map(&mut pick).collect(),
            )
        });
        (Self { schema: output.schema.clone(), picks, marks: spec.kind == JoinKind::Mark, condition }, kept)
    }

    pub fn has_condition(&self) -> bool {
        self.condition.is_some()
    }

    /// Which pairs are partners; `None` if all are.
    pub fn test(&self, columns: &[Vec<ArrayRef>; 2], len: usize) -> Result<Option<BooleanArray>> {
        let Some((condition, schema, picks)) = &self.condition else { return Ok(None) };
        let pairs = assemble(schema, picks, columns, len)?;
        let verdicts = around_bad_rows(&pairs, &|pairs| test(condition, pairs), None)?.pop();
        Ok(verdicts.map(|verdicts| if verdicts.null_count() > 0 { prep_null_mask_filter(&verdicts) } else { verdicts }))
    }

    pub fn pairs(&self, columns: &[Vec<ArrayRef>; 2], len: usize) -> Result<Batch> {
        assemble(&self.schema, &self.picks, columns, len)
    }

    pub(super) fn emit_singles(&self, side: usize, kept: &Columns, singles: Singles, out: Out<'_>) -> Result<()> {
        let len = singles.rows.len();
        if len == 0 {
            return Ok(());
        }
        let own = kept.decode(singles.rows)?;
        let picked = self.picks.iter().zip(self.schema.fields());
        let mut columns: Vec<ArrayRef> = picked
            .map(
                |(&(from, place), field)| {
                    if from == side { own[place].clone() } else { new_null_array(field.data_type(), len) }
                },
            )
            .collect();
        if self.marks {
            columns.push(Arc::new(BooleanArray::from(singles.has_partner)));
        }
        out(Batch::new(self.schema.clone(), columns, len)?.weighted(singles.weights))
    }
}

fn assemble(schema: &SchemaRef, picks: &[Pick], columns: &[Vec<ArrayRef>; 2], len: usize) -> Result<Batch> {
    Batch::new(schema.clone(), picks.iter().map(|&(side, place)| columns[side][place].clone()).collect(), len)
}
