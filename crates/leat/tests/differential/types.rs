//! The types of columns, and how each engine holds their values.

use std::collections::BTreeSet;

use chrono::{DateTime, NaiveDateTime};
use rusqlite::types::Value;
use serde_json::{Value as Json, json};

const TIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S%.f";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Int,
    Text,
    Bool,
    /// SQLite holds milliseconds.
    Time,
    /// A decimal. SQLite holds hundredths.
    Money,
    /// Always a number of quarters, so that sums are exact in any order.
    Float,
    /// A float that the engines may round differently.
    Quotient,
    /// The same, of which SQLite holds the square.
    Root,
    /// A decimal. SQLite holds millionths.
    MeanMoney,
    /// An array of integers. SQLite holds JSON.
    List,
    /// The same, in no particular order.
    Bag,
    /// A number of distinct values. SQLite, which has no `DISTINCT` in `OVER`, holds all the values.
    Variety,
}

impl Type {
    /// Whether a query can compute with it. The others are only passed on.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Int | Self::Text | Self::Bool | Self::Time | Self::Money | Self::Float)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Money | Self::Float)
    }

    /// A type of leat's that holds every value.
    pub fn declaration(self) -> &'static str {
        match self {
            Self::Int | Self::Variety => "BIGINT",
            Self::Text => "STRING",
            Self::Bool => "BOOLEAN",
            Self::Time => "TIMESTAMP(3)",
            Self::Money => "DECIMAL(20, 2)",
            Self::MeanMoney => "DECIMAL(24, 6)",
            Self::Float | Self::Quotient | Self::Root => "DOUBLE",
            Self::List | Self::Bag => "ARRAY<BIGINT>",
        }
    }

    /// One of SQLite's values, as leat reads and writes it.
    pub fn to_json(self, value: &Value) -> Json {
        match (self, value) {
            (_, Value::Null) => Json::Null,
            (Self::Bool, Value::Integer(flag)) => json!(*flag != 0),
            (Self::Time, Value::Integer(millis)) => {
                json!(DateTime::from_timestamp_millis(*millis).unwrap().format(TIME_FORMAT).to_string())
            }
            (Self::Money, Value::Integer(hundredths)) => json!(*hundredths as f64 / 1e2),
            (Self::MeanMoney, Value::Integer(millionths)) => json!(*millionths as f64 / 1e6),
            (Self::Root, Value::Real(square)) => json!(square.sqrt()),
            (Self::List | Self::Bag, Value::Text(array)) => serde_json::from_str(array).unwrap(),
            (Self::Variety, Value::Text(array)) => {
                json!(
                    serde_json::from_str::<Vec<Option<i64>>>(array)
                        .unwrap()
                        .iter()
                        .flatten()
                        .collect::<BTreeSet<_>>()
                        .len()
                )
            }
            (_, Value::Integer(number)) => json!(number),
            (_, Value::Real(number)) => json!(number),
            (_, Value::Text(text)) => json!(text),
            (_, Value::Blob(_)) => unreachable!("no query makes bytes"),
        }
    }

    /// A text that is the same for two values exactly if they agree.
    pub fn comparable(self, value: &Json) -> String {
        match (self, value) {
            (Self::Time, Json::String(time)) => NaiveDateTime::parse_from_str(time, TIME_FORMAT).unwrap().to_string(),
            (Self::Money | Self::MeanMoney | Self::Float, Json::Number(number)) => number.as_f64().unwrap().to_string(),
            // The odd addend keeps quotients of small numbers away from where the rounding turns.
            (Self::Quotient | Self::Root, Json::Number(number)) => {
                format!("~{:.6e}", number.as_f64().unwrap() + std::f64::consts::PI * 1e-4)
            }
            (Self::Bag, Json::Array(elements)) => {
                let mut elements: Vec<_> = elements.iter().map(Json::as_i64).collect();
                elements.sort();
                json!(elements).to_string()
            }
            _ => value.to_string(),
        }
    }
}
