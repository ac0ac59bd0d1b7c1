//! Deserializes rows straight from their columns.

use std::cell::Cell;
use std::ops::Range;

use leat_core::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, RecordBatch, StringViewArray, StructArray,
};
use leat_core::arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use leat_core::arrow::compute::cast;
use leat_core::arrow::datatypes::{DataType, Float64Type, Int64Type};
use leat_core::time;
use serde::de::value::{Error as Fault, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::{Error, Result};

type Names = &'static [&'static str];

/// One column, or all of a batch's.
pub(crate) struct Reader {
    name: String,
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Booleans(BooleanArray),
    /// Timestamps too, in milliseconds.
    Integers(ScalarBuffer<i64>),
    Floats(ScalarBuffer<f64>),
    /// As text, which a float is parsed from.
    Decimals(StringViewArray),
    Texts(StringViewArray),
    Bytes(BinaryViewArray),
    /// With the last struct's fields that were found to be these very columns, in this order.
    Rows(Vec<Reader>, Cell<Names>),
    Lists(OffsetBuffer<i32>, Box<Reader>),
    Maps(OffsetBuffer<i32>, Box<[Reader; 2]>),
}

impl Reader {
    pub fn of_rows(rows: &RecordBatch) -> Result<Self> {
        Self::new("the row", &StructArray::from(rows.clone()))
    }

    pub fn new(name: &str, column: &dyn Array) -> Result<Self> {
        let as_text = || Ok::<_, Error>(cast(column, &DataType::Utf8View)?.as_string_view().clone());
        let part = |column: &ArrayRef| Self::new(name, column);
        let values = match column.data_type() {
            DataType::Boolean => Values::Booleans(column.as_boolean().clone()),
            DataType::Timestamp(..) => Values::Integers(time::millis(column)?.values().clone()),
            DataType::Decimal128(..) => Values::Decimals(as_text()?),
            DataType::BinaryView => Values::Bytes(column.as_binary_view().clone()),
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(column.as_struct().columns());
                let columns = columns.map(|(field, column)| Self::new(field.name(), column));
                Values::Rows(columns.collect::<Result<_>>()?, Cell::new(&[]))
            }
            DataType::List(_) => {
                let lists = column.as_list::<i32>();
                Values::Lists(lists.offsets().clone(), Box::new(part(lists.values())?))
            }
            DataType::Map(..) => {
                let maps = column.as_map();
                Values::Maps(maps.offsets().clone(), Box::new([part(maps.keys())?, part(maps.values())?]))
            }
            other if other.is_integer() => {
                Values::Integers(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone())
            }
            other if other.is_floating() => {
                Values::Floats(cast(column, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone())
            }
            _ => Values::Texts(as_text()?),
        };
        Ok(Self { name: name.to_owned(), nulls: column.logical_nulls().filter(|nulls| nulls.null_count() > 0), values })
    }

    #[inline]
    pub fn get<T: DeserializeOwned>(&self, row: usize) -> Result<T> {
        T::deserialize(At(self, row)).map_err(Error::data)
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[cold]
    fn blame(&self, fault: impl std::fmt::Display) -> Fault {
        Fault::custom(format!("column {}: {fault}", self.name))
    }
}

/// A column's value in one row.
#[derive(Clone, Copy)]
struct At<'a>(&'a Reader, usize);

fn span(offsets: &OffsetBuffer<i32>, row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

impl<'de> Deserializer<'de> for At<'_> {
    type Error = Fault;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let Self(column, row) = self;
        let scalar = match &column.values {
            _ if column.is_null(row) => Err(Fault::custom("it is NULL, which only an Option can hold")),
            Values::Integers(values) => visitor.visit_i64(values[row]),
            Values::Booleans(values) => visitor.visit_bool(values.value(row)),
            Values::Floats(values) => visitor.visit_f64(values[row]),
            Values::Texts(values) | Values::Decimals(values) => visitor.visit_str(values.value(row)),
            Values::Bytes(values) => visitor.visit_bytes(values.value(row)),
            Values::Rows(columns, _) => {
                return SeqDeserializer::new(columns.iter().map(|column| At(column, row))).deserialize_any(visitor);
            }
            Values::Lists(offsets, items) => {
                return SeqDeserializer::new(span(offsets, row).map(|item| At(items, item))).deserialize_any(visitor);
            }
            Values::Maps(offsets, parts) => {
                let entries = span(offsets, row).map(|entry| (At(&parts[0], entry), At(&parts[1], entry)));
                return visitor.visit_map(MapDeserializer::new(entries));
            }
        };
        scalar.map_err(|fault| column.blame(fault))
    }

    /// A NULL is a field that is left out, so that its default applies.
    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: Names, visitor: V) -> Result<V::Value, Fault> {
        let (Values::Rows(columns, matched), row) = (&self.0.values, self.1) else {
            return self.deserialize_any(visitor);
        };
        let is_in_order = std::ptr::eq(matched.get(), fields) || columns.iter().map(|column| &column.name).eq(fields);
        if self.0.is_null(row) || (is_in_order && !columns.iter().any(|column| column.is_null(row))) {
            matched.set(if is_in_order { fields } else { &[] });
            return self.deserialize_any(visitor);
        }
        let present = columns.iter().filter(|column| !column.is_null(row));
        visitor.visit_map(MapDeserializer::new(present.map(|column| (column.name.as_str(), At(column, row)))))
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.0.is_null(self.1) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value, Fault> {
        match &self.0.values {
            Values::Texts(names) if !self.0.is_null(self.1) => {
                visitor.visit_enum(names.value(self.1).into_deserializer()).map_err(|fault: Fault| self.0.blame(fault))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.0.values {
            Values::Decimals(texts) if !self.0.is_null(self.1) => {
                visitor.visit_f64(texts.value(self.1).parse().map_err(|fault| self.0.blame(fault))?)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier
    }
}

impl IntoDeserializer<'_, Fault> for At<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
