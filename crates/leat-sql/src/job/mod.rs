//! Runs through a script's statements, and gathers what they write into one job.

mod outputs;

use std::rc::Rc;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{Expr, lit};
use sqlparser::ast::{Ident, Query};
use sqlparser::tokenizer::Span;

use crate::algebra::expr::{self, column};
use crate::algebra::{Algebra, Builtin, Rel};
use crate::bind::{Binder, Bound, Named};
use crate::catalog::{Table, positions};
use crate::error::{Locate, cause, invalid, refuse};
use crate::infer::Inference;
use crate::lower::{Output, lower};
use crate::script::{self, Insert, Statement, TableDefinition};
use crate::settings::{Mode, Settings};
use crate::{Embedding, PathMask, Plan, PlanOptions, RustStream};

pub(crate) fn plan(script: &str, options: &PlanOptions) -> Result<Plan> {
    let statements = script::parse(script)?;
    let settings = Settings::of(&statements)?;
    settle(&statements, &settings, options, &[], |job, outputs| {
        let algebra = job.binder.algebra;
        let mut graph = lower(algebra, &outputs, settings.state_ttl.filter(|_| !algebra.batch))?;
        graph.parallelism = settings.parallelism;
        let mut written_tables: Vec<_> = job.targets.iter().map(|target| target.table.name().to_owned()).collect();
        let mut path_mask = path_mask(job);
        if let Some(name) = &settings.dead_letter_table {
            let (table, dead_letters) = job.dead_letters(name).at(name.span)?;
            graph.send_rejects_to(dead_letters);
            path_mask.merge(&table.options.path_mask);
            written_tables.push(name.value.clone());
        }
        let (inferred_tables, remarks) =
            (job.binder.inference.statements.clone(), job.binder.inference.remarks.clone());
        Ok(Plan {
            path_mask,
            graph,
            name: settings.name.clone(),
            written_tables,
            inferred_tables,
            remarks,
            commit_interval: settings.commit_interval,
        })
    })
}

pub(crate) fn plan_query(script: &str, options: &PlanOptions, embedding: &Embedding) -> Result<crate::Query> {
    let statements = script::parse(script)?;
    let mut settings = Settings::of(&statements)?;
    if settings.state_ttl.is_some() || settings.parallelism.is_some() || settings.commit_interval.is_some() {
        return Err(invalid("a query in a Rust job cannot set the job's state TTL, parallelism or commit interval"));
    }
    if settings.dead_letter_table.is_some() {
        return Err(invalid("a query in a Rust job cannot set the job's dead-letter table; use Flow::dead_letters"));
    }
    settings.scalars = settings.scalars.with_functions(&embedding.functions).map_err(invalid)?;
    if embedding.is_streaming {
        settings.mode = Mode::Streaming;
    }
    settle(&statements, &settings, options, &embedding.streams, |job, mut outputs| {
        let ([result], Some(_), algebra) = (&mut outputs[..], &job.result, job.binder.algebra) else {
            return Err(invalid("a script in a Rust job must have one query, and write no table"));
        };
        let is_time = |field: &Field| {
            field.name() == embedding.time_column && matches!(field.data_type(), DataType::Timestamp(..))
        };
        let column = result.fields.iter().position(is_time);
        let watermark = column.and_then(|column| result.rows.columns[column].time);
        result.clock = watermark.map(|time| time.clock);
        let time = column
            .filter(|_| algebra.batch || watermark.is_some())
            .map(|column| (column, watermark.map(|time| time.lead)));
        Ok(crate::Query {
            graph: lower(algebra, &outputs, None)?,
            time,
            is_batch: algebra.batch,
            path_mask: path_mask(job),
        })
    })
}

/// The mask for the paths of all the tables that a job's queries read or write.
fn path_mask(job: &Job) -> PathMask {
    let mut mask = PathMask::default();
    let read = job.binder.tables_read().map(|(table, _)| table).chain(job.binder.side_inputs());
    for table in read.chain(job.targets.iter().map(|target| &*target.table)) {
        mask.merge(&table.options.path_mask);
    }
    mask
}

