//! Makes the job graph of the relations that are written.
//!
//! Only the columns that something reads are computed. Filters and projections are held back until
//! an operator needs their result, so that a run of them becomes as few nodes as it can.

mod calculate;
mod demand;
mod join;
mod look_up;
mod names;
mod read;
mod stateful;
mod values;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::Result;
use datafusion_expr::Expr;
use leat_core::Sink;
use leat_engine::graph::{Graph, Node, NodeId, Operator, Stream, TimeColumn, Unnest};
use sqlparser::tokenizer::Span;

use crate::algebra::expr::{self, column};
use crate::algebra::{Algebra, Builtin, Clock, Column, Op, Rel, Window, WindowKind};
use crate::error::{Locate, refuse};
use demand::Demands;

/// The most windows that one row is copied to.
const MAX_WINDOWS: i64 = 10_000;

/// Rows, and where they go.
pub(crate) struct Output {
    pub rows: Rel,
    /// The clock whose watermark must come with the rows.
    pub clock: Option<Clock>,
    pub name: String,
    pub detail: String,
    pub fields: Vec<Field>,
    pub sink: Arc<dyn Sink>,
    pub span: Span,
}

pub(crate) fn lower(algebra: &Algebra, outputs: &[Output], state_ttl: Option<Duration>) -> Result<Graph> {
    let demands = Demands::of(outputs.iter().map(|output| (&output.rows, output.clock)));
    let mut lowering = Lowering { algebra, demands: &demands, nodes: vec![], flows: HashMap::new() };
    for output in outputs {
        lowering.write(output).at(output.span)?;
    }
    Ok(names::finish(lowering.nodes, state_ttl))
}

struct Lowering<'a> {
    algebra: &'a Algebra<'a>,
    demands: &'a Demands,
    nodes: Vec<Node>,
    flows: HashMap<(usize, Option<Clock>), Flow>,
}

/// A relation as a node, with a filter and a projection that are still to be applied to its rows.
#[derive(Clone)]
struct Flow {
    node: NodeId,
    filter: Vec<Expr>,
    /// The value of each of the relation's columns that is in demand.
    columns: HashMap<usize, Expr>,
}

impl Flow {
    /// A node whose columns are those of the relation at these positions.
    fn of(node: NodeId, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { node, filter: vec![], columns: columns.into_iter().zip((0..).map(column)).collect() }
    }

    fn trace(&self, value: &Expr) -> Expr {
        expr::substitute(value, |index| self.columns[&index].clone())
    }

    fn pending(&self) -> impl Iterator<Item = &Expr> {
        self.filter.iter().chain(self.columns.values())
    }
}

/// A relation in the graph: with one clock, and the columns that are in demand.
#[derive(Clone, Copy)]
struct Variant<'a> {
    rel: &'a Rel,
    clock: Option<Clock>,
    columns: &'a BTreeSet<usize>,
}

/// A node that emits exactly what an operator takes.
struct Input {
    node: NodeId,
    /// For each of its columns, the expression over the relation.
    values: Vec<Expr>,
    /// For each of its columns, what it holds and its type, whatever came before in the graph.
    identities: Vec<String>,
}

impl Input {
    fn position(&self, value: &Expr) -> usize {
        self.values.iter().position(|known| known == value).expect("an operator's operands are in its input")
    }

    fn column(&self, index: usize) -> usize {
        self.position(&column(index))
    }
}

