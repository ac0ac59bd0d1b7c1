//! Builds a column from text, and can take back the values of a record that turns out bad.

use std::ops::RangeInclusive;
use std::sync::Arc;

use leat_core::arrow::array::{
    ArrayData, ArrayRef, BooleanArray, BooleanBufferBuilder, ListArray, MapArray, NullArray, StructArray, make_array,
};
use leat_core::arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use leat_core::arrow::datatypes::{BinaryViewType, DataType, FieldRef, Fields, StringViewType, TimeUnit};
use leat_core::text::{TimestampText, parse_date, parse_decimal_exactly, parse_time, refuse};
use leat_core::types::bare_type_name;
use leat_core::{Error, Result};

use super::notation::Notation;
use super::scalars::{parse_boolean, parse_bytes, parse_float, parse_integer};
use super::views::Views;

pub(super) const NOT_NULL: &str = "there is no value, but it is declared NOT NULL";

pub struct Builder {
    pub field: FieldRef,
    /// Whoever adds to `values` adds to this too.
    pub(super) len: usize,
    pub(super) values: Values,
    /// The indices of the nulls, so that other values cost nothing here.
    nulls: Vec<usize>,
    notation: Notation,
    /// Whether the notation leaves its values as they are.
    pub(super) is_plain: bool,
}

#[repr(u8)]
pub(super) enum Values {
    Null,
    Boolean(Vec<bool>),
    Integer(Vec<i64>, RangeInclusive<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Decimal(Vec<i128>, u8, i8),
    Text(Views<StringViewType>),
    Bytes(Views<BinaryViewType>),
    Date(Vec<i32>),
    Time(Vec<i64>),
    Timestamp(Vec<i64>, TimestampText),
    Row(Vec<Builder>),
    /// Offsets into the items. A map's items are rows of a key and a value.
    List(Vec<i32>, Box<Builder>),
}

impl Builder {
    /// Strings that are parts of `block` will not be copied.
    pub fn new(field: &FieldRef, block: &Buffer) -> Result<Self> {
        let integer = |min: i64| Values::Integer(Vec::new(), min..=!min);
        let values = match field.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(Vec::new()),
            DataType::Int8 => integer(i8::MIN.into()),
            DataType::Int16 => integer(i16::MIN.into()),
            DataType::Int32 => integer(i32::MIN.into()),
            DataType::Int64 => integer(i64::MIN),
            DataType::Float32 => Values::Float(Vec::new()),
            DataType::Float64 => Values::Double(Vec::new()),
            DataType::Decimal128(precision, scale) => Values::Decimal(Vec::new(), *precision, *scale),
            DataType::Utf8View => Values::Text(Views::new(block)),
            DataType::BinaryView => Values::Bytes(Views::new(block)),
            DataType::Date32 => Values::Date(Vec::new()),
            DataType::Time64(TimeUnit::Microsecond) => Values::Time(Vec::new()),
            timestamp @ DataType::Timestamp(..) => Values::Timestamp(Vec::new(), TimestampText::new(timestamp)?),
            DataType::Struct(fields) => Values::Row(Self::for_each(fields, block)?),
            DataType::List(item) | DataType::Map(item, _) => Values::List(vec![0], Box::new(Self::new(item, block)?)),
            other => return Err(Error::invalid(format!("column {} cannot be read as {other}", field.name()))),
        };
        Ok(Self {
            field: field.clone(),
            len: 0,
            values,
            nulls: Vec::new(),
            notation: Notation::default(),
            is_plain: true,
        })
    }

    pub fn for_each(fields: &Fields, block: &Buffer) -> Result<Vec<Self>> {
        fields.iter().map(|field| Self::new(field, block)).collect()
    }

    /// As [`for_each`](Self::for_each), for values that are added with [`push_written`](Self::push_written).
    pub fn in_notation(fields: &Fields, block: &Buffer, notation: Notation) -> Result<Vec<Self>> {
        let mut builders = Self::for_each(fields, block)?;
        builders.iter_mut().for_each(|builder| builder.set_notation(notation));
        Ok(builders)
    }

    fn set_notation(&mut self, notation: Notation) {
        (self.notation, self.is_plain) = (notation, !notation.affects(self.field.data_type()));
        match &mut self.values {
            Values::Row(fields) => fields.iter_mut().for_each(|field| field.set_notation(notation)),
            Values::List(_, items) => items.set_notation(notation),
            _ => {}
        }
    }

    /// Adds the scalar that `text` spells in the table's notation.
    #[inline(always)]
    pub fn push_written(&mut self, text: &str) -> Result<()> {
        if self.is_plain && self.push_text(text).is_ok() { Ok(()) } else { self.push_respelt(text) }
    }

    #[inline(never)]
    fn push_respelt(&mut self, text: &str) -> Result<()> {
        let pushed = self.notation.respell(text, self.field.data_type()).and_then(|plain| self.push_text(&plain));
        pushed.map_err(|error| self.notation.advise(error, text, self.field.data_type()))
    }

