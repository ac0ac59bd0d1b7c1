//! Runs each line of `cases.txt` as a constant, and again with its literals as columns.

use std::ops::ControlFlow;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use sqlparser::ast::{Expr, Ident, Value, visit_expressions_mut};

use super::{Fault, parse, run, texts};
use crate::scalar::{Scalars, type_name};

const CASES: &str = include_str!("cases.txt");

fn describe(outcome: Result<ArrayRef, Fault>, row: usize) -> String {
    match outcome {
        Ok(column) => format!("{} {}", type_name(column.data_type()), texts(&column)[row]),
        Err(Fault::Refused(cause)) => format!("refused: {cause}"),
        Err(Fault::Fails(cause)) => format!("fails: {cause}"),
    }
}

/// `syntax` with columns in place of the literals that `is_chosen` by their number, and those literals.
fn with_columns(syntax: &Expr, is_chosen: impl Fn(usize) -> bool) -> (Expr, Vec<Expr>) {
    let (mut syntax, mut literals, mut count) = (syntax.clone(), Vec::new(), 0);
    _ = visit_expressions_mut(&mut syntax, |node| {
        if matches!(node, Expr::TypedString(_)) || matches!(node, Expr::Value(value) if value.value != Value::Null) {
            if is_chosen(count) {
                let name = ('a'..).nth(literals.len()).unwrap();
                literals.push(std::mem::replace(node, Expr::Identifier(Ident::new(name))));
            }
            count += 1;
        }
        ControlFlow::<()>::Continue(())
    });
    (syntax, literals)
}

/// What the expression gives with each literal in turn, and then all of them, in a column.
fn outcomes_over_columns(scalars: &Scalars, syntax: &Expr) -> Vec<String> {
    let count = with_columns(syntax, |_| true).1.len();
    let mut outcomes = Vec::new();
    for chosen in (0..count).map(Some).chain((count > 1).then_some(None)) {
        let (syntax, literals) = with_columns(syntax, |number| chosen.is_none_or(|chosen| chosen == number));
        let values: Vec<_> = literals.iter().map(|literal| run(scalars, literal, &[]).unwrap()).collect();
        let places = UInt32Array::from(vec![Some(0), None, Some(0), Some(0)]);
        let over = |start, rows| {
            let column = |value| take(value, &places, None).unwrap().slice(start, rows);
            run(scalars, &syntax, &values.iter().map(|value| column(value)).collect::<Vec<_>>())
        };
        match over(2, 2) {
            // Some arguments have to be literals.
            Err(Fault::Refused(_)) => continue,
            outcome => outcomes.push(describe(outcome, 1)),
        }
        if over(1, 1).is_ok() {
            outcomes.push(describe(over(1, 3), 1));
        }
    }
    outcomes
}

#[test]
fn every_case_has_its_outcome() {
    let mut scalars = Scalars::new("UTC").unwrap();
    let (mut wrong, mut runs_over_columns) = (Vec::new(), 0);
    for line in CASES.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(zone) = line.strip_prefix("zone ") {
            scalars = Scalars::new(zone).unwrap();
            continue;
        }
        let (sql, expected) = line.split("  -- ").next().unwrap().split_once("  =>  ").unwrap();
        let is_expected = |outcome: &str| match expected.split_once(": ") {
            Some((kind @ ("refused" | "fails"), cause)) => outcome.starts_with(kind) && outcome.contains(cause),
            _ => outcome == expected,
        };
        let mut outcomes = vec![describe(parse(sql).and_then(|syntax| run(&scalars, &syntax, &[])), 0)];
        // A sign is part of a literal only while the literal is there.
        if !outcomes[0].starts_with("refused") && !sql.contains("-2147483648") && !sql.contains("-9223372036854775808")
        {
            outcomes.extend(outcomes_over_columns(&scalars, &parse(sql).unwrap()));
            runs_over_columns += outcomes.len() - 1;
        }
        if let Some(index) = outcomes.iter().position(|outcome| !is_expected(outcome)) {
            let form = if index == 0 { "" } else { " over columns" };
            wrong.push(format!("{sql}  =>  {}{form}  -- expected {expected}", outcomes[index]));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    assert!(runs_over_columns > 2000, "only {runs_over_columns} runs over columns");
}