impl Lowering<'_> {
    fn write(&mut self, output: &Output) -> Result<()> {
        let flow = self.flow(&output.rows, output.clock)?;
        let values = (0..output.fields.len()).map(|index| flow.columns[&index].clone()).collect();
        let names = output.fields.iter().map(|field| field.name().clone()).collect();
        let node = self.calculate(flow.node, flow.filter, values, Some(names), vec![])?;
        let stream = self.nodes[node].output.clone();
        self.add(
            output.name.clone(),
            &format!("write {}: {}", output.name, output.detail),
            Operator::Write(output.sink.clone()),
            vec![node],
            stream,
        );
        Ok(())
    }

    fn flow(&mut self, rel: &Rel, clock: Option<Clock>) -> Result<Flow> {
        let (clock, demand) = self.demands.get(rel, clock);
        if let Some(flow) = self.flows.get(&(rel.id, clock)) {
            return Ok(flow.clone());
        }
        let variant = Variant { rel, clock, columns: &demand.columns };
        let mut flow = match &rel.op {
            Op::Scan(table) | Op::Side(table, _) => self.read(variant, table)?,
            Op::Stream(name) => {
                let columns: Vec<_> = (0..rel.width()).collect();
                let stream = stream(variant, &columns, vec![]);
                self.nodes.push(Node {
                    name: name.clone(),
                    detail: String::new(),
                    operator: Operator::Union,
                    inputs: vec![],
                    output: stream,
                });
                Flow::of(self.nodes.len() - 1, columns)
            }
            Op::Values(rows) => self.values(variant, rows)?,
            Op::Filter(conditions) => {
                let mut flow = self.flow(&rel.inputs[0], clock)?;
                flow.filter.extend(conditions.iter().map(|condition| flow.trace(condition)).collect::<Vec<_>>());
                flow
            }
            Op::Project(values) => {
                let flow = self.flow(&rel.inputs[0], clock)?;
                Flow {
                    columns: demand.columns.iter().map(|&index| (index, flow.trace(&values[index]))).collect(),
                    ..flow
                }
            }
            Op::Window(window) => self.window(variant, window)?,
            Op::Unnest(unnest) => self.unnest(variant, unnest.clone(), column(unnest.column))?,
            Op::Union => self.union(variant)?,
            Op::Consolidate => self.consolidate(variant)?,
            Op::Aggregate(aggregate) => self.aggregate(variant, aggregate)?,
            Op::Over(over) => self.over(variant, over)?,
            Op::Rank(rank, at) => self.rank(variant, rank).at(at.0)?,
            Op::Join(join) => self.join(variant, join)?,
        };
        let is_work = |value: &Expr| !matches!(value, Expr::Column(_) | Expr::Literal(..));
        let is_shared_work = demand.readers > 1 && flow.pending().any(is_work);
        if is_shared_work || flow.columns.values().any(|value| expr::is_volatile(value) || expr::is_large(value)) {
            let input = self.compute(rel, clock, flow, expr::columns(demand.columns.iter().copied()))?;
            flow = Flow::of(input.node, demand.columns.iter().copied());
        }
        self.flows.insert((rel.id, clock), flow.clone());
        Ok(flow)
    }

    /// The node that gives `values` of one of a relation's inputs.
    fn input(&mut self, variant: Variant, port: usize, values: Vec<Expr>) -> Result<Input> {
        let (rel, clock) = (&variant.rel.inputs[port], demand::input_clock(variant.rel, port, variant.clock));
        let flow = self.flow(rel, clock)?;
        self.compute(rel, clock, flow, values)
    }

    /// The node that gives the columns that an operator with one input reads.
    fn operands(&mut self, variant: Variant) -> Result<Input> {
        self.input(variant, 0, expr::columns(demand::read_by(variant.rel, 0, variant.columns)))
    }

    fn compute(&mut self, rel: &Rel, clock: Option<Clock>, flow: Flow, values: Vec<Expr>) -> Result<Input> {
        let columns = values.iter().map(|value| rel.derive(value)).collect::<Result<Vec<_>>>()?;
        let traced = values.iter().map(|value| flow.trace(value)).collect();
        let node = self.calculate(flow.node, flow.filter, traced, None, time_columns(columns.iter(), clock))?;
        let identities = columns.iter().map(|column| format!("{} {}", column.label(), column.data_type())).collect();
        Ok(Input { node, values, identities })
    }

    /// Windows that no aggregate has taken over.
    fn window(&mut self, variant: Variant, window: &Window) -> Result<Flow> {
        let (input, time) = (&variant.rel.inputs[0], column(window.time));
        let boundary = variant.rel.columns[input.width()].data_type().clone();
        let WindowKind::Fixed(windows) = window.kind else {
            let cause = "SESSION needs a GROUP BY of window_start, window_end and exactly its PARTITION BY columns, \
                         with no other use of the window's columns before it";
            return Err(refuse(window.at.0, cause));
        };
        if window.kind.is_tumbling() {
            let mut flow = self.flow(input, variant.clock)?;
            let time = flow.trace(&time);
            // A watermark already keeps NULLs out.
            if variant.clock.is_none() || input.clock(window.time) != variant.clock {
                flow.filter.push(time.clone().is_not_null());
            }
            flow.columns.insert(input.width(), Builtin::WindowEnd(windows).call(vec![time], boundary));
            return Ok(flow);
        }
        if windows.grid.size() / windows.grid.step() > MAX_WINDOWS {
            let cause =
                format!("a row is in more than {MAX_WINDOWS} windows, which needs GROUP BY window_start, window_end");
            return Err(refuse(window.at.0, cause));
        }
        let ends = Builtin::WindowEnds(windows).call(vec![time], DataType::new_list(boundary, true));
        self.unnest(variant, Unnest { column: input.width(), keeps_empty: false, numbered: false }, ends)
    }

    /// Puts the elements of `list` in the column that `unnest` names, which follows all that it passes on.
    fn unnest(&mut self, variant: Variant, unnest: Unnest, list: Expr) -> Result<Flow> {
        let mut columns: Vec<_> = variant.columns.range(..unnest.column).copied().collect();
        let input = self.input(variant, 0, [expr::columns(columns.clone()), vec![list]].concat())?;
        let mut names = self.names(input.node);
        let (kept, numbered) =
            (if unnest.keeps_empty { ", or NULL" } else { "" }, if unnest.numbered { ", numbered" } else { "" });
        let detail = format!("unnest {}{kept}{numbered}", names.remove(columns.len()));
        let operator = Operator::Unnest(Unnest { column: columns.len(), ..unnest });
        columns.extend(unnest.column..variant.rel.width());
        let stream = stream(variant, &columns, names);
        Ok(Flow::of(self.add("unnest".into(), &detail, operator, vec![input.node], stream), columns))
    }

    fn union(&mut self, variant: Variant) -> Result<Flow> {
        let columns: Vec<_> = variant.columns.iter().copied().collect();
        let inputs = (0..variant.rel.inputs.len())
            .map(|port| Ok(self.input(variant, port, expr::columns(columns.clone()))?.node));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let stream = stream(variant, &columns, vec![]);
        Ok(Flow::of(self.add("union".into(), "union all", Operator::Union, inputs, stream), columns))
    }

    fn names(&self, node: NodeId) -> Vec<String> {
        self.nodes[node].output.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn add(&mut self, name: String, detail: &str, operator: Operator, inputs: Vec<NodeId>, output: Stream) -> NodeId {
        self.nodes.push(Node {
            name: names::one_line(&name),
            detail: names::one_line(detail),
            operator,
            inputs,
            output,
        });
        self.nodes.len() - 1
    }
}

