//! SQL over typed streams, and Rust functions for SQL.

use std::any::type_name;
use std::sync::Arc;

use leat_core::Context as _;
use leat_core::arrow::array::{Array, ArrayRef, RecordBatch};
use leat_core::arrow::datatypes::{DataType, Field, Schema};
use leat_engine::graph::{Node, Operator};
use leat_sql::{Embedding, RustFunction, RustStream};
use serde::{Deserialize, Serialize};

use super::chain::EventTime;
use super::{Place, Stream};
use crate::columns::{self, Reader, Writer};
use crate::flow::Draft;
use crate::shape::Shape;
use crate::{Error, Fallible, Flow, Record, Result, faults};

/// The column that carries event time into SQL, and out of it.
const ROWTIME: &str = "rowtime";

/// What a flow's queries can name.
#[derive(Default)]
pub(crate) struct Names {
    views: Vec<(String, Place)>,
    functions: Vec<RustFunction>,
}

/// A change to the result of a query that updates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change<T> {
    /// The result now has this row.
    Insert(T),
    /// It no longer has this one.
    Retract(T),
}

impl<T: Record> Stream<T> {
    /// Lets the flow's later queries read this stream as `name`. It has a column for each field, and
    /// one called `rowtime` if it has event time.
    pub fn view(self, name: &str) {
        let flow = self.flow.share();
        let Some(fields) = flow.draft().accept(columns::fields::<T>()) else { return };
        let has_clash = self.place.time.is_some() && fields.find(ROWTIME).is_some();
        let (place, mut draft) = (self.into_rows(fields, &[(ROWTIME, 0)]), flow.draft());
        if has_clash {
            draft.refuse(format!("the view {name} has event time, so no field of it can be called {ROWTIME}"));
        }
        if draft.sql.views.iter().any(|(other, _)| other == name) {
            draft.refuse(format!("two views are called {name}"));
        }
        draft.sql.views.push((name.to_owned(), place));
    }
}

impl Flow {
    /// The rows of a query over the flow's [views](Stream::view), which may follow `CREATE TABLE` and
    /// `CREATE VIEW` statements. A struct takes columns by name, and a tuple by position.
    ///
    /// A timestamp column called `rowtime` gives the stream its event time. A query that updates its
    /// rows needs [`sql_changes`](Self::sql_changes).
    pub fn sql<T: Record>(&self, name: &str, script: &str) -> Stream<T> {
        Stream::of_rows(self, self.query::<T>(name, script, false))
    }

    /// Like [`sql`](Self::sql), for any query. A row's retraction comes before the row that replaces it.
    pub fn sql_changes<T: Record>(&self, name: &str, script: &str) -> Stream<Change<T>> {
        let Stream { place, chain, .. } = Stream::<T>::of_rows(self, self.query::<T>(name, script, true));
        Stream::new(self, place, move |pass, out| {
            let is_retraction = || pass.batch.weight(pass.row.get()) < 0;
            chain(pass, &mut |row| out(if is_retraction() { Change::Retract(row) } else { Change::Insert(row) }))
        })
    }

    /// Lets the flow's later queries call a function. `A` is its argument, or a tuple of them. If an
    /// argument that is no `Option` is NULL, so is the result.
    ///
    /// It must give the same result for the same arguments, and may be called more than once for a row.
    pub fn function<A: Record, R: Record>(
        &self,
        name: &str,
        function: impl Fn(A) -> Fallible<R> + Send + Sync + 'static,
    ) {
        let described = describe(name, function);
        let mut draft = self.draft();
        let described = draft.accept(described);
        draft.sql.functions.extend(described);
    }

    fn query<T: Record>(&self, name: &str, script: &str, takes_updates: bool) -> Place {
        let mut draft = self.draft();
        let place = draft.is_sound().then(|| splice::<T>(&mut draft, name, script, takes_updates));
        place.and_then(|place| draft.accept(place)).unwrap_or_default()
    }
}

