//! Tables, as `CREATE TABLE` declares them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::{Expr, ExprSchemable};
use leat_connectors::{Column, Reading, Writing};
use sqlparser::ast::{self, BinaryOperator, Ident};

use crate::algebra::expr::{self, column};
use crate::algebra::millis;
use crate::bind::Binder;
use crate::error::{Locate, invalid, refuse, unknown};
use crate::options::{Environment, Options};
use crate::scalar::type_name;
use crate::script::{ColumnDefinition, ColumnKind, TableDefinition};

pub(crate) struct Table {
    pub connector: leat_connectors::Table,
    pub options: Options,
    /// What the source can deliver: the physical columns, then metadata.
    pub stored: Vec<Column>,
    /// What a sink takes, in the order of declaration: the physical columns, and metadata that is not `VIRTUAL`.
    pub written: Vec<(Column, Field)>,
    /// The columns of a scan: `stored`, the time of reading, and the event time if there is one.
    pub scanned: Vec<Field>,
    pub event_time: Option<EventTime>,
    /// The columns that queries see, over `scanned`.
    pub columns: Vec<(String, Expr)>,
}

pub(crate) struct EventTime {
    /// Over the stored columns.
    pub value: Expr,
    /// By how many milliseconds the watermark trails it.
    pub delay: i64,
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Table {
    /// `derived` holds the physical columns of a `CREATE TABLE … AS`.
    pub fn declare(
        definition: &TableDefinition,
        derived: Vec<Field>,
        binder: &Binder,
        environment: Environment,
    ) -> Result<Self> {
        let options = Options::resolve(&definition.name, &definition.options, environment)?;
        let mut physical = derived;
        for (index, ColumnDefinition { name, kind }) in definition.columns.iter().enumerate() {
            if definition.columns[..index].iter().any(|earlier| earlier.name.value == name.value) {
                return Err(refuse(name.span, format!("the column `{}` is declared twice", name.value)));
            }
            if let ColumnKind::Physical { data_type, not_null } = kind {
                physical.push(Field::new(&name.value, binder.scalars().data_type(data_type).at(name.span)?, !not_null));
            }
        }
        let names: Vec<_> = physical.iter().map(|field| field.name().as_str()).collect();
        let primary_key = positions(&definition.primary_key, &names)?;
        let partitioned_by = positions(&definition.partitioned_by, &names)?;
        primary_key.iter().for_each(|&key| physical[key].set_nullable(false));
        let connector = leat_connectors::Table {
            name: definition.name.value.clone(),
            schema: Arc::new(Schema::new(physical.clone())),
            partitioned_by,
            primary_key,
            options: options.values.clone(),
        };
        options.validate(&connector)?;

        let mut table = Self {
            connector,
            options,
            stored: (0..physical.len()).map(Column::Physical).collect(),
            written: (0..).map(Column::Physical).zip(physical.clone()).collect(),
            columns: physical.iter().enumerate().map(|(index, field)| (field.name().clone(), column(index))).collect(),
            scanned: physical.into_iter().map(|field| field.with_nullable(true)).collect(),
            event_time: None,
        };
        table.add_metadata(definition, binder)?;
        table.add_computed(definition, binder)?;
        let declared = |name: &str| definition.columns.iter().position(|column| column.name.value == name);
        table.columns.sort_by_key(|(name, _)| declared(name));
        table.written.sort_by_key(|(_, field)| declared(field.name()));
        if let Some((time, watermark)) = &definition.watermark {
            table.add_watermark(time, watermark, binder).at(time.span)?;
        }
        Ok(table)
    }

    pub fn name(&self) -> &str {
        &self.connector.name
    }

    /// The position in a scan of the time of reading.
    pub fn stamp(&self) -> usize {
        self.stored.len()
    }

    pub fn event_time_column(&self) -> Option<usize> {
        self.event_time.as_ref().map(|_| self.stamp() + 1)
    }

    pub fn reading(&self, columns: &[Column]) -> Result<Reading> {
        self.connector.reading(columns).map_err(|error| self.options.fault(error))
    }

    pub fn writing(&self, overwrite: bool) -> Result<Writing> {
        let columns: Vec<_> = self.written.iter().map(|(column, _)| column.clone()).collect();
        self.connector.writing_with(overwrite, &columns).map_err(|error| self.options.fault(error))
    }

    pub fn written_fields(&self) -> Vec<Field> {
        self.written.iter().map(|(_, field)| field.clone()).collect()
    }

    /// Where the columns of the primary key are among the written ones.
    pub fn written_key(&self) -> Vec<usize> {
        let is_key =
            |column: &Column| matches!(column, Column::Physical(at) if self.connector.primary_key.contains(at));
        (0..self.written.len()).filter(|&index| is_key(&self.written[index].0)).collect()
    }

    /// `scanned`, with its columns named by position.
    fn positional(&self) -> Result<DFSchema> {
        expr::positional(self.scanned.iter().map(Field::data_type))
    }

    fn add_metadata(&mut self, definition: &TableDefinition, binder: &Binder) -> Result<()> {
        for ColumnDefinition { name, kind } in &definition.columns {
            let ColumnKind::Metadata { data_type, key, is_virtual } = kind else { continue };
            let declared = binder.scalars().data_type(data_type).at(name.span)?;
            let field = Field::new(&name.value, self.connector.metadata_type(&key.value).at(key.span)?, true);
            if !is_virtual && self.connector.writes_metadata(&key.value) {
                self.written.push((Column::Metadata(key.value.clone()), field.clone()));
            }
            self.scanned.push(field);
            let value =
                binder.scalars().assign(column(self.stored.len()), &self.positional()?, &declared).at(name.span)?;
            self.columns.push((name.value.clone(), value));
            self.stored.push(Column::Metadata(key.value.clone()));
        }
        let zone = binder.scalars().config().execution.time_zone.as_ref().map(|zone| zone.to_string().into());
        self.scanned.push(Field::new("PROCTIME()", DataType::Timestamp(TimeUnit::Millisecond, zone), true));
        Ok(())
    }

    fn add_computed(&mut self, definition: &TableDefinition, binder: &Binder) -> Result<()> {
        let positional = self.positional()?;
        let typed = |(name, value): &(String, Expr)| Ok(Field::new(name, value.get_type(&positional)?, true));
        let stored = self.columns.iter().map(typed).collect::<Result<Vec<_>>>()?;
        for ColumnDefinition { name, kind } in &definition.columns {
            let ColumnKind::Computed(value) = kind else { continue };
            let value = binder.scalar(value, &stored).at(name.span)?;
            let value = expr::substitute(&value, |index| self.columns[index].1.clone());
            self.columns.push((name.value.clone(), expr::replace_clock(&value, &column(self.stamp()))));
        }
        Ok(())
    }

    fn add_watermark(&mut self, time: &Ident, watermark: &ast::Expr, binder: &Binder) -> Result<()> {
        let names: Vec<_> = self.columns.iter().map(|(name, _)| name.as_str()).collect();
        let index = positions(std::slice::from_ref(time), &names)?[0];
        let value = std::mem::replace(&mut self.columns[index].1, column(self.scanned.len()));
        let data_type = value.get_type(&self.positional()?)?;
        if !matches!(data_type, DataType::Timestamp(..)) {
            return Err(invalid(format!(
                "a watermark needs a timestamp, but `{}` is {}",
                time.value,
                type_name(&data_type)
            )));
        }
        if expr::used([&value]).contains(&self.stamp()) {
            return Err(invalid("processing time needs no watermark"));
        }
        let is_time = |operand: &ast::Expr| matches!(operand, ast::Expr::Identifier(name) if name.value == time.value);
        let delay = match watermark {
            operand if is_time(operand) => Some(0),
            ast::Expr::BinaryOp { left, op: BinaryOperator::Minus, right } if is_time(left) => {
                millis(&binder.constant(right)?)
            }
            _ => None,
        };
        let delay = delay.filter(|&delay| delay >= 0).ok_or_else(|| {
            invalid(format!("the watermark must be `{0}`, or `{0} - INTERVAL …` with a constant delay", time.value))
        })?;
        self.scanned.push(Field::new(&time.value, data_type, true));
        self.event_time = Some(EventTime { value, delay });
        Ok(())
    }
}

/// Where each of `columns` is in `names`.
pub(crate) fn positions(columns: &[Ident], names: &[&str]) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for column in columns {
        match names.iter().position(|name| *name == column.value) {
            None => return Err(refuse(column.span, unknown("column", &column.value, names.iter().copied()))),
            Some(at) if positions.contains(&at) => {
                return Err(refuse(column.span, format!("the column `{}` is listed twice", column.value)));
            }
            Some(at) => positions.push(at),
        }
    }
    Ok(positions)
}
