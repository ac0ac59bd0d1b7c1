//! Tables that take their columns from their files: `FROM 'orders.csv'`, and `CREATE TABLE` with no columns.

mod statement;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion_common::{DataFusionError, Result};
use leat_core::types::UTC;
use sqlparser::ast::{BinaryOperator, Expr, Ident, Spanned, Value, ValueWithSpan};
use sqlparser::tokenizer::{Location, Span};

use crate::bind::{Binder, check_depth, visit_expressions};
use crate::catalog::Table;
use crate::error::{cause, place, refuse};
use crate::options::{Environment, Options};
use crate::script::{Property, Statement, TableDefinition};
use statement::{identifier, statement};

pub(crate) const FILE_NAMES: &str = "a file's name goes in single quotes";

/// What a script's tables are inferred with, and what that has found.
pub(crate) struct Inference<'a> {
    environment: Environment<'a>,
    /// The names that the script uses in expressions.
    spellings: Vec<String>,
    /// The tables of the files that queries name, with the options that they were given.
    files: Vec<(Rc<Table>, Vec<Property>)>,
    /// A `CREATE TABLE` for each table.
    pub statements: Vec<String>,
    pub remarks: Vec<String>,
}

impl<'a> Inference<'a> {
    pub fn new(statements: &[Statement], environment: Environment<'a>) -> Self {
        let mut spellings = BTreeSet::new();
        for statement in statements {
            let query = match statement {
                Statement::CreateTable(table) => {
                    spellings.extend(table.watermark.iter().map(|(column, _)| column.value.clone()));
                    table.query.as_ref()
                }
                Statement::CreateView { query, .. } | Statement::Select(query, _) => Some(query),
                Statement::Insert(insert) => Some(&insert.query),
                Statement::Set(_) => None,
            };
            // A query that is too deep to visit is refused when it is planned.
            for query in query.into_iter().filter(|query| check_depth(&***query).is_ok()) {
                _ = visit_expressions(query, |expr| {
                    match expr {
                        Expr::Identifier(name) => _ = spellings.insert(name.value.clone()),
                        Expr::CompoundIdentifier(names) => {
                            spellings.extend(names.last().map(|name| name.value.clone()))
                        }
                        _ => {}
                    }
                    ControlFlow::Continue(())
                });
            }
        }
        Self {
            environment,
            spellings: spellings.into_iter().collect(),
            files: vec![],
            statements: vec![],
            remarks: vec![],
        }
    }

    /// Adds to an error about a column what the script does not show: where its name or type came from.
    pub fn annotate(&self, error: DataFusionError) -> DataFusionError {
        let cause = cause(&error);
        let notes: Vec<_> = if cause.starts_with("unknown column") && !cause.contains("did you mean") {
            self.files.iter().map(|(table, _)| outline(table)).collect()
        } else {
            self.remarks
                .iter()
                .filter(|remark| remark.contains("STRING") && cause.contains("STRING"))
                .cloned()
                .collect()
        };
        let (Some((line, column)), [_, ..]) = (place(&error), &notes[..]) else { return error };
        let at = Location::new(line, column);
        refuse(at.span_to(at), format!("{cause} ({})", notes.join("; ")))
    }
}

/// A file's first columns, and how to get at any rows that are nested in one.
fn outline(table: &Table) -> String {
    const SHOWN: usize = 20;
    let fields = table.connector.schema.fields();
    let names: Vec<_> = fields.iter().take(SHOWN).map(|field| identifier(field.name())).collect();
    let holds_rows =
        |field: &&FieldRef| matches!(field.data_type(), DataType::List(item) if item.data_type().is_nested());
    let nested = fields
        .iter()
        .find(holds_rows)
        .map(|field| format!("; UNNEST({0}) gives the rows in {0}", identifier(field.name())));
    let more = if fields.len() > SHOWN { ", …" } else { "" };
    format!("{} has {}{more}{}", table.name(), names.join(", "), nested.unwrap_or_default())
}