    /// Adds the scalar that `text` spells.
    #[inline(always)]
    pub fn push_text(&mut self, text: &str) -> Result<()> {
        let data_type = self.field.data_type();
        match &mut self.values {
            Values::Boolean(values) => values.push(parse_boolean(text)?),
            Values::Integer(values, range) => values.push(parse_integer(text, range, data_type)?),
            Values::Float(values) => values.push(parse_float(text, data_type)?),
            Values::Double(values) => values.push(parse_float(text, data_type)?),
            Values::Decimal(values, precision, scale) => values.push(parse_decimal_exactly(text, *precision, *scale)?),
            Values::Text(views) => views.push(text),
            Values::Bytes(views) => views.push(&parse_bytes(text)?),
            Values::Date(values) => values.push(parse_date(text)?),
            Values::Time(values) => values.push(parse_time(text)?),
            Values::Timestamp(values, form) => values.push(form.parse(text)?),
            Values::Null | Values::Row(_) | Values::List(..) => return Err(self.mismatch(text)),
        }
        self.len += 1;
        Ok(())
    }

    /// The error for a value of another kind.
    pub(super) fn mismatch(&self, text: &str) -> Error {
        refuse(text, format_args!("is not a value of type {}", bare_type_name(self.field.data_type())))
    }

    pub fn push_null(&mut self) -> Result<()> {
        if !self.field.is_nullable() {
            return Err(Error::data(NOT_NULL));
        }
        self.resize(self.len + 1);
        Ok(())
    }

    /// Drops values from the end, with any that is half built, or adds nulls.
    pub fn resize(&mut self, len: usize) {
        while self.nulls.pop_if(|index| *index >= len).is_some() {}
        self.nulls.extend(self.len..len);
        self.len = len;
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(values) => values.resize(len, false),
            Values::Integer(values, _) | Values::Time(values) | Values::Timestamp(values, _) => values.resize(len, 0),
            Values::Float(values) => values.resize(len, 0.0),
            Values::Double(values) => values.resize(len, 0.0),
            Values::Decimal(values, ..) => values.resize(len, 0),
            Values::Text(views) => views.resize(len),
            Values::Bytes(views) => views.resize(len),
            Values::Date(values) => values.resize(len, 0),
            Values::Row(fields) => fields.iter_mut().for_each(|field| field.resize(len)),
            Values::List(offsets, items) => {
                let end = offsets[len.min(offsets.len() - 1)];
                offsets.resize(len + 1, end);
                items.resize(end as usize);
            }
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(self.len);
            valid.append_n(self.len, true);
            self.nulls.iter().for_each(|&index| valid.set_bit(index, false));
            NullBuffer::new(valid.finish())
        });
        let data_type = self.field.data_type();
        let values: Buffer = match self.values {
            Values::Integer(values, _) => match data_type {
                DataType::Int8 => values.iter().map(|&value| value as i8).collect(),
                DataType::Int16 => values.iter().map(|&value| value as i16).collect(),
                DataType::Int32 => values.iter().map(|&value| value as i32).collect(),
                _ => values.into(),
            },
            Values::Time(values) | Values::Timestamp(values, _) => values.into(),
            Values::Float(values) => values.into(),
            Values::Double(values) => values.into(),
            Values::Decimal(values, ..) => values.into(),
            Values::Date(values) => values.into(),
            Values::Null => return Ok(Arc::new(NullArray::new(self.len))),
            Values::Boolean(values) => return Ok(Arc::new(BooleanArray::new(values.into(), nulls))),
            Values::Text(views) => return Ok(Arc::new(views.finish(nulls))),
            Values::Bytes(views) => return Ok(Arc::new(views.finish(nulls))),
            Values::Row(columns) => {
                let fields = columns.iter().map(|column| column.field.clone()).collect();
                let columns = Self::finish_each(columns)?;
                return Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, self.len)?));
            }
            Values::List(offsets, items) => {
                return list_or_map(data_type, OffsetBuffer::new(offsets.into()), items.finish()?, nulls);
            }
        };
        Ok(make_array(ArrayData::builder(data_type.clone()).len(self.len).add_buffer(values).nulls(nulls).build()?))
    }

    pub fn finish_each(builders: Vec<Self>) -> Result<Vec<ArrayRef>> {
        builders.into_iter().map(Self::finish).collect()
    }
}

/// An array of exactly `data_type`, which is a list or a map.
pub(super) fn list_or_map(
    data_type: &DataType,
    offsets: OffsetBuffer<i32>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::List(item) => Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?),
        DataType::Map(entry, sorted) => {
            Arc::new(MapArray::try_new(entry.clone(), offsets, items.to_data().into(), nulls, *sorted)?)
        }
        other => return Err(Error::internal(format!("{other} is not a list or a map"))),
    })
}
