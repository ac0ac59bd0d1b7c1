//! Serializes values straight into columns.

use std::sync::Arc;

use leat_core::arrow::array::{
    ArrayRef, AsArray, BinaryViewBuilder, BooleanBuilder, Float64Builder, Int64Builder, ListArray, MapArray,
    NullBufferBuilder, StringViewBuilder, StructArray,
};
use leat_core::arrow::buffer::OffsetBuffer;
use leat_core::arrow::compute::cast;
use leat_core::arrow::datatypes::{DataType, Field, FieldRef};
use serde::de::value::Error as Fault;
use serde::ser::{self, Error as _, Impossible, Serialize, Serializer};

use crate::{Error, Result};

type Done = Result<(), Fault>;

/// One column, of a type that [`data_type`](super::data_type) gave.
pub(crate) struct Writer {
    field: FieldRef,
    len: usize,
    values: Values,
}

enum Values {
    Booleans(BooleanBuilder),
    Integers(Int64Builder),
    Floats(Float64Builder),
    Texts(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    Rows(Vec<Writer>, NullBufferBuilder),
    /// The items of a map are rows of a key and a value.
    Lists(Box<Writer>, Vec<usize>, NullBufferBuilder),
}

impl Writer {
    pub fn new(data_type: &DataType) -> Self {
        Self::of_field(&Arc::new(Field::new("the value", data_type.clone(), true)))
    }

    fn of_field(field: &FieldRef) -> Self {
        let nulls = NullBufferBuilder::new(0);
        let values = match field.data_type() {
            DataType::Boolean => Values::Booleans(BooleanBuilder::new()),
            DataType::Float32 | DataType::Float64 => Values::Floats(Float64Builder::new()),
            DataType::Utf8View => Values::Texts(StringViewBuilder::new()),
            DataType::BinaryView => Values::Bytes(BinaryViewBuilder::new()),
            DataType::Struct(fields) => Values::Rows(fields.iter().map(Self::of_field).collect(), nulls),
            DataType::List(item) | DataType::Map(item, _) => Values::Lists(Self::of_field(item).into(), vec![], nulls),
            _ => Values::Integers(Int64Builder::new()),
        };
        Self { field: field.clone(), len: 0, values }
    }

    /// After an error, nothing more may be pushed.
    #[inline]
    pub fn push(&mut self, value: &impl Serialize) -> Result<()> {
        value.serialize(self).map_err(Error::data)
    }

    pub fn finish(self) -> Result<ArrayRef> {
        let data_type = self.field.data_type();
        Ok(match (self.values, data_type) {
            (Values::Booleans(mut values), _) => Arc::new(values.finish()),
            (Values::Integers(mut values), _) => cast(&values.finish(), data_type)?,
            (Values::Floats(mut values), _) => cast(&values.finish(), data_type)?,
            (Values::Texts(mut values), _) => Arc::new(values.finish()),
            (Values::Bytes(mut values), _) => Arc::new(values.finish()),
            (Values::Rows(columns, mut nulls), _) => {
                let fields = columns.iter().map(|column| column.field.clone()).collect();
                let columns = columns.into_iter().map(Self::finish).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields, columns, nulls.finish(), self.len)?)
            }
            (Values::Lists(items, lengths, mut nulls), outer) => {
                let (item, offsets, nulls) = (items.field.clone(), OffsetBuffer::from_lengths(lengths), nulls.finish());
                let items = items.finish()?;
                match outer {
                    DataType::Map(..) => {
                        Arc::new(MapArray::try_new(item, offsets, items.as_struct().clone(), nulls, false)?)
                    }
                    _ => Arc::new(ListArray::try_new(item, offsets, items, nulls)?),
                }
            }
        })
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Booleans(values) => values.append_null(),
            Values::Integers(values) => values.append_null(),
            Values::Floats(values) => values.append_null(),
            Values::Texts(values) => values.append_null(),
            Values::Bytes(values) => values.append_null(),
            Values::Rows(..) | Values::Lists(..) => return self.close(0, false),
        }
        self.len += 1;
    }

    /// Ends a row, whose missing fields are NULL, or a list of so many items.
    #[inline]
    fn close(&mut self, items: usize, is_valid: bool) {
        self.len += 1;
        match &mut self.values {
            Values::Rows(columns, nulls) => {
                columns.iter_mut().filter(|column| column.len < self.len).for_each(Self::push_null);
                nulls.append(is_valid);
            }
            Values::Lists(_, lengths, nulls) => {
                lengths.push(items);
                nulls.append(is_valid);
            }
            _ => unreachable!("only rows and lists have parts"),
        }
    }

    #[inline]
    fn open(&mut self) -> Result<Parts<'_>, Fault> {
        match self.values {
            Values::Rows(..) | Values::Lists(..) => Ok(Parts { whole: self, count: 0 }),
            _ => Err(self.unfit()),
        }
    }

    #[cold]
    fn unfit(&self) -> Fault {
        Fault::custom(format!("{} is not serialized as it is deserialized", self.field.name()))
    }
}

