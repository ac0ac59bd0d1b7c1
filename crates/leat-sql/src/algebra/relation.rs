//! A relation, and what is known about its columns.

use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{ExprSchema, Result};
use datafusion_expr::{Expr, ExprSchemable};
use leat_engine::graph::{Aggregate, Over, Rank, Unnest};
use sqlparser::tokenizer::Span;

use super::{Builtin, Join, Window, expr};
use crate::catalog::Table;
use crate::error::invalid;

/// A shared relation.
pub(crate) type Rel = Rc<Relation>;

pub(crate) struct Relation {
    /// Greater than the ids of its inputs.
    pub id: usize,
    pub op: Op,
    pub inputs: Vec<Rel>,
    pub columns: Vec<Column>,
    pub append_only: bool,
    /// Whether all its sources end.
    pub bounded: bool,
    /// Whether it reads columns of an enclosing query.
    pub correlated: bool,
    pub depth: usize,
}

/// How a relation comes from its inputs. The graph's operators are used with all of the input's columns.
#[derive(Clone, PartialEq)]
pub(crate) enum Op {
    /// The columns of [`Table::scanned`].
    Scan(Rc<Table>),
    /// The same for one look-up, which the number tells from others.
    Side(Rc<Table>, usize),
    /// The Rust stream of this name.
    Stream(String),
    Values(Vec<Vec<Expr>>),
    /// Conditions that must all hold. Each guards those after it.
    Filter(Vec<Expr>),
    Project(Vec<Expr>),
    /// Appends the end of each window that a row is in and, for sessions, the start.
    Window(Window),
    Unnest(Unnest),
    Union,
    /// The rows that are live at the end of input.
    Consolidate,
    Aggregate(Aggregate),
    Over(Over),
    /// Appends the rank.
    Rank(Rank, At),
    Join(Box<Join>),
}

/// A place in the script. It is no part of a relation's identity.
#[derive(Clone, Copy)]
pub(crate) struct At(pub Span);

impl PartialEq for At {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    field: FieldRef,
    /// Its value, in terms of table columns and the results of stateful operators.
    origin: Rc<Expr>,
    pub role: Role,
    /// Its watermark. In batch mode there are none.
    pub time: Option<Time>,
}

/// What a timestamp stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Plain,
    EventTime,
    /// Processing time, whose order is that of arrival.
    Arrival,
    /// A point of the row's window, at most this many milliseconds before its end.
    Window(i64),
}

/// See [`leat_engine::graph::TimeColumn`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Time {
    pub clock: Clock,
    pub lead: i64,
}

/// What moves a watermark. A stream in the graph has one clock, so a relation that is used with both runs twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Clock {
    Event,
    Processing,
}

impl Op {
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Filter(exprs) | Self::Project(exprs) => exprs.iter().collect(),
            Self::Values(rows) => rows.iter().flatten().collect(),
            Self::Join(join) => join.on.iter().collect(),
            _ => vec![],
        }
    }
}

