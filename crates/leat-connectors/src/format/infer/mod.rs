//! Chooses the types of columns from samples of their text.

mod csv;
mod tally;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use leat_core::arrow::datatypes::{DataType, Field, TimeUnit};
use leat_core::types::map_type;
use leat_core::{Error, Result};

pub use csv::CsvSample;
pub use tally::{Tally, is_typed};

use super::notation::{DateOrder, Notation};

/// What inference finds out, besides the columns.
pub struct Findings {
    /// The table's options: those that it was given, and those that were inferred.
    pub options: BTreeMap<String, String>,
    /// What the user should check.
    pub remarks: Vec<String>,
    /// The time zone of an instant.
    pub zone: Arc<str>,
}

impl Findings {
    /// Sets an option, unless the table has it.
    pub fn set(&mut self, key: &str, value: impl Display) {
        self.options.entry(key.to_owned()).or_insert_with(|| value.to_string());
    }

    pub fn remark(&mut self, remark: String) {
        self.remarks.push(remark);
    }

    /// Adds to `notation` the order of dates that the values prove. It is never guessed.
    pub fn settle_dates(&mut self, columns: &[(&str, &Tally)], notation: &mut Notation, format: &str) -> Result<()> {
        let dated: Vec<_> = columns.iter().filter_map(|(name, tally)| Some((name, tally.local_dates()?))).collect();
        let (Some((name, (example, _))), None) =
            (dated.iter().min_by_key(|(_, (_, orders))| orders.len()), notation.date_order)
        else {
            return Ok(());
        };
        let fits_all = |order: &DateOrder| dated.iter().all(|(_, (_, orders))| orders.contains(order));
        let order = match DateOrder::NAMES.map(|(_, order)| order).into_iter().filter(fits_all).collect::<Vec<_>>()[..]
        {
            [only] | [_, _, only] => only,
            _ => {
                return Err(Error::data(format!(
                    "column {name} has dates such as {example}, and nothing shows whether the day or the month \
                     comes first; set '{format}.date-order' to 'DMY' or 'MDY'"
                )));
            }
        };
        notation.date_order = Some(order);
        self.set(&format!("{format}.date-order"), order.name());
        Ok(())
    }

    /// The type of a column. One that a few stray values have made a string is remarked on.
    pub fn data_type(&mut self, name: &str, tally: &Tally, notation: &Notation) -> DataType {
        tally.data_type(notation, &self.zone).unwrap_or_else(|| {
            self.remarks.extend(tally.stray().map(|value| format!("column {name} is a STRING because of {value}")));
            DataType::Utf8View
        })
    }
}

/// The SQL type that holds every value of a type that a file declares. Instants are in `zone`.
pub fn sql_type(stored: &DataType, zone: &Arc<str>) -> DataType {
    use DataType::*;
    match stored {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Decimal128(..) | Date32 => stored.clone(),
        UInt8 | UInt16 | UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Binary | BinaryView | LargeBinary | FixedSizeBinary(_) => BinaryView,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(unit, stored_zone) => {
            Timestamp(TimeUnit::Millisecond.max(*unit), stored_zone.as_ref().map(|_| zone.clone()))
        }
        List(item) => DataType::new_list(sql_type(item.data_type(), zone), true),
        Struct(fields) => Struct(
            fields.iter().map(|field| Field::new(field.name(), sql_type(field.data_type(), zone), true)).collect(),
        ),
        Map(entry, _) => match sql_type(entry.data_type(), zone) {
            Struct(pair) if pair.len() == 2 => map_type(pair[0].data_type().clone(), pair[1].data_type().clone()),
            _ => Utf8View,
        },
        _ => Utf8View,
    }
}
