//! Encodes rows as records of one schema.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::format::AvroBinaryFormat;
use arrow_avro::writer::{EncodedRows, WriterBuilder};
use leat_core::arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, FixedSizeBinaryArray, Int32Array, ListArray, MapArray, RecordBatch,
    StringArray, StructArray, Time32MillisecondArray, UInt32Array, new_null_array,
};
use leat_core::arrow::buffer::NullBuffer;
use leat_core::arrow::compute::cast;
use leat_core::arrow::datatypes::{DataType, Field, Fields, Schema, Time64MicrosecondType, TimeUnit};
use leat_core::text::quoted;
use leat_core::types::{bare_type_name, map_type};
use leat_core::{Batch, Context, Error, Result};

use super::schema::{self, Scalar, Type};
use crate::format::conform::convert;
use crate::format::{changes, find_field};

pub struct DatumEncoder {
    record: Type,
    /// `record` as the library takes it.
    json: String,
    fields: Fields,
}

impl DatumEncoder {
    /// Fails unless every column has a place in the schema.
    pub fn new(schema: Type, fields: &Fields) -> Result<Self> {
        let record = match &fields[..] {
            [only] => schema.into_record(only.name()),
            _ => schema,
        };
        let fields: Fields = fields.iter().map(|field| Field::clone(field).with_nullable(true)).collect();
        let encoder = Self { json: record.to_json().to_string(), record, fields };
        let no_rows = RecordBatch::new_empty(Schema::new(encoder.fields.clone()).into());
        encoder.encode(&no_rows.into()).map_err(Error::invalid)?;
        Ok(encoder)
    }

    /// One record for each of the batch's changes.
    pub fn encode(&self, batch: &Batch) -> Result<EncodedRows> {
        // Unlike a slice, a copy leaves out the items of other rows' arrays.
        let must_copy = batch.weights.is_some() || self.fields.iter().any(|field| field.data_type().is_nested());
        let rows = match must_copy {
            true => batch.take(&UInt32Array::from_iter_values(changes(batch).map(|(row, _)| row as u32)))?.rows,
            false => batch.rows.clone(),
        };
        let row =
            StructArray::try_new_with_length(self.fields.clone(), rows.columns().to_vec(), None, rows.num_rows())?;
        let row = shape(&(Arc::new(row) as ArrayRef), &self.record, None)?;
        let rows = RecordBatch::from(row.as_struct());
        let metadata = HashMap::from([(SCHEMA_METADATA_KEY.to_owned(), self.json.clone())]);
        let builder = WriterBuilder::new(Schema::new_with_metadata(rows.schema().fields().clone(), metadata));
        let mut encoder = builder.build_encoder::<AvroBinaryFormat>().map_err(Error::invalid)?;
        encoder.encode(&rows).map_err(Error::data)?;
        Ok(encoder.flush())
    }
}

/// The column in the Arrow type that stands for `kind`. The library trusts that type, and writes
/// whatever lies under a NULL where the schema allows none. Rows that `parent` hides do not count.
fn shape(array: &ArrayRef, kind: &Type, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    let nulls = array.logical_nulls();
    let hidden = NullBuffer::union(parent, nulls.as_ref());
    let count = |nulls: Option<&NullBuffer>| nulls.map_or(0, NullBuffer::null_count);
    if kind.optional().is_none() && !kind.is_null() && count(hidden.as_ref()) > count(parent) {
        return Err(Error::data("there is no value, but the Avro schema needs one"));
    }
    let nullable = |name: &str, array: &ArrayRef| Arc::new(Field::new(name, array.data_type().clone(), true));
    Ok(match (kind.optional().unwrap_or(kind), array.data_type()) {
        (Type::Scalar(scalar), _) => shape_scalar(array, scalar)?,
        (Type::Record { fields, .. }, DataType::Struct(columns)) => {
            if let Some(lost) = columns.iter().find(|column| schema::find(fields, column.name()).is_none()) {
                return Err(Error::invalid(format!("the Avro schema has no field {}", lost.name())));
            }
            let shaped = fields.iter().map(|field| {
                let column = match find_field(columns, &field.name) {
                    Some(index) => shape(array.as_struct().column(index), &field.kind, hidden.as_ref()),
                    None => absent(&field.kind, array.len()),
                };
                column
                    .map(|column| (nullable(&field.name, &column), column))
                    .context(|| format!("field {}", field.name))
            });
            let (fields, columns): (Vec<_>, _) = shaped.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.into(), columns, nulls, array.len())?)
        }
        (Type::Array(item), DataType::List(_)) => {
            let list = array.as_list::<i32>();
            let items = shape(list.values(), item, None)?;
            Arc::new(ListArray::try_new(nullable("item", &items), list.offsets().clone(), items, nulls)?)
        }
        (Type::Map(value), DataType::Map(..)) => {
            let map = array.as_map();
            let (keys, values) = (cast(map.keys(), &DataType::Utf8)?, shape(map.values(), value, None)?);
            let pair = Fields::from([Field::new("key", DataType::Utf8, false).into(), nullable("value", &values)]);
            let entry = Field::new_struct("entries", pair.clone(), false).into();
            let entries = StructArray::try_new(pair, vec![keys, values], None)?;
            Arc::new(MapArray::try_new(entry, map.offsets().clone(), entries, nulls, false)?)
        }
        (Type::Union(_), _) => return Err(Error::invalid("the only union that can be written is one with null")),
        (_, other) => {
            return Err(Error::invalid(format!("the Avro schema has no place for {}", bare_type_name(other))));
        }
    })
}

