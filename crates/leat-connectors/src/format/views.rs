//! Strings and bytes that point into the block that they were read from.

use std::marker::PhantomData;

use leat_core::arrow::array::{GenericByteViewArray, make_view};
use leat_core::arrow::buffer::{Buffer, NullBuffer};
use leat_core::arrow::datatypes::ByteViewType;

/// The longest value that lies in its view.
const INLINE_BYTES: usize = 12;

const BLOCK: u32 = 0;
const COPIES: u32 = 1;

pub struct Views<T> {
    views: Vec<u128>,
    block: Buffer,
    uses_block: bool,
    /// The values that are not in the block, such as those that had escapes.
    copies: Vec<u8>,
    kind: PhantomData<T>,
}

impl<T: ByteViewType> Views<T> {
    pub fn new(block: &Buffer) -> Self {
        Self { views: Vec::new(), block: block.clone(), uses_block: false, copies: Vec::new(), kind: PhantomData }
    }

    /// Copies nothing if `value` is a part of the block.
    #[inline(always)]
    pub fn push(&mut self, value: &T::Native) {
        let value: &[u8] = value.as_ref();
        let offset = value.as_ptr().addr().wrapping_sub(self.block.as_ptr().addr());
        let in_block = self.block.get(offset..).filter(|rest| rest.len() >= value.len());
        let Some(start) = in_block.and_then(<[u8]>::first_chunk) else { return self.push_copy(value) };
        let start = u128::from_le_bytes(*start);
        let is_long = value.len() > INLINE_BYTES;
        self.uses_block |= is_long;
        let short = start & ((1 << (value.len().min(INLINE_BYTES) * 8)) - 1);
        let long = u128::from(start as u32) | u128::from(BLOCK) << 32 | (offset as u128) << 64;
        self.views.push(std::hint::select_unpredictable(is_long, long, short) << 32 | value.len() as u128);
    }

    fn push_copy(&mut self, value: &[u8]) {
        self.views.push(make_view(value, COPIES, self.copies.len() as u32));
        if value.len() > INLINE_BYTES {
            self.copies.extend_from_slice(value);
        }
    }

    /// Drops values, or adds empty ones.
    pub fn resize(&mut self, len: usize) {
        self.views.resize(len, 0);
    }

    #[expect(unsafe_code, reason = "checking every view again would cost as much as decoding it")]
    pub fn finish(self, nulls: Option<NullBuffer>) -> GenericByteViewArray<T> {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()), "one null bit for each view");
        assert!(u32::try_from(self.block.len().max(self.copies.len())).is_ok(), "offsets fit in a view");
        let buffers = match (self.uses_block, self.copies.is_empty()) {
            (false, true) => vec![],
            (true, true) => vec![self.block],
            (false, false) => vec![Buffer::default(), self.copies.into()],
            (true, false) => vec![self.block, self.copies.into()],
        };
        // SAFETY: each view is empty or was made from a `T::Native`, whose bytes it holds or points to.
        unsafe { GenericByteViewArray::new_unchecked(self.views.into(), buffers.into(), nulls) }
    }
}
