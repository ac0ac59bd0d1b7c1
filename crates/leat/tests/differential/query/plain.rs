//! Filters, projections, set operations, `DISTINCT` and `UNNEST`.

use super::{Column, Generator, Rel, Role, Step, exact, of_type, select_list, untimed};
use crate::dialect::either;
use crate::types::Type;

impl Generator<'_> {
    pub(super) fn calculate(&self, input: &Rel, _: usize) -> Option<Step> {
        let scope = input.scope("a");
        let mut columns = self.subset(&scope);
        for column in self.dice.some(exact(&scope), 0..=2) {
            columns.push(self.vary(90, &column, &scope));
        }
        columns.extend(self.dice.percent(20).then(|| Column::new(self.condition(&scope), Type::Bool)));
        let rest = format!("FROM {} AS a {}", input.name, self.filter(70, &scope));
        Some(Step::select("calculate", columns, &rest, &[input], input.step.append_only))
    }

    pub(super) fn set_operation(&self, left: &Rel, depth: usize) -> Option<Step> {
        let operator =
            if self.dice.percent(55) { "UNION ALL" } else { self.dice.pick(&["UNION", "INTERSECT", "EXCEPT"]) };
        let right = self.other(depth, left.step.is_timed() && self.dice.percent(70));
        let (scope, others) = (left.scope("a"), right.scope("b"));
        let mut columns = match operator {
            "UNION ALL" => self.subset(&scope),
            _ => untimed(&self.dice.some(exact(&scope), 1..=2)),
        };
        let mut partners = Vec::new();
        for column in &mut columns {
            let alike = self.dice.any(of_type(&others, column.ty).filter(|other| other.role == column.role));
            let partner = alike.or_else(|| self.dice.any(of_type(&others, column.ty)));
            let partner = partner.unwrap_or_else(|| Column::new(self.literal(column.ty), column.ty));
            column.role = if column.is_event_time() && partner.is_event_time() { Role::Event } else { Role::Plain };
            partners.push(partner);
        }
        let (first, second) = (self.filter(20, &scope), self.filter(20, &others));
        let rest = format!(
            "FROM {} AS a {first} {operator} SELECT {} FROM {} AS b {second}",
            left.name,
            select_list(&partners),
            right.name
        );
        let append_only = left.step.append_only && right.step.append_only && operator != "EXCEPT";
        (!columns.is_empty()).then(|| Step::select("set operation", columns, &rest, &[left, &right], append_only))
    }

    pub(super) fn distinct(&self, input: &Rel, _: usize) -> Option<Step> {
        let columns = untimed(&self.dice.some(exact(&input.scope("a")), 1..=3));
        let step =
            Step::select("distinct", columns, &format!("FROM {} AS a", input.name), &[input], input.step.append_only);
        (!step.columns.is_empty()).then(|| Step { sql: step.sql.replacen("SELECT", "SELECT DISTINCT", 1), ..step })
    }

    pub(super) fn unnest(&self, input: &Rel, _: usize) -> Option<Step> {
        let scope = input.scope("a");
        let array = self.dice.any(of_type(&scope, Type::List).chain(of_type(&scope, Type::Bag)))?;
        let mut columns = self.subset(&scope);
        columns.push(Column::new(either("u.element", "u.value"), Type::Int));
        let numbered = array.ty == Type::List && self.dice.percent(30);
        columns.extend(numbered.then(|| Column::new(either("u.place", "(u.key + 1)"), Type::Int)));
        let names = if numbered { "WITH ORDINALITY AS u (element, place)" } else { "AS u (element)" };
        let elements = either(format!("UNNEST({}) {names}", array.sql), format!("json_each({}) AS u", array.sql));
        let (join, on) = self.dice.pick(&[("CROSS JOIN", ""), ("LEFT JOIN", "ON TRUE")]);
        let rest = format!("FROM {} AS a {join} {elements} {on} {}", input.name, self.filter(25, &columns));
        Some(Step::select("unnest", columns, &rest, &[input], input.step.append_only))
    }
}
