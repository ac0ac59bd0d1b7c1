//! Results in aligned columns.

use std::iter::repeat_n;

use leat_core::arrow::datatypes::Fields;
use leat_core::text::printable;
use leat_core::{Append, Batch, EpochEnd, Result, SinkWriter, Staged};
use parking_lot::Mutex;
use unicode_width::UnicodeWidthStr;

use super::Output;
use crate::format::{changes, readable_writer, write_joined};

/// How many rows are held back to be aligned with each other.
const PAGE_ROWS: usize = 10_000;
/// A longer value sticks out of its column, so that it does not pad every other row.
const MAX_WIDTH: usize = 120;

pub struct TableWriter {
    /// Whether rows wait for the end, and not only for the next commit.
    bounded: bool,
    table: Mutex<Table>,
}

struct Table {
    names: Vec<String>,
    aligns_right: Vec<bool>,
    /// The widths under the last header; empty before the first.
    widths: Vec<usize>,
    page: Vec<Vec<String>>,
    text: String,
}

impl TableWriter {
    pub fn new(fields: &Fields, bounded: bool) -> Self {
        let table = Table {
            names: fields.iter().map(|field| printable(field.name()).into_owned()).collect(),
            aligns_right: fields.iter().map(|field| field.data_type().is_numeric()).collect(),
            widths: Vec::new(),
            page: Vec::new(),
            text: String::new(),
        };
        Self { bounded, table: table.into() }
    }
}

impl SinkWriter for TableWriter {
    fn encode(&self, batch: Batch) -> Result<Append<'_>> {
        let mut rows = vec![Vec::new(); changes(&batch).count()];
        for column in batch.rows.columns() {
            let write = readable_writer(column, "NULL")?;
            for (cells, (row, _)) in rows.iter_mut().zip(changes(&batch)) {
                let mut cell = String::new();
                write(&mut cell, row);
                cells.push(printable(&cell).into_owned());
            }
        }
        Ok(Box::new(move || {
            let mut table = self.table.lock();
            table.page.extend(rows);
            if table.page.len() >= PAGE_ROWS {
                table.write_page();
            }
            Ok(())
        }))
    }

    fn held_bytes(&self) -> usize {
        self.table.lock().text.len()
    }

    fn cut(&self, end: EpochEnd) -> Result<Option<Box<dyn Staged>>> {
        let mut table = self.table.lock();
        let is_last = end != EpochEnd::Continues;
        if is_last || !(self.bounded || table.page.is_empty()) {
            table.write_page();
        }
        if is_last {
            let rule = table.rule();
            table.text.push_str(&rule);
        }
        Ok(Output { to_standard_error: false, text: std::mem::take(&mut table.text) }.staged())
    }
}

impl Table {
    /// Columns only ever widen, and the header is repeated when they do.
    fn write_page(&mut self) {
        let page = std::mem::take(&mut self.page);
        let width = |column: usize| {
            let widest = page.iter().chain([&self.names]).map(|cells| cells[column].width().min(MAX_WIDTH));
            widest.chain(self.widths.get(column).copied()).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.names.len()).map(width).collect();
        if widths != self.widths {
            self.widths = widths;
            self.text += &[self.rule(), self.line(&self.names), self.rule()].concat();
        }
        for cells in &page {
            self.text += &self.line(cells);
        }
    }

    fn rule(&self) -> String {
        let mut rule = String::new();
        write_joined(&mut rule, ["+-", "-+-", "-+\n"], &self.widths, |rule, &width| rule.extend(repeat_n('-', width)));
        rule
    }

    fn line(&self, cells: &[String]) -> String {
        let mut line = String::new();
        write_joined(&mut line, ["| ", " | ", " |\n"], cells.iter().enumerate(), |line, (column, cell)| {
            let padding = self.widths[column].saturating_sub(cell.width());
            let before = if self.aligns_right[column] { padding } else { 0 };
            line.extend(repeat_n(' ', before).chain(cell.chars()).chain(repeat_n(' ', padding - before)));
        });
        line
    }
}
