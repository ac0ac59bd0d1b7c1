//! `GROUP BY`, with its grouping sets and group windows.

use arrow::datatypes::{DataType, Field};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::utils::{enumerate_grouping_sets, grouping_set_to_exprlist};
use datafusion_expr::{Aggregate, Expr, GroupingSet, lit};
use leat_engine::graph::Function;

use super::{Converter, null_of, span_of};
use crate::algebra::expr::{column, columns};
use crate::algebra::{Aggregation, At, Builtin, Rel, WindowKind};
use crate::bind::{Callee, Marker};
use crate::error::{Locate, NOT_A_CONDITION, invalid};

/// Each grouping set is an aggregate of its own.
const MAX_GROUPING_SETS: usize = 64;

/// The positions in `keys` of each set's members. A plain `GROUP BY` is one set.
fn grouping_sets(aggregate: &Aggregate, keys: &[&Expr]) -> Result<Vec<Vec<usize>>> {
    // DataFusion spells out the sets only when it multiplies several.
    let unit = Expr::GroupingSet(GroupingSet::GroupingSets(vec![vec![]]));
    let product = enumerate_grouping_sets([aggregate.group_expr.clone(), vec![unit]].concat())?;
    let members = |set: &Vec<Expr>| (0..keys.len()).filter(|&key| set.contains(keys[key])).collect();
    match product.as_slice() {
        [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] if sets.len() <= MAX_GROUPING_SETS => {
            Ok(sets.iter().map(members).collect())
        }
        _ => Err(invalid(format!("GROUP BY can have at most {MAX_GROUPING_SETS} grouping sets"))),
    }
}

impl Converter<'_> {
    pub(super) fn aggregate(&self, aggregate: &Aggregate) -> Result<Rel> {
        let schema = aggregate.input.schema();
        let mut rows = self.relation(&aggregate.input, false)?;
        let all_keys = grouping_set_to_exprlist(&aggregate.group_expr)?;

        // For each result, its call or else the keys that `GROUPING` asks about.
        let (mut calls, mut results) = (Vec::new(), Vec::new());
        let types = &aggregate.schema.fields()[aggregate.schema.fields().len() - aggregate.aggr_expr.len()..];
        for (call, field) in aggregate.aggr_expr.iter().zip(types) {
            let Expr::AggregateFunction(AggregateFunction { func, params }) = call.clone().unalias_nested().data else {
                return Err(invalid(format!("{call} is not an aggregate")));
            };
            if let Some(Callee::Aggregate(function)) = Callee::named(func.name()) {
                let arguments = self.values(&mut rows, &params.args, schema)?;
                let filter = params.filter.map(|filter| self.value(&mut rows, &filter, schema)).transpose()?;
                results.push(Ok(calls.len()));
                calls.push(self.aggregation(&rows, function, arguments, filter, params.distinct, field.data_type())?);
            } else {
                let position = |argument| all_keys.iter().position(|key| *key == argument);
                let keys = params.args.iter().map(position).collect::<Option<Vec<_>>>();
                results.push(Err(keys.ok_or_else(|| invalid("GROUPING takes only expressions of GROUP BY"))?));
            }
        }
        let keys = self.keys(&mut rows, &all_keys, schema)?;

        let has_id = aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
        let sets = grouping_sets(aggregate, &all_keys)?;
        let mut branches = Vec::new();
        for set in sets {
            let grouped =
                self.algebra.aggregate(&rows, set.iter().map(|&key| keys[key].clone()).collect(), calls.clone())?;
            let key = |(index, key)| match set.iter().position(|&member| member == index) {
                Some(position) => Ok(column(position)),
                None => null_of(&rows.type_of(key)?),
            };
            let mut output = keys.iter().enumerate().map(key).collect::<Result<Vec<_>>>()?;
            // DataFusion has a column here that only its own GROUPING would read.
            output.extend(has_id.then(|| lit(0_i64)));
            output.extend(results.iter().map(|result| match result {
                Ok(call) => column(set.len() + call),
                Err(asked) => lit(asked.iter().fold(0_i64, |bits, key| bits << 1 | i64::from(!set.contains(key)))),
            }));
            branches.push(self.algebra.project(&grouped, output)?);
        }
        if branches.len() == 1 { Ok(branches.swap_remove(0)) } else { self.algebra.union(branches) }
    }

    pub(super) fn aggregation(
        &self,
        rows: &Rel,
        function: Function,
        arguments: Vec<Expr>,
        filter: Option<Expr>,
        distinct: bool,
        data_type: &DataType,
    ) -> Result<Aggregation> {
        let types = arguments.iter().map(|argument| rows.type_of(argument)).collect::<Result<Vec<_>>>()?;
        let first = arguments[0].clone();
        let argument = match (function, &first) {
            _ if types.len() > 1 => {
                let fields = types.into_iter().enumerate().map(|(index, ty)| Field::new(index.to_string(), ty, true));
                Some(Builtin::Pack.call(arguments, DataType::Struct(fields.collect())))
            }
            (Function::Count, Expr::Literal(value, _)) if !value.is_null() && !distinct => None,
            (Function::Variance { .. }, _) if types[0].is_decimal() => {
                Some(self.algebra.assign(rows, first, &DataType::Float64)?)
            }
            _ => Some(first),
        };
        if filter.as_ref().map(|filter| rows.type_of(filter)).transpose()?.is_some_and(|ty| ty != DataType::Boolean) {
            return Err(invalid(NOT_A_CONDITION));
        }
        let distinct = distinct && !matches!(function, Function::Min | Function::Max);
        Ok(Aggregation { function, argument, filter, distinct, data_type: data_type.clone() })
    }

    /// The keys over `rows`, to which a group window such as `TUMBLE(ts, …)` adds its columns.
    fn keys(&self, rows: &mut Rel, keys: &[&Expr], schema: &DFSchema) -> Result<Vec<Expr>> {
        let plain: Vec<_> = keys.iter().filter(|key| Marker::of(key).is_none()).map(|&key| key.clone()).collect();
        let plain = self.values(rows, &plain, schema)?;
        let Some((&Marker::GroupWindow(name, _), arguments)) = keys.iter().find_map(|key| Marker::of(key)) else {
            return Ok(plain);
        };
        let span = span_of(arguments.iter());
        let time = self.plain(&arguments[0], schema)?;
        let spans = arguments[1..].iter().map(|span| self.algebra.evaluate(&self.plain(span, &DFSchema::empty())?));
        // Sessions are partitioned by the other keys, so those become columns.
        let partition: Vec<_> = (rows.width()..rows.width() + plain.len()).collect();
        let kind = WindowKind::new(name, &spans.collect::<Result<Vec<_>>>()?, partition.clone()).at(span)?;
        let keyed = self.algebra.project(rows, [columns(0..rows.width()), plain].concat())?;
        *rows = self.algebra.window(&keyed, time, kind, At(span)).at(span)?;
        let mut partition = partition.into_iter();
        let key = |key: &&Expr| match Marker::of(key) {
            Some((&Marker::GroupWindow(own, part), own_arguments)) => {
                (own == name && own_arguments == arguments).then_some(keyed.width() + part)
            }
            _ => partition.next(),
        };
        let keys = keys.iter().map(key).collect::<Option<Vec<_>>>();
        keys.map(columns).ok_or_else(|| invalid("GROUP BY can have only one window"))
    }
}