macro_rules! scalars {
    ($($method:ident $input:ty => $values:ident;)*) => {$(
        #[inline]
        fn $method(self, value: $input) -> Done {
            let Values::$values(values) = &mut self.values else { return Err(self.unfit()) };
            values.append_value(scalars!(@convert $values value));
            self.len += 1;
            Ok(())
        }
    )*};
    (@convert Integers $value:ident) => { i64::from($value) };
    (@convert Floats $value:ident) => { f64::from($value) };
    (@convert $other:ident $value:ident) => { $value };
}

impl<'a> Serializer for &'a mut Writer {
    type Ok = ();
    type Error = Fault;
    type SerializeSeq = Parts<'a>;
    type SerializeTuple = Parts<'a>;
    type SerializeTupleStruct = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeStruct = Parts<'a>;
    type SerializeTupleVariant = Impossible<(), Fault>;
    type SerializeStructVariant = Impossible<(), Fault>;

    scalars! {
        serialize_bool bool => Booleans;
        serialize_i8 i8 => Integers;
        serialize_i16 i16 => Integers;
        serialize_i32 i32 => Integers;
        serialize_i64 i64 => Integers;
        serialize_u8 u8 => Integers;
        serialize_u16 u16 => Integers;
        serialize_u32 u32 => Integers;
        serialize_f32 f32 => Floats;
        serialize_f64 f64 => Floats;
        serialize_str &str => Texts;
        serialize_bytes &[u8] => Bytes;
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Done {
        let too_large =
            |_| Fault::custom(format!("{} is {value}, which is out of range for BIGINT", self.field.name()));
        let value = value.try_into().map_err(too_large)?;
        self.serialize_i64(value)
    }

    fn serialize_char(self, value: char) -> Done {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_none(self) -> Done {
        self.push_null();
        Ok(())
    }

    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        Err(self.unfit())
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        Err(self.unfit())
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Done {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: ?Sized + Serialize>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized + Serialize>(self, _: &str, _: u32, _: &str, _: &T) -> Done {
        Err(self.unfit())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a>, Fault> {
        self.open()
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<'a>, Fault> {
        self.open()
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Parts<'a>, Fault> {
        self.open()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'a>, Fault> {
        self.open()
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Parts<'a>, Fault> {
        self.open()
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Fault>, Fault> {
        Err(self.unfit())
    }

    fn serialize_struct_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Impossible<(), Fault>, Fault> {
        Err(self.unfit())
    }
}

/// A row, list or map that is being written.
pub(crate) struct Parts<'a> {
    whole: &'a mut Writer,
    count: usize,
}

impl Parts<'_> {
    #[inline]
    fn push<T: ?Sized + Serialize>(&mut self, value: &T) -> Done {
        self.count += 1;
        match &mut self.whole.values {
            Values::Rows(columns, _) if self.count <= columns.len() => value.serialize(&mut columns[self.count - 1]),
            Values::Lists(items, ..) => value.serialize(&mut **items),
            _ => Err(self.whole.unfit()),
        }
    }

    #[inline]
    fn finish(self) -> Done {
        self.whole.close(self.count, true);
        Ok(())
    }

    /// Writes the key, or the value, of a map's next entry.
    fn push_half<T: ?Sized + Serialize>(&mut self, half: usize, value: &T) -> Done {
        let Values::Lists(entries, ..) = &mut self.whole.values else { return Err(self.whole.unfit()) };
        let mut entry = Parts { count: half, ..entries.open()? };
        entry.push(value)?;
        self.count += half;
        if half == 1 { entry.finish() } else { Ok(()) }
    }
}

macro_rules! in_order {
    ($($kind:ident $method:ident;)*) => {$(
        impl ser::$kind for Parts<'_> {
            type Ok = ();
            type Error = Fault;

            fn $method<T: ?Sized + Serialize>(&mut self, value: &T) -> Done {
                self.push(value)
            }

            fn end(self) -> Done {
                self.finish()
            }
        }
    )*};
}

in_order! {
    SerializeSeq serialize_element;
    SerializeTuple serialize_element;
    SerializeTupleStruct serialize_field;
}

impl ser::SerializeStruct for Parts<'_> {
    type Ok = ();
    type Error = Fault;

    #[inline]
    fn serialize_field<T: ?Sized + Serialize>(&mut self, name: &'static str, value: &T) -> Done {
        let Values::Rows(columns, _) = &self.whole.values else { return Err(self.whole.unfit()) };
        let skipped = columns[self.count..].iter().position(|column| column.field.name() == name);
        self.count += skipped.ok_or_else(|| self.whole.unfit())?;
        self.push(value)
    }

    fn end(self) -> Done {
        self.finish()
    }
}

impl ser::SerializeMap for Parts<'_> {
    type Ok = ();
    type Error = Fault;

    fn serialize_key<T: ?Sized + Serialize>(&mut self, key: &T) -> Done {
        self.push_half(0, key)
    }

    fn serialize_value<T: ?Sized + Serialize>(&mut self, value: &T) -> Done {
        self.push_half(1, value)
    }

    fn end(self) -> Done {
        self.finish()
    }
}
