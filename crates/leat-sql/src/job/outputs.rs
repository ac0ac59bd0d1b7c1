//! The sinks of a job, and the checks that each can take its rows.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion_common::Result;
use leat_engine::graph::DeadLetters;
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Span;

use super::{Job, Target};
use crate::bind::{Bound, Named};
use crate::catalog::Table;
use crate::error::{Locate, invalid};
use crate::lower::Output;

impl Job<'_> {
    pub(super) fn outputs(&self) -> Result<Vec<Output>> {
        let tables = self.targets.iter().map(|target| self.table_output(target).at(target.span));
        let result = self.result.iter().map(|(query, span)| self.result_output(query, *span).at(*span));
        let outputs = tables.chain(result).collect::<Result<Vec<_>>>()?;
        if outputs.is_empty() {
            return Err(invalid("the script has no INSERT, CREATE TABLE … AS or query, so there is nothing to run"));
        }
        Ok(outputs)
    }

    pub(super) fn dead_letters(&self, name: &Ident) -> Result<(&Table, DeadLetters)> {
        let table = match self.binder.named(name)? {
            Named::Table(table) if self.targets.iter().all(|target| target.table != *table) => table,
            _ => return Err(invalid("dead letters need a table that no statement writes")),
        };
        self.check_unread(table)?;
        let (schema, sink) = (Schema::new(table.written_fields()), table.writing(false)?.sink);
        Ok((&**table, DeadLetters::new(table.name(), &schema, sink).map_err(invalid)?))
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
