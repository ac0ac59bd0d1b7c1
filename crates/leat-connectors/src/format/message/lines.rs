//! Lets the formats whose records are lines serve messages.

use std::sync::Arc;

use leat_core::arrow::array::BooleanArray;
use leat_core::arrow::compute::filter;
use leat_core::{Batch, Error, Result};
use memchr::{memchr, memchr_iter};

use super::{MessageDecoder, MessageEncoder, Messages, MessagesBuilder};
use crate::format::{BYTE_ORDER_MARK, Decoder, Encoder, Fault, Rows, without_byte_order_mark};

pub struct LineDecoder {
    lines: Arc<dyn Decoder>,
    /// Whether a newline inside a message is only white space.
    is_json: bool,
}

impl MessageDecoder for LineDecoder {
    fn decode(&self, messages: &Messages) -> Result<Rows> {
        let mut faults = Vec::new();
        let tidied = (!self.are_lines(messages)).then(|| self.tidy(messages, &mut faults));
        let messages = tidied.as_ref().unwrap_or(messages);
        let mut rows = self.lines.decode(&messages.block)?;
        renumber(&mut rows, messages);
        drop_tombstones(&mut rows, messages)?;
        faults.extend(blanks(&rows, messages));
        rows.faults.append(&mut faults);
        rows.faults.sort_by_key(|fault| fault.record);
        Ok(rows)
    }
}

impl LineDecoder {
    pub fn json(lines: Arc<dyn Decoder>) -> Self {
        Self { lines, is_json: true }
    }

    pub fn csv(lines: Arc<dyn Decoder>) -> Self {
        Self { lines, is_json: false }
    }

    /// Whether each message is one record on one line, as nearly all are.
    fn are_lines(&self, messages: &Messages) -> bool {
        let ends_at_newline = self.lines.ends_at_every_newline();
        memchr_iter(b'\n', &messages.block).count() == messages.len()
            && (0..messages.len()).all(|index| {
                let line = &messages.block[messages.start(index)..messages.ends[index] as usize];
                !line.starts_with(BYTE_ORDER_MARK.as_bytes())
                    && (ends_at_newline || self.lines.whole_records_len(line) == Some(line.len()))
            })
    }

    /// Makes one record of each message, so that none can run into the next. The rest become tombstones.
    fn tidy(&self, messages: &Messages, faults: &mut Vec<Fault>) -> Messages {
        let (mut tidied, mut line) = (MessagesBuilder::default(), Vec::new());
        for (index, message) in messages.iter().enumerate() {
            let Some(message) = message else {
                tidied.push(None);
                continue;
            };
            let message = without_byte_order_mark(message);
            let message = message.strip_suffix(b"\n").unwrap_or(message);
            line.clear();
            // In JSON a carriage return is white space, or a flaw, exactly where a newline is.
            line.extend(message.iter().map(|&byte| if self.is_json && byte == b'\n' { b'\r' } else { byte }));
            line.push(b'\n');
            let flaw = match self.lines.first_record_len(&line) {
                Some(len) if len == line.len() => None,
                Some(_) => Some("it holds more than one record"),
                None => Some("it ends inside a quote or an escape"),
            };
            faults.extend(flaw.map(|flaw| Fault { record: index, at: None, reason: flaw.to_owned() }));
            tidied.push(flaw.is_none().then_some(&line[..message.len()]));
        }
        tidied.finish()
    }
}

/// Turns offsets in the block into indices of messages.
fn renumber(rows: &mut Rows, messages: &Messages) {
    let mut index = 0;
    for offset in &mut rows.offsets {
        while messages.ends[index] <= *offset {
            index += 1;
        }
        *offset = index as u32;
    }
    for fault in &mut rows.faults {
        fault.record = messages.ends.partition_point(|&end| end as usize <= fault.record);
        fault.at = fault.at.map(|at| at.saturating_sub(messages.start(fault.record)));
    }
}

/// A tombstone is an empty line in the block, which CSV of one column takes for a NULL.
fn drop_tombstones(rows: &mut Rows, messages: &Messages) -> Result<()> {
    if messages.tombstones.is_empty() {
        return Ok(());
    }
    let is_message = |index: usize| messages.get(index).is_some();
    rows.faults.retain(|fault| is_message(fault.record));
    let keep: BooleanArray = rows.offsets.iter().map(|&index| Some(is_message(index as usize))).collect();
    if keep.has_false() {
        rows.columns = rows.columns.iter().map(|column| filter(column, &keep)).collect::<Result<_, _>>()?;
        rows.offsets.retain(|&index| is_message(index as usize));
    }
    Ok(())
}

/// A file may have blank lines, but a blank message that gave no row must not vanish.
fn blanks(rows: &Rows, messages: &Messages) -> Vec<Fault> {
    if rows.weights.is_none() && rows.offsets.len() == messages.len() {
        return Vec::new();
    }
    let is_blank = |index: &usize| messages.get(*index).is_some_and(|message| message.trim_ascii().is_empty());
    let is_unread = |index: &usize| {
        rows.offsets.binary_search(&(*index as u32)).is_err()
            && rows.faults.binary_search_by_key(index, |fault| fault.record).is_err()
    };
    let blanks = (0..messages.len()).filter(is_blank).filter(is_unread);
    blanks.map(|record| Fault { record, at: None, reason: "it is empty".to_owned() }).collect()
}

pub struct LineEncoder {
    lines: Arc<dyn Encoder>,
    /// Knows where each record ends.
    reader: Arc<dyn Decoder>,
}

impl LineEncoder {
    pub fn new(lines: Arc<dyn Encoder>, reader: Arc<dyn Decoder>) -> Self {
        Self { lines, reader }
    }
}

impl MessageEncoder for LineEncoder {
    fn encode(&self, batch: &Batch) -> Result<Messages> {
        let mut text = String::new();
        self.lines.encode(batch, &mut text)?;
        let block = text.into_bytes();
        u32::try_from(block.len()).map_err(|_| Error::data("a batch of rows takes over 4 GiB as text"))?;
        let (mut ends, mut end) = (Vec::with_capacity(batch.len()), 0);
        while let Some(newline) = memchr(b'\n', &block[end..]) {
            let line = &block[end..=end + newline];
            end +=
                self.reader.whole_records_len(line).unwrap_or_else(|| self.reader.record_len_in_block(&block[end..]));
            ends.push(end as u32);
        }
        Ok(Messages { block: block.into(), ends, tombstones: Vec::new() })
    }
}
