//! Top-N, deduplication, `OVER` and `ORDER BY`.
//!
//! Which of two tied rows comes first is open, so where that matters a step shows only the columns
//! in which tied rows agree.

use leat_core::BATCH_ROWS;

use super::aggregate::{FEW_ROWS, Site};
use super::{Column, Generator, Rel, Step, clause, exact, list, timed_if, untimed};
use crate::dialect::{either, interval};
use crate::table::TICK;
use crate::types::Type;

struct Order {
    /// What follows `ORDER BY`.
    sql: String,
    columns: Vec<Column>,
}

impl Generator<'_> {
    pub(super) fn top(&self, input: &Rel, _: usize) -> Option<Step> {
        let (dice, scope) = (self.dice, input.scope("a"));
        let window = self.window_keys(&scope).filter(|_| dice.percent(75));
        let keys = self.keys(window.clone(), &scope);
        let time = dice.any(scope.iter().filter(|column| column.is_event_time()));
        let (kind, function, order, test) = match (dice.int(0..=9), time) {
            (0..=1, _) if input.arrives_in_order => {
                let order = Order::by_arrival(dice.pick(&["", "DESC"]));
                ("deduplication by arrival", "ROW_NUMBER", order, format!("<= {}", dice.pick(&[1, 1, 3])))
            }
            (0..=3, Some(time)) if window.is_none() => {
                let (kind, direction) =
                    dice.pick(&[("deduplication to the first", ""), ("deduplication to the last", "DESC")]);
                (kind, "ROW_NUMBER", self.order(Some((time, direction)), &scope, 0)?, "= 1".to_owned())
            }
            _ => {
                let (function, last) =
                    (dice.pick(&["ROW_NUMBER", "ROW_NUMBER", "RANK", "DENSE_RANK"]), self.limit(input));
                let test = dice.pick(&["<=", "<=", "<=", "=", "BETWEEN 2 AND"]);
                let test = if self.bounded && dice.percent(10) { "> 0".to_owned() } else { format!("{test} {last}") };
                (if window.is_some() { "window top-N" } else { "top-N" }, function, self.order(None, &scope, 1)?, test)
            }
        };
        let certain = if function == "ROW_NUMBER" { self.certain(input, &keys, &order) } else { scope };
        let is_first = kind == "deduplication to the first";
        let keeps_role = |column: &Column| match &window {
            Some(_) => column.is_of_window(),
            None => is_first && column.sql == order.columns[0].sql && !keys.iter().any(|key| key.sql == column.sql),
        };
        let mut columns = timed_if(&self.subset(&certain), keeps_role);
        columns.extend(dice.percent(50).then(|| Column::new("a.place", Type::Int)));
        let rank = format!("{function}() OVER ({} ORDER BY {})", clause("PARTITION BY", &keys), order.sql);
        let rest = format!("FROM (SELECT *, {rank} AS place FROM {} AS a) AS a WHERE a.place {test}", input.name);
        Some(Step::select(kind, columns, &rest, &[input], window.is_some() || is_first))
    }

    pub(super) fn over(&self, input: &Rel, _: usize) -> Option<Step> {
        let (dice, scope) = (self.dice, input.scope("a"));
        let time = dice
            .any(scope.iter().filter(|column| column.is_event_time()))
            .filter(|_| !self.bounded || dice.percent(75));
        if time.is_none() && !self.bounded {
            return None;
        }
        let (keys, by_rows) = (self.keys(None, &scope), dice.percent(55));
        let by_arrival = by_rows && input.arrives_in_order && dice.percent(20);
        let mut order = self.order(time.clone().map(|time| (time, "")), &scope, usize::from(time.is_none()))?;
        let first = order.columns[0].clone();
        let reach = match (by_rows, first.ty, dice.percent(55)) {
            (true, _, true) => dice.pick(&[0, 1, 2, 5, 40]).to_string(),
            (false, Type::Int | Type::Time, true) => {
                let direction = if time.is_some() { "" } else { self.direction() };
                order = Order { sql: format!("{} {direction}", first.sql), columns: vec![first.clone()] };
                if first.ty == Type::Int { dice.int(0..=4).to_string() } else { interval(TICK * dice.int(0..=20)) }
            }
            _ => "UNBOUNDED".to_owned(),
        };
        let order = if by_arrival { Order::by_arrival("") } else { order };
        let certain = if by_rows { self.certain(input, &keys, &order) } else { scope };
        let window = format!("{} ORDER BY {}", clause("PARTITION BY", &keys), order.sql);
        let units = if by_rows { "ROWS" } else { "RANGE" };
        let over = match time.is_none() && !by_rows && dice.percent(25) {
            true => format!(" OVER ({})", clause("PARTITION BY", &keys)),
            false => format!(" OVER ({window} {units} BETWEEN {reach} PRECEDING AND CURRENT ROW)"),
        };
        let site = Site { over: &over, order: by_rows.then_some(""), collects: input.len <= FEW_ROWS };
        let calls = match by_rows && dice.percent(20) {
            true => vec![self.neighbour(&certain, &window, self.bounded && !by_arrival && time.is_none())?],
            false => (0..dice.count(1..=3)).map(|_| self.call(&certain, site)).collect(),
        };
        let is_by_time = time.is_some() && !by_arrival && !first.is_of_window();
        let columns =
            [timed_if(&self.subset(&certain), |column| is_by_time && column.sql == first.sql), calls].concat();
        let kind = if reach == "UNBOUNDED" { "over all before" } else { "over a bounded frame" };
        Some(Step::select(kind, columns, &format!("FROM {} AS a", input.name), &[input], true))
    }

    pub(super) fn sort(&self, input: &Rel, _: usize) -> Option<Step> {
        let order = self.order(None, &input.scope("a"), 1)?;
        let columns = untimed(&self.subset(&self.certain(input, &[], &order)));
        // An offset shows whether a sort that is emitted in several batches keeps its count.
        let (dice, is_long) = (self.dice, input.len > BATCH_ROWS);
        let offset = dice.perhaps(if is_long { 90 } else { 30 }, || format!("OFFSET {}", dice.int(1..=9)));
        let is_limited = !self.bounded || !offset.is_empty() || dice.percent(40);
        let limit =
            if is_limited { format!("LIMIT {} {offset}", self.limit(input) + dice.count(0..=8)) } else { offset };
        let rest = format!("FROM {} AS a ORDER BY {} {limit}", input.name, order.sql);
        // Without a limit, a sort that another step reads does nothing.
        let append_only = self.bounded && (is_limited || input.step.append_only);
        Some(Step { is_sorted: self.bounded, ..Step::select("sort", columns, &rest, &[input], append_only) })
    }

    /// A call of `LAG` or `LEAD`.
    fn neighbour(&self, scope: &[Column], window: &str, may_lead: bool) -> Option<Column> {
        let (function, value) = (if may_lead && self.dice.percent(50) { "LEAD" } else { "LAG" }, self.value(scope)?);
        let default = self.dice.perhaps(30, || format!(", {}", self.dice.pick(&[value.sql.as_str(), "NULL"])));
        Some(Column::new(
            format!("{function}({}, {}{default}) OVER ({window})", value.sql, self.dice.int(1..=3)),
            value.ty,
        ))
    }

    fn limit(&self, input: &Rel) -> usize {
        match self.dice.int(0..=9) {
            3.. if input.len > BATCH_ROWS => self.dice.count(BATCH_ROWS..=input.len),
            0 | 1 => self.dice.count(1..=1 + input.len / 2),
            _ => self.dice.count(1..=4),
        }
    }

    /// `first`, if given, and then at least `least` other columns.
    fn order(&self, first: Option<(Column, &'static str)>, scope: &[Column], least: usize) -> Option<Order> {
        let others = exact(scope).filter(|column| first.as_ref().is_none_or(|(first, _)| first.sql != column.sql));
        let others = self.dice.some(others, least..=self.dice.pick(&[1, 2, 4]));
        let all: Vec<_> =
            first.into_iter().chain(others.into_iter().map(|column| (column, self.direction()))).collect();
        let sql =
            all.iter().map(|(column, direction)| format!("{} {direction}", column.sql)).collect::<Vec<_>>().join(", ");
        (!all.is_empty()).then(|| Order { sql, columns: all.into_iter().map(|(column, _)| column).collect() })
    }

    fn direction(&self) -> &'static str {
        self.dice.pick(&["", "ASC", "DESC", "DESC", "ASC NULLS LAST", "DESC NULLS FIRST"])
    }

    /// The columns in which the rows of a partition that tie in `order` agree.
    fn certain(&self, input: &Rel, keys: &[Column], order: &Order) -> Vec<Column> {
        let (scope, known) = (input.scope("a"), [keys, &order.columns].concat());
        let variety = |columns: &[Column]| {
            self.oracle.count(&format!("SELECT DISTINCT {} FROM {} AS a", list(columns), input.name))
        };
        if variety(&known) == variety(&[known.clone(), scope.clone()].concat()) {
            return scope;
        }
        scope.into_iter().filter(|column| known.iter().any(|known| known.sql == column.sql)).collect()
    }
}

impl Order {
    fn by_arrival(direction: &str) -> Self {
        Self { sql: format!("{} {direction}", either("a.pt", "a.id")), columns: vec![Column::new("a.id", Type::Int)] }
    }
}
