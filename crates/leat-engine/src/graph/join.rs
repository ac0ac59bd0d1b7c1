//! Joins of two inputs.

use leat_core::Expr;

/// Joins the left input with the right.
///
/// Columns are numbered through the left input and then the right. If the node's output is
/// append-only, a row without a partner is emitted once it can get none: when it expires, or at the
/// end of input. Otherwise it is emitted at once, and retracted if a partner comes.
#[derive(Clone)]
pub struct Join {
    /// Which rows are emitted.
    pub kind: JoinKind,
    /// The left and the right input.
    pub sides: [JoinSide; 2],
    /// For each pair of keys, whether NULL matches NULL.
    pub nulls_match: Vec<bool>,
    /// All else that partners must satisfy, including what the sides' time bounds stand for.
    pub condition: Option<Condition>,
    /// The columns to emit.
    pub output: Vec<usize>,
}

/// Which rows a join emits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Pairs.
    Inner,
    /// Pairs, and left rows without a partner.
    Left,
    /// Pairs, and right rows without a partner.
    Right,
    /// Pairs, and all rows without a partner.
    Full,
    /// Left rows with a partner.
    Semi,
    /// Left rows without a partner.
    Anti,
    /// Every left row, with an extra last column that says whether it has a partner.
    Mark,
}

impl JoinKind {
    /// Whether it emits columns of both inputs.
    pub fn emits_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti | Self::Mark)
    }
}

/// One input of a join. The indices are those of its own columns.
///
/// Bounds narrow the search for partners. If both inputs are append-only and the other side's
/// `time` has a watermark, a row also expires when that watermark passes its `latest`; rows of the
/// other side that are behind their watermark are then late. A window join has its `window_end` as
/// all three columns. A row with NULL in any of them has no partner.
#[derive(Clone, Debug, Default)]
pub struct JoinSide {
    /// The columns that must equal the other side's, and have the same types.
    pub keys: Vec<usize>,
    /// The timestamp that the other side's bounds refer to.
    pub time: Option<usize>,
    /// A timestamp that no partner's `time` is below.
    pub earliest: Option<usize>,
    /// A timestamp that no partner's `time` is above.
    pub latest: Option<usize>,
}

/// A test on a pair of rows.
#[derive(Clone)]
pub struct Condition {
    /// The columns that `test` is given, in this order.
    pub columns: Vec<usize>,
    /// True for partners.
    pub test: Expr,
}
