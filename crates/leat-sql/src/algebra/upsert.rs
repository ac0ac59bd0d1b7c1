//! Tables in which a row replaces the one with its key.

use datafusion_common::Result;
use leat_engine::graph::{Grouping, Rank, Ranking};
use sqlparser::tokenizer::Span;

use super::expr::{self, columns};
use super::{Algebra, At, Builtin, Op, Rel, ranked};

impl Algebra<'_> {
    /// The changes that upserts make. Each needs the row that it replaces, so all rows are kept.
    pub(super) fn changes_of(&self, upserts: &Rel, key: &[usize]) -> Result<Rel> {
        self.one_for_each(upserts, key, true)
    }

    /// Rows that can be written as upserts: all changes to a key come from one task, and leave it one row.
    pub fn keyed_by(&self, rows: &Rel, key: &[usize]) -> Result<Rel> {
        if rows.append_only || is_keyed(rows, key) { Ok(rows.clone()) } else { self.one_for_each(rows, key, false) }
    }

    fn one_for_each(&self, input: &Rel, key: &[usize], newest_first: bool) -> Result<Rel> {
        let rank = Rank { last: Some(1), newest_first, ..ranked(key.to_vec(), vec![], Ranking::RowNumber) };
        self.project(&self.rank(input, rank, At(Span::empty()))?, columns(0..input.width()))
    }
}

/// Whether these columns hold all that an aggregate or a rank tells its rows apart by.
fn is_keyed(rel: &Rel, key: &[usize]) -> bool {
    match &rel.op {
        Op::Filter(_) => is_keyed(&rel.inputs[0], key),
        Op::Project(values) => {
            let passed = key.iter().filter_map(|&index| match Builtin::of(&values[index]) {
                Some((Builtin::Required(_), [value])) => expr::as_column(value),
                _ => expr::as_column(&values[index]),
            });
            is_keyed(&rel.inputs[0], &passed.collect::<Vec<_>>())
        }
        Op::Aggregate(aggregate) => {
            aggregate.grouping == Grouping::Updating && (0..aggregate.keys.len()).all(|index| key.contains(&index))
        }
        Op::Rank(rank, _) => {
            let is_numbered = rank.last == Some(1) || key.contains(&(rel.width() - 1));
            rank.ranking == Ranking::RowNumber && is_numbered && rank.keys.iter().all(|index| key.contains(index))
        }
        _ => false,
    }
}
