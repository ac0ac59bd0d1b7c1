//! Rows as bytes. Keys, stored rows and the key hash all use this encoding, so it belongs to the
//! commit file's format version and must not change within one.
//!
//! A row is its fields one after another, and each field delimits itself:
//!
//! | Field | Encoding |
//! |---|---|
//! | fixed width | a marker, then the value big-endian with its sign bit flipped |
//! | plain text or bytes | a length byte (0 for NULL, 255 before a four-byte length), then the bytes |
//! | sorted text | a marker, each byte plus one, then 0 |
//! | sorted bytes | a marker, the bytes with 0 written as 0 255, then 0 0 |
//! | row, array, map | the encoding of its parts, as a field of bytes |
//!
//! A descending field has every byte after its marker inverted.

mod compare;
mod fixed;
mod nested;
mod rows;
#[cfg(test)]
mod tests;
mod variable;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use leat_core::{Error, Result};

pub use compare::{compare, equal};
pub use rows::Rows;
use variable::{Content, Views};

/// The number of key groups. Each keyed task owns a range of them.
pub const KEY_GROUPS: usize = 1024;

/// The key group of an encoded key.
#[inline]
pub fn key_group(key: &[u8]) -> usize {
    (xxhash_rust::xxh3::xxh3_64(key) >> 32) as usize % KEY_GROUPS
}

/// Stands for a row wherever equal rows must meet.
pub fn fingerprint(row: &[u8]) -> [u8; 16] {
    xxhash_rust::xxh3::xxh3_128(row).to_be_bytes()
}

/// A time as eight bytes that sort as it does.
#[inline]
pub fn time_bytes(time: i64) -> [u8; 8] {
    (time ^ i64::MIN).to_be_bytes()
}

/// The time that `bytes` starts with; see [`time_bytes`].
#[inline]
pub fn time_of(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(word(bytes, 0)) ^ i64::MIN
}

/// The `N` bytes at `offset`.
#[inline]
pub fn word<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    let mut word = [0; N];
    word.copy_from_slice(&bytes[offset..offset + N]);
    word
}

/// How one field is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Exactly and quickly, in no useful order.
    Plain,
    /// So that bytes compare as values do. Both zeros, and all NaNs, become one value.
    Sorted {
        /// Whether greater values come first.
        descending: bool,
        /// Whether NULL comes before all values.
        nulls_first: bool,
    },
}

impl Order {
    /// The order of keys.
    pub const ASCENDING: Self = Self::Sorted { descending: false, nulls_first: true };

    const VALID: u8 = 1;

    fn null_marker(self) -> u8 {
        if matches!(self, Self::Sorted { nulls_first: false, .. }) { 2 } else { 0 }
    }

    /// What each byte after the marker is XORed with.
    fn mask(self) -> u8 {
        if matches!(self, Self::Sorted { descending: true, .. }) { 0xff } else { 0 }
    }

    /// The order of the parts of a nested field, which is inverted as a whole.
    fn inner(self) -> Self {
        if self == Self::Plain { Self::Plain } else { Self::ASCENDING }
    }
}

/// Turns columns into rows of bytes, and back.
#[derive(Clone, Debug)]
pub struct Codec {
    fields: Vec<(DataType, Order)>,
}

/// A column that is ready to be written.
enum Prepared {
    Nothing,
    Fixed(ArrayRef),
    Variable(ArrayRef, Content),
}

/// A column that has been read. Views wait until the buffer that they point into is frozen.
enum Parsed {
    Array(ArrayRef),
    Views(Views),
}

/// The bytes end before their fields do.
struct CutShort;

impl From<CutShort> for Error {
    fn from(_: CutShort) -> Self {
        Self::corrupt("a stored row does not fit its columns")
    }
}

impl Codec {
    /// A codec with an order for each field.
    pub fn new(fields: impl IntoIterator<Item = (DataType, Order)>) -> Self {
        Self { fields: fields.into_iter().collect() }
    }

    /// A codec with one order for all fields.
    pub fn uniform(types: impl IntoIterator<Item = DataType>, order: Order) -> Self {
        Self::new(types.into_iter().map(|data_type| (data_type, order)))
    }

