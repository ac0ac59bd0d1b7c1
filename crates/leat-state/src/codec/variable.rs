//! Fields of text or bytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, NullBufferBuilder, StringViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer};

use super::{CutShort, Order, word};

/// The length byte that a four-byte length follows.
const LONG: u8 = 255;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Text,
    Bytes,
}

/// Decoded fields, as views into the rows' buffer.
pub(super) struct Views {
    content: Content,
    views: Vec<u128>,
    nulls: Option<NullBuffer>,
}

impl Views {
    #[allow(unsafe_code)]
    pub(super) fn into_array(self, buffer: &Buffer) -> ArrayRef {
        let (views, buffers) = (self.views.into(), vec![buffer.clone()]);
        // SAFETY: `read` made each view from a slice of this buffer. Text fields are only written
        // from string arrays, and are checksummed whenever they are outside memory.
        unsafe {
            match self.content {
                Content::Text => Arc::new(StringViewArray::new_unchecked(views, buffers.into(), self.nulls)),
                Content::Bytes => Arc::new(BinaryViewArray::new_unchecked(views, buffers.into(), self.nulls)),
            }
        }
    }
}

#[inline]
fn for_each(
    column: &ArrayRef,
    content: Content,
    cursors: &mut [usize],
    mut visit: impl FnMut(Option<&[u8]>, &mut usize),
) {
    let values = match content {
        Content::Text => column.as_string_view().clone().to_binary_view(),
        Content::Bytes => column.as_binary_view().clone(),
    };
    values.iter().zip(cursors).for_each(|(value, cursor)| visit(value, cursor));
}

/// Adds the size of each row's field to `sizes`.
pub(super) fn measure(column: &ArrayRef, content: Content, order: Order, sizes: &mut [usize]) {
    for_each(column, content, sizes, |value, size| {
        *size += match (value, order, content) {
            (None, ..) => 1,
            (Some(value), Order::Plain, _) => value.len() + if value.len() + 1 < usize::from(LONG) { 1 } else { 5 },
            (Some(value), _, Content::Text) => value.len() + 2,
            (Some(value), _, Content::Bytes) => value.len() + 3 + value.iter().filter(|&&byte| byte == 0).count(),
        }
    });
}

pub(super) fn write(column: &ArrayRef, content: Content, order: Order, bytes: &mut [u8], cursors: &mut [usize]) {
    for_each(column, content, cursors, |value, cursor| {
        let field = &mut bytes[*cursor..];
        *cursor += match (value, order) {
            (None, _) => {
                field[0] = order.null_marker();
                1
            }
            (Some(value), Order::Plain) => write_plain(value, field),
            (Some(value), _) => {
                field[0] = Order::VALID;
                1 + write_sorted(value, content, order.mask(), &mut field[1..])
            }
        }
    });
}

#[inline]
fn write_plain(value: &[u8], field: &mut [u8]) -> usize {
    let start = if value.len() + 1 < usize::from(LONG) {
        field[0] = value.len() as u8 + 1;
        1
    } else {
        field[0] = LONG;
        field[1..5].copy_from_slice(&(value.len() as u32).to_le_bytes());
        5
    };
    field[start..start + value.len()].copy_from_slice(value);
    start + value.len()
}

#[inline]
fn write_sorted(value: &[u8], content: Content, mask: u8, field: &mut [u8]) -> usize {
    if content == Content::Text {
        // UTF-8 never holds 255, so adding one frees 0 to be the terminator.
        field.iter_mut().zip(value).for_each(|(out, byte)| *out = byte.wrapping_add(1) ^ mask);
        field[value.len()] = mask;
        return value.len() + 1;
    }
    let mut len = 0;
    for &byte in value {
        // What follows a zero is written after every byte, and kept only after a zero.
        field[len..len + 2].copy_from_slice(&[byte ^ mask, !mask]);
        len += 1 + usize::from(byte == 0);
    }
    field[len..len + 2].fill(mask);
    len + 2
}

/// Reads one field of each row. Sorted fields are restored in place.
pub(super) fn read(content: Content, order: Order, bytes: &mut [u8], cursors: &mut [usize]) -> Result<Views, CutShort> {
    let mut nulls = NullBufferBuilder::new(cursors.len());
    let mut views = Vec::with_capacity(cursors.len());
    for cursor in cursors {
        let value = read_one(content, order, bytes, cursor)?;
        nulls.append(value.is_some());
        views.push(value.map_or(0, |(start, len)| make_view(&bytes[start..start + len], 0, start as u32)));
    }
    Ok(Views { content, views, nulls: nulls.finish() })
}

/// The start and length of the value at `cursor`, which moves past it.
#[inline]
pub(super) fn read_one(
    content: Content,
    order: Order,
    bytes: &mut [u8],
    cursor: &mut usize,
) -> Result<Option<(usize, usize)>, CutShort> {
    let marker = *bytes.get(*cursor).ok_or(CutShort)?;
    *cursor += 1;
    if marker == order.null_marker() {
        return Ok(None);
    }
    let (start, mask) = (*cursor, order.mask());
    if order == Order::Plain {
        let (start, len) = match marker {
            LONG => (start + 4, u32::from_le_bytes(word(bytes.get(start..start + 4).ok_or(CutShort)?, 0)) as usize),
            short => (start, usize::from(short) - 1),
        };
        *cursor = start + len;
        return if *cursor <= bytes.len() { Ok(Some((start, len))) } else { Err(CutShort) };
    }
    let mut end = start;
    loop {
        let byte = bytes.get(*cursor).ok_or(CutShort)? ^ mask;
        *cursor += 1;
        if byte == 0 {
            if content == Content::Text {
                break;
            }
            *cursor += 1;
            if *bytes.get(*cursor - 1).ok_or(CutShort)? == mask {
                break;
            }
        }
        bytes[end] = byte - u8::from(content == Content::Text);
        end += 1;
    }
    Ok(Some((start, end - start)))
}
