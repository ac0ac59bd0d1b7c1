//! Fields of a fixed width, handled by width rather than by type.

use arrow::array::{Array, ArrayData, ArrayRef, NullBufferBuilder, make_array};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::DataType;
use leat_core::{Error, Result};

use super::{CutShort, Order, word};

/// Calls `$function::<N>` with the width of `$data_type`.
macro_rules! by_width {
    ($data_type:expr, $function:ident($($argument:expr),*)) => {
        match $data_type.primitive_width() {
            Some(1) => $function::<1>($($argument),*),
            Some(2) => $function::<2>($($argument),*),
            Some(4) => $function::<4>($($argument),*),
            Some(8) => $function::<8>($($argument),*),
            Some(16) => $function::<16>($($argument),*),
            _ => Err(Error::internal(format!("{} cannot be kept in state", $data_type))),
        }
    };
}

pub(super) fn write(column: &ArrayRef, order: Order, bytes: &mut [u8], cursors: &mut [usize]) -> Result<()> {
    by_width!(column.data_type(), write_width(&column.to_data(), order, bytes, cursors))
}

pub(super) fn read(data_type: &DataType, order: Order, bytes: &[u8], cursors: &mut [usize]) -> Result<ArrayRef> {
    if *data_type == DataType::Boolean {
        return Ok(arrow::compute::cast(&read(&DataType::Int8, order, bytes, cursors)?, data_type)?);
    }
    by_width!(data_type, read_width(data_type, order, bytes, cursors))
}

fn write_width<const N: usize>(
    column: &ArrayData,
    order: Order,
    bytes: &mut [u8],
    cursors: &mut [usize],
) -> Result<()> {
    let (values, _) = column.buffers()[0].as_slice()[column.offset() * N..].as_chunks::<N>();
    let sorts_floats = column.data_type().is_floating() && order != Order::Plain;
    let (nulls, flip) = (column.nulls(), flip::<N>(order));
    for (row, (cursor, value)) in cursors.iter_mut().zip(values).enumerate() {
        let field = &mut bytes[*cursor..*cursor + 1 + N];
        *cursor += 1 + N;
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            field[0] = order.null_marker();
            continue;
        }
        let value = if sorts_floats { float_as_integer::<N>(canonical_float::<N>(widen(value))) } else { widen(value) };
        field[0] = Order::VALID;
        field[1..].copy_from_slice(&(value ^ flip).to_be_bytes()[16 - N..]);
    }
    Ok(())
}

fn read_width<const N: usize>(
    data_type: &DataType,
    order: Order,
    bytes: &[u8],
    cursors: &mut [usize],
) -> Result<ArrayRef> {
    let mut buffer = MutableBuffer::from_len_zeroed(cursors.len() * N);
    let mut nulls = NullBufferBuilder::new(cursors.len());
    let sorts_floats = data_type.is_floating() && order != Order::Plain;
    let flip = flip::<N>(order);
    for (cursor, slot) in cursors.iter_mut().zip(buffer.as_slice_mut().as_chunks_mut::<N>().0) {
        let field = bytes.get(*cursor..*cursor + 1 + N).ok_or(CutShort)?;
        let valid = field[0] == Order::VALID;
        nulls.append(valid);
        if valid {
            let mut wide = [0; 16];
            wide[16 - N..].copy_from_slice(&field[1..]);
            let value = u128::from_be_bytes(wide) ^ flip;
            *slot = word(&if sorts_floats { float_as_integer::<N>(value) } else { value }.to_le_bytes(), 0);
        }
        *cursor += 1 + N;
    }
    let data = ArrayData::builder(data_type.clone()).len(cursors.len()).add_buffer(buffer.into()).nulls(nulls.finish());
    Ok(make_array(data.build()?))
}

#[inline]
fn widen<const N: usize>(value: &[u8; N]) -> u128 {
    let mut wide = [0; 16];
    wide[..N].copy_from_slice(value);
    u128::from_le_bytes(wide)
}

const fn sign_bit<const N: usize>() -> u128 {
    1 << (8 * N - 1)
}

/// The bits to invert so that unsigned bytes sort as signed values do, or the other way round.
fn flip<const N: usize>(order: Order) -> u128 {
    if order.mask() == 0 { sign_bit::<N>() } else { sign_bit::<N>() - 1 }
}

/// One zero and one NaN, which is above all numbers.
fn canonical_float<const N: usize>(bits: u128) -> u128 {
    let magnitude = bits & (sign_bit::<N>() - 1);
    let (infinity, nan) = match N {
        4 => (f32::INFINITY.to_bits().into(), 0x7fc0_0000),
        _ => (f64::INFINITY.to_bits().into(), 0x7ff8 << 48),
    };
    match magnitude {
        0 => 0,
        _ if magnitude > infinity => nan,
        _ => bits,
    }
}

/// Maps a float's bits to those of a signed integer with the same order. It is its own inverse.
fn float_as_integer<const N: usize>(bits: u128) -> u128 {
    if bits & sign_bit::<N>() == 0 { bits } else { bits ^ (sign_bit::<N>() - 1) }
}
