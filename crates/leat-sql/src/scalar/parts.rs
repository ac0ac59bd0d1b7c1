//! The parts of expressions as keys of a map. Hashing each part anew would take quadratic time.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::Expr;

/// Equal to another if their expressions are.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    expr: &'a Expr,
    digest: u64,
    pub is_volatile: bool,
}

/// The parts that have been asked for, and all parts of those, by their addresses.
#[derive(Default)]
pub(crate) struct Parts<'a>(HashMap<*const Expr, Part<'a>>);

impl<'a> Parts<'a> {
    pub fn of(&mut self, expr: &'a Expr) -> Part<'a> {
        if let Some(part) = self.0.get(&std::ptr::from_ref(expr)) {
            return *part;
        }
        let (mut hasher, mut is_volatile) = (DefaultHasher::new(), expr.is_volatile_node());
        match expr {
            Expr::Column(_) | Expr::Literal(..) => expr.hash(&mut hasher),
            Expr::ScalarFunction(call) => call.name().hash(&mut hasher),
            Expr::BinaryExpr(binary) => binary.op.hash(&mut hasher),
            _ => std::mem::discriminant(expr).hash(&mut hasher),
        }
        // The closure never fails.
        _ = expr.apply_children(|child| {
            let child = self.of(child);
            child.hash(&mut hasher);
            is_volatile |= child.is_volatile;
            Ok(TreeNodeRecursion::Continue)
        });
        let part = Part { expr, digest: hasher.finish(), is_volatile };
        self.0.insert(expr, part);
        part
    }
}

impl PartialEq for Part<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.expr, other.expr) || self.digest == other.digest && self.expr == other.expr
    }
}

impl Eq for Part<'_> {}

impl Hash for Part<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.digest.hash(hasher);
    }
}
