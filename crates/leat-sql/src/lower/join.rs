//! The join operator.

use datafusion_common::Result;
use datafusion_expr::Expr;
use leat_engine::graph::{self, Condition, JoinKind, JoinSide, Operator};

use super::stateful::columns_text;
use super::{Flow, Input, Lowering, Variant, names, schema, stream};
use crate::algebra::expr::{self, column};
use crate::algebra::{Join, Shifted};

impl Lowering<'_> {
    pub(super) fn join(&mut self, variant: Variant, logical: &Join) -> Result<Flow> {
        let rel = variant.rel;
        let width = rel.inputs[0].width();
        let mut columns: Vec<_> = variant.columns.iter().copied().collect();
        columns.retain(|&index| index < width || logical.kind.emits_pairs());
        let tested: Vec<_> = expr::used(&logical.residual).into_iter().collect();
        let own = |side: usize, index: usize| (usize::from(index >= width) == side).then(|| index - side * width);
        let carried = |side| columns.iter().chain(&tested).filter_map(|&index| own(side, index)).map(column).collect();
        let (left, left_side) = self.join_side(variant, logical, 0, carried(0))?;
        let (right, right_side) = self.join_side(variant, logical, 1, carried(1))?;
        let place = |&index: &usize| {
            if index < width { left.column(index) } else { left.values.len() + right.column(index - width) }
        };

        let fields =
            || [&left, &right].into_iter().flat_map(|input| self.nodes[input.node].output.schema.fields().iter());
        let both = schema(
            &fields().map(|field| field.name().clone()).collect::<Vec<_>>(),
            fields().map(|field| field.data_type().clone()),
        );
        let residual = logical.residual.iter().cloned().reduce(Expr::and);
        let mut condition = None;
        if let Some(residual) = &residual {
            let test = expr::substitute(residual, |index| column(tested.partition_point(|&earlier| earlier < index)));
            let columns: Vec<_> = tested.iter().map(place).collect();
            condition = self
                .compile(&[test], &both.project(&columns)?)?
                .pop()
                .map(|test| Condition { columns, test: test.expr });
        }
        let join = graph::Join {
            kind: logical.kind,
            sides: [left_side, right_side],
            nulls_match: logical.keys.iter().map(|key| key.nulls_match).collect(),
            condition,
            output: columns.iter().map(place).collect(),
        };

        let describe = |names: &[String]| {
            let residual = residual
                .as_ref()
                .map(|test| expr::text(&expr::substitute(test, |index| expr::named(names[place(&index)].clone()))));
            join_text(&join, residual, rel.append_only, names, left.values.len())
        };
        let known: Vec<_> = both.fields().iter().map(|field| field.name().clone()).collect();
        let kind =
            format!("{:?} {}", join.kind, if logical.look_up.is_some() { "look-up" } else { "join" }).to_lowercase();
        let keys = logical
            .keys
            .iter()
            .map(|key| Ok(rel.inputs[0].derive(&key.values[0])?.label()))
            .collect::<Result<Vec<_>>>()?;
        let inputs = [&left, &right].map(|input| (input, &self.nodes[input.node].output));
        let name = names::of_state(
            &kind,
            keys.into_iter(),
            &describe(&[&left.identities[..], &right.identities].concat()),
            &inputs,
        );
        let detail = format!("{kind}: {}", describe(&known));
        columns.extend((join.kind == JoinKind::Mark).then_some(width));
        let stream = stream(variant, &columns, join.output.iter().map(|&index| known[index].clone()).collect());
        let (operator, right) = match &logical.look_up {
            Some(look_up) => self.look_up(logical, look_up, join, &right, &name),
            None => (Operator::Join(join), right.node),
        };
        Ok(Flow::of(self.add(name, &detail, operator, vec![left.node, right], stream), columns))
    }

    /// One input, which has `values` and whatever its keys and bounds need.
    fn join_side(
        &mut self,
        variant: Variant,
        join: &Join,
        side: usize,
        carried: Vec<Expr>,
    ) -> Result<(Input, JoinSide)> {
        let mut values = Vec::new();
        let mut place = |value: &Expr| expr::position_or_push(&mut values, value);
        let bounds = &join.bounds[side];
        let placed = JoinSide {
            keys: join.keys.iter().map(|key| place(&key.values[side])).collect(),
            time: bounds.time.as_ref().map(&mut place),
            earliest: bounds.earliest.as_ref().map(Shifted::value).as_ref().map(&mut place),
            latest: bounds.latest.as_ref().map(Shifted::value).as_ref().map(&mut place),
        };
        carried.iter().chain(&expr::columns(join.kept_unasked(side))).for_each(|value| _ = place(value));
        Ok((self.input(variant, side, values)?, placed))
    }
}

/// `names` has those of the `width` left columns, and then those of the right ones.
fn join_text(
    join: &graph::Join,
    residual: Option<String>,
    append_only: bool,
    names: &[String],
    width: usize,
) -> String {
    let name = |side: usize, index: usize| &names[side * width + index];
    let keys = join.sides[0].keys.iter().zip(&join.sides[1].keys).zip(&join.nulls_match);
    let keys = keys.map(|((&left, &right), &nulls_match)| {
        format!("{} {} {}", name(0, left), if nulls_match { "IS NOT DISTINCT FROM" } else { "=" }, name(1, right))
    });
    let on: Vec<_> = keys.chain(residual).collect();
    let mut text = format!("ON {}", if on.is_empty() { "TRUE".to_owned() } else { on.join(" AND ") });
    for (side, other) in [(0, 1), (1, 0)] {
        let Some(time) = join.sides[side].time else { continue };
        text += &format!("; finds {}", name(side, time));
        text.extend(join.sides[other].earliest.map(|earliest| format!(" from {}", name(other, earliest))));
        text.extend(join.sides[other].latest.map(|latest| format!(" up to {}", name(other, latest))));
    }
    format!(
        "{text}; {}; emits {}",
        if append_only { "append-only" } else { "updating" },
        columns_text(&join.output, names)
    )
}
