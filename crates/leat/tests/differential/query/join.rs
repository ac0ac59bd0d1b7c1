//! Joins, and the subqueries that become joins.

use super::aggregate::Site;
use super::{Column, Generator, Rel, Role, Step, exact, list, of_type, timed_if, untimed};
use crate::dialect::interval;
use crate::table::TICK;
use crate::types::Type;

/// A second input, called `b`, and what ties its rows to those of the first, called `a`.
struct Pairing {
    kind: &'static str,
    right: Rel,
    on: Vec<String>,
    /// Each side's columns whose watermarks free the join's state. Empty if nothing does.
    times: [Vec<Column>; 2],
}

impl Pairing {
    fn untimed(kind: &'static str, right: Rel, on: Vec<String>) -> Self {
        Self { kind, right, on, times: Default::default() }
    }

    fn expires(&self) -> bool {
        !self.times[0].is_empty()
    }

    /// One side's columns as they leave the join.
    fn columns(&self, side: usize, scope: &[Column], is_padded: bool) -> Vec<Column> {
        timed_if(scope, |column| !is_padded && self.times[side].iter().any(|time| time.sql == column.sql))
    }
}

impl Generator<'_> {
    pub(super) fn join(&self, input: &Rel, depth: usize) -> Option<Step> {
        let left = &self.perhaps_in_windows(input);
        let pairing = self.pairing(left, depth)?;
        let (right, kind) =
            (&pairing.right, self.dice.pick(&["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "FULL"]));
        let pads = [matches!(kind, "RIGHT" | "FULL"), matches!(kind, "LEFT" | "FULL")];
        // The output has one set of windows, so only one side's times go on.
        let timed_side = if kind == "INNER" { self.dice.count(0..=1) } else { usize::from(pads[0]) };
        let scopes = [left.scope("a"), right.scope("b")];
        let scope = [0, 1].map(|side| pairing.columns(side, &scopes[side], pads[side] || side != timed_side)).concat();
        let on = if pairing.on.is_empty() { "TRUE".to_owned() } else { pairing.on.join(" AND ") };
        let rest = match kind {
            "INNER" if self.dice.percent(25) => format!("FROM {} AS a, {} AS b WHERE {on}", left.name, right.name),
            _ => format!("FROM {} AS a {kind} JOIN {} AS b ON {on} {}", left.name, right.name, self.filter(20, &scope)),
        };
        let append_only = left.step.append_only && right.step.append_only && (kind == "INNER" || pairing.expires());
        Some(Step::select(pairing.kind, self.subset(&scope), &rest, &[left, right], append_only))
    }

    pub(super) fn subquery(&self, input: &Rel, depth: usize) -> Option<Step> {
        let (dice, left) = (self.dice, &self.perhaps_in_windows(input));
        let pairing = match dice.percent(75) {
            true => self.pairing(left, depth)?,
            false => Pairing::untimed("uncorrelated", self.other(depth, false), vec![]),
        };
        let (right, scope, others) = (&pairing.right, left.scope("a"), pairing.right.scope("b"));
        let conditions =
            [pairing.on.clone(), dice.percent(30).then(|| self.condition(&others)).into_iter().collect()].concat();
        let filter = if conditions.is_empty() { String::new() } else { format!("WHERE {}", conditions.join(" AND ")) };
        let (from, not) = (format!("FROM {} AS b {filter}", right.name), dice.pick(&["", "NOT "]));
        let (mut append_only, mut keeps_times) = (false, false);
        let result = match dice.int(0..=9) {
            0..=3 => {
                append_only = left.step.append_only && right.step.append_only && (not.is_empty() || pairing.expires());
                keeps_times = append_only;
                Column::new(format!("{not}EXISTS (SELECT 1 {from})"), Type::Bool)
            }
            4..=6 => {
                let (value, member) = self.alike(&scope, &others)?;
                Column::new(format!("{} {not}IN (SELECT {} {from})", value.sql, member.sql), Type::Bool)
            }
            _ => {
                let call = self.call(&others, Site::default());
                Column::new(format!("(SELECT {} {from})", call.sql), call.ty)
            }
        };
        let test = match result.ty {
            Type::Bool => Some(result.sql.clone()),
            ty => ty.is_exact().then(|| format!("{} {} {}", self.operand(&scope, ty), self.comparison(), result.sql)),
        };
        let from = format!("FROM {} AS a", left.name);
        let (columns, rest, append_only) = match (test, dice.int(0..=9)) {
            (Some(test), 0..=5) => {
                (self.subset(&pairing.columns(0, &scope, !keeps_times)), format!("{from} WHERE {test}"), append_only)
            }
            (Some(test), 6) => {
                (self.subset(&scope), format!("{from} WHERE {test} OR {}", self.condition(&scope)), false)
            }
            _ => ([self.subset(&scope), vec![result]].concat(), from, false),
        };
        Some(Step::select(pairing.kind, columns, &rest, &[left, right], append_only))
    }

    /// Window joins would be rare if they had to wait for an input that has windows.
    fn perhaps_in_windows(&self, input: &Rel) -> Rel {
        let windowed = self.dice.percent(40).then(|| self.in_windows(input, self.fixed_windows()));
        windowed.flatten().unwrap_or_else(|| input.clone())
    }

    fn pairing(&self, left: &Rel, depth: usize) -> Option<Pairing> {
        let (dice, scope) = (self.dice, left.scope("a"));
        let mut pairing = match dice.int(0..=9) {
            0..=6 if self.window_keys(&scope).is_some() => self.by_window(&scope, depth)?,
            0..=4 => self.by_interval(&scope, depth)?,
            _ => Pairing::untimed("regular", self.other(depth, false), vec![]),
        };
        let (right, others) = (pairing.right.clone(), pairing.right.scope("b"));
        let mut indexed = Vec::new();
        for _ in 0..if pairing.on.is_empty() { dice.pick(&[0, 1, 1, 1, 1, 2]) } else { dice.pick(&[0, 0, 1]) } {
            let (own, other) = self.alike(&scope, &others)?;
            let operator = if dice.percent(15) { "IS NOT DISTINCT FROM" } else { "=" };
            pairing.on.push(format!("({} {operator} {})", self.vary(15, &own, &scope).sql, other.sql));
            indexed.push(other);
        }
        let time = of_type(&others, Type::Time).filter(|time| pairing.on.iter().any(|part| part.contains(&time.sql)));
        indexed.extend(time.cloned());
        if !self.is_affordable(left, &right, &pairing.on, &indexed) {
            return None;
        }
        if dice.percent(30) {
            let (own, other) = self.alike(&scope, &others)?;
            pairing.on.push(format!("{} {} {}", own.sql, self.comparison(), other.sql));
        }
        pairing.on.extend(dice.percent(20).then(|| self.condition(&[scope, others].concat())));
        Some(pairing)
    }

    fn by_window(&self, scope: &[Column], depth: usize) -> Option<Pairing> {
        let own = self.window_keys(scope)?;
        let Role::Start(windows) = own[0].role else { return None };
        let right = self.in_windows(&self.other(depth, true), windows)?;
        let others = self.window_keys(&right.scope("b"))?;
        let on: Vec<_> = (0..2).map(|bound| format!("{} = {}", own[bound].sql, others[bound].sql)).collect();
        if self.dice.percent(20) {
            return Some(Pairing::untimed("one bound of a window", right, self.dice.some(&on, 1..=1)));
        }
        Some(Pairing { kind: "same window", right, on, times: [own, others] })
    }

    fn by_interval(&self, scope: &[Column], depth: usize) -> Option<Pairing> {
        let (dice, is_timed) = (self.dice, self.dice.percent(80));
        let time = |scope| dice.any(of_type(scope, Type::Time).filter(|column| !is_timed || column.is_event_time()));
        let own = time(scope)?;
        let right = self.other(depth, is_timed);
        let others = right.scope("b");
        let other = time(&others)?;
        let shifted = |ticks: i64| match ticks {
            0 => own.sql.clone(),
            _ => format!("{} {} {}", own.sql, if ticks < 0 { "-" } else { "+" }, interval(TICK * ticks.abs())),
        };
        let from = dice.int(-12..=4);
        let (earliest, latest) = (shifted(from), shifted(from + dice.int(0..=12)));
        let on = match dice.percent(50) {
            true => vec![format!("{} BETWEEN {earliest} AND {latest}", other.sql)],
            false => vec![
                format!("{} {} {earliest}", other.sql, dice.pick(&[">", ">="])),
                format!("{latest} {} {}", dice.pick(&[">", ">="]), other.sql),
            ],
        };
        if !is_timed {
            // With a bound missing, at most one side can expire.
            return Some(Pairing::untimed("time bound", right, dice.some(&on, 1..=2)));
        }
        Some(Pairing { kind: "interval", right, on, times: [vec![own], vec![other]] })
    }

    /// A column of each side, of the same type.
    fn alike(&self, scope: &[Column], others: &[Column]) -> Option<(Column, Column)> {
        let own = self.dice.any(exact(scope).filter(|own| of_type(others, own.ty).next().is_some()))?;
        let other = self.dice.any(of_type(others, own.ty))?;
        let [own, other] = untimed(&[own, other]).try_into().ok()?;
        Some((own, other))
    }

    /// Whether few enough pairs pass `on`. It leaves SQLite an index to find them with.
    fn is_affordable(&self, left: &Rel, right: &Rel, on: &[String], indexed: &[Column]) -> bool {
        if on.is_empty() || left.len * right.len < self.budget {
            return left.len * right.len < self.budget;
        }
        let (index, columns) = (self.fresh_name("i"), list(indexed).replace("b.", ""));
        self.oracle.execute(&format!("CREATE INDEX {index} ON {} ({columns})", right.name));
        let (pairs, on) = (format!("{} AS a CROSS JOIN {} AS b", left.name, right.name), on.join(" AND "));
        self.oracle.count(&format!("SELECT 1 FROM {pairs} WHERE {on} LIMIT {}", self.budget)) < self.budget
    }
}
