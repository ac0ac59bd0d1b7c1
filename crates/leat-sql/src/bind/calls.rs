//! The syntax of aggregate and window function calls.

use datafusion_common::Result;
use datafusion_expr::planner::ContextProvider;
use leat_engine::graph::Function::{Collect, Count, First, Last};
use sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, Ident, NullTreatment, ObjectName, Spanned, Value, WindowFrameBound,
    WindowFrameUnits, WindowSpec, WindowType,
};

use super::shells::{GROUP_WINDOWS, WINDOW_PARTS};
use super::syntax::unsupported;
use super::{Binder, Callee};
use crate::algebra::millis;
use crate::error::{invalid, unknown};

/// Refuses the clauses of a call that DataFusion would ignore, and respells those that it lacks.
pub(super) fn normalize(binder: &Binder, expr: &mut Expr) -> Result<()> {
    let Expr::Function(call) = expr else { return Ok(()) };
    let name = name_of(call);
    unsupported(!call.within_group.is_empty(), "WITHIN GROUP")?;
    unsupported(call.parameters != FunctionArguments::None || call.uses_odbc_syntax, "this form of call")?;
    if name == "LISTAGG" {
        return respell_listagg(expr);
    }
    let is_distinct = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
    let Some(callee) = Callee::named(&name) else {
        if is_distinct || call.filter.is_some() || call.over.is_some() || call.null_treatment.is_some() {
            return Err(invalid(unknown("aggregate or window function", &name, Callee::names())));
        }
        return Ok(());
    };
    if !matches!(callee, Callee::Aggregate(_)) {
        unsupported(is_distinct || call.filter.is_some(), &format!("{name} with DISTINCT or FILTER"))?;
        if (callee == Callee::Grouping) == call.over.is_some() {
            return Err(invalid(format!("{name} {} OVER", if call.over.is_some() { "cannot have" } else { "needs" })));
        }
    }
    if let Some(WindowType::WindowSpec(window)) = &mut call.over {
        normalize_frame(binder, window)?;
    }
    let FunctionArguments::List(list) = &mut call.args else { return unsupported(true, "this form of call") };
    let mut nulls = call.null_treatment.take();
    for clause in list.clauses.drain(..) {
        match clause {
            FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(treatment),
            other => return unsupported(true, &format!("`{other}` inside {name}")),
        }
    }
    if callee == Callee::Aggregate(Count) {
        if list.args == [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] && !is_distinct {
            list.args = vec![argument(Expr::value(Value::Boolean(true)))];
        }
        if list.args.len() > 1 && !is_distinct {
            return Err(invalid("COUNT takes several arguments only after DISTINCT"));
        }
    }
    match (callee, nulls) {
        (Callee::Aggregate(Collect), Some(NullTreatment::IgnoreNulls)) => skip_nulls(call),
        (Callee::Aggregate(First | Last), Some(NullTreatment::IgnoreNulls))
        | (Callee::Aggregate(Collect) | Callee::Lag | Callee::Lead, Some(NullTreatment::RespectNulls))
        | (_, None) => {}
        (_, Some(nulls)) => return unsupported(true, &format!("{name} with {nulls}")),
    }
    Ok(())
}

/// Checks a call that is prepared.
pub(super) fn check(binder: &Binder, call: &Function) -> Result<()> {
    let name = name_of(call);
    let list = match &call.args {
        FunctionArguments::List(list) => list,
        // Without brackets it may be a column.
        FunctionArguments::None => return Ok(()),
        FunctionArguments::Subquery(_) => return unsupported(true, &format!("{name} of a query")),
    };
    if Callee::named(&name).is_none() && binder.get_function_meta(&name.to_lowercase()).is_none() {
        let known = [binder.udf_names(), binder.udaf_names(), vec!["LISTAGG".to_owned()]].concat();
        let known: Vec<_> = known.iter().map(|name| name.to_uppercase()).collect();
        return Err(invalid(unknown("function", &name, known.iter().map(String::as_str))));
    }
    list.clauses.iter().try_for_each(|clause| unsupported(true, &format!("`{clause}` inside {name}")))?;
    let is_plain = |argument: &FunctionArg| matches!(argument, FunctionArg::Unnamed(FunctionArgExpr::Expr(_)));
    list.args
        .iter()
        .try_for_each(|argument| unsupported(!is_plain(argument), &format!("the argument `{argument}` of {name}")))
}

