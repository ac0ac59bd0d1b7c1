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
