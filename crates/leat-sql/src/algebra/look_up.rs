//! Joins with a side input: `JOIN t FOR SYSTEM_TIME AS OF …`.

use std::collections::BTreeSet;
use std::rc::Rc;

use arrow::datatypes::DataType;
use datafusion_common::Result;
use datafusion_expr::Expr;
use leat_engine::graph::JoinKind;

use super::bounds::Bounds;
use super::expr::{self, column, columns};
use super::join::{Key, Sides};
use super::{Algebra, Clock, Column, Join, Op, Rel, Relation, Role};
use crate::catalog::Table;
use crate::error::invalid;

/// Which of a side input's rows a look-up finds.
#[derive(Clone, PartialEq)]
pub(crate) enum LookUp {
    /// The present ones. With a primary key, a row replaces that with the same keys and these columns.
    Latest { replaces_by: Option<Vec<usize>> },
    /// The version that was valid at the time in the join's bounds.
    AsOf,
}

impl Algebra<'_> {
    /// Emits the stream's columns and then the table's. `on` is over both, and `time` over the stream.
    pub fn look_up(&self, kind: JoinKind, stream: &Rel, table: &Rc<Table>, on: Vec<Expr>, time: Expr) -> Result<Rel> {
        let (width, name) = (stream.width(), table.name());
        if expr::used([&time]).range(width..).next().is_some()
            || !matches!(stream.type_of(&time)?, DataType::Timestamp(..))
        {
            return Err(invalid("FOR SYSTEM_TIME AS OF takes a timestamp of the join's left side"));
        }
        let is_latest = expr::is_volatile(&time) || stream.derive(&time)?.role == Role::Arrival;
        let mut stream = self.settled(stream, "FOR SYSTEM_TIME AS OF")?;
        let (declared, side) = (table.columns.len(), self.side(table)?);
        let (keys, residual) = choose_keys(&stream, &side, table, &on, is_latest)?;
        let (mut bounds, mut own_columns) = (<[Bounds; 2]>::default(), stream.columns.clone());
        let look_up = if is_latest {
            let is_key = |place: &usize| {
                keys.iter().any(|key| stored(table, &key.values[1]) == column(table.connector.primary_key[*place]))
            };
            let rest =
                (0..table.connector.primary_key.len()).filter(|place| !is_key(place)).map(|place| declared + place);
            LookUp::Latest { replaces_by: (!table.connector.primary_key.is_empty()).then(|| rest.collect()) }
        } else if table.event_time.is_none() {
            return Err(invalid(format!(
                "`{name}` needs a WATERMARK to have versions; AS OF a PROCTIME() column finds its latest rows"
            )));
        } else {
            let places;
            (stream, places) = self.operands(&stream, &[time])?;
            own_columns = stream.closed_by(places[0]);
            (bounds[0].time, bounds[0].clock) = (Some(column(places[0])), stream.clock(places[0]));
            (bounds[1].time, bounds[1].clock) = (Some(column(side.width() - 1)), (!self.batch).then_some(Clock::Event));
            LookUp::AsOf
        };
        // The time may have added a column to the stream.
        let (own, shift) = (stream.width(), stream.width() - width);
        let moved = |parts: Vec<Expr>| {
            parts
                .iter()
                .map(|part| expr::substitute(part, |at| column(if at < width { at } else { at + shift })))
                .collect()
        };
        let join = Join { kind, on: moved(on), keys, residual: moved(residual), bounds, look_up: Some(look_up) };
        own_columns.extend(side.columns.iter().cloned());
        let mut joined = Relation::new(Op::Join(Box::new(join)), vec![stream.clone(), side], own_columns, true);
        joined.bounded = stream.bounded;
        self.project(&self.add(joined)?, columns((0..width).chain(own..own + declared)))
    }

    /// A reading of the table that nothing else shares: its declared columns, its primary key, and its event time.
    fn side(&self, table: &Rc<Table>) -> Result<Rel> {
        let scanned = table.scanned.iter().map(|field| Column::of_table(table.name(), field)).collect();
        let append_only = !table.reading(&[])?.source.is_changelog();
        let scan = self.add(Relation::new(Op::Side(table.clone(), self.count.get()), vec![], scanned, append_only))?;
        let hidden = table.connector.primary_key.iter().copied().chain(table.event_time_column()).map(column);
        self.project(&scan, table.columns.iter().map(|(_, value)| value.clone()).chain(hidden).collect())
    }
}

/// An expression over a table's declared columns, in terms of its stored ones.
fn stored(table: &Table, value: &Expr) -> Expr {
    expr::substitute(value, |index| table.columns[index].1.clone())
}

/// The equalities to look rows up by, and the rest of `on`. Where rows replace each other, a
/// replacement must have the keys of the row that it replaces, so they can only depend on the primary key.
fn choose_keys(stream: &Rel, side: &Rel, table: &Table, on: &[Expr], is_latest: bool) -> Result<(Vec<Key>, Vec<Expr>)> {
    let (name, primary) = (table.name(), table.connector.primary_key.iter().copied().collect::<BTreeSet<_>>());
    let mut parts = Vec::new();
    for part in on {
        let key = Sides(stream.width()).key(part);
        let has_one_type = key.as_ref().map(|key| {
            Ok::<_, datafusion_common::DataFusionError>(
                stream.type_of(&key.values[0])? == side.type_of(&key.values[1])?,
            )
        });
        parts.push((part, key.filter(|_| matches!(has_one_type, Some(Ok(true))))));
    }
    let whole_column = |key: &Key| match &key.values[1] {
        Expr::Cast(cast)
            if cast.field.data_type().is_integer() && side.type_of(&cast.expr).is_ok_and(|from| from.is_integer()) =>
        {
            expr::as_column(&stored(table, &cast.expr))
        }
        value => expr::as_column(&stored(table, value)),
    };
    let follows_primary = |key: &Key| match is_latest {
        true => expr::used([&stored(table, &key.values[1])]).is_subset(&primary),
        false => whole_column(key).is_some_and(|index| primary.contains(&index)),
    };
    let keys = || parts.iter().filter_map(|(_, key)| key.as_ref());
    let covered: BTreeSet<_> = keys().filter(|key| follows_primary(key)).filter_map(whole_column).collect();
    if !is_latest && (primary.is_empty() || covered != primary) {
        return Err(invalid(format!(
            "a join with the versions of `{name}` needs an equality with each column of its PRIMARY KEY"
        )));
    }
    // A changelog retracts a row under its old keys, so any will do for it.
    let retracts_rows = !side.append_only && !table.connector.is_upsert();
    let takes_any = primary.is_empty() || (retracts_rows && !keys().any(follows_primary));
    let (chosen, rest): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|(_, key)| key.as_ref().is_some_and(|key| takes_any || follows_primary(key)));
    if chosen.is_empty() {
        let what = if takes_any { "a column" } else { "a column of the PRIMARY KEY" };
        return Err(invalid(format!("FOR SYSTEM_TIME AS OF needs an equality with {what} of `{name}`")));
    }
    Ok((
        chosen.into_iter().filter_map(|(_, key)| key).collect(),
        rest.into_iter().map(|(part, _)| part.clone()).collect(),
    ))
}
