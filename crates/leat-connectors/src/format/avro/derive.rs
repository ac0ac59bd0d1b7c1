//! The schema that Flink gives a table, so that either can read the other's messages.

use leat_core::arrow::datatypes::{DataType, FieldRef, Fields, TimeUnit};
use leat_core::types::bare_type_name;
use leat_core::{Context, Error, Result};
use serde_json::Value;

use super::schema::{Field, Scalar, Type};

const RECORD_NAME: &str = "org.apache.flink.avro.generated.record";

/// What a `TIMESTAMP` is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timestamps {
    /// `timestamp-millis`, as if it were in UTC.
    Legacy,
    /// `local-timestamp-millis`.
    Local,
}

pub fn derive(fields: &Fields, timestamps: Timestamps) -> Result<Type> {
    record(RECORD_NAME, fields, timestamps)
}

fn record(name: &str, fields: &Fields, timestamps: Timestamps) -> Result<Type> {
    let fields = fields.iter().map(|field| {
        let kind = check_name(field.name()).and_then(|()| kind(&format!("{name}_{}", field.name()), field, timestamps));
        Ok(Field {
            name: field.name().clone(),
            aliases: Vec::new(),
            kind: kind.context(|| format!("field {}", field.name()))?,
            default: field.is_nullable().then_some(Value::Null),
        })
    });
    Ok(Type::Record { name: name.to_owned(), fields: fields.collect::<Result<_>>()? })
}

fn check_name(name: &str) -> Result<()> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match name.bytes().next() {
        Some(first) if is_word && !first.is_ascii_digit() => Ok(()),
        _ => Err(Error::invalid("a name in Avro has only ASCII letters, digits and underscores, and no digit first")),
    }
}

fn kind(name: &str, field: &FieldRef, timestamps: Timestamps) -> Result<Type> {
    let plain = |base| Type::primitive(base, None);
    let kind = match field.data_type() {
        DataType::Null => return Ok(plain("null")),
        DataType::Boolean => plain("boolean"),
        DataType::Int8 | DataType::Int16 | DataType::Int32 => plain("int"),
        DataType::Int64 => plain("long"),
        DataType::Float32 => plain("float"),
        DataType::Float64 => plain("double"),
        DataType::Utf8View => plain("string"),
        DataType::BinaryView => plain("bytes"),
        DataType::Decimal128(precision, scale) => Type::Scalar(Scalar {
            base: "bytes".to_owned(),
            logical_type: Some("decimal".to_owned()),
            precision: Some(*precision),
            scale: Some(scale.unsigned_abs()),
            ..Scalar::default()
        }),
        DataType::Date32 => Type::primitive("int", Some("date".to_owned())),
        DataType::Time64(_) => Type::primitive("int", Some("time-millis".to_owned())),
        DataType::Timestamp(unit, zone) => {
            let local = if zone.is_none() && timestamps == Timestamps::Local { "local-" } else { "" };
            let unit = match unit {
                TimeUnit::Second | TimeUnit::Millisecond => "millis",
                TimeUnit::Microsecond => "micros",
                TimeUnit::Nanosecond => "nanos",
            };
            Type::primitive("long", Some(format!("{local}timestamp-{unit}")))
        }
        DataType::Struct(fields) => record(name, fields, timestamps)?,
        DataType::List(item) => Type::Array(kind(name, item, timestamps)?.into()),
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) if pair[0].data_type() == &DataType::Utf8View => {
                Type::Map(kind(name, &pair[1], timestamps)?.into())
            }
            _ => return Err(Error::invalid("the keys of a map in Avro are strings")),
        },
        other => return Err(Error::invalid(format!("Avro has no type for {}", bare_type_name(other)))),
    };
    Ok(if field.is_nullable() { Type::Union(vec![plain("null"), kind]) } else { kind })
}
