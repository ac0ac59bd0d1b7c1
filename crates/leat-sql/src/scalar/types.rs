//! SQL's types as Arrow's, and back into words.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use datafusion_common::{Result, plan_datafusion_err, plan_err};
use datafusion_expr::planner::TypePlanner;
use leat_core::types::{bare_type_name, fraction_digits, map_type, time_unit};
use sqlparser::ast::{ArrayElemTypeDef, DataType as Sql, ExactNumberInfo, StructField, TimezoneInfo};

pub(super) const MAX_PRECISION: u8 = 38;

/// Plans types for a session.
#[derive(Debug)]
pub(super) struct Types {
    /// The zone of every `TIMESTAMP_LTZ`.
    pub zone: Arc<str>,
}

impl Types {
    pub fn data_type(&self, sql: &Sql) -> Result<DataType> {
        if let Some((precision, is_instant)) = timestamp_precision(sql)? {
            return Ok(DataType::Timestamp(time_unit(precision as usize), is_instant.then(|| self.zone.clone())));
        }
        Ok(match sql {
            Sql::Boolean => DataType::Boolean,
            Sql::TinyInt(None) => DataType::Int8,
            Sql::SmallInt(None) => DataType::Int16,
            Sql::Int(None) | Sql::Integer(None) => DataType::Int32,
            Sql::BigInt(None) => DataType::Int64,
            Sql::Float(ExactNumberInfo::None) | Sql::Real => DataType::Float32,
            Sql::Double(ExactNumberInfo::None) | Sql::DoublePrecision => DataType::Float64,
            Sql::Decimal(digits) | Sql::Dec(digits) | Sql::Numeric(digits) => decimal(digits)?,
            Sql::String(None) | Sql::Varchar(_) | Sql::Char(_) | Sql::Character(_) | Sql::CharacterVarying(_) => {
                DataType::Utf8View
            }
            Sql::Bytes(None) | Sql::Binary(_) | Sql::Varbinary(_) => DataType::BinaryView,
            Sql::Date => DataType::Date32,
            Sql::Time(None | Some(0..=9), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Time64(TimeUnit::Microsecond)
            }
            Sql::Array(ArrayElemTypeDef::AngleBracket(element) | ArrayElemTypeDef::Qualified(element, None)) => {
                DataType::new_list(self.data_type(element)?, true)
            }
            Sql::Map(key, value, _) => map_type(self.data_type(key)?, self.data_type(value)?),
            Sql::Struct(fields, _) if !fields.is_empty() => DataType::Struct(self.fields(fields)?),
            other => return plan_err!("the type {other} is not supported"),
        })
    }

    fn fields(&self, fields: &[StructField]) -> Result<Fields> {
        let mut names = HashSet::new();
        let field = |field: &StructField| match &field.field_name {
            None => plan_err!("each field of a ROW needs a name and a type"),
            Some(name) if !names.insert(name.value.clone()) => plan_err!("a ROW has two fields named {name}"),
            Some(name) => Ok(Field::new(&name.value, self.data_type(&field.field_type)?, true)),
        };
        fields.iter().map(field).collect()
    }
}

impl TypePlanner for Types {
    fn plan_type_field(&self, sql: &Sql) -> Result<Option<FieldRef>> {
        Ok(Some(Arc::new(Field::new("", self.data_type(sql)?, true))))
    }
}

/// For a timestamp type, its digits after the second and whether it is a `TIMESTAMP_LTZ`.
pub(super) fn timestamp_precision(sql: &Sql) -> Result<Option<(u64, bool)>> {
    let (precision, is_instant) = match sql {
        Sql::Timestamp(precision, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            (Some(precision.unwrap_or(6)), false)
        }
        Sql::Custom(name, arguments) if name.to_string().eq_ignore_ascii_case("TIMESTAMP_LTZ") => {
            (if arguments.is_empty() { Some(6) } else { arguments.join(",").parse().ok() }, true)
        }
        _ => return Ok(None),
    };
    let precision = precision.filter(|precision| *precision <= 9);
    Ok(Some((precision.ok_or_else(|| plan_datafusion_err!("the precision of {sql} must be 0 to 9"))?, is_instant)))
}

fn decimal(digits: &ExactNumberInfo) -> Result<DataType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => (10, 0),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    if !(1..=u64::from(MAX_PRECISION)).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        return plan_err!("DECIMAL{digits} needs a precision of 1 to 38, and a scale of 0 up to the precision");
    }
    Ok(DataType::Decimal128(precision as u8, scale as i8))
}

/// The types of a map's keys and values.
pub(super) fn map_parts(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(entry) = entries.data_type() else { return None };
    Some((entry.first()?.data_type(), entry.get(1)?.data_type()))
}

/// A type in SQL's words.
pub(crate) fn type_name(data_type: &DataType) -> String {
    type_name_with(data_type, str::to_owned)
}

/// As [`type_name`], with the names of fields as `spell` writes them.
pub(crate) fn type_name_with(data_type: &DataType, spell: fn(&str) -> String) -> String {
    let inner = |data_type: &DataType| type_name_with(data_type, spell);
    if let Some((key, value)) = map_parts(data_type) {
        return format!("MAP<{}, {}>", inner(key), inner(value));
    }
    match data_type {
        DataType::UInt64 => inner(&DataType::Int64),
        DataType::Utf8 => inner(&DataType::Utf8View),
        DataType::Binary => inner(&DataType::BinaryView),
        DataType::Decimal128(precision, scale) => format!("DECIMAL({precision}, {scale})"),
        DataType::Timestamp(unit, None) => format!("TIMESTAMP({})", fraction_digits(*unit)),
        DataType::Timestamp(unit, Some(_)) => format!("TIMESTAMP_LTZ({})", fraction_digits(*unit)),
        DataType::Interval(_) => "INTERVAL".into(),
        DataType::List(element) => format!("ARRAY<{}>", inner(element.data_type())),
        DataType::Struct(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|field| format!("{} {}", spell(field.name()), inner(field.data_type()))).collect();
            format!("ROW<{}>", fields.join(", "))
        }
        other => bare_type_name(other),
    }
}

pub(super) fn is_binary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// The precision and scale of the narrowest decimal that holds an exact number's type.
pub(super) fn exact_digits(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 | DataType::UInt64 => (19, 0),
        DataType::Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        _ => return None,
    })
}

/// A decimal with at most 38 digits.
pub(super) fn decimal_type(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(precision.clamp(1, MAX_PRECISION.into()) as u8, scale as i8)
}
