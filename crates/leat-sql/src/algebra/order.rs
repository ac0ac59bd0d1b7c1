//! The operators that put rows in order: ranks, sorts and `OVER` aggregates.

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_expr::{Expr, SortExpr};
use leat_engine::graph::{Emit, Frame, Function, Over, Rank, Ranking, SortKey};

use super::aggregate::Operands;
use super::expr::{self, columns};
use super::{Aggregation, Algebra, At, Column, Op, Rel, Relation, Role};
use crate::error::invalid;

/// A rank of all rows.
pub(crate) fn ranked(keys: Vec<usize>, order: Vec<SortKey>, ranking: Ranking) -> Rank {
    let (offset, last, emit) = (0, None, Emit::Updating);
    Rank { keys, order, newest_first: false, ranking, offset, last, output: vec![], numbered: true, emit }
}

/// The columns as they leave an operator that waits for the end of input.
pub(super) fn untimed(input: &Rel) -> Vec<Column> {
    let mut columns = input.columns.clone();
    for column in &mut columns {
        column.time = None;
        if column.role == Role::Arrival {
            column.role = Role::Plain;
        }
    }
    columns
}

impl Algebra<'_> {
    /// Appends each row's rank in its partition. A filter on that column makes this a top-N.
    pub fn number(&self, input: &Rel, keys: &[Expr], order: &[SortExpr], ranking: Ranking, at: At) -> Result<Rel> {
        if let Some(ranks) =
            self.keyed_by_closing(input, keys, |rows, keys| self.number(rows, keys, order, ranking, at))?
        {
            return Ok(ranks);
        }
        let (operands, sort_keys) = self.ordered_operands(input, keys, order, &[])?;
        let follows_watermark = sort_keys.first().is_some_and(|first| {
            let column = &operands.input.columns[first.column];
            !first.descending && column.time.is_some() && column.role != Role::Arrival
        });
        if ranking == Ranking::RowNumber && follows_watermark && operands.input.window_key(&operands.keys).is_none() {
            return self.over(input, keys, order, Frame::Rows(None), &[Aggregation::count()]);
        }
        let ranks = self.rank(&operands.input, ranked(operands.keys, sort_keys, ranking), at)?;
        self.project(&ranks, columns((0..input.width()).chain([ranks.width() - 1])))
    }

    /// `ORDER BY`, `OFFSET` and `LIMIT`.
    pub fn sort(&self, input: &Rel, order: &[SortExpr], offset: u64, limit: Option<u64>, at: At) -> Result<Rel> {
        if !input.bounded && (limit.is_none() || order.is_empty()) {
            return Err(invalid(match order {
                [] => "LIMIT and OFFSET need a bounded input, or an ORDER BY and a LIMIT, which make a top-N",
                _ => "ORDER BY needs a bounded input, or a LIMIT, which makes it a top-N",
            }));
        }
        if limit == Some(0) {
            return self.filter(input, vec![datafusion_expr::lit(false)]);
        }
        let (operands, order) = self.ordered_operands(input, &[], order, &[])?;
        let last = limit.map(|limit| limit.saturating_add(offset));
        let mut sort = Rank { offset, last, ..ranked(vec![], order, Ranking::RowNumber) };
        let sorted = if input.bounded {
            sort.emit = Emit::Final { closes_with: None };
            self.add_rank(&operands.input, sort, at)?
        } else {
            self.rank(&operands.input, sort, at)?
        };
        self.project(&sorted, columns(0..input.width()))
    }

    /// Chooses when `rank` emits.
    pub(super) fn rank(&self, input: &Rel, mut rank: Rank, at: At) -> Result<Rel> {
        let numbers_rows = rank.ranking == Ranking::RowNumber && input.append_only;
        if let (&[only], true) = (rank.order.as_slice(), numbers_rows) {
            let role = input.columns[only.column].role;
            rank.newest_first = only.descending && matches!(role, Role::Arrival | Role::EventTime);
            if role == Role::Arrival {
                rank.order.clear();
            }
        }
        let window_key = input.window_key(&rank.keys);
        let closes_with = window_key.filter(|&key| input.clock(key).is_some());
        let by_watermark =
            rank.order.first().is_some_and(|first| !first.descending && input.clock(first.column).is_some());
        rank.emit = if closes_with.is_some() {
            Emit::Final { closes_with }
        } else if numbers_rows && rank.order.is_empty() && !rank.newest_first {
            Emit::OnArrival
        } else if numbers_rows && by_watermark && rank.last == Some(1) && rank.offset == 0 {
            Emit::WhenPassed
        } else if self.batch || input.bounded && (rank.last.is_none() || window_key.is_some()) {
            Emit::Final { closes_with: None }
        } else {
            Emit::Updating
        };
        self.add_rank(input, rank, at)
    }

    fn add_rank(&self, input: &Rel, rank: Rank, at: At) -> Result<Rel> {
        let mut columns = match rank.emit {
            Emit::OnArrival => input.columns.clone(),
            Emit::WhenPassed => input.closed_by(rank.order[0].column),
            Emit::Final { closes_with: Some(key) } => input.closed_by(key),
            Emit::Final { closes_with: None } | Emit::Updating => untimed(input),
        };
        columns.push(Column::named(ranking_text(rank.ranking).to_owned(), DataType::Int64));
        let append_only = rank.emit != Emit::Updating;
        self.add(Relation::new(Op::Rank(rank, at), vec![input.clone()], columns, append_only))
    }

    /// Appends the results of `calls` over each row's frame.
    pub fn over(
        &self,
        input: &Rel,
        keys: &[Expr],
        order: &[SortExpr],
        frame: Frame,
        calls: &[Aggregation],
    ) -> Result<Rel> {
        if let Some(framed) =
            self.keyed_by_closing(input, keys, |rows, keys| self.over(rows, keys, order, frame, calls))?
        {
            return Ok(framed);
        }
        let width = input.width();
        let (operands, order) = self.ordered_operands(&self.settled(input, "OVER")?, keys, order, calls)?;
        let Operands { input, keys, calls, results } = operands;
        let mut over = Over { keys, order, presorted: false, frame, calls };

        // Rows of one window tie in its end, so this order changes no frame, and lets the watermark release them.
        if let Some(end) = input.window_key(&over.keys).filter(|&key| input.clock(key).is_some())
            && (over.order.is_empty() || !matches!(frame, Frame::Range(Some(_))))
        {
            over.order.insert(0, SortKey { column: end, descending: false, nulls_first: true });
        }
        let first = over.order.first().filter(|first| !first.descending).map(|first| first.column);
        let mut output = match first {
            Some(first) if over.order.len() == 1 && input.columns[first].role == Role::Arrival => {
                over.presorted = true;
                // Rows that are read together share a time, but are not peers.
                if frame == Frame::Range(None) {
                    over.frame = Frame::Rows(None);
                }
                input.columns.clone()
            }
            Some(first) if input.clock(first).is_some() => input.closed_by(first),
            _ if input.bounded => untimed(&input),
            _ if over.calls.iter().any(|call| matches!(call.function, Function::Lag(_))) && first.is_none() => {
                return Err(invalid("LEAD, and LAG in descending order, need a bounded input"));
            }
            _ => {
                return Err(invalid(
                    "on an unbounded input, OVER must have ORDER BY a column with a watermark, ascending",
                ));
            }
        };
        output.extend(results);
        let (first_result, all) = (input.width(), output.len());
        let framed = self.add(Relation::new(Op::Over(over), vec![input], output, true))?;
        self.project(&framed, columns((0..width).chain(first_result..all)))
    }

    fn ordered_operands(
        &self,
        input: &Rel,
        keys: &[Expr],
        order: &[SortExpr],
        calls: &[Aggregation],
    ) -> Result<(Operands, Vec<SortKey>)> {
        let order: Vec<_> = order.iter().filter(|sort| !matches!(sort.expr, Expr::Literal(..))).collect();
        let all: Vec<_> = keys.iter().chain(order.iter().map(|sort| &sort.expr)).cloned().collect();
        let mut operands = self.call_operands(input, &all, calls)?;
        let sorted = operands.keys.split_off(keys.len());
        let sort_key =
            |(sort, column): (&SortExpr, _)| SortKey { column, descending: !sort.asc, nulls_first: sort.nulls_first };
        let order: Vec<_> = order.into_iter().zip(sorted).map(sort_key).collect();
        order.iter().try_for_each(|key| expr::check_comparable(operands.input.columns[key.column].data_type()))?;
        Ok((operands, order))
    }
}

pub(crate) fn ranking_text(ranking: Ranking) -> &'static str {
    match ranking {
        Ranking::RowNumber => "ROW_NUMBER()",
        Ranking::Rank => "RANK()",
        Ranking::DenseRank => "DENSE_RANK()",
    }
}
