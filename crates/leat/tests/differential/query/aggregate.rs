//! `GROUP BY`, and the calls of aggregate functions.

use super::expression::modulo;
use super::{Column, Generator, Rel, Role, Step, clause, exact, timed_if, untimed};
use crate::dialect::either;
use crate::types::Type;

/// SQLite collects all of a frame's values for some functions, which takes long for more rows than this.
pub(super) const FEW_ROWS: usize = 400;

/// Where a call stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Site<'a> {
    /// Its `OVER` clause, if it has one.
    pub over: &'a str,
    /// If the order of its rows is certain, what makes SQLite collect them in that order.
    pub order: Option<&'a str>,
    /// Whether its result may hold all of its rows' values.
    pub collects: bool,
}

impl Generator<'_> {
    pub(super) fn aggregate(&self, input: &Rel, _: usize) -> Option<Step> {
        let scope = input.scope("a");
        let window = self.window_keys(&scope).filter(|_| self.dice.percent(75));
        let kind = if window.is_some() { "aggregate by window" } else { "plain aggregate" };
        let append_only = window.is_some();
        let keys = self.keys(window, &scope);
        let order = input.arrives_in_order.then_some("ORDER BY a.id");
        let (columns, rest) = self.group(keys, &scope, Site { order, collects: input.len <= FEW_ROWS, over: "" });
        Some(Step::select(kind, columns, &format!("FROM {} AS a {rest}", input.name), &[input], append_only))
    }

    /// The start and end of the rows' windows, and perhaps their `window_time`.
    pub(super) fn window_keys(&self, scope: &[Column]) -> Option<Vec<Column>> {
        let start = scope.iter().find(|column| matches!(column.role, Role::Start(_)))?;
        let end = scope.iter().find(|column| matches!(column.role, Role::End(_)))?;
        let time = scope.iter().find(|column| column.role == Role::WindowTime).filter(|_| self.dice.percent(80));
        Some([start, end].into_iter().chain(time).cloned().collect())
    }

    /// What to group or partition by: the window, if given, and up to two more values.
    pub(super) fn keys(&self, window: Option<Vec<Column>>, scope: &[Column]) -> Vec<Column> {
        let count = self.dice.pick(&[0, 1, 1, 1, 2]);
        let keys =
            self.dice.some(exact(scope).filter(|column| window.is_none() || !column.is_of_window()), count..=count);
        let keys: Vec<_> = keys.iter().map(|key| self.vary(15, key, scope)).collect();
        [window.unwrap_or_default(), untimed(&keys)].concat()
    }

    /// The columns of an aggregate, and its clauses after `FROM`.
    pub(super) fn group(&self, keys: Vec<Column>, scope: &[Column], site: Site) -> (Vec<Column>, String) {
        let count = self.dice.count(usize::from(keys.is_empty() || self.dice.percent(85))..=4);
        let calls: Vec<_> = (0..count).map(|_| self.call(scope, site)).collect();
        let having = self.dice.perhaps(30, || format!("HAVING {}", self.condition(&[self.call(scope, site)])));
        let rest = format!("{} {} {having}", self.filter(20, scope), clause("GROUP BY", &keys));
        let shown = keys.iter().filter(|_| calls.is_empty() || self.dice.percent(92));
        (timed_if(&shown.chain(&calls).cloned().collect::<Vec<_>>(), Column::is_of_window), rest)
    }

    pub(super) fn call(&self, scope: &[Column], site: Site) -> Column {
        let dice = self.dice;
        let passes = dice.percent(25).then(|| self.condition(scope));
        let filter = passes.as_ref().map_or(String::new(), |passes| format!(" FILTER (WHERE {passes})"));
        let tail = format!("{filter}{}", site.over);
        let Some(Column { sql: value, ty, .. }) = self.value(scope).filter(|_| dice.percent(88)) else {
            return Column::new(format!("COUNT(*){tail}"), Type::Int);
        };
        let distinct = if site.over.is_empty() && dice.percent(30) { "DISTINCT " } else { "" };
        let apply = |function: &str, argument: &str| format!("{function}({distinct}{argument}){tail}");
        let (sql, ty) = match (dice.int(0..=11), ty, site.order) {
            (0 | 1, ..) => (apply("COUNT", &value), Type::Int),
            (2..=4, ..) if ty.is_number() => (apply("SUM", &value), ty),
            (5 | 6, Type::Int | Type::Float, _) => (apply("AVG", &value), Type::Quotient),
            (5 | 6, Type::Money, _) => {
                let (sum, count) = (apply("SUM", &value), apply("COUNT", &value));
                let rounded = format!("((20000 * {sum} + SIGN({sum}) * {count}) / (2 * {count}))");
                (either(apply("AVG", &value), rounded), Type::MeanMoney)
            }
            (7 | 8, Type::Int, _) => self.variance(&value, &apply),
            (9, Type::Int, _) if site.collects && !site.over.is_empty() && dice.percent(50) => {
                (either(format!("COUNT(DISTINCT {value}){tail}"), apply("json_group_array", &value)), Type::Variety)
            }
            (9 | 10, Type::Int, _) if site.collects => {
                let collected = format!("NULLIF({}, '[]')", apply("json_group_array", &value));
                (either(apply("ARRAY_AGG", &value), collected), Type::Bag)
            }
            (2..=4, Type::Text, _) if site.collects && site.over.is_empty() => {
                let joined = format!("CHAR_LENGTH({})", apply("LISTAGG", &value));
                (either(joined, format!("LENGTH({})", apply("group_concat", &value))), Type::Int)
            }
            (5..=10, _, Some(order)) if site.over.is_empty() || site.collects => {
                let (function, place) = dice.pick(&[("FIRST_VALUE", "0"), ("LAST_VALUE", "#-1")]);
                let passes = format!("{value} IS NOT NULL AND {}", passes.as_deref().unwrap_or("TRUE"));
                let collected = format!("json_group_array({value} {order}) FILTER (WHERE {passes}){}", site.over);
                (either(format!("{function}({value}){tail}"), format!("({collected} ->> '$[{place}]')")), ty)
            }
            _ => (apply(dice.pick(&["MIN", "MAX"]), &value), ty),
        };
        Column::new(sql, ty)
    }

    fn variance(&self, value: &str, apply: &dyn Fn(&str, &str) -> String) -> (String, Type) {
        // SQLite's sums of squares are exact only for small numbers, and distinct only for positive ones.
        let small = format!("ABS({})", modulo(value, 50));
        let small = if self.dice.percent(50) { small } else { format!("(CAST({small} AS DOUBLE) / 4)") };
        let (function, ty, lost) = self.dice.pick(&[
            ("VAR_POP", Type::Quotient, 0),
            ("VAR_SAMP", Type::Quotient, 1),
            ("STDDEV_POP", Type::Root, 0),
            ("STDDEV_SAMP", Type::Root, 1),
        ]);
        let (count, sum, squares) =
            (apply("COUNT", &small), apply("SUM", &small), apply("SUM", &format!("{small} * {small}")));
        let variance = format!("(1.0 * ({count} * {squares} - {sum} * {sum}) / ({count} * ({count} - {lost})))");
        (either(apply(function, &small), variance), ty)
    }
}