impl Relation {
    pub(super) fn new(op: Op, inputs: Vec<Rel>, mut columns: Vec<Column>, append_only: bool) -> Self {
        if !append_only {
            columns.iter_mut().for_each(Column::forget_time);
        }
        Self {
            id: 0,
            bounded: inputs.iter().all(|input| input.bounded),
            correlated: inputs.iter().any(|input| input.correlated)
                || op.expressions().into_iter().any(expr::is_correlated),
            depth: 1 + inputs.iter().map(|input| input.depth).max().unwrap_or(0),
            op,
            inputs,
            columns,
            append_only,
        }
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn clock(&self, column: usize) -> Option<Clock> {
        self.columns[column].time.map(|time| time.clock)
    }

    pub fn type_of(&self, value: &Expr) -> Result<DataType> {
        value.get_type(&Positions(&self.columns))
    }

    /// The column that an expression over this relation makes.
    pub fn derive(&self, value: &Expr) -> Result<Column> {
        Column::derive(&self.columns, value)
    }

    /// The window column among `keys` that tells soonest that their group is complete.
    pub(super) fn window_key(&self, keys: &[usize]) -> Option<usize> {
        let windows = keys.iter().filter_map(|&key| match self.columns[key].role {
            Role::Window(before_end) => Some((self.columns[key].time.is_none(), before_end, key)),
            _ => None,
        });
        windows.min().map(|(.., key)| key)
    }

    /// The columns, as they leave an operator that emits rows when the watermark passes `judged`.
    pub(super) fn closed_by(&self, judged: usize) -> Vec<Column> {
        let mut columns = self.columns.clone();
        for (index, column) in columns.iter_mut().enumerate() {
            let lead = match (self.columns[judged].role, column.role) {
                _ if index == judged => Some(0),
                // Only a window's end and last millisecond are at an exact distance from its end.
                (Role::Window(judged), Role::Window(before_end)) => Some(judged.min(1) - before_end),
                _ => None,
            };
            column.time = column.time.zip(lead).map(|(time, lead)| Time { lead, ..time });
            if column.role == Role::Arrival && index != judged {
                column.role = Role::Plain;
            }
        }
        columns
    }

    /// Refuses expressions whose value for a retraction would differ from that for its row.
    pub(super) fn check_repeatable(&self, exprs: &[Expr]) -> Result<()> {
        if self.append_only { Ok(()) } else { expr::check_repeatable(exprs) }
    }
}

impl Column {
    pub(super) fn named(name: String, data_type: DataType) -> Self {
        let field = Arc::new(Field::new("", data_type, true));
        Self { field, origin: Rc::new(expr::named(expr::shorten(name))), role: Role::Plain, time: None }
    }

    pub(super) fn of_table(table: &str, field: &Field) -> Self {
        Self::named(format!("{table}.{}", field.name()), field.data_type().clone())
    }

    pub fn derive(input: &[Self], value: &Expr) -> Result<Self> {
        if let Some(index) = expr::as_column(value) {
            return Ok(input[index].clone());
        }
        let origin = expr::substitute(value, |index| Expr::clone(&input[index].origin));
        let origin = if expr::is_large(&origin) { expr::named(expr::shorten(expr::text(&origin))) } else { origin };
        let field = Arc::new(Field::new("", value.get_type(&Positions(input))?, true));
        let (role, time) = timing(input, value);
        Ok(Self { field, origin: Rc::new(origin), role, time })
    }

    pub fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    /// What it holds, whatever names the query gave it on the way.
    pub fn label(&self) -> String {
        expr::shorten(expr::text(&self.origin))
    }

    pub(super) fn forget_time(&mut self) {
        (self.role, self.time) = (Role::Plain, None);
    }

    /// Makes this the column of a union with `other`.
    pub(super) fn unite(&mut self, other: &Self) {
        if self.origin != other.origin {
            self.origin = Rc::new(expr::named(expr::shorten(format!("{}|{}", self.label(), other.label()))));
        }
        if self.role != other.role {
            self.role = Role::Plain;
        }
        let both = self.time.zip(other.time).filter(|(own, other)| own.clock == other.clock);
        self.time = both.map(|(own, other)| Time { lead: own.lead.min(other.lead), ..own });
    }
}

/// The role and watermark of an expression. Only the planner's own arithmetic on windows keeps them.
fn timing(input: &[Column], value: &Expr) -> (Role, Option<Time>) {
    let (time, earlier_by) = match Builtin::of(value) {
        Some((Builtin::WindowStart(grid), [end])) => (end, grid.size()),
        Some((Builtin::Shift(by), [time])) => (time, -by),
        _ if expr::is_clock(value) => return (Role::Arrival, None),
        _ => return expr::as_column(value).map_or((Role::Plain, None), |index| (input[index].role, input[index].time)),
    };
    let (role, time) = timing(input, time);
    let role = if let Role::Window(before_end) = role { Role::Window(before_end + earlier_by) } else { role };
    (role, time.map(|time| Time { lead: time.lead - earlier_by, ..time }))
}

/// Tells DataFusion the types of columns that are named by position.
#[derive(Debug)]
struct Positions<'a>(&'a [Column]);

impl ExprSchema for Positions<'_> {
    fn field_from_column(&self, column: &datafusion_common::Column) -> Result<&FieldRef> {
        let found = column.name.parse().ok().and_then(|index: usize| self.0.get(index));
        found.map(|column| &column.field).ok_or_else(|| invalid(format!("there is no column at position {column}")))
    }
}
