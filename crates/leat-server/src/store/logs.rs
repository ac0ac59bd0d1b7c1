//! What a job's attempts write: logs, and a worker's latest report. Only the attempt that is under way can write.

use leat_core::Result;
use serde::{Deserialize, Serialize};

use super::Store;

/// A place in a job's log is the attempt's index, followed by this many bits of a byte offset.
const OFFSET_BITS: u32 = 44;
const CHUNKS_IN_PAGE: usize = 16;
const IS_UNDER_WAY: &str = "EXISTS (SELECT 1 FROM leat_server_jobs WHERE id = $1 AND execution = $2)";

/// The place where the log of an attempt starts. The first is number 1.
pub fn log_start(attempt: usize) -> i64 {
    (attempt as i64 - 1) << OFFSET_BITS
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LogPage {
    pub text: String,
    /// The cursor for what follows.
    pub next: i64,
    /// Whether text before this has been dropped, to keep the log within its limit.
    pub skipped: bool,
    /// Whether more can be read at once.
    pub more: bool,
    /// Whether nothing will follow.
    pub complete: bool,
}

impl Store {
    /// Stores text at a place. After an error, the same call may be made with longer text.
    pub fn append_log(&self, job: &str, execution: &str, start: i64, text: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO leat_server_logs SELECT $1, $3, $4, $5 WHERE {IS_UNDER_WAY}
             ON CONFLICT (job, start) DO UPDATE SET stop = excluded.stop, text = excluded.text
             WHERE excluded.stop > leat_server_logs.stop"
        );
        let stop = start + text.len() as i64;
        self.database.change(&sql, &[job.into(), execution.into(), start.into(), stop.into(), text.into()]).map(drop)
    }

    /// Drops the chunks that lie wholly between two places.
    pub fn trim_log(&self, job: &str, from: i64, to: i64) -> Result<()> {
        let sql = "DELETE FROM leat_server_logs WHERE job = $1 AND start >= $2 AND start < $3 AND stop <= $3";
        self.database.change(sql, &[job.into(), from.into(), to.into()]).map(drop)
    }

    /// Text from `cursor` on, up to any gap.
    pub fn log(&self, job: &str, cursor: i64) -> Result<LogPage> {
        let sql = format!(
            "SELECT start, text FROM leat_server_logs WHERE job = $1 AND stop > $2
                 AND start >= COALESCE((SELECT MAX(start) FROM leat_server_logs WHERE job = $1 AND start <= $2), 0)
             ORDER BY start LIMIT {CHUNKS_IN_PAGE}"
        );
        let chunks = self.database.query(&sql, &[job.into(), cursor.into()])?;
        let mut page = LogPage { next: cursor, more: chunks.len() == CHUNKS_IN_PAGE, ..LogPage::default() };
        for chunk in &chunks {
            let (start, text) = (chunk.integer(0)?, chunk.text(1)?);
            if start > page.next && start.trailing_zeros() < OFFSET_BITS {
                if !page.text.is_empty() {
                    return Ok(LogPage { more: true, ..page });
                }
                page.skipped = true;
            }
            let seen = usize::try_from(page.next - start).unwrap_or(0);
            page.text += &text[text.ceil_char_boundary(seen)..];
            page.next = page.next.max(start + text.len() as i64);
        }
        Ok(page)
    }

    pub fn put_report(&self, job: &str, execution: &str, report: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO leat_server_reports SELECT $1, $3 WHERE {IS_UNDER_WAY}
             ON CONFLICT (job) DO UPDATE SET report = excluded.report"
        );
        self.database.change(&sql, &[job.into(), execution.into(), report.into()]).map(drop)
    }

    /// The latest figures of the job's worker, as JSON.
    pub fn report(&self, job: &str) -> Result<Option<String>> {
        let sql = "SELECT report FROM leat_server_reports WHERE job = $1";
        self.database.find(sql, &[job.into()], |row| row.text(0).map(str::to_owned))
    }
}
