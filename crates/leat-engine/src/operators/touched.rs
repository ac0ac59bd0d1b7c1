//! The keys whose updates an operator is holding back.

use leat_state::tables::Slot;

/// Holding more than this gains little, and the keys would have left the processor's cache.
const MAX_KEYS: usize = 32 << 10;
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Touched {
    slots: Vec<Slot>,
    /// One bit for each slot.
    marks: Vec<u64>,
}

impl Touched {
    /// Returns whether the slot is new here.
    #[inline]
    pub fn insert(&mut self, slot: Slot) -> bool {
        let (word, bit) = (slot as usize / 64, 1 << (slot % 64));
        if word >= self.marks.len() {
            self.marks.resize(word + 1, 0);
        }
        let is_new = self.marks[word] & bit == 0;
        if is_new {
            self.marks[word] |= bit;
            self.slots.push(slot);
        }
        is_new
    }

    /// Whether it is time to emit, given the size of the former rows that are kept for retraction.
    pub fn is_full(&self, bytes: usize) -> bool {
        self.slots.len() >= MAX_KEYS || bytes >= MAX_BYTES
    }

    /// Empties it, and returns the slots in the order of their first change.
    pub fn take(&mut self) -> Vec<Slot> {
        self.slots.iter().for_each(|&slot| self.marks[slot as usize / 64] = 0);
        std::mem::take(&mut self.slots)
    }
}
