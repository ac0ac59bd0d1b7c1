//! `CAST` and `TRY_CAST`.

mod nested;
mod number;
mod render;
mod time;

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use datafusion_expr::{ScalarUDF, Volatility};
use leat_core::text::{boolean_word, quoted};
use leat_core::{Error, Result};

pub(super) use render::{json_text, write_json_string};

use super::evaluate::Node;
use super::function::{Bound, Call, Function, SessionZone};
use super::functions::Table;
use super::parameter::{Bytes, Text};
use super::types::{is_binary, type_name};

/// The names of casts start so, and end with the target's name.
pub(super) const CAST: &str = "$cast AS ";
pub(super) const TRY_CAST: &str = "$try_cast AS ";

/// What `prepare` calls, with a NULL of the target type as second argument, and the planner hook replaces.
pub(super) const FUNCTIONS: Table = &[("$cast $try_cast", |call| Err(call.mismatch("a value AS a type")))];

/// The function that casts to `to`.
pub(super) fn function(to: &DataType, is_forgiving: bool, zone: &SessionZone) -> Arc<ScalarUDF> {
    let (name, to) = (format!("{}{}", if is_forgiving { TRY_CAST } else { CAST }, type_name(to)), to.clone());
    Function::udf(&name, zone, Volatility::Immutable, move |call| bind(&Call { is_forgiving, ..call.clone() }, &to))
}

/// Casts a compiled expression.
pub(super) fn convert(node: Arc<Node>, to: &DataType, zone: &SessionZone) -> Result<Arc<Node>> {
    if &node.data_type == to {
        return Ok(node);
    }
    bind(&Call::of("cast", vec![node.data_type.clone()], zone), to)?.into_node(vec![node], zone, false)
}

/// Casts the columns inside a nested value.
struct Converter(Arc<Node>);

impl Converter {
    fn new(from: &DataType, to: &DataType, zone: &SessionZone) -> Result<Self> {
        convert(Node::column(0, from.clone()), to, zone).map(Self)
    }

    fn apply(&self, column: &ArrayRef) -> Result<ArrayRef> {
        self.0.evaluate(std::slice::from_ref(column), column.len())
    }
}

fn bind(call: &Call<'_>, to: &DataType) -> Result<Bound> {
    use DataType::*;
    let [from] = call.arguments("one value")?;
    match (from, to) {
        (Null, _) => {
            let target = to.clone();
            Ok(Bound::columns(vec![Null], to.clone(), move |_, rows| Ok(new_null_array(&target, rows))).cheap())
        }
        _ if from == to => Ok(Bound::columns(vec![to.clone()], to.clone(), |value, _| Ok(value[0].array.clone()))),
        (_, BinaryView) if from.is_string() || is_binary(from) => Ok(by_arrow(from, to)),
        (Utf8 | LargeUtf8, Utf8View) | (UInt64, Int64) | (Boolean, Int64) => Ok(by_arrow(from, to)),
        (_, Utf8View) if is_binary(from) => call.text(Bytes, |bytes, _| {
            str::from_utf8(bytes).map(Some).map_err(|_| Error::data("the bytes are not UTF-8 text"))
        }),
        (_, Utf8View) => render::bind(call, from),
        (_, Boolean) if from.is_string() => call.map(Text, parse_boolean),
        (_, Boolean) if from.is_numeric() => number::to_boolean(call),
        _ if to.is_numeric() && (from.is_numeric() || from.is_string() || from == &Boolean) => {
            number::bind(call, from, to)
        }
        (_, Date32 | Time64(_) | Timestamp(..)) => time::bind(call, from, to),
        _ => nested::bind(call, from, to),
    }
}

/// For the casts that cannot fail and where Arrow's meaning is ours.
fn by_arrow(from: &DataType, to: &DataType) -> Bound {
    let target = to.clone();
    Bound::columns(vec![from.clone()], to.clone(), move |value, _| Ok(arrow::compute::cast(&value[0].array, &target)?))
        .cheap()
}

fn impossible(from: &DataType, to: &DataType) -> Error {
    let hint = match (from, to) {
        (number, DataType::Timestamp(..)) if number.is_numeric() => "; use TO_TIMESTAMP_LTZ(number, precision)",
        (DataType::Timestamp(..), number) if number.is_numeric() => "; use EXTRACT(EPOCH FROM timestamp)",
        _ => "",
    };
    Error::invalid(format!("cannot cast {} to {}{hint}", type_name(from), type_name(to)))
}

fn unreadable(text: &str, to: &DataType) -> Error {
    Error::data(format!("cannot cast {} to {}", quoted(text), type_name(to)))
}

fn parse_boolean(text: &str) -> Result<bool> {
    boolean_word(text).ok_or_else(|| unreadable(text, &DataType::Boolean))
}
