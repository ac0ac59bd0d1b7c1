//! Relational algebra over streams, between DataFusion's plans and the job graph.
//!
//! A relation is built from its inputs up. Each constructor moves filters as far down as is safe,
//! chooses how its operator emits, and works out what is known about the result. Equal relations
//! are one relation, so that they run once. Expressions name columns by position.

mod aggregate;
mod bounds;
mod builtin;
pub(crate) mod expr;
mod filter;
mod join;
mod local_windows;
mod look_up;
mod order;
mod relation;
mod stream;
mod subquery;
mod upsert;
mod view;
mod window;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::{Expr, ExprSchemable};
use leat_engine::graph::Unnest;

pub(crate) use aggregate::{Aggregation, call_text};
pub(crate) use bounds::Shifted;
pub(crate) use builtin::Builtin;
pub(crate) use join::Join;
pub(crate) use look_up::LookUp;
pub(crate) use order::{ranked, ranking_text};
pub(crate) use relation::{At, Clock, Column, Op, Rel, Relation, Role, Time};
pub(crate) use window::{Window, WindowKind, millis, span_text};

use crate::catalog::Table;
use crate::error::invalid;
use crate::scalar::{Scalars, type_name};
use expr::{column, columns};

/// The longest chain of operators. Lowering recurses along it.
const MAX_DEPTH: usize = 4000;

/// Views can double the columns, or the fields of a row, at each step.
const MAX_FIELDS: usize = 10_000;

/// Builds the relations of one script.
pub(crate) struct Algebra<'a> {
    pub scalars: &'a Scalars,
    /// Whether only final results are emitted.
    pub batch: bool,
    /// The relations so far, by the ids of their inputs.
    built: RefCell<HashMap<Vec<usize>, Vec<Rel>>>,
    count: Cell<usize>,
}

impl<'a> Algebra<'a> {
    pub fn new(scalars: &'a Scalars, batch: bool) -> Self {
        Self { scalars, batch, built: RefCell::default(), count: Cell::new(0) }
    }

    /// The declared columns of a table. In batch mode a changelog gives only its final rows.
    pub fn scan(&self, table: &Rc<Table>) -> Result<Rel> {
        let source = table.reading(&[])?.source;
        let append_only = !source.is_changelog();
        let mut columns: Vec<_> = table.scanned.iter().map(|field| Column::of_table(table.name(), field)).collect();
        let clocks = [(Some(table.stamp()), Clock::Processing), (table.event_time_column(), Clock::Event)];
        for (index, clock) in clocks {
            let Some(index) = index.filter(|_| append_only) else { continue };
            columns[index].role = if clock == Clock::Event { Role::EventTime } else { Role::Arrival };
            columns[index].time = (!self.batch).then_some(Time { clock, lead: 0 });
        }
        let mut scan = Relation::new(Op::Scan(table.clone()), vec![], columns, append_only);
        scan.bounded = source.poll_interval().is_none();
        let mut scan = self.add(scan)?;
        if table.connector.is_upsert() {
            scan = self.changes_of(&scan, &table.connector.primary_key)?;
        }
        if self.batch {
            scan = self.consolidate(&scan)?;
        }
        self.project(&scan, table.columns.iter().map(|(_, value)| value.clone()).collect())
    }

    /// Constant rows.
    pub fn values(&self, rows: Vec<Vec<Expr>>) -> Result<Rel> {
        let first = rows.first().into_iter().flatten().enumerate();
        let types = first.map(|(index, value)| Ok((index, value.get_type(&DFSchema::empty())?)));
        let columns =
            types.map(|typed: Result<_>| typed.map(|(at, ty)| Column::named(format!("values.{}", at + 1), ty)));
        let columns = columns.collect::<Result<_>>()?;
        self.add(Relation::new(Op::Values(rows), vec![], columns, true))
    }

    /// One column for each expression.
    pub fn project(&self, input: &Rel, exprs: Vec<Expr>) -> Result<Rel> {
        if exprs == columns(0..input.width()) {
            return Ok(input.clone());
        }
        if exprs.iter().any(expr::reads_clock)
            && let Some(stamped) = self.stamped(input)?
        {
            let stamp = column(stamped.width() - 1);
            return self.project(&stamped, exprs.iter().map(|value| expr::replace_clock(value, &stamp)).collect());
        }
        input.check_repeatable(&exprs)?;
        let columns = exprs.iter().map(|value| input.derive(value)).collect::<Result<_>>()?;
        self.add(Relation::new(Op::Project(exprs), vec![input.clone()], columns, input.append_only))
    }

    /// `input` with the time of reading as a last column, if its rows come straight from one table.
    fn stamped(&self, input: &Rel) -> Result<Option<Rel>> {
        let view = input.view();
        let Op::Scan(table) = &view.base.op else { return Ok(None) };
        let filtered = self.filter_here(&view.base, view.filter)?;
        self.project(&filtered, [view.columns, vec![column(table.stamp())]].concat()).map(Some)
    }

    /// `input` with those of `exprs` appended that are not its columns, and the position of each.
    fn operands(&self, input: &Rel, exprs: &[Expr]) -> Result<(Rel, Vec<usize>)> {
        let mut all = columns(0..input.width());
        let positions = exprs.iter().map(|operand| expr::position_or_push(&mut all, operand)).collect();
        Ok((self.project(input, all)?, positions))
    }