/// Runs through the statements in the mode that their sources allow, and hands on what they write.
fn settle<T>(
    statements: &[Statement],
    settings: &Settings,
    options: &PlanOptions,
    streams: &[RustStream],
    finish: impl FnOnce(&Job, Vec<Output>) -> Result<T>,
) -> Result<T> {
    // Whether every source is bounded is known only once the queries are planned.
    let mut batch = !matches!(settings.mode, Mode::Streaming);
    loop {
        let algebra = Algebra::new(&settings.scalars, batch);
        let mut job = Job {
            options,
            binder: Binder::new(&algebra, Inference::new(statements, options.environment)),
            targets: vec![],
            result: None,
        };
        for stream in streams {
            let names = stream.rows.schema.fields().iter().map(|field| field.name().clone()).collect();
            job.binder.define(&Ident::new(&stream.name), Named::View(Bound { rows: algebra.stream(stream)?, names }));
        }
        let outcome = statements.iter().try_for_each(|statement| job.run(statement)).and_then(|()| job.outputs());
        let bounded = match &outcome {
            Ok(outputs) => outputs.iter().all(|output| output.rows.bounded),
            Err(_) => {
                job.binder.tables_read().all(|(_, rows)| rows.bounded) && streams.iter().all(|stream| stream.is_bounded)
            }
        };
        if batch && !bounded {
            if let Mode::Batch(span) = settings.mode {
                return Err(refuse(span, "batch mode needs bounded sources, and this job reads one that never ends"));
            }
            batch = false;
            continue;
        }
        return finish(&job, outcome.map_err(|error| job.binder.inference.annotate(error))?);
    }
}

struct Job<'a> {
    options: &'a PlanOptions<'a>,
    binder: Binder<'a>,
    targets: Vec<Target>,
    /// The bare query.
    result: Option<(Bound, Span)>,
}

/// A table that is written, with the rows of each statement that writes it.
struct Target {
    table: Rc<Table>,
    overwrite: bool,
    span: Span,
    rows: Vec<Rel>,
}

