//! Plans what a query reads, and puts a leaf in the place of each.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, Result};
use sqlparser::ast::{
    AccessExpr, Expr, FunctionArguments, Ident, ObjectName, Query, Select, Spanned, TableAlias, TableFactor,
    TableVersion, VisitMut, VisitorMut,
};
use sqlparser::tokenizer::Span;

use super::lateral::recognize_unnest;
use super::syntax::{flow, outcome, unsupported};
use super::visit::visit_expressions_mut;
use super::{Binder, Bound, Named, versions};
use crate::algebra::{Column, Rel, check_width};
use crate::error::{Locate, invalid, refuse};
use crate::infer::{FILE_NAMES, file_alias, file_path};
use crate::script::NO_CATALOGS;

pub(super) fn resolve(binder: &mut Binder, query: &mut Query) -> Result<()> {
    let names = binder.scope.len();
    let mut resolver =
        Resolver { binder, scopes: vec![], inputs: vec![], tables: vec![], row_columns: vec![], side_inputs: vec![] };
    let visited = query.visit(&mut resolver);
    resolver.binder.scope.truncate(names);
    outcome(visited)?;
    _ = visit_expressions_mut(query, |expr| {
        resolver.set_column_apart(expr);
        ControlFlow::Continue(())
    });
    Ok(())
}

struct Resolver<'a, 'b> {
    binder: &'a mut Binder<'b>,
    /// For each query that is being visited, how many names were in scope before it.
    scopes: Vec<usize>,
    /// For each `SELECT` that is being visited, the leaves in its `FROM`.
    inputs: Vec<Vec<Rel>>,
    /// The names of the leaves, and of their columns that are rows.
    tables: Vec<String>,
    row_columns: Vec<String>,
    /// The places of the names of the tables that are looked up in.
    side_inputs: Vec<Span>,
}

impl VisitorMut for Resolver<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.scopes.push(self.binder.scope.len());
        flow(self.define_ctes(query))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.binder.scope.truncate(self.scopes.pop().unwrap_or_default());
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        self.inputs.push(vec![]);
        flow(select.from.iter_mut().try_for_each(|table| versions::move_times(table, &mut self.side_inputs)))
    }

    /// DataFusion takes quadratic time in the number of columns, so it must not see too many.
    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        let inputs = self.inputs.pop().unwrap_or_default();
        let columns = inputs.iter().flat_map(|rows| &rows.columns).map(Column::data_type);
        flow(check_width(columns).at(select.select_token.0.span))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        recognize_unnest(factor);
        let span = match &*factor {
            TableFactor::Table { name, .. } => name.span(),
            other => other.span(),
        };
        flow(self.replace(factor).at(span))
    }
}

impl Resolver<'_, '_> {
    fn define_ctes(&mut self, query: &mut Query) -> Result<()> {
        let Some(with) = query.with.take() else { return Ok(()) };
        unsupported(with.recursive, "WITH RECURSIVE").at(with.with_token.0.span)?;
        for cte in with.cte_tables {
            let (name, columns) = (&cte.alias.name, cte.alias.columns.iter().map(|column| &column.name));
            let bound = self.binder.nested_query(*cte.query, false).and_then(|bound| bound.renamed(columns));
            self.binder.define(name, Named::View(bound.at(name.span)?));
        }
        Ok(())
    }

    /// DataFusion finds a field of an outer query's column only in the form `(t.row).field`.
    fn set_column_apart(&self, expr: &mut Expr) {
        let Expr::CompoundIdentifier(names) = expr else { return };
        let (column, fields) = match names.as_slice() {
            [table, _, _, ..] if self.tables.contains(&table.value) => {
                (Expr::CompoundIdentifier(names[..2].into()), &names[2..])
            }
            [row, fields @ ..] if !self.tables.contains(&row.value) && self.row_columns.contains(&row.value) => {
                (Expr::Identifier(row.clone()), fields)
            }
            _ => return,
        };
        let access_chain = fields.iter().map(|field| AccessExpr::Dot(Expr::Identifier(field.clone()))).collect();
        *expr = Expr::CompoundFieldAccess { root: Box::new(Expr::Nested(Box::new(column))), access_chain };
    }

