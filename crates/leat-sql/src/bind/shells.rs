//! Functions that DataFusion only has to name and type, because operators compute them.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{Result, internal_err};
use datafusion_expr::expr::AggregateFunctionParams;
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, TypeSignature, Volatility,
};
use leat_engine::graph::{Function, Ranking};

use crate::algebra::expr::check_comparable;
use crate::error::invalid;
use crate::scalar::type_name;

/// An aggregate or window function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Callee {
    Aggregate(Function),
    Ranking(Ranking),
    Lag,
    Lead,
    Grouping,
}

const fn spread(sample: bool, root: bool) -> Callee {
    Callee::Aggregate(Function::Variance { sample, root })
}

const CALLEES: [(&str, Callee); 21] = [
    ("ARRAY_AGG", Callee::Aggregate(Function::Collect)),
    ("AVG", Callee::Aggregate(Function::Avg)),
    ("COUNT", Callee::Aggregate(Function::Count)),
    ("DENSE_RANK", Callee::Ranking(Ranking::DenseRank)),
    ("FIRST_VALUE", Callee::Aggregate(Function::First)),
    ("GROUPING", Callee::Grouping),
    ("GROUPING_ID", Callee::Grouping),
    ("LAG", Callee::Lag),
    ("LAST_VALUE", Callee::Aggregate(Function::Last)),
    ("LEAD", Callee::Lead),
    ("MAX", Callee::Aggregate(Function::Max)),
    ("MIN", Callee::Aggregate(Function::Min)),
    ("RANK", Callee::Ranking(Ranking::Rank)),
    ("ROW_NUMBER", Callee::Ranking(Ranking::RowNumber)),
    ("STDDEV", spread(true, true)),
    ("STDDEV_POP", spread(false, true)),
    ("STDDEV_SAMP", spread(true, true)),
    ("SUM", Callee::Aggregate(Function::Sum)),
    ("VARIANCE", spread(true, false)),
    ("VAR_POP", spread(false, false)),
    ("VAR_SAMP", spread(true, false)),
];

impl Callee {
    pub fn named(name: &str) -> Option<Self> {
        CALLEES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, callee)| callee)
    }

    pub(super) fn names() -> impl Iterator<Item = &'static str> {
        CALLEES.iter().map(|&(name, _)| name)
    }

    pub(super) fn function(name: &str) -> Option<AggregateUDF> {
        let signature =
            Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable);
        let name = Self::names().find(|known| known.eq_ignore_ascii_case(name))?;
        Some(AggregateUDF::new_from_impl(AggregateShell { name, signature }))
    }

    /// The type of the result, if the function takes these arguments.
    fn result(self, arguments: &[DataType]) -> Option<DataType> {
        use Function::{Avg, Collect, Count, First, Last, Max, Min, Sum, Variance};
        Some(match (self, arguments) {
            (Self::Ranking(_), []) | (Self::Aggregate(Count) | Self::Grouping, [_, ..]) => DataType::Int64,
            (Self::Aggregate(Sum), [number]) if number.is_integer() => DataType::Int64,
            (Self::Aggregate(Sum), [DataType::Decimal128(_, scale)]) => DataType::Decimal128(38, *scale),
            (Self::Aggregate(Avg), [DataType::Decimal128(_, scale)]) => DataType::Decimal128(38, 6.max(*scale)),
            (Self::Aggregate(Sum | Avg | Variance { .. }), [number]) if number.is_numeric() => DataType::Float64,
            (Self::Aggregate(Min | Max), [value]) if check_comparable(value).is_ok() => value.clone(),
            (Self::Aggregate(First | Last), [value]) => value.clone(),
            (Self::Aggregate(Collect), [value]) => DataType::new_list(value.clone(), true),
            (Self::Lag | Self::Lead, [value] | [value, _] | [value, _, _]) => value.clone(),
            _ => return None,
        })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AggregateShell {
    name: &'static str,
    signature: Signature,
}

impl AggregateUDFImpl for AggregateShell {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        // A string literal is `Utf8` until the plan is analyzed.
        let types: Vec<_> =
            arguments.iter().map(|ty| if ty.is_string() { DataType::Utf8View } else { ty.clone() }).collect();
        Callee::named(self.name).and_then(|callee| callee.result(&types)).ok_or_else(|| {
            invalid(format!(
                "{} cannot take ({})",
                self.name,
                types.iter().map(type_name).collect::<Vec<_>>().join(", ")
            ))
        })
    }

    /// The default leaves casts out, so that two different calls can clash.
    fn schema_name(&self, params: &AggregateFunctionParams) -> Result<String> {
        self.display_name(params)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("{} is computed by an operator", self.name)
    }
}

/// A call that stands for a column of an operator until the plan is converted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Marker {
    /// Such as `TUMBLE_START`: the window function, and 0, 1 or 2 for the window's start, end or time.
    GroupWindow(&'static str, usize),
    /// A column of `UNNEST`.
    Unnest { numbered: bool, returns: DataType },
}

pub(super) const GROUP_WINDOWS: [&str; 3] = ["TUMBLE", "HOP", "SESSION"];
pub(super) const WINDOW_PARTS: [&str; 3] = ["START", "END", "ROWTIME"];

impl Marker {
    pub(super) fn group_window(name: &str) -> Option<Self> {
        let name = name.to_uppercase().replace("_PROCTIME", "_ROWTIME");
        let (window, part) = name.split_once('_')?;
        let window = GROUP_WINDOWS.into_iter().find(|known| *known == window)?;
        Some(Self::GroupWindow(window, WINDOW_PARTS.iter().position(|known| *known == part)?))
    }

    pub(super) fn function(self) -> ScalarUDF {
        let name = match &self {
            Self::GroupWindow(window, part) => format!("{window}_{}", WINDOW_PARTS[*part]),
            Self::Unnest { .. } => "UNNEST".to_owned(),
        };
        ScalarUDF::new_from_impl(MarkerShell {
            marker: self,
            name,
            signature: Signature::variadic_any(Volatility::Immutable),
        })
    }

    /// The marker that `expr` calls, and its arguments.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr])> {
        match expr {
            Expr::Alias(alias) => Self::of(&alias.expr),
            Expr::ScalarFunction(call) => Some((&call.func.inner().downcast_ref::<MarkerShell>()?.marker, &call.args)),
            _ => None,
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct MarkerShell {
    marker: Marker,
    name: String,
    signature: Signature,
}

impl ScalarUDFImpl for MarkerShell {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match (&self.marker, arguments) {
            (Marker::Unnest { returns, .. }, _) => returns.clone(),
            (Marker::GroupWindow(_, 2), [DataType::Timestamp(_, zone), ..]) => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            (Marker::GroupWindow(..), _) => DataType::Timestamp(TimeUnit::Millisecond, None),
        })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} is computed by an operator", self.name)
    }
}