    /// The rows of all inputs, which have the same types.
    pub fn union(&self, inputs: Vec<Rel>) -> Result<Rel> {
        let mut columns = inputs[0].columns.clone();
        for input in &inputs[1..] {
            columns.iter_mut().zip(&input.columns).for_each(|(column, other)| column.unite(other));
        }
        let append_only = inputs.iter().all(|input| input.append_only);
        self.add(Relation::new(Op::Union, inputs, columns, append_only))
    }

    /// Repeats each row for every element of an array or entry of a map. Appends the element, or
    /// its fields, and then its position if `numbered`.
    pub fn unnest(&self, input: &Rel, collection: Expr, keeps_empty: bool, numbered: bool) -> Result<Rel> {
        let width = input.width();
        let collection_type = input.type_of(&collection)?;
        let element = element_type(&collection_type)?;
        let list = match collection_type {
            DataType::Map(..) => Builtin::Entries.call(vec![collection], DataType::new_list(element.clone(), true)),
            _ => collection,
        };
        let input = self.project(input, [columns(0..width), vec![list]].concat())?;
        let mut unnested = input.columns.clone();
        unnested[width] = Column::named(format!("UNNEST({})", unnested[width].label()), element.clone());
        unnested.extend(numbered.then(|| Column::named("ordinality".into(), DataType::Int32)));
        let op = Op::Unnest(Unnest { column: width, keeps_empty, numbered });
        let unnested = self.add(Relation::new(op, vec![input.clone()], unnested, input.append_only))?;
        let DataType::Struct(fields) = element else { return Ok(unnested) };
        let fields = fields.iter().enumerate();
        let fields = fields.map(|(at, field)| Builtin::Field(at).call(vec![column(width)], field.data_type().clone()));
        self.project(&unnested, [columns(0..width), fields.collect(), columns(width + 1..unnested.width())].concat())
    }

    /// An append-only form of `input`, for `what`, which cannot take retractions.
    fn settled(&self, input: &Rel, what: &str) -> Result<Rel> {
        if !input.append_only && !input.bounded {
            return Err(invalid(format!("{what} needs an input that is append-only or bounded, and this one updates")));
        }
        self.consolidate(input)
    }

    fn consolidate(&self, input: &Rel) -> Result<Rel> {
        if input.append_only {
            return Ok(input.clone());
        }
        self.add(Relation::new(Op::Consolidate, vec![input.clone()], input.columns.clone(), true))
    }

    /// An expression over `input`, converted as for a column of type `to`.
    pub fn assign(&self, input: &Rel, value: Expr, to: &DataType) -> Result<Expr> {
        self.scalars.assign(value, &expr::positional(input.columns.iter().map(Column::data_type))?, to)
    }

    /// The value of an expression that reads no column.
    pub fn evaluate(&self, constant: &Expr) -> Result<ScalarValue> {
        if let Expr::Literal(value, _) = constant {
            return Ok(value.clone());
        }
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &options)?;
        let array = self.scalars.compile(constant, &DFSchema::empty())?.evaluate(&row).map_err(invalid)?;
        ScalarValue::try_from_array(&array, 0)
    }

    fn add(&self, mut relation: Relation) -> Result<Rel> {
        if relation.depth > MAX_DEPTH {
            return Err(invalid("the query is nested too deeply"));
        }
        check_width(relation.columns.iter().map(Column::data_type))?;
        let mut built = self.built.borrow_mut();
        let siblings = built.entry(relation.inputs.iter().map(|input| input.id).collect()).or_default();
        // Two calls of RAND() that are spelled alike are still two calls.
        let shareable = !relation.op.expressions().into_iter().any(expr::is_volatile);
        if let Some(same) = siblings.iter().find(|sibling| shareable && sibling.op == relation.op) {
            return Ok(same.clone());
        }
        relation.id = self.count.replace(self.count.get() + 1);
        let relation = Rc::new(relation);
        siblings.push(relation.clone());
        Ok(relation)
    }
}

/// Refuses too many columns, counting the parts of nested types too.
pub(crate) fn check_width<'a>(columns: impl Iterator<Item = &'a DataType>) -> Result<()> {
    let mut pending: Vec<_> = columns.collect();
    for _ in 0..=MAX_FIELDS {
        match pending.pop() {
            None => return Ok(()),
            Some(DataType::Struct(fields)) => pending.extend(fields.iter().map(|field| field.data_type())),
            Some(DataType::List(part) | DataType::Map(part, _)) => pending.push(part.data_type()),
            Some(_) => {}
        }
    }
    Err(invalid(format!("a query can have at most {MAX_FIELDS} columns and fields")))
}

/// What `UNNEST` makes rows of. A map's entry is a row of its key and value.
pub(crate) fn element_type(collection: &DataType) -> Result<DataType> {
    match collection {
        DataType::List(element) | DataType::Map(element, _) => Ok(element.data_type().clone()),
        other => Err(invalid(format!("UNNEST takes an ARRAY or a MAP, not {}", type_name(other)))),
    }
}