    fn replace(&mut self, factor: &mut TableFactor) -> Result<()> {
        let (mut bound, mut alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                if matches!(version, Some(TableVersion::ForSystemTimeAsOf(_))) {
                    return Err(invalid(versions::MISPLACED));
                }
                unsupported(sample.is_some(), "TABLESAMPLE")?;
                let is_plain = version.is_none() && json_path.is_none() && !*with_ordinality;
                let path = single_name(name).ok().and_then(file_path);
                let has_no_hints =
                    (with_hints.is_empty() || path.is_some()) && partitions.is_empty() && index_hints.is_empty();
                unsupported(!is_plain || !has_no_hints, "this clause after a table's name")?;
                match args {
                    Some(arguments) => (self.binder.window_function(name, &arguments.args)?, alias.take()),
                    None => {
                        let name = single_name(name)?;
                        let source = match path {
                            Some(path) => Named::Table(self.binder.file_table(path, with_hints, name.span)?),
                            None if name.value.contains('.') && self.binder.named(name).is_err() => {
                                return Err(invalid(format!("unknown table `{}`; {FILE_NAMES}", name.value)));
                            }
                            None => self.binder.named(name)?.clone(),
                        };
                        let own =
                            path.map_or_else(|| name.clone(), |path| Ident::with_span(name.span, file_alias(path)));
                        (
                            self.binder.read(source, self.side_inputs.contains(&name.span))?,
                            alias.take().or(Some(named(own))),
                        )
                    }
                }
            }
            TableFactor::TableFunction { expr: Expr::Function(call), alias } => {
                let arguments = if let FunctionArguments::List(list) = &call.args { list.args.as_slice() } else { &[] };
                (self.binder.window_function(&call.name, arguments)?, alias.take())
            }
            TableFactor::Derived { sample: Some(_), .. } => return unsupported(true, "TABLESAMPLE"),
            TableFactor::Derived { lateral: false, subquery, alias, .. } => {
                let is_in_subquery = self.scopes.len() > 1;
                if is_in_subquery && self.binder.dependent.contains(&subquery.span()) {
                    return Ok(());
                }
                match self.binder.nested_query(Query::clone(subquery), false) {
                    Ok(bound) => (bound, alias.take()),
                    // Within a subquery it may read the outer row, and is then planned with the rest.
                    Err(_) if is_in_subquery => {
                        self.binder.dependent.insert(subquery.span());
                        return Ok(());
                    }
                    Err(error) => return Err(error),
                }
            }
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } | TableFactor::UNNEST { .. } => return Ok(()),

            TableFactor::Function { .. } => return unsupported(true, "LATERAL TABLE"),
            _ => return unsupported(true, "this kind of table expression"),
        };
        if let Some(alias) = &mut alias {
            let columns = std::mem::take(&mut alias.columns);
            bound = bound.renamed(columns.iter().map(|column| &column.name)).at(alias.name.span)?;
            self.tables.push(alias.name.value.clone());
        }
        let row_columns = bound.fields().into_iter().filter(|field| matches!(field.data_type(), DataType::Struct(_)));
        self.row_columns.extend(row_columns.map(|field| field.name().clone()));
        if let Some(inputs) = self.inputs.last_mut() {
            inputs.push(bound.rows.clone());
        }
        // HAVING would take a column with no table for the select list's column of that name.
        let alias = alias.or_else(|| Some(named(Ident::new(format!("EXPR${}", self.binder.leaves.len())))));
        *factor = TableFactor::Table {
            name: ObjectName::from(Ident::with_span(factor.span(), self.binder.leaves.len().to_string())),
            alias,
            args: None,
            with_hints: vec![],
            version: None,
            with_ordinality: false,
            partitions: vec![],
            json_path: None,
            sample: None,
            index_hints: vec![],
        };
        self.binder.leaves.push(bound);
        Ok(())
    }
}

impl Binder<'_> {
    /// What the next leaf stands for.
    fn read(&mut self, source: Named, is_side_input: bool) -> Result<Bound> {
        match source {
            Named::View(_) if is_side_input => Err(invalid("FOR SYSTEM_TIME AS OF needs a table, not a view")),
            Named::View(view) => Ok(view),
            Named::Table(table) => {
                let rows = self.algebra.scan(&table)?;
                let names = table.columns.iter().map(|(name, _)| name.clone()).collect();
                if is_side_input {
                    self.side_inputs.insert(self.leaves.len().to_string(), table);
                } else {
                    self.read.push((table, rows.clone()));
                }
                Ok(Bound { rows, names })
            }
        }
    }
}

pub(super) fn named(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: vec![], at: None }
}

fn single_name(name: &ObjectName) -> Result<&Ident> {
    let only = if let [only] = name.0.as_slice() { only.as_ident() } else { None };
    only.ok_or_else(|| refuse(name.span(), format!("{NO_CATALOGS}; {FILE_NAMES}")))
}
