//! The blocks of a source's objects that were read last, and those that will be read next.
//!
//! Cutting a chunk takes several small reads, and decoding it a large one. All come from here, so
//! an object costs one request for each block, and those are under way before they are needed.

use std::collections::VecDeque;
use std::sync::Arc;

use leat_core::Result;
use leat_objects::{Download, Object, Store};

pub const BLOCK_BYTES: u64 = 2 << 20;
/// With room for a block that is fetched ahead to see as many again fetched, and as many read, before its turn.
const KEPT: usize = 3 * MAX_AHEAD;
/// How many blocks may be fetched and not yet asked for.
const MAX_AHEAD: usize = 8;

#[derive(Clone, PartialEq)]
pub struct Block {
    pub object: Arc<Object>,
    pub start: u64,
}

/// The block that was asked for longest ago is first.
#[derive(Default)]
pub struct Blocks(VecDeque<Slot>);

struct Slot {
    block: Block,
    download: Download,
    /// `None` until it is asked for.
    run: Option<Run>,
}

/// Blocks that were asked for in order.
struct Run {
    len: usize,
    next: Option<Block>,
}

impl Blocks {
    /// The longer a reader has gone on in order, the more of the `following` blocks are fetched too.
    pub fn get(&mut self, store: &Store, block: Block, following: impl Iterator<Item = Block>) -> Result<Download> {
        let known = self.0.iter().position(|slot| slot.block == block).and_then(|place| self.0.remove(place));
        // A failure may date from an outage that is over.
        let mut slot =
            known.filter(|slot| !slot.download.has_failed()).map_or_else(|| Slot::fetch(store, block), Ok)?;
        if slot.run.is_none() {
            let mut runs = self.0.iter().filter_map(|other| other.run.as_ref());
            let before = runs.find(|run| run.next.as_ref() == Some(&slot.block)).map_or(0, |run| run.len);
            let mut following = following.peekable();
            slot.run = Some(Run { len: before + 1, next: following.peek().cloned() });
            for block in following.take(MAX_AHEAD.min(2 * before)) {
                let ahead = self.0.iter().filter(|other| other.run.is_none()).count();
                if ahead < MAX_AHEAD && self.0.iter().all(|other| other.block != block) {
                    self.0.push_back(Slot::fetch(store, block)?);
                }
            }
        }
        let download = slot.download.clone();
        self.0.push_back(slot);
        self.0.drain(..self.0.len().saturating_sub(KEPT));
        Ok(download)
    }
}

impl Slot {
    fn fetch(store: &Store, block: Block) -> Result<Self> {
        let download = store.download(&block.object, block.start..block.object.size.min(block.start + BLOCK_BYTES))?;
        Ok(Self { block, download, run: None })
    }
}