/// The stream of a node that emits these columns of a relation. Those beyond `names` are named by what they hold.
fn stream(variant: Variant, columns: &[usize], mut names: Vec<String>) -> Stream {
    let columns = || columns.iter().map(|&index| &variant.rel.columns[index]);
    names.extend(columns().skip(names.len()).map(Column::label));
    Stream {
        schema: schema(&names, columns().map(|column| column.data_type().clone())),
        append_only: variant.rel.append_only,
        unique_key: None,
        time_columns: time_columns(columns(), variant.clock),
    }
}

fn schema(names: &[String], types: impl Iterator<Item = DataType>) -> SchemaRef {
    let names = expr::unique_names(names.iter().map(String::as_str), |name, nth| format!("{name}#{}", nth + 2));
    Arc::new(Schema::new(names.into_iter().zip(types).map(|(name, ty)| Field::new(name, ty, true)).collect::<Vec<_>>()))
}

fn time_columns<'a>(columns: impl Iterator<Item = &'a Column>, clock: Option<Clock>) -> Vec<TimeColumn> {
    let lead = |column: &Column| column.time.filter(|time| Some(time.clock) == clock).map(|time| time.lead);
    columns.enumerate().filter_map(|(index, column)| Some(TimeColumn { index, lead: lead(column)? })).collect()
}
