//! The sink that discards its rows.

use leat_core::{Append, Batch, EpochEnd, Result, Sink, SinkContext, SinkWriter, Staged};

pub const KIND: &str = "blackhole";

#[derive(Clone, Copy)]
pub struct Blackhole {
    pub overwrite: bool,
}

impl Sink for Blackhole {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn overwrites(&self) -> bool {
        self.overwrite
    }

    fn open(&self, _: &SinkContext) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(*self))
    }

    fn publish(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

impl SinkWriter for Blackhole {
    fn encode(&self, _: Batch) -> Result<Append<'_>> {
        Ok(Box::new(|| Ok(())))
    }

    fn cut(&self, _: EpochEnd) -> Result<Option<Box<dyn Staged>>> {
        Ok(None)
    }
}