/// `RANGE INTERVAL … PRECEDING` becomes `GROUPS milliseconds PRECEDING`, a form that scripts cannot
/// use and that DataFusion passes on as it is.
pub(super) fn normalize_frame(binder: &Binder, window: &mut WindowSpec) -> Result<()> {
    let Some(frame) = &mut window.window_frame else { return Ok(()) };
    unsupported(frame.units == WindowFrameUnits::Groups, "a GROUPS frame")?;
    if let (WindowFrameUnits::Range, WindowFrameBound::Preceding(Some(distance))) =
        (frame.units, &mut frame.start_bound)
        && !matches!(**distance, Expr::Value(_))
    {
        let millis = millis(&binder.constant(distance)?).filter(|&millis| millis >= 0);
        let millis = millis.ok_or_else(|| invalid("RANGE takes a whole number, or an INTERVAL of a fixed length"))?;
        **distance = Expr::value(Value::Number(millis.to_string(), false));
        frame.units = WindowFrameUnits::Groups;
    }
    Ok(())
}

/// `GROUP BY TUMBLE(…)` groups by `TUMBLE_START(…)` and its siblings, which the query can then select.
pub(super) fn expand_group_windows(keys: &mut Vec<Expr>) {
    let expand = |key: Expr| match &key {
        Expr::Function(call) if GROUP_WINDOWS.contains(&name_of(call).as_str()) => {
            WINDOW_PARTS.map(|part| Expr::Function(renamed(call, &format!("{}_{part}", name_of(call))))).into()
        }
        Expr::Tuple(keys) => keys.clone(),
        _ => vec![key],
    };
    *keys = std::mem::take(keys).into_iter().flat_map(expand).collect();
}

/// `LISTAGG(x, separator)` becomes `ARRAY_JOIN(ARRAY_AGG(x) FILTER (WHERE x IS NOT NULL), separator)`.
fn respell_listagg(expr: &mut Expr) -> Result<()> {
    let Expr::Function(call) = expr else { return Ok(()) };
    let mut collect = renamed(call, "ARRAY_AGG");
    let separator = match &mut collect.args {
        FunctionArguments::List(list) if list.args.len() == 2 => list.args.swap_remove(1),
        FunctionArguments::List(list) if list.args.len() == 1 => {
            argument(Expr::value(Value::SingleQuotedString(",".into())))
        }
        _ => return Err(invalid("LISTAGG takes a value, and perhaps a separator")),
    };
    skip_nulls(&mut collect);
    let args = vec![argument(Expr::Function(collect)), separator];
    let args = FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: vec![] });
    *call = Function { args, filter: None, null_treatment: None, over: None, ..renamed(call, "ARRAY_JOIN") };
    Ok(())
}

fn skip_nulls(call: &mut Function) {
    let FunctionArguments::List(list) = &call.args else { return };
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(value))) = list.args.first() else { return };
    let present = Box::new(Expr::IsNotNull(Box::new(value.clone())));
    call.filter = Some(match call.filter.take() {
        Some(left) => Box::new(Expr::BinaryOp { left, op: BinaryOperator::And, right: present }),
        None => present,
    });
}

fn name_of(call: &Function) -> String {
    call.name.to_string().replace('`', "").to_uppercase()
}

fn renamed(call: &Function, name: &str) -> Function {
    Function { name: ObjectName::from(Ident::with_span(call.name.span(), name)), ..call.clone() }
}

fn argument(value: Expr) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(value))
}
