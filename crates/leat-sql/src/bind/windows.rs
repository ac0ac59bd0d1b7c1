//! The table functions `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`.

use datafusion_common::Result;
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Spanned};

use super::{Binder, Bound};
use crate::algebra::expr::column;
use crate::algebra::{At, WindowKind};
use crate::catalog::positions;
use crate::error::{Locate, invalid, refuse, unknown};
use crate::script::PARTITION_ARGUMENT;

/// Each function with its parameters. Only `OFFSET` is optional.
const FUNCTIONS: [(&str, &[&str]); 4] = [
    ("TUMBLE", &["DATA", "TIMECOL", "SIZE", "OFFSET"]),
    ("HOP", &["DATA", "TIMECOL", "SLIDE", "SIZE", "OFFSET"]),
    ("CUMULATE", &["DATA", "TIMECOL", "STEP", "SIZE", "OFFSET"]),
    ("SESSION", &["DATA", "TIMECOL", "GAP"]),
];

const WINDOW_COLUMNS: [&str; 3] = ["window_start", "window_end", "window_time"];

impl Binder<'_> {
    pub(super) fn window_function(&mut self, function: &ObjectName, arguments: &[FunctionArg]) -> Result<Bound> {
        let name = function.to_string().to_uppercase();
        let Some(&(_, parameters)) = FUNCTIONS.iter().find(|(known, _)| *known == name) else {
            return Err(invalid(unknown("table function", &name, FUNCTIONS.map(|(name, _)| name))));
        };
        let (values, partition) = arrange(&name, parameters, arguments)?;
        let Expr::Subquery(data) = values[0] else {
            return Err(refuse(values[0].span(), "expected TABLE and the name of a table, or a subquery"));
        };
        let Bound { rows, mut names } = self.nested_query(*data.clone(), false)?;
        if let Some(taken) = WINDOW_COLUMNS.iter().find(|added| names.iter().any(|name| name == *added)) {
            return Err(invalid(format!("the input of {name} already has a column `{taken}`; give that another name")));
        }
        let time = descriptor(values[1]).ok_or_else(|| refuse(values[1].span(), "expected DESCRIPTOR(column)"))?;
        let known: Vec<_> = names.iter().map(String::as_str).collect();
        let index = positions(std::slice::from_ref(time), &known)?[0];
        let spans = values[2..].iter().map(|span| self.constant(span).at(span.span())).collect::<Result<Vec<_>>>()?;
        let kind = WindowKind::new(&name, &spans, positions(&partition, &known)?)?;
        let rows = self.algebra.window(&rows, column(index), kind, At(function.span())).at(time.span)?;
        names.extend(WINDOW_COLUMNS.map(str::to_owned));
        Ok(Bound { rows, names })
    }
}

/// The arguments in the order of `parameters`, and the columns of `PARTITION BY`.
fn arrange<'a>(
    function: &str,
    parameters: &[&str],
    arguments: &'a [FunctionArg],
) -> Result<(Vec<&'a Expr>, Vec<Ident>)> {
    let usage = || invalid(format!("{function} takes ({})", parameters.join(", ").replace(", OFFSET", "[, OFFSET]")));
    let (mut values, mut partition) = (vec![None; parameters.len()], Vec::new());
    let mut next = 0;
    for argument in arguments {
        let (index, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(keys), .. } if name.value == PARTITION_ARGUMENT => {
                if function != "SESSION" {
                    return Err(refuse(name.span, "only SESSION takes PARTITION BY"));
                }
                add_partition_keys(keys, &mut partition)?;
                continue;
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(key @ Expr::Identifier(_))) if !partition.is_empty() => {
                add_partition_keys(key, &mut partition)?;
                continue;
            }
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                let index = parameters.iter().position(|known| known.eq_ignore_ascii_case(&name.value));
                let unknown = || refuse(name.span, unknown("argument", &name.value, parameters.iter().copied()));
                (index.ok_or_else(unknown)?, value)
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (next, value),
            _ => return Err(usage()),
        };
        *values.get_mut(index).filter(|slot| slot.is_none()).ok_or_else(usage)? = Some(value);
        next = index + 1;
    }
    if parameters.iter().zip(&values).any(|(parameter, value)| value.is_none() && *parameter != "OFFSET") {
        return Err(usage());
    }
    Ok((values.into_iter().flatten().collect(), partition))
}

fn add_partition_keys(keys: &Expr, partition: &mut Vec<Ident>) -> Result<()> {
    match keys {
        Expr::Identifier(key) => partition.push(key.clone()),
        Expr::Nested(key) => add_partition_keys(key, partition)?,
        Expr::Tuple(keys) => keys.iter().try_for_each(|key| add_partition_keys(key, partition))?,
        other => return Err(refuse(other.span(), "expected the name of a column")),
    }
    Ok(())
}

fn descriptor(argument: &Expr) -> Option<&Ident> {
    let Expr::Function(call) = argument else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(column)))] = list.args.as_slice() else {
        return None;
    };
    call.name.to_string().eq_ignore_ascii_case("DESCRIPTOR").then_some(column)
}
