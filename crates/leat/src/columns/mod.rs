//! Rust values as the rows of a table, for the built-in connectors and for SQL.

mod read;
mod write;

use std::any::type_name;
use std::sync::Arc;

use leat_core::arrow::datatypes::{DataType, Field, Fields, TimeUnit};

pub(crate) use read::Reader;
pub(crate) use write::Writer;

use crate::shape::{Member, Shape};
use crate::{Error, Record, Result};

pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);

/// The columns of a struct or a tuple.
pub(crate) fn fields<T: Record>() -> Result<Fields> {
    match data_type::<T>()? {
        DataType::Struct(fields) => Ok(fields),
        _ => Err(Error::invalid(format!("a row must be a struct or a tuple, which {} is not", type_name::<T>()))),
    }
}

pub(crate) fn data_type<T: Record>() -> Result<DataType> {
    column_type(&Shape::of::<T>()).map_err(|cause| Error::invalid(format!("in {}, {cause}", type_name::<T>())))
}

fn column_type(shape: &Shape) -> Result<DataType, String> {
    let field = |name: &str, shape| {
        Ok(Field::new(name, column_type(shape).map_err(|cause| format!("in `{name}`, {cause}"))?, true))
    };
    let unfit = || format!("no column can hold {shape}");
    Ok(match shape {
        Shape::Scalar(name) => match name.as_str() {
            "bool" => DataType::Boolean,
            "i8" => DataType::Int8,
            "i16" | "u8" => DataType::Int16,
            "i32" | "u16" => DataType::Int32,
            "i64" | "u32" | "u64" => DataType::Int64,
            "f32" => DataType::Float32,
            "f64" => DataType::Float64,
            "string" | "char" => DataType::Utf8View,
            "bytes" => DataType::BinaryView,
            "timestamp" => TIMESTAMP,
            _ => return Err(unfit()),
        },
        Shape::Option(inner) => column_type(inner)?,
        Shape::List(item) => DataType::new_list(column_type(item)?, true),
        Shape::Map(key, value) => {
            let entry = vec![
                field(Field::MAP_KEY_FIELD_DEFAULT_NAME, key)?.with_nullable(false),
                field(Field::MAP_VALUE_FIELD_DEFAULT_NAME, value)?,
            ];
            DataType::Map(Arc::new(Field::new_struct(Field::MAP_ENTRIES_FIELD_DEFAULT_NAME, entry, false)), false)
        }
        Shape::Tuple(parts) => {
            let fields = parts.iter().enumerate().map(|(index, part)| field(&format!("f{index}"), part));
            DataType::Struct(fields.collect::<Result<_, String>>()?)
        }
        Shape::Struct(members) => {
            let fields = members.iter().map(|Member { name, shape, .. }| field(name, shape));
            DataType::Struct(fields.collect::<Result<_, String>>()?)
        }
        Shape::Enum(variants) if variants.iter().all(|variant| variant.shape.is_unit()) => DataType::Utf8View,
        Shape::Enum(_) | Shape::Unknown => return Err(unfit()),
    })
}
