//! `FOR SYSTEM_TIME AS OF`, which DataFusion would ignore.
//!
//! The time moves to the end of the join's condition, as `… AND time IS NOT NULL`, so that its names
//! are resolved there. The conversion of the join takes it out again.

use datafusion_common::Result;
use sqlparser::ast::{
    BinaryOperator, Expr, JoinConstraint, JoinOperator, Spanned, TableFactor, TableVersion, TableWithJoins,
};
use sqlparser::tokenizer::Span;

use super::syntax::factors_mut;
use crate::error::refuse;

pub(super) const MISPLACED: &str = "FOR SYSTEM_TIME AS OF belongs to the right side of a JOIN or LEFT JOIN with ON";

/// Moves the times of these joins, and adds the place of each looked-up table's name to `names`.
pub(super) fn move_times(table: &mut TableWithJoins, names: &mut Vec<Span>) -> Result<()> {
    use JoinOperator::{Inner, Join, Left, LeftOuter};
    for join in &mut table.joins {
        let TableFactor::Table { name, version, args: None, .. } = &mut join.relation else { continue };
        let Some(TableVersion::ForSystemTimeAsOf(time)) =
            version.take_if(|version| matches!(version, TableVersion::ForSystemTimeAsOf(_)))
        else {
            continue;
        };
        let (Join(JoinConstraint::On(on))
        | Inner(JoinConstraint::On(on))
        | Left(JoinConstraint::On(on))
        | LeftOuter(JoinConstraint::On(on))) = &mut join.join_operator
        else {
            return Err(refuse(name.span(), MISPLACED));
        };
        let nested = |value: Expr| Box::new(Expr::Nested(Box::new(value)));
        *on = Expr::BinaryOp {
            left: nested(on.clone()),
            op: BinaryOperator::And,
            right: Box::new(Expr::IsNotNull(nested(time))),
        };
        names.push(name.span());
    }
    for factor in factors_mut(table) {
        if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            move_times(table_with_joins, names)?;
        }
    }
    Ok(())
}
