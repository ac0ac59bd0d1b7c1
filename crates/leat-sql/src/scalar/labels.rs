//! Short names for deep calls.
//!
//! To find an expression's type, DataFusion spells out the name of each of its parts, and so takes
//! cubic time on `a + b + …`. Here a call every few levels gets a digest for its name, which ends that
//! recursion. Only DataFusion sees these names: those of state come from `display`.

use std::sync::Arc;

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::Expr;
use xxhash_rust::xxh3::xxh3_128;

use super::function::Function;

/// The most levels that a name spells out.
const MAX_LEVELS: usize = 12;

pub(super) fn shortened(mut call: Expr) -> Expr {
    if levels(&call) >= MAX_LEVELS {
        let label = format!("#{:x}", xxh3_128(call.schema_name().to_string().as_bytes()));
        if let Expr::ScalarFunction(call) = &mut call
            && let Some(function) = call.func.inner().downcast_ref::<Function>()
        {
            call.func = Arc::new(function.labelled(label).into());
        }
    }
    call
}

fn levels(expr: &Expr) -> usize {
    if let Expr::ScalarFunction(call) = expr
        && call.func.inner().downcast_ref::<Function>().is_some_and(|function| function.label.is_some())
    {
        return 0;
    }
    let mut below = 0;
    // The closure never fails.
    _ = expr.apply_children(|child| {
        below = below.max(levels(child));
        Ok(TreeNodeRecursion::Continue)
    });
    below + 1
}
