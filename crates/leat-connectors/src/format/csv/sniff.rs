//! Works out the dialect and the header of a file whose columns nobody has declared.

use std::borrow::Cow;

use hashbrown::HashMap;
use leat_core::text::quoted;
use leat_core::{Error, Result};

use super::header::column_names;
use super::opening::MAX_TITLES;
use super::syntax::Dialect;
use super::{Csv, Header};
use crate::format::infer::{Findings, is_typed};

/// How many records decide.
const RECORDS: usize = 4 * MAX_TITLES;

/// The first records of a file, in one dialect.
struct Grid<'a> {
    dialect: Dialect,
    /// The line and the fields of each record that is not blank. One that is malformed has no fields.
    records: Vec<(usize, Vec<Cow<'a, str>>)>,
    /// The most usual number of fields.
    width: usize,
    /// How many more records have that width than do not, from the first that has it on.
    support: isize,
}

impl Csv {
    /// The names of the columns, given the start of a file. The options that read it are added to `findings`.
    pub fn sniff(&self, head: &str, is_all: bool, findings: &mut Findings) -> Result<Vec<String>> {
        let head = &head[self.skipped_len(head.as_bytes()).unwrap_or(head.len())..];
        let mut csv = self.clone();
        // The text format of PostgreSQL and MySQL, which escapes and never quotes.
        if csv.dialect.escape.is_none() && (head.contains("\t\\N") || head.contains("\\N\t")) {
            csv.dialect.escape = Some(b'\\');
            findings.set("csv.escape-character", "\\");
            findings.set("csv.null-literal", "\\N");
            if !head.contains("\t\"") || !head.contains("\"\t") {
                csv.dialect.quote = None;
                findings.set("csv.disable-quote-character", "true");
            }
        }
        let mut grid = csv.choose_grid(head, is_all)?;
        // Most programs that write tabs put no quotes around a value, whatever it holds.
        if grid.dialect.delimiter == b'\t' && grid.records.iter().any(|(_, cells)| cells.is_empty()) {
            let bare = Grid::new(Dialect { quote: None, ..grid.dialect }, head, is_all);
            if bare.support > grid.support {
                findings.set("csv.disable-quote-character", "true");
                grid = bare;
            }
        }
        if grid.records.is_empty() {
            return Err(Error::data(if is_all { "it is empty" } else { "its first record is too long" }));
        }
        if grid.records[0].1.is_empty() && grid.support <= 0 && !head.contains('\n') && head.contains('\r') {
            return Err(Error::data("its lines end in a carriage return alone; save it with LF or CRLF"));
        }
        match grid.dialect.delimiter {
            b',' => {}
            b'\t' => findings.set("csv.field-delimiter", "\\t"),
            other => findings.set("csv.field-delimiter", char::from(other)),
        }
        csv.name_columns(&grid, findings)
    }

    fn choose_grid<'a>(&self, head: &'a str, is_all: bool) -> Result<Grid<'a>> {
        let mut grids: Vec<_> = self.dialects().map(|dialect| Grid::new(dialect, head, is_all)).collect();
        let own = grids[0].dialect;
        grids.retain(|grid| grid.width > 1 && grid.support > 0);
        // Values hold commas far more often than tabs.
        grids.sort_by_key(|grid| (-grid.support, grid.dialect.delimiter != b'\t'));
        if let [first, second, ..] = &grids[..]
            && first.support == second.support
            && first.dialect.delimiter != b'\t'
        {
            let [first, second] = [first, second].map(|grid| char::from(grid.dialect.delimiter));
            return Err(Error::data(format!(
                "both '{first}' and '{second}' could part its fields; set 'csv.field-delimiter'"
            )));
        }
        Ok(grids.into_iter().next().unwrap_or_else(|| Grid { width: 1, ..Grid::new(own, head, is_all) }))
    }

    fn name_columns(&self, grid: &Grid<'_>, findings: &mut Findings) -> Result<Vec<String>> {
        let is_used = |column: usize| grid.rows(0).any(|row| !row[column].trim().is_empty());
        let used: Vec<bool> = (0..grid.width).map(is_used).collect();
        let used_count = used.iter().filter(|&&used| used).count();
        let is_dense = |cells: &[Cow<'_, str>]| cells.len() == grid.width && 2 * filled(cells) > used_count;
        let first = grid.records.iter().take(MAX_TITLES).position(|(_, cells)| is_dense(cells)).unwrap_or(0);
        let (line, cells) = (grid.records[first].0 + self.skipped_lines, &grid.records[first].1);
        let titles: Vec<_> = grid.records[..first].iter().map(|(_, cells)| cells).filter(|c| filled(c) > 0).collect();

        let has_header = match self.header {
            Header::Auto => grid.is_header(first, findings).ok_or_else(|| {
                Error::data(format!("line {line} could be a header or a row; set 'csv.header' to 'true' or 'false'"))
            })?,
            known => known == Header::Present,
        };
        if !has_header {
            if self.header == Header::Auto && titles.iter().any(|cells| cells.len() != grid.width) {
                return Err(Error::data(format!(
                    "line {line} has {} fields and is no header, and a line above it has another number; \
                     set 'csv.skip-lines', or 'csv.field-delimiter' if that is not {}",
                    grid.width,
                    quoted(&char::from(grid.dialect.delimiter).to_string()),
                )));
            }
            findings.set("csv.header", "false");
            return Ok(column_names(&vec![""; grid.width]));
        }
        if cells.iter().any(|cell| cell.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(Error::data(format!("line {line} is not UTF-8; set 'csv.encoding', as to 'windows-1252'")));
        }
        findings.set("csv.header", "true");
        if let Some(title) = titles.first().and_then(|cells| cells.iter().find(|cell| !cell.trim().is_empty())) {
            findings.remark(format!("the header is on line {line}, so all above it is skipped: {}", quoted(title)));
        }
        if grid.width > 1 && grid.rows(first).any(|row| row.iter().all(|cell| cell.is_empty())) {
            findings.set("csv.skip-empty-rows", "true");
        }
        // A spreadsheet leaves columns with neither a name nor a value.
        Ok(column_names(cells).into_iter().zip(used).filter(|(_, used)| *used).map(|(name, _)| name).collect())
    }
}