/// The column for a field that the table does not have.
fn absent(kind: &Type, len: usize) -> Result<ArrayRef> {
    fn data_type(kind: &Type) -> DataType {
        match kind.optional().unwrap_or(kind) {
            Type::Scalar(_) | Type::Union(_) => DataType::Null,
            Type::Array(item) => DataType::new_list(data_type(item), true),
            Type::Map(value) => map_type(DataType::Utf8View, data_type(value)),
            Type::Record { fields, .. } => DataType::Struct(
                fields.iter().map(|field| Field::new(&field.name, data_type(&field.kind), true)).collect(),
            ),
        }
    }
    if kind.optional().is_none() && !kind.is_null() {
        return Err(Error::invalid("the Avro schema needs a value, and the table has no such column"));
    }
    shape(&new_null_array(&data_type(kind), len), kind, Some(&NullBuffer::new_null(len)))
}

fn shape_scalar(array: &ArrayRef, scalar: &Scalar) -> Result<ArrayRef> {
    let convert_to = |data_type| convert(array, &Arc::new(Field::new("", data_type, true)));
    let timestamp = |unit| convert_to(DataType::Timestamp(unit, None));
    let logical_type = scalar.logical_type.as_deref().map(|name| name.trim_start_matches("local-"));
    match (scalar.base.as_str(), logical_type) {
        ("bytes" | "fixed", Some("decimal")) => {
            let precision = scalar.precision.filter(|precision| (1..=38).contains(precision));
            let precision = precision.ok_or_else(|| Error::invalid("a decimal has 1 to 38 digits"))?;
            convert_to(DataType::Decimal128(precision, scalar.scale.unwrap_or(0).min(precision) as i8))
        }
        ("int", Some("date")) => convert_to(DataType::Date32),
        ("int", Some("time-millis")) => whole_millis(&convert_to(DataType::Time64(TimeUnit::Microsecond))?),
        ("long", Some("time-micros")) => convert_to(DataType::Time64(TimeUnit::Microsecond)),
        ("long", Some("timestamp-millis")) => timestamp(TimeUnit::Millisecond),
        ("long", Some("timestamp-micros")) => timestamp(TimeUnit::Microsecond),
        ("long", Some("timestamp-nanos")) => timestamp(TimeUnit::Nanosecond),
        ("boolean", _) => convert_to(DataType::Boolean),
        ("int", _) => convert_to(DataType::Int32),
        ("long", _) => convert_to(DataType::Int64),
        ("float", _) => convert_to(DataType::Float32),
        ("double", _) => convert_to(DataType::Float64),
        ("string", _) => convert_to(DataType::Utf8View),
        ("bytes", _) => convert_to(DataType::BinaryView),
        ("fixed", _) => fixed(&convert_to(DataType::BinaryView)?, scalar.size.unwrap_or(0)),
        ("enum", _) => symbols(&convert_to(DataType::Utf8View)?, scalar.symbols.as_deref().unwrap_or_default()),
        _ => convert_to(DataType::Null),
    }
}

fn whole_millis(times: &ArrayRef) -> Result<ArrayRef> {
    let lossy = || Error::data("time-millis would lose a part of it; give a schema that has time-micros");
    let millis: Time32MillisecondArray = times
        .as_primitive::<Time64MicrosecondType>()
        .try_unary(|micros| (micros % 1000 == 0).then_some((micros / 1000) as i32).ok_or_else(lossy))?;
    Ok(Arc::new(millis))
}

fn fixed(bytes: &ArrayRef, size: u32) -> Result<ArrayRef> {
    let values = bytes.as_binary_view().iter();
    if let Some(misfit) = values.clone().flatten().find(|value| value.len() != size as usize) {
        return Err(Error::data(format!("it has {} bytes, and the Avro schema says {size}", misfit.len())));
    }
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values, size as i32)?))
}

fn symbols(texts: &ArrayRef, symbols: &[String]) -> Result<ArrayRef> {
    let indices: HashMap<&str, i32> = symbols.iter().map(String::as_str).zip(0..).collect();
    let index = |text: &str| {
        indices.get(text).copied().ok_or_else(|| Error::data(format!("{} is not a symbol of the enum", quoted(text))))
    };
    let keys = texts.as_string_view().iter().map(|text| text.map(index).transpose()).collect::<Result<Int32Array>>()?;
    Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(StringArray::from_iter_values(symbols)))?))
}
