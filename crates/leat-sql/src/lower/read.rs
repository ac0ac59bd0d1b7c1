//! Reading a table: one node for all its scans, which decodes only what they use.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::Result;
use leat_core::types::UTC;
use leat_engine::graph::{Operator, Read, SourceTime, Stream, TimeColumn};

use super::calculate::list;
use super::{Flow, Lowering, Variant, schema};
use crate::algebra::expr::{self, column, digest};
use crate::algebra::{Builtin, Clock, span_text};
use crate::catalog::Table;
use crate::scalar::type_name;

impl Lowering<'_> {
    pub(super) fn read(&mut self, variant: Variant, table: &Table) -> Result<Flow> {
        let Variant { rel, clock, columns } = variant;
        let stamp = table.stamp();
        let event_time =
            table.event_time.as_ref().filter(|_| clock == Some(Clock::Event) || columns.contains(&(stamp + 1)));
        let stamps_rows = clock == Some(Clock::Processing) || columns.contains(&stamp);
        if stamps_rows && !rel.append_only {
            return Err(table
                .options
                .fault("a changelog cannot have a processing time, which its retractions would not match"));
        }
        let mut stored = expr::used(event_time.map(|time| &time.value));
        stored.extend(columns.range(..stamp));
        let reading = table.reading(&stored.iter().map(|&index| table.stored[index].clone()).collect::<Vec<_>>())?;

        let mut read: Vec<_> = stored.into_iter().collect();
        let mut types: Vec<_> = read.iter().map(|&index| rel.columns[index].data_type().clone()).collect();
        if stamps_rows {
            read.push(stamp);
            types.push(DataType::Timestamp(TimeUnit::Millisecond, Some(Arc::from(UTC))));
        }
        let mut names: Vec<_> = read.iter().map(|&index| rel.columns[index].label()).collect();
        let mut output = schema(&names, types.iter().cloned());
        let mut detail =
            list(read.iter().map(|&index| {
                format!("{} {}", table.scanned[index].name(), type_name(table.scanned[index].data_type()))
            }));
        let mut flow = Flow::of(self.nodes.len(), read.iter().copied());
        if stamps_rows && types.last() != Some(rel.columns[stamp].data_type()) {
            flow.columns.insert(
                stamp,
                Builtin::Shift(0).call(vec![column(read.len() - 1)], rel.columns[stamp].data_type().clone()),
            );
        }

        let (mut computed, mut time) =
            (None, (clock == Some(Clock::Processing)).then(|| (read.len() - 1, SourceTime::Processing)));
        if let Some(event_time) = event_time {
            let mut value = flow.trace(&event_time.value);
            if clock == Some(Clock::Event) {
                let index = expr::as_column(&value).unwrap_or(read.len());
                let compiled = self.compile(&[expr::columns(0..read.len()), vec![value]].concat(), &output)?;
                detail += &format!("; watermark {} - {}", compiled[read.len()].text, span_text(event_time.delay));
                if let Some(timeout) = reading.idle_timeout {
                    detail += &format!(", idle after {}", span_text(timeout.as_millis() as i64));
                }
                if index == read.len() {
                    names.push(rel.columns[stamp + 1].label());
                    output = schema(&names, compiled.iter().map(|column| column.data_type.clone()));
                    computed = Some((compiled.into_iter().map(|column| column.expr).collect(), output.clone()));
                }
                time = Some((
                    index,
                    SourceTime::Event { column: index, delay: event_time.delay, idle_timeout: reading.idle_timeout },
                ));
                value = column(index);
            }
            flow.columns.insert(stamp + 1, value);
        }

        let clock_name = if clock == Some(Clock::Processing) { " by processing time" } else { "" };
        let name = format!("read {}{clock_name} {}", table.name(), digest(&reading.identity));
        let time_columns = time.iter().map(|&(index, _)| TimeColumn { index, lead: 0 }).collect();
        let stream = Stream { schema: output, append_only: rel.append_only, unique_key: None, time_columns };
        let operator = Operator::Read(Read {
            table: table.name().to_owned(),
            source: reading.source,
            stamps_rows,
            computed,
            time: time.map(|(_, time)| time),
            keeps_bad_rows: reading.keeps_bad_rows,
        });
        self.add(
            name,
            &format!("read {}: {detail}; {}", table.name(), table.options.description),
            operator,
            vec![],
            stream,
        );
        Ok(flow)
    }
}