    /// Encodes `len` rows.
    pub fn encode(&self, columns: &[ArrayRef], len: usize) -> Result<Rows> {
        let mut prepared = Vec::with_capacity(columns.len());
        let mut cursors = vec![0; len];
        let mut fixed_width = 0;
        for (column, (data_type, order)) in columns.iter().zip(&self.fields) {
            let field = prepare(column, data_type, *order)?;
            match &field {
                Prepared::Nothing => {}
                Prepared::Fixed(column) => fixed_width += 1 + column.data_type().primitive_width().unwrap_or(0),
                Prepared::Variable(column, content) => variable::measure(column, *content, *order, &mut cursors),
            }
            prepared.push(field);
        }
        let mut total = 0;
        for cursor in &mut cursors {
            total += std::mem::replace(cursor, total) + fixed_width;
        }
        let mut bytes = vec![0; total];
        for (field, (_, order)) in prepared.iter().zip(&self.fields) {
            match field {
                Prepared::Nothing => {}
                Prepared::Fixed(column) => fixed::write(column, *order, &mut bytes, &mut cursors)?,
                Prepared::Variable(column, content) => {
                    variable::write(column, *content, *order, &mut bytes, &mut cursors)
                }
            }
        }
        Ok(Rows::from_parts(bytes, cursors))
    }

    /// Decodes rows that this codec encoded. Strings stay where they are, in the buffer of `rows`.
    pub fn decode(&self, rows: Rows) -> Result<Vec<ArrayRef>> {
        let (mut bytes, mut cursors) = rows.into_starts();
        if u32::try_from(bytes.len()).is_err() {
            return Err(Error::data("one batch of rows is larger than 4 GiB"));
        }
        let mut parsed = Vec::with_capacity(self.fields.len());
        for (data_type, order) in &self.fields {
            parsed.push(match data_type {
                DataType::Null => Parsed::Array(new_null_array(data_type, cursors.len())),
                DataType::Utf8View => Parsed::Views(variable::read(Content::Text, *order, &mut bytes, &mut cursors)?),
                other if is_fixed(other) => Parsed::Array(fixed::read(other, *order, &bytes, &mut cursors)?),
                _ => Parsed::Views(variable::read(Content::Bytes, *order, &mut bytes, &mut cursors)?),
            });
        }
        let buffer = Buffer::from_vec(bytes);
        let finish = |(column, (data_type, order)): (Parsed, &(DataType, Order))| match column {
            Parsed::Array(array) => Ok(array),
            Parsed::Views(views) if data_type.is_nested() => {
                nested::unpack(views.into_array(&buffer).as_binary_view(), data_type, order.inner())
            }
            Parsed::Views(views) => Ok(views.into_array(&buffer)),
        };
        parsed.into_iter().zip(&self.fields).map(finish).collect()
    }

    /// Decodes rows of one field.
    pub fn decode_column(&self, rows: Rows) -> Result<ArrayRef> {
        self.decode(rows)?.pop().ok_or_else(|| Error::internal("a codec has no field"))
    }
}

fn is_fixed(data_type: &DataType) -> bool {
    data_type.is_primitive() || *data_type == DataType::Boolean
}

fn prepare(column: &ArrayRef, data_type: &DataType, order: Order) -> Result<Prepared> {
    if !column.data_type().equals_datatype(data_type) {
        return Err(Error::internal(format!("a column of {} was planned as {data_type}", column.data_type())));
    }
    Ok(match data_type {
        DataType::Null => Prepared::Nothing,
        DataType::Boolean => Prepared::Fixed(arrow::compute::cast(column, &DataType::Int8)?),
        DataType::Utf8View => Prepared::Variable(column.clone(), Content::Text),
        DataType::BinaryView => Prepared::Variable(column.clone(), Content::Bytes),
        other if is_fixed(other) => Prepared::Fixed(column.clone()),
        _ => Prepared::Variable(nested::pack(column, order.inner())?, Content::Bytes),
    })
}
