//! What SQL and the connectors must agree on about Arrow's types.

use arrow::datatypes::{DataType, Field, TimeUnit};

/// The zone of an instant that no session has given one.
pub const UTC: &str = "+00:00";

/// A map, with the field names of Arrow's builders.
pub fn map_type(key: DataType, value: DataType) -> DataType {
    let key = Field::new(Field::MAP_KEY_FIELD_DEFAULT_NAME, key, false);
    let value = Field::new(Field::MAP_VALUE_FIELD_DEFAULT_NAME, value, true);
    Field::new_map("", Field::MAP_ENTRIES_FIELD_DEFAULT_NAME, key, value, false, true).data_type().clone()
}

/// The digits after the second that `unit` holds.
pub fn fraction_digits(unit: TimeUnit) -> usize {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// The coarsest unit that holds `precision` digits after the second.
pub fn time_unit(precision: usize) -> TimeUnit {
    match precision {
        0..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}

/// The SQL name of a type, without its parameters.
pub fn bare_type_name(data_type: &DataType) -> String {
    let name = match data_type {
        DataType::Null => "NULL",
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 => "INT",
        DataType::Int64 => "BIGINT",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Decimal128(..) => "DECIMAL",
        DataType::Utf8View => "STRING",
        DataType::BinaryView => "BYTES",
        DataType::Date32 => "DATE",
        DataType::Time64(_) => "TIME",
        DataType::Timestamp(..) => "TIMESTAMP",
        DataType::Struct(_) => "ROW",
        DataType::List(_) => "ARRAY",
        DataType::Map(..) => "MAP",
        other => return other.to_string(),
    };
    name.to_owned()
}
