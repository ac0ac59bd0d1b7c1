//! A child's output and its report, on their way to the store. The child never waits for the database.

use std::io::Read;
use std::path::PathBuf;
use std::time::SystemTime;

use encoding_rs::UTF_8;
use leat_core::Result;
use parking_lot::Mutex;

use crate::job::Record;
use crate::store::{Store, log_start};

const CHUNK_BYTES: usize = 64 << 10;
/// Enough to find a worker's last error in.
const TAIL_BYTES: usize = 4 << 10;
const MAX_REPORT_BYTES: u64 = 1 << 20;

pub struct Output {
    job: String,
    execution: String,
    /// The place of its first byte in the job's log.
    start: i64,
    limit: usize,
    buffer: Mutex<Buffer>,
    report: PathBuf,
    /// When the stored report was written. It is held while anything is shipped.
    shipped: Mutex<Option<SystemTime>>,
}

struct Buffer {
    /// What is not known to be stored.
    pending: String,
    /// The place of the first pending byte.
    place: i64,
    tail: String,
}

impl Buffer {
    fn drop_up_to(&mut self, place: i64) {
        let bytes = self.pending.ceil_char_boundary(usize::try_from(place - self.place).unwrap_or(0));
        self.pending.drain(..bytes);
        self.place += bytes as i64;
    }

    fn end(&self) -> i64 {
        self.place + self.pending.len() as i64
    }
}

impl Output {
    pub fn new(record: &Record, execution: &str, limit: usize, report: PathBuf) -> Self {
        let (job, start) = (record.job.id.clone(), log_start(record.job.attempts.len()));
        let buffer = Mutex::new(Buffer { pending: String::new(), place: start, tail: String::new() });
        Self { job, execution: execution.to_owned(), start, limit, buffer, report, shipped: Mutex::default() }
    }

    /// Reads `pipe` to its end. Bytes that are not text become U+FFFD.
    pub fn collect(&self, mut pipe: impl Read) {
        let (mut decoder, mut bytes) = (UTF_8.new_decoder_without_bom_handling(), vec![0; CHUNK_BYTES]);
        loop {
            let count = match pipe.read(&mut bytes) {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
                read => read.unwrap_or(0),
            };
            let mut text = String::with_capacity(decoder.max_utf8_buffer_length(count).unwrap_or_default());
            let _ = decoder.decode_to_string(&bytes[..count], &mut text, count == 0);
            // PostgreSQL's text has no NUL.
            self.push(&text.replace('\0', "\u{fffd}"));
            if count == 0 {
                return;
            }
        }
    }

    fn push(&self, text: &str) {
        let buffer = &mut *self.buffer.lock();
        buffer.pending += text;
        if buffer.pending.len() > self.limit.saturating_mul(2) {
            buffer.drop_up_to(buffer.end() - self.limit as i64);
        }
        buffer.tail += text;
        let excess = buffer.tail.ceil_char_boundary(buffer.tail.len().saturating_sub(TAIL_BYTES));
        buffer.tail.drain(..excess);
    }

    /// The first line of the last error that a `leat` command printed.
    pub fn last_error(&self) -> Option<String> {
        self.buffer.lock().tail.lines().rev().find_map(|line| line.strip_prefix("error: ")).map(str::to_owned)
    }

    /// Stores what is new.
    pub fn ship(&self, store: &Store) -> Result<()> {
        let mut shipped = self.shipped.lock();
        self.ship_log(store)?;
        let file = self.report.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_REPORT_BYTES);
        let written = file.and_then(|file| file.modified().ok());
        if written.is_some() && written != *shipped {
            let report = std::fs::read_to_string(&self.report).unwrap_or_default();
            if serde_json::from_str::<serde::de::IgnoredAny>(&report).is_ok() {
                store.put_report(&self.job, &self.execution, &report)?;
            }
            *shipped = written;
        }
        Ok(())
    }

    /// Also drops from the store what the new text pushes past the limit.
    fn ship_log(&self, store: &Store) -> Result<()> {
        let (mut place, text) = {
            let mut buffer = self.buffer.lock();
            let oldest = buffer.end().saturating_sub_unsigned(self.limit as u64);
            buffer.drop_up_to(oldest);
            (buffer.place, buffer.pending.clone())
        };
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
            store.append_log(&self.job, &self.execution, place, chunk)?;
            (place, rest) = (place + chunk.len() as i64, after);
            self.buffer.lock().drop_up_to(place);
        }
        let oldest = place.saturating_sub_unsigned(self.limit as u64);
        if !text.is_empty() && oldest > self.start { store.trim_log(&self.job, self.start, oldest) } else { Ok(()) }
    }
}
