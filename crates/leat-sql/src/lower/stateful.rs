//! The stateful operators with one input.
//!
//! Each is described twice: with its input's names for the detail, and with what those columns hold for its name.

use datafusion_common::Result;
use leat_engine::graph::{Aggregate, Call, Emit, Frame, Grouping, Operator, Over, Rank, Ranking, SortKey, Stream};

use super::calculate::list;
use super::demand::used_calls;
use super::{Flow, Input, Lowering, Variant, names, stream};
use crate::algebra::expr::{self, shorten};
use crate::algebra::{WindowKind, call_text, ranked, ranking_text};
use crate::error::invalid;

impl Input {
    fn columns(&self, indices: &[usize]) -> Vec<usize> {
        indices.iter().map(|&index| self.column(index)).collect()
    }

    fn order(&self, order: &[SortKey]) -> Vec<SortKey> {
        order.iter().map(|key| SortKey { column: self.column(key.column), ..*key }).collect()
    }

    /// The calls that are in demand, and the column of each.
    fn calls(&self, variant: Variant, calls: &[Call]) -> (Vec<usize>, Vec<Call>) {
        let place = |operand: Option<usize>| operand.map(|index| self.column(index));
        let placed = |(column, call): (usize, &Call)| {
            (column, Call { argument: place(call.argument), filter: place(call.filter), ..*call })
        };
        used_calls(variant.rel, calls, variant.columns).into_iter().map(placed).unzip()
    }
}

impl Lowering<'_> {
    pub(super) fn aggregate(&mut self, variant: Variant, logical: &Aggregate) -> Result<Flow> {
        // In the order of their use, so that the name does not depend on where a query lists them.
        let mut operands = Vec::new();
        let arguments = used_calls(variant.rel, &logical.calls, variant.columns).into_iter();
        let arguments = arguments.flat_map(|(_, call)| [call.argument, call.filter]).flatten();
        for index in logical.keys.iter().copied().chain(arguments).chain(logical.grouping.time()) {
            expr::position_or_push(&mut operands, &expr::column(index));
        }
        let input = self.input(variant, 0, operands)?;
        let (results, calls) = input.calls(variant, &logical.calls);
        let grouping = match logical.grouping {
            Grouping::Updating => Grouping::Updating,
            Grouping::Final { closes_with } => {
                Grouping::Final { closes_with: closes_with.map(|key| input.column(key)) }
            }
            Grouping::Sliced { time, windows } => Grouping::Sliced { time: input.column(time), windows },
            Grouping::Session { time, gap } => Grouping::Session { time: input.column(time), gap },
        };
        let aggregate = Aggregate { keys: input.columns(&logical.keys), calls, grouping };
        let group = variant.rel.width() - logical.calls.len();
        let columns: Vec<_> = (0..group).chain(results).collect();

        let known = self.names(input.node);
        let mut names: Vec<_> = aggregate.keys.iter().map(|&key| known[key].clone()).collect();
        names.extend(["window_start", "window_end"].into_iter().take(group - names.len()).map(str::to_owned));
        names.extend(aggregate.calls.iter().map(|call| shorten(call_text(call, |index| known[index].clone()))));
        let stream = Stream { unique_key: Some((0..group).collect()), ..stream(variant, &columns, names) };

        let describe = |names: &[String]| {
            let windows =
                |kind: WindowKind, time: usize| format!("for each {}({}, {})", kind.name(), names[time], kind.spans());
            let when = match aggregate.grouping {
                Grouping::Updating => "updating".to_owned(),
                Grouping::Final { closes_with } => closing(closes_with, names),
                Grouping::Sliced { time, windows: fixed } => windows(WindowKind::Fixed(fixed), time),
                Grouping::Session { time, gap } => windows(WindowKind::Session { keys: vec![], gap }, time),
            };
            format!("{} GROUP BY {}; {when}", calls_text(&aggregate.calls, names), columns_text(&aggregate.keys, names))
        };
        let operator = Operator::Aggregate(aggregate.clone());
        Ok(self.add_stateful(variant, "aggregate", &logical.keys, &input, describe, operator, stream, columns))
    }

    pub(super) fn over(&mut self, variant: Variant, logical: &Over) -> Result<Flow> {
        let input = self.operands(variant)?;
        let (results, calls) = input.calls(variant, &logical.calls);
        let over = Over { keys: input.columns(&logical.keys), order: input.order(&logical.order), calls, ..*logical };
        let columns: Vec<_> = input.values.iter().filter_map(expr::as_column).chain(results).collect();
        let stream = stream(variant, &columns, self.names(input.node));
        let describe = |names: &[String]| {
            let frame = match over.frame {
                Frame::Rows(None) => "ROWS UNBOUNDED".to_owned(),
                Frame::Range(None) => "RANGE UNBOUNDED".to_owned(),
                Frame::Rows(Some(rows)) => format!("ROWS {rows}"),
                Frame::Range(Some(distance)) => format!("RANGE {distance}"),
            };
            let window = window_text(&over.keys, &over.order, names);
            format!(
                "{} OVER ({window} {frame} PRECEDING){}",
                calls_text(&over.calls, names),
                if over.presorted { "; on arrival" } else { "" }
            )
        };
        Ok(self.add_stateful(
            variant,
            "over",
            &logical.keys,
            &input,
            describe,
            Operator::Over(over.clone()),
            stream,
            columns,
        ))
    }

    pub(super) fn rank(&mut self, variant: Variant, logical: &Rank) -> Result<Flow> {
        if logical.emit == Emit::Updating && logical.last.is_none() {
            return Err(invalid(format!(
                "on an unbounded input, {} needs a filter such as `WHERE rank <= 10` on its result",
                ranking_text(logical.ranking)
            )));
        }
        let input = self.operands(variant)?;
        let rank_column = variant.rel.inputs[0].width();
        let is_first = logical.last == Some(1);
        let mut columns: Vec<_> = variant.columns.range(..rank_column).copied().collect();
        let rank = Rank {
            keys: input.columns(&logical.keys),
            order: input.order(&logical.order),
            output: input.columns(&columns),
            numbered: variant.columns.contains(&rank_column) && !is_first,
            emit: match logical.emit {
                Emit::Final { closes_with } => Emit::Final { closes_with: closes_with.map(|key| input.column(key)) },
                other => other,
            },
            ..*logical
        };
        let known = self.names(input.node);
        columns.extend(rank.numbered.then_some(rank_column));
        let mut stream = stream(variant, &columns, rank.output.iter().map(|&index| known[index].clone()).collect());
        if rank.ranking == Ranking::RowNumber && (is_first || rank.numbered) {
            let keys = rank.keys.iter().map(|key| rank.output.iter().position(|index| index == key));
            stream.unique_key = keys.chain(rank.numbered.then_some(Some(rank.output.len()))).collect();
        }
        let kind = match (rank.last, rank.order.is_empty()) {
            (Some(1), true) => "deduplicate".to_owned(),
            (Some(last), _) => format!("top {last}"),
            (None, _) if rank.numbered => "rank".to_owned(),
            (None, _) => "sort".to_owned(),
        };
        let describe = |names: &[String]| rank_text(&rank, names);
        let mut flow = self.add_stateful(
            variant,
            &kind,
            &logical.keys,
            &input,
            describe,
            Operator::Rank(rank.clone()),
            stream,
            columns,
        );
        if is_first {
            flow.columns.insert(rank_column, datafusion_expr::lit(1_i64));
        }
        Ok(flow)
    }

    /// A rank that keeps every live row of each set of equal rows, and emits them at the end.
    pub(super) fn consolidate(&mut self, variant: Variant) -> Result<Flow> {
        let input = self.operands(variant)?;
        let columns: Vec<_> = variant.columns.iter().copied().collect();
        let all: Vec<_> = (0..columns.len()).collect();
        let describe = |names: &[String]| format!("the final rows of {}", columns_text(&all, names));
        let rank = Rank {
            output: all.clone(),
            numbered: false,
            emit: Emit::Final { closes_with: None },
            ..ranked(all.clone(), vec![], Ranking::RowNumber)
        };
        let stream = stream(variant, &columns, self.names(input.node));
        Ok(self.add_stateful(variant, "consolidate", &[], &input, describe, Operator::Rank(rank), stream, columns))
    }

    #[allow(clippy::too_many_arguments, reason = "they are the parts of a node")]
    fn add_stateful(
        &mut self,
        variant: Variant,
        kind: &str,
        keys: &[usize],
        input: &Input,
        describe: impl Fn(&[String]) -> String,
        operator: Operator,
        stream: Stream,
        columns: Vec<usize>,
    ) -> Flow {
        let keys = keys.iter().map(|&key| variant.rel.inputs[0].columns[key].label());
        let name =
            names::of_state(kind, keys, &describe(&input.identities), &[(input, &self.nodes[input.node].output)]);
        let detail = format!("{kind}: {}", describe(&self.names(input.node)));
        Flow::of(self.add(name, &detail, operator, vec![input.node], stream), columns)
    }
}

