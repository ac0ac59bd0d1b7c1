//! Scalar expressions, none of which can fail.

use rusqlite::types::Value;

use super::{Column, Generator, exact, of_type};
use crate::dialect::{either, interval};
use crate::table::{TICK, WORDS};
use crate::types::Type;

impl Generator<'_> {
    pub(super) fn literal(&self, ty: Type) -> String {
        let dice = self.dice;
        match ty {
            Type::Int => format!("({})", dice.int(-2..=9)),
            Type::Text => format!("'{}'", dice.pick(&WORDS)),
            Type::Bool => dice.pick(&["TRUE", "FALSE"]).to_owned(),
            Type::Float => format!("CAST({} AS DOUBLE)", dice.int(-8..=20) as f64 / 4.0),
            Type::Money => {
                let hundredths = dice.int(0..=20) * 35;
                either(format!("{:.2}", hundredths as f64 / 100.0), hundredths.to_string())
            }
            Type::Time => {
                let time = self.origin + TICK * dice.int(0..=120);
                let text = ty.to_json(&Value::Integer(time)).to_string().replace('"', "'");
                either(format!("CAST({text} AS TIMESTAMP(3))"), format!("({time})"))
            }
            _ => format!("CAST(NULL AS {})", either(ty.declaration(), "TEXT")),
        }
    }

    /// A column of the type, or a literal.
    pub(super) fn operand(&self, scope: &[Column], ty: Type) -> String {
        let column = self.dice.any(of_type(scope, ty)).filter(|_| self.dice.percent(50));
        column.map_or_else(|| self.literal(ty), |column| column.sql)
    }

    /// The column or, by this chance, an expression of it with the same type.
    pub(super) fn vary(&self, chance: i64, column: &Column, scope: &[Column]) -> Column {
        if !column.ty.is_exact() || !self.dice.percent(chance) {
            return column.clone();
        }
        let (dice, ty) = (self.dice, column.ty);
        let (value, other) = (self.vary(15, column, scope).sql, self.operand(scope, ty));
        let sql = match (dice.int(0..=6), ty) {
            (0, _) => format!("COALESCE({value}, {other})"),
            (1, _) => format!("NULLIF({value}, {other})"),
            (2, _) => format!("CASE WHEN {} THEN {value} ELSE {other} END", self.condition(scope)),
            (3 | 4, Type::Int) => modulo(&value, dice.int(2..=7)),
            (_, Type::Int | Type::Money | Type::Float) => format!("({value} {} {other})", dice.pick(&["+", "-"])),
            (3 | 4, Type::Text) => format!("SUBSTR({value}, 1, {})", dice.int(1..=3)),
            (_, Type::Text) => format!("({value} || {other})"),
            (_, Type::Time) => format!("({value} + {})", interval(TICK * dice.int(1..=8))),
            _ => format!("(NOT {value})"),
        };
        Column::new(sql, ty)
    }

    /// An exact value that depends on the row, if the row has one.
    pub(super) fn value(&self, scope: &[Column]) -> Option<Column> {
        Some(self.vary(25, &self.dice.any(exact(scope))?, scope))
    }

    pub(super) fn condition(&self, scope: &[Column]) -> String {
        let dice = self.dice;
        let Some(Column { sql: value, ty, .. }) = dice.any(exact(scope)).map(|column| self.vary(10, &column, scope))
        else {
            return "(1 = 1)".to_owned();
        };
        let not = dice.pick(&["", "NOT "]);
        match (dice.int(0..=11), ty) {
            (0, _) => format!("({} AND {})", self.condition(scope), self.condition(scope)),
            (1 | 2, _) => format!("({} OR {})", self.condition(scope), self.condition(scope)),
            (3, _) => format!("(NOT {})", self.condition(scope)),
            (4, _) => format!("({value} IS {not}NULL)"),
            (5, _) => format!("({value} IS {not}DISTINCT FROM {})", self.operand(scope, ty)),
            (_, Type::Bool) => format!("({value} IS {not}TRUE)"),
            (6, _) => format!("({value} {not}IN ({}, {}))", self.literal(ty), self.operand(scope, ty)),
            (7, Type::Text) => format!("({value} {not}LIKE '%a%')"),
            (7, _) => format!("({value} {not}BETWEEN {} AND {})", self.literal(ty), self.operand(scope, ty)),
            _ => format!("({value} {} {})", self.comparison(), self.operand(scope, ty)),
        }
    }

    pub(super) fn comparison(&self) -> &'static str {
        self.dice.pick(&["<", "<=", ">", ">=", "<>", "<>", "="])
    }

    /// A `WHERE` clause, by this chance.
    pub(super) fn filter(&self, chance: i64, scope: &[Column]) -> String {
        self.dice.perhaps(chance, || format!("WHERE {}", self.condition(scope)))
    }
}

pub(super) fn modulo(value: &str, divisor: i64) -> String {
    either(format!("MOD({value}, {divisor})"), format!("({value} % {divisor})"))
}