/// Plans a query, and adds its nodes to the flow's.
fn splice<T: Record>(draft: &mut Draft, name: &str, script: &str, takes_updates: bool) -> Result<Place> {
    let view = |(name, place): &(String, Place)| RustStream {
        name: name.clone(),
        rows: draft.graph.nodes()[place.node].output.clone(),
        time: place.time.map(|time| time.column),
        is_bounded: place.is_batch,
    };
    let (streams, functions) = (draft.sql.views.iter().map(view).collect(), draft.sql.functions.clone());
    let embedding = Embedding { streams, functions, is_streaming: draft.is_streaming, time_column: ROWTIME };
    let query = leat_sql::plan_query(script, name, &embedding)?;
    draft.path_mask.merge(&query.path_mask);
    let mut ids = Vec::new();
    for (id, Node { name: own, detail, operator, inputs, output }) in query.graph.nodes().iter().cloned().enumerate() {
        let inputs: Vec<_> = inputs.into_iter().map(|input| ids[input]).collect();
        ids.push(match operator {
            Operator::Union if inputs.is_empty() => {
                draft.sql.views.iter().find(|view| view.0 == own).map_or(0, |view| view.1.node)
            }
            Operator::Write(_) if id + 1 == query.graph.nodes().len() => inputs[0],
            operator => draft.add(&format!("{name}: {own}"), detail, operator, inputs, output),
        });
    }
    let (Some(&node), Some(Node { output, .. })) = (ids.last(), query.graph.nodes().last()) else {
        return Err(Error::internal("a query has no result"));
    };
    if !output.append_only && !takes_updates {
        return Err(Error::invalid(format!("the query {name} updates its rows; use sql_changes")));
    }
    check_columns::<T>(&output.schema).context(|| format!("the query {name} does not give a {}", type_name::<T>()))?;
    let time = query.time.map(|(column, lead)| EventTime { column, shift: 0, lead });
    Ok(Place { node, time, is_batch: query.is_batch })
}

fn check_columns<T: Record>(schema: &Schema) -> Result<()> {
    match Shape::of::<T>() {
        Shape::Tuple(parts) if parts.len() == schema.fields().len() => Ok(()),
        Shape::Tuple(_) => Err(Error::invalid(format!("it has {} columns", schema.fields().len()))),
        Shape::Struct(fields) => {
            match fields.iter().find(|field| field.is_required && schema.index_of(&field.name).is_err()) {
                Some(missing) => Err(Error::invalid(format!("it has no column `{}`", missing.name))),
                None => Ok(()),
            }
        }
        _ => Err(Error::invalid("a row must be a struct or a tuple")),
    }
}

fn describe<A: Record, R: Record>(
    name: &str,
    function: impl Fn(A) -> Fallible<R> + Send + Sync + 'static,
) -> Result<RustFunction> {
    let (shapes, parameters, is_tuple) = match (Shape::of::<A>(), columns::data_type::<A>()?) {
        (Shape::Tuple(shapes), DataType::Struct(fields)) => {
            (shapes, fields.iter().map(|field| field.data_type().clone()).collect(), true)
        }
        (shape, data_type) => (vec![shape], vec![data_type], false),
    };
    let returns = columns::data_type::<R>()?;
    let result_type = returns.clone();
    let kernel = move |arguments: &[ArrayRef], rows: usize| {
        let strict = arguments.iter().zip(&shapes).filter(|(_, shape)| !matches!(shape, Shape::Option(_)));
        let nulls: Vec<_> = strict.filter_map(|(argument, _)| argument.logical_nulls()).collect();
        let reader = if is_tuple { Reader::of_rows(&numbered(arguments)?)? } else { Reader::new("1", &arguments[0])? };
        let mut results = Writer::new(&result_type);
        faults::guarded(|| {
            (0..rows).try_for_each(|row| {
                let is_null = nulls.iter().any(|nulls| nulls.is_null(row));
                results.push(&(!is_null).then(|| faults::own(function(reader.get(row)?))).transpose()?)
            })
        })?;
        results.finish()
    };
    Ok(RustFunction { name: name.to_owned(), parameters, returns, kernel: Arc::new(kernel) })
}

fn numbered(arguments: &[ArrayRef]) -> Result<RecordBatch> {
    let fields = arguments
        .iter()
        .zip(1..)
        .map(|(argument, number)| Field::new(format!("{number}"), argument.data_type().clone(), true));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), arguments.to_vec())?)
}