impl<'a> Grid<'a> {
    fn new(dialect: Dialect, head: &'a str, is_all: bool) -> Self {
        let (mut records, mut rest, mut line) = (Vec::new(), head, 1);
        while records.len() < RECORDS && !rest.is_empty() {
            let Some(len) = dialect.first_record_len(rest.as_bytes()).or(is_all.then_some(rest.len())) else { break };
            let record;
            (record, rest) = rest.split_at(len);
            if !record.trim_matches([' ', '\r', '\n']).is_empty() && !dialect.is_comment(record.as_bytes()) {
                records.push((line, dialect.values(record).unwrap_or_default()));
            }
            line += record.matches('\n').count();
        }
        let mut counts: HashMap<usize, usize> = HashMap::new();
        let widths = records.iter().map(|(_, cells)| cells.len());
        widths.clone().filter(|&width| width > 1).for_each(|width| *counts.entry(width).or_default() += 1);
        let (count, width) = counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or((0, 1));
        let titles = widths.clone().take_while(|&other| other != width).count();
        let support = 2 * count as isize - (records.len() - titles) as isize;
        // One wide record below others is more likely a value that holds the delimiter.
        Self { dialect, records, width, support: if count == 1 && titles > 0 { 0 } else { support } }
    }

    /// The records of the usual width, from this one on.
    fn rows(&self, first: usize) -> impl Iterator<Item = &[Cow<'a, str>]> {
        self.records[first..].iter().map(|(_, cells)| &cells[..]).filter(|cells| cells.len() == self.width)
    }

    /// `None` if it could be either.
    fn is_header(&self, record: usize, findings: &mut Findings) -> Option<bool> {
        let (line, cells) = &self.records[record];
        let is_typed_below = |column: usize| {
            let below = self.rows(record + 1).filter_map(|row| row.get(column)).filter(|cell| !cell.trim().is_empty());
            below.map(|cell| if is_typed(cell) { 1 } else { -1 }).sum::<isize>() > 0
        };
        let is_name = |cell: &str| !cell.trim().is_empty() && !is_typed(cell) && !["NULL", "\\N", "N"].contains(&cell);
        // Years and dates head the columns of a pivot table.
        let is_period = |cell: &str| match cell.trim().parse::<u16>() {
            Ok(year) => (1900..=2100).contains(&year),
            Err(_) => cell.trim().len() == "2026-03-01".len() && cell.matches(['-', '/', '.']).count() == 2,
        };
        let heads_values = cells.iter().enumerate().any(|(column, cell)| is_name(cell) && is_typed_below(column));
        let typed: Vec<_> = cells.iter().filter(|cell| is_typed(cell)).collect();
        if typed.is_empty() && !heads_values && self.records.len() > record + 1 {
            findings.remark(format!("line {line} is taken for a header; if it is a row, set 'csv.header' to 'false'"));
        }
        match (typed.iter().all(|cell| is_period(cell)), heads_values || typed.is_empty()) {
            (true, true) => Some(true),
            (false, false) => Some(false),
            _ => None,
        }
    }
}

fn filled(cells: &[Cow<'_, str>]) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}