fn rank_text(rank: &Rank, names: &[String]) -> String {
    let mut text = format!("{} OVER ({})", ranking_text(rank.ranking), window_text(&rank.keys, &rank.order, names));
    text.extend((rank.offset > 0).then(|| format!(" > {}", rank.offset)));
    text.extend(rank.last.map(|last| format!(" <= {last}")));
    text.extend(rank.newest_first.then_some(", newest first"));
    let when = match rank.emit {
        Emit::Updating => "updating".to_owned(),
        Emit::OnArrival => "on arrival".to_owned(),
        Emit::Final { .. } | Emit::WhenPassed => closing(rank.time(), names),
    };
    format!(
        "{text}; {when}; emits {}{}",
        columns_text(&rank.output, names),
        if rank.numbered { " and the rank" } else { "" }
    )
}

fn closing(column: Option<usize>, names: &[String]) -> String {
    column.map_or("at the end of input".to_owned(), |column| format!("when the watermark passes {}", names[column]))
}

pub(super) fn columns_text(columns: &[usize], names: &[String]) -> String {
    list(columns.iter().map(|&index| names[index].clone()))
}

fn calls_text(calls: &[Call], names: &[String]) -> String {
    list(calls.iter().map(|call| call_text(call, |index| names[index].clone())))
}

fn window_text(keys: &[usize], order: &[SortKey], names: &[String]) -> String {
    let order = order.iter().map(|key| {
        let nulls = match (key.descending, key.nulls_first) {
            (false, false) => " NULLS LAST",
            (true, true) => " NULLS FIRST",
            _ => "",
        };
        format!("{}{}{nulls}", names[key.column], if key.descending { " DESC" } else { "" })
    });
    format!("PARTITION BY {} ORDER BY {}", columns_text(keys, names), list(order))
}
