//! Builds a query step by step. SQLite runs each step as it is made, so the generator can drop one
//! that is too large or empty, and can ask whether an order has ties.

mod aggregate;
mod expression;
mod join;
mod order;
mod plain;
mod window;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use leat_core::BATCH_ROWS;

use crate::dice::Dice;
use crate::oracle::Oracle;
use crate::table::{Format, Table};
use crate::types::Type;
use window::Windows;

pub type Rel = Rc<Relation>;

/// A table, or one step of a query.
pub struct Relation {
    pub name: String,
    /// A table's `sql` is empty.
    pub step: Step,
    pub len: usize,
    /// Whether it is a table whose rows arrive in the order of `id`.
    arrives_in_order: bool,
}

#[derive(Default)]
pub struct Step {
    /// What its SQL does not show at a glance.
    pub kind: &'static str,
    pub sql: String,
    pub columns: Vec<Column>,
    pub inputs: Vec<Rel>,
    /// Whether leat must never retract a row of it, even in streaming mode.
    pub append_only: bool,
    pub is_sorted: bool,
}

/// A column, or an expression.
#[derive(Clone)]
pub struct Column {
    pub sql: String,
    pub ty: Type,
    role: Role,
}

/// What leat must know about a time column. All but `Plain` have a watermark.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    Event,
    Start(Windows),
    End(Windows),
    WindowTime,
}

pub struct Generator<'a> {
    dice: &'a Dice,
    oracle: &'a Oracle,
    /// Whether the input ends. If not, what would have to wait for its end is refused.
    bounded: bool,
    /// A time near that of the first rows.
    origin: i64,
    /// The most rows that a step may make, and the most pairs that it may look at.
    budget: usize,
    tables: Vec<Rel>,
    made: RefCell<Vec<Rel>>,
    names: Cell<usize>,
}

/// Tries to make a step over an input. The number is the depth that any other input may have.
type Shape<'a> = fn(&Generator<'a>, &Rel, usize) -> Option<Step>;

impl<'a> Generator<'a> {
    const SHAPES: [(usize, Shape<'a>); 12] = [
        (2, Self::calculate),
        (3, Self::set_operation),
        (1, Self::distinct),
        (1, Self::unnest),
        (6, Self::aggregate),
        (2, Self::assign_windows),
        (6, Self::aggregate_windows),
        (9, Self::join),
        (7, Self::subquery),
        (5, Self::top),
        (4, Self::over),
        (1, Self::sort),
    ];

    /// The first table must be append-only.
    pub fn new(dice: &'a Dice, oracle: &'a Oracle, tables: &[Table], bounded: bool, origin: i64) -> Self {
        let budget = 2000 + 2 * tables.iter().map(|table| table.rows.len()).max().unwrap_or(0);
        let tables = tables.iter().map(|table| Rc::new(Relation::scan(table))).collect();
        Self { dice, oracle, bounded, origin, budget, tables, made: RefCell::default(), names: Cell::new(0) }
    }

    /// A relation at most `depth` steps from the tables which, if `timed`, has a time to make windows of.
    pub fn relation(&self, depth: usize, timed: bool) -> Rel {
        if depth == 0 {
            return self.dice.any(self.tables.iter().filter(|table| !timed || table.step.is_timed())).unwrap();
        }
        let input = self.relation(depth - 1, timed || self.dice.percent(45));
        let shapes: Vec<_> = Self::SHAPES.iter().flat_map(|&(weight, shape)| vec![shape; weight]).collect();
        let attempt = |_| {
            let step = self.dice.pick(&shapes)(self, &input, depth - 1)?;
            if timed && !step.is_timed() { None } else { self.add(step) }
        };
        (0..30).find_map(attempt).unwrap_or(input)
    }

    /// A step over a table of more than a batch. Successive turns go through the shapes that keep state.
    pub fn in_turn(&self, turn: usize) -> Option<Rel> {
        let shapes: [Shape<'a>; 8] = [
            Self::aggregate,
            Self::sort,
            Self::aggregate_windows,
            Self::join,
            Self::top,
            Self::over,
            Self::aggregate_windows,
            Self::subquery,
        ];
        let inputs = || self.tables.iter().filter(|table| table.len > BATCH_ROWS);
        (0..30).find_map(|_| self.add(shapes[turn % shapes.len()](self, &self.dice.any(inputs())?, 0)?))
    }

    /// A second input, which is at times shared with another step.
    fn other(&self, depth: usize, timed: bool) -> Rel {
        let shared = self.dice.any(self.made.borrow().iter().filter(|made| !timed || made.step.is_timed()));
        shared
            .filter(|_| self.dice.percent(30))
            .unwrap_or_else(|| self.relation(self.dice.count(0..=depth.min(1)), timed))
    }

    fn add(&self, mut step: Step) -> Option<Rel> {
        let name = self.fresh_name("r");
        self.oracle.execute(&format!("CREATE TABLE {name} AS SELECT * FROM ({}) LIMIT {}", step.sql, self.budget));
        let len = self.oracle.count(&format!("SELECT 1 FROM {name}"));
        let loses_all = len == 0 && step.inputs.iter().all(|input| input.len > 0);
        if len == self.budget || loses_all && self.dice.percent(90) {
            return None;
        }
        for (index, column) in step.columns.iter_mut().enumerate() {
            column.sql = format!("c{index}");
        }
        let relation = Rc::new(Relation { name, step, len, arrives_in_order: false });
        self.made.borrow_mut().push(relation.clone());
        Some(relation)
    }

    fn fresh_name(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.names.replace(self.names.get() + 1))
    }