/// The path in a table's name, if the script spelled it as a text.
pub(crate) fn file_path(name: &Ident) -> Option<&str> {
    let in_quotes = || name.value.strip_prefix('\'')?.strip_suffix('\'');
    if name.quote_style == Some('\'') { Some(&name.value) } else { in_quotes() }
}

/// What a query calls a file that it gives no alias: `orders` for `data/orders.csv.gz`.
pub(crate) fn file_alias(path: &str) -> &str {
    let name = Path::new(path).file_name().and_then(|name| name.to_str()?.split('.').next());
    name.filter(|name| name.starts_with(char::is_alphanumeric)).unwrap_or("input")
}

impl Binder<'_> {
    /// The table of `FROM 'path' WITH (options)`.
    pub fn file_table(&mut self, path: &str, options: &[Expr], span: Span) -> Result<Rc<Table>> {
        let (name, given) = (format!("'{path}'"), options.iter().map(property).collect::<Result<Vec<_>>>()?);
        let pairs = |options: &[Property]| -> BTreeSet<_> {
            options.iter().map(|Property { key, value }| (key.value.clone(), value.value.clone())).collect()
        };
        match self.inference.files.iter().find(|(table, _)| table.name() == name) {
            Some((table, earlier)) if given.is_empty() || pairs(&given) == pairs(earlier) => return Ok(table.clone()),
            Some(_) => return Err(refuse(span, format!("{name} has other options where the script first reads it"))),
            None => {}
        }
        let implied = [("connector", "filesystem"), ("path", path)].map(|(key, value)| Property::new(key, value, span));
        let mut definition = TableDefinition::new(Ident::with_span(span, name));
        definition.options = implied.into_iter().chain(given.clone()).collect();
        let table = self.inferred_table(&definition).map_err(|error| match cause(&error) {
            cause if cause.contains("set '") => refuse(
                span,
                format!("{cause}. Options follow the file's name, as in FROM 'file' WITH ('option' = 'value')"),
            ),
            _ => error,
        })?;
        self.inference.files.push((table.clone(), given));
        Ok(table)
    }

    /// The table of a definition that lists no columns.
    pub fn inferred_table(&mut self, definition: &TableDefinition) -> Result<Rc<Table>> {
        let (mut definition, environment) = (definition.clone(), self.inference.environment);
        let (name, options) =
            (definition.name.clone(), Options::resolve(&definition.name, &definition.options, environment)?);
        let bare = leat_connectors::Table {
            name: name.value.clone(),
            schema: Arc::new(Schema::empty()),
            partitioned_by: vec![],
            primary_key: vec![],
            options: options.values.clone(),
        };
        let zone = self.scalars().config().execution.time_zone.as_ref().map_or(UTC.into(), ToString::to_string);
        let inferred = bare.infer(zone.into(), &self.inference.spellings).map_err(|error| options.fault(error))?;

        let added = inferred.options.iter().filter(|(key, _)| !options.values.contains_key(*key));
        let mut added: Vec<_> = added.map(|(key, value)| Property::new(key, value, name.span)).collect();
        added.sort_by_key(|option| option.key.value != "format");
        definition.options.extend(added);
        if definition.partitioned_by.is_empty() {
            definition.partitioned_by =
                inferred.partitioned_by.iter().map(|column| Ident::with_span(name.span, column)).collect();
        }
        self.inference.statements.push(statement(&definition, &inferred.fields));
        self.inference.remarks.extend(inferred.remarks.iter().map(|remark| format!("table {}: {remark}", name.value)));
        Table::declare(&definition, inferred.fields, self, environment).map(Rc::new)
    }
}

fn property(option: &Expr) -> Result<Property> {
    let text = |side: &Expr| match side {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), span }) => {
            Some(Ident::with_span(*span, text))
        }
        _ => None,
    };
    let pair = match option {
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => text(left).zip(text(right)),
        _ => None,
    };
    pair.map(|(key, value)| Property { key, value }).ok_or_else(|| refuse(option.span(), "expected 'option' = 'value'"))
}