impl Job<'_> {
    fn run(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Set(_) => Ok(()),
            Statement::CreateTable(table) => self.create_table(table).at(table.name.span),
            Statement::CreateView { name, if_not_exists, columns, query } => {
                self.create_view(name, *if_not_exists, columns, query).at(name.span)
            }
            Statement::Insert(insert) => self.insert(insert).at(insert.table.span),
            Statement::Select(_, span) if self.result.is_some() => {
                Err(refuse(*span, "a script can show the result of only one query"))
            }
            Statement::Select(query, span) => {
                self.result = Some((self.binder.query(query, true).at(*span)?, *span));
                Ok(())
            }
        }
    }

    /// Whether a statement that creates `name` has anything to do.
    fn is_new(&self, name: &Ident, if_not_exists: bool) -> Result<bool> {
        match self.binder.named(name) {
            Ok(_) if !if_not_exists => Err(invalid(format!("`{}` already exists", name.value))),
            found => Ok(found.is_err()),
        }
    }

    fn create_view(&mut self, name: &Ident, if_not_exists: bool, columns: &[Ident], query: &Query) -> Result<()> {
        if self.is_new(name, if_not_exists)? {
            let view = self.binder.query(query, false)?.renamed(columns.iter())?;
            self.binder.define(name, Named::View(view));
        }
        Ok(())
    }

    fn create_table(&mut self, definition: &TableDefinition) -> Result<()> {
        if !self.is_new(&definition.name, definition.if_not_exists)? {
            return Ok(());
        }
        if definition.columns.is_empty() && definition.query.is_none() {
            let table = self.binder.inferred_table(definition)?;
            self.binder.define(&definition.name, Named::Table(table));
            return Ok(());
        }
        let query = definition.query.as_ref().map(|query| self.binder.query(query, true)).transpose()?;
        let derived = query.iter().flat_map(Bound::fields).collect::<Vec<_>>();
        if let Some(untyped) = derived.iter().find(|field| field.data_type().is_null()) {
            return Err(invalid(format!("the column `{}` has no type; write CAST(NULL AS …)", untyped.name())));
        }
        let table = Rc::new(Table::declare(definition, derived, &self.binder, self.options.environment)?);
        self.binder.define(&definition.name, Named::Table(table.clone()));
        let Some(query) = query else { return Ok(()) };
        self.write(&definition.name, table, false, &query.rows, expr::columns(0..query.rows.width()))
    }

    fn insert(&mut self, insert: &Insert) -> Result<()> {
        let Named::Table(table) = self.binder.named(&insert.table)?.clone() else {
            return Err(invalid(format!("`{}` is a view, which cannot be written", insert.table.value)));
        };
        let fields = table.written_fields();
        let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
        let mut values = vec![lit(ScalarValue::Null); fields.len()];

        let listed: Vec<_> = insert.partition.iter().map(|(name, _)| name).chain(&insert.columns).cloned().collect();
        let mut fixed = positions(&listed, &names)?;
        let mut filled = fixed.split_off(insert.partition.len());
        for (&index, (name, value)) in fixed.iter().zip(&insert.partition) {
            if !table.connector.partitioned_by.contains(&index) {
                return Err(refuse(name.span, format!("the table is not partitioned by `{}`", name.value)));
            }
            if insert.overwrite {
                let cause = "INSERT OVERWRITE replaces all that this job wrote, so it cannot name a PARTITION";
                return Err(refuse(name.span, cause));
            }
            let value = self.binder.constant(value).at(name.span)?;
            // A partition's value is often written as in its folder's name.
            let is_text = value.data_type().is_string();
            values[index] = lit(if is_text { value.cast_to(fields[index].data_type()).at(name.span)? } else { value });
        }
        if insert.columns.is_empty() {
            filled = (0..fields.len()).filter(|index| !fixed.contains(index)).collect();
        }

        let rows = self.binder.query(&insert.query, true)?.rows;
        if rows.width() != filled.len() {
            let expected = filled.iter().map(|&index| names[index]).collect::<Vec<_>>().join(", ");
            return Err(invalid(format!(
                "expected a value for each of ({expected}), but the query gives {}",
                rows.width()
            )));
        }
        filled.iter().enumerate().for_each(|(from, &to)| values[to] = column(from));
        self.write(&insert.table, table, insert.overwrite, &rows, values)
    }

    /// Writes one of `values` to each column that the table takes.
    fn write(&mut self, name: &Ident, table: Rc<Table>, overwrite: bool, rows: &Rel, values: Vec<Expr>) -> Result<()> {
        let assign = |(value, field): (Expr, Field)| {
            let in_column = |cause: &str| invalid(format!("column `{}`: {cause}", field.name()));
            if !field.is_nullable() && rows.type_of(&value)? == DataType::Null {
                return Err(in_column("it is NOT NULL, and is given no value"));
            }
            let value = self.binder.algebra.assign(rows, value, field.data_type());
            let value = value.map_err(|error| in_column(&cause(&error)))?;
            let required = Builtin::Required(format!("{}.{}", table.name(), field.name()));
            Ok(if field.is_nullable() { value } else { required.call(vec![value], field.data_type().clone()) })
        };
        let values = values.into_iter().zip(table.written_fields()).map(assign).collect::<Result<_>>()?;
        let rows = self.binder.algebra.project(rows, values)?;
        match self.targets.iter_mut().find(|target| target.table == table) {
            Some(target) if target.overwrite || overwrite => {
                return Err(invalid("all statements run together, so no other can write a table that one overwrites"));
            }
            Some(target) => target.rows.push(rows),
            None => self.targets.push(Target { table, overwrite, span: name.span, rows: vec![rows] }),
        }
        Ok(())
    }
}
