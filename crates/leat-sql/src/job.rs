//! Runs through a script's statements, and gathers what they write into one job.

use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{Expr, lit};
use leat_engine::graph::DeadLetters;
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
        if let Some(name) = &settings.dead_letter_table {
            graph.send_rejects_to(job.dead_letters(name).at(name.span)?);
            written_tables.push(name.value.clone());
        }
        let (inferred_tables, remarks) =
            (job.binder.inference.statements.clone(), job.binder.inference.remarks.clone());
        let read = job.binder.tables_read().map(|(table, _)| table).chain(job.binder.side_inputs());
        let mut path_mask = PathMask::default();
        for table in read.chain(job.targets.iter().map(|target| &*target.table)) {
            path_mask.extend(table.options.path_mask.pairs());
        }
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
        Ok(crate::Query { graph: lower(algebra, &outputs, None)?, time, is_batch: algebra.batch })
    })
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

    fn outputs(&self) -> Result<Vec<Output>> {
        let tables = self.targets.iter().map(|target| self.table_output(target).at(target.span));
        let result = self.result.iter().map(|(query, span)| self.result_output(query, *span).at(*span));
        let outputs = tables.chain(result).collect::<Result<Vec<_>>>()?;
        if outputs.is_empty() {
            return Err(invalid("the script has no INSERT, CREATE TABLE … AS or query, so there is nothing to run"));
        }
        Ok(outputs)
    }

    fn dead_letters(&self, name: &Ident) -> Result<DeadLetters> {
        let table = match self.binder.named(name)? {
            Named::Table(table) if self.targets.iter().all(|target| target.table != *table) => table,
            _ => return Err(invalid("dead letters need a table that no statement writes")),
        };
        self.check_unread(table)?;
        DeadLetters::new(table.name(), &Schema::new(table.written_fields()), table.writing(false)?.sink)
            .map_err(invalid)
    }

    fn check_unread(&self, table: &Table) -> Result<()> {
        let inputs = self.binder.tables_read().map(|(read, _)| read).chain(self.binder.side_inputs());
        let is_fed = |read: &&Table| *read == table || table.connector.feeds(&read.connector);
        if let Some(read) = inputs.filter(is_fed).min_by_key(|read| read.name()) {
            return Err(invalid(format!(
                "all statements run together, so the script cannot read `{}` while it writes there; \
                 use a view, or two scripts",
                read.name()
            )));
        }
        Ok(())
    }

    fn table_output(&self, Target { table, overwrite, span, rows }: &Target) -> Result<Output> {
        self.check_unread(table)?;
        let rows = if let [only] = rows.as_slice() { only.clone() } else { self.binder.algebra.union(rows.clone())? };
        let is_upsert = table.connector.is_upsert();
        let rows = if is_upsert { self.binder.algebra.keyed_by(&rows, &table.written_key())? } else { rows };
        let writing = table.writing(*overwrite)?;
        if !rows.append_only && !writing.takes_updates {
            let batch = if rows.bounded { ", or run in batch mode, which writes only final rows" } else { "" };
            let is_topic = table.connector.options.contains_key("topic");
            let upsert = if is_topic { " or 'connector' = 'upsert-kafka'" } else { "" };
            return Err(invalid(format!(
                "the query updates its results, but `{}` can only be appended to; \
                 use 'format' = 'debezium-json'{upsert}{batch}",
                table.name()
            )));
        }
        let fields = table.connector.schema.fields();
        let partitions =
            table.connector.partitioned_by.iter().map(|&index| format!(", partitioned by {}", fields[index].name()));
        let key = table.connector.primary_key.iter().map(|&index| format!(", keyed by {}", fields[index].name()));
        let (verb, layout) =
            (if *overwrite { "overwrite" } else { "append" }, partitions.chain(key).collect::<String>());
        Ok(Output {
            clock: None,
            name: table.name().to_owned(),
            detail: format!("{verb}, {}{layout}", table.options.description),
            fields: table.written_fields().into_iter().map(|field| field.with_nullable(true)).collect(),
            sink: writing.sink,
            rows,
            span: *span,
        })
    }

    fn result_output(&self, query: &Bound, span: Span) -> Result<Output> {
        let (rows, fields, format) = (query.rows.clone(), query.fields(), self.options.results);
        let schema = Arc::new(Schema::new(fields.clone()));
        let sink = leat_connectors::result_sink(schema, format, !rows.append_only, rows.bounded).map_err(invalid)?;
        Ok(Output {
            clock: None,
            name: "SELECT".to_owned(),
            detail: "standard output".to_owned(),
            fields,
            sink,
            rows,
            span,
        })
    }
}