    /// Some of the columns, mostly with those that have watermarks.
    fn subset(&self, scope: &[Column]) -> Vec<Column> {
        let (keeps_times, chance) =
            (self.dice.percent(85), self.dice.pick(&[30, 60, 100]).min(800 / scope.len() as i64));
        let is_kept = |column: &&Column| column.role != Role::Plain && keeps_times || self.dice.percent(chance);
        let kept: Vec<_> = scope.iter().filter(is_kept).cloned().collect();
        if kept.is_empty() { vec![self.dice.pick(scope)] } else { kept }
    }
}

impl Relation {
    fn scan(table: &Table) -> Self {
        let append_only = table.format != Format::Changelog;
        let column = |(name, ty): (&str, Type)| {
            Column::new(name, ty).with(if name == "ts" && append_only { Role::Event } else { Role::Plain })
        };
        let step = Step { columns: table.columns().map(column).collect(), append_only, ..Step::default() };
        Self {
            name: table.name.clone(),
            step,
            len: table.rows.len(),
            arrives_in_order: append_only && table.files == 1,
        }
    }

    /// Its columns, as a query that calls it `alias` names them.
    fn scope(&self, alias: &str) -> Vec<Column> {
        self.step
            .columns
            .iter()
            .map(|column| Column { sql: format!("{alias}.{}", column.sql), ..column.clone() })
            .collect()
    }
}

impl Step {
    /// `SELECT columns rest`.
    fn select(kind: &'static str, columns: Vec<Column>, rest: &str, inputs: &[&Rel], append_only: bool) -> Self {
        let sql = format!("SELECT {} {rest}", select_list(&columns));
        let columns = if append_only { columns } else { untimed(&columns) };
        Self { kind, sql, columns, inputs: inputs.iter().copied().cloned().collect(), append_only, is_sorted: false }
    }

    fn is_timed(&self) -> bool {
        self.columns.iter().any(Column::is_event_time)
    }
}

/// The relations and all that they read, each after its inputs.
pub fn ancestry(relations: &[Rel]) -> Vec<Rel> {
    let mut all: Vec<Rel> = Vec::new();
    for relation in relations.iter().flat_map(|last| [ancestry(&last.step.inputs), vec![last.clone()]].concat()) {
        if !all.iter().any(|known| known.name == relation.name) {
            all.push(relation);
        }
    }
    all
}

impl Column {
    fn new(sql: impl Into<String>, ty: Type) -> Self {
        Self { sql: sql.into(), ty, role: Role::Plain }
    }

    fn with(self, role: Role) -> Self {
        Self { role, ..self }
    }

    fn is_event_time(&self) -> bool {
        matches!(self.role, Role::Event | Role::WindowTime)
    }

    fn is_of_window(&self) -> bool {
        matches!(self.role, Role::Start(_) | Role::End(_) | Role::WindowTime)
    }
}

fn exact(scope: &[Column]) -> impl Iterator<Item = &Column> {
    scope.iter().filter(|column| column.ty.is_exact())
}

fn of_type(scope: &[Column], ty: Type) -> impl Iterator<Item = &Column> {
    scope.iter().filter(move |column| column.ty == ty)
}

/// The columns, of which only those that pass `keeps_role` still have a watermark.
fn timed_if(columns: &[Column], keeps_role: impl Fn(&Column) -> bool) -> Vec<Column> {
    columns
        .iter()
        .map(|column| column.clone().with(if keeps_role(column) { column.role } else { Role::Plain }))
        .collect()
}

fn untimed(columns: &[Column]) -> Vec<Column> {
    timed_if(columns, |_| false)
}

fn list(columns: &[Column]) -> String {
    columns.iter().map(|column| column.sql.as_str()).collect::<Vec<_>>().join(", ")
}

/// `keyword columns`, or nothing if there are none.
fn clause(keyword: &str, columns: &[Column]) -> String {
    if columns.is_empty() { String::new() } else { format!("{keyword} {}", list(columns)) }
}

fn select_list(columns: &[Column]) -> String {
    let named = columns.iter().enumerate().map(|(index, column)| format!("{} AS c{index}", column.sql));
    named.collect::<Vec<_>>().join(", ")
}
