//! The types of CSV columns, and the notation that their values are in.

use leat_core::arrow::array::{ArrayRef, AsArray};
use leat_core::arrow::datatypes::Field;
use leat_core::text::quoted;
use leat_core::{Error, Result};

use super::{Findings, Tally};
use crate::format::notation::Notation;

/// How databases write NULL.
const NULL_WORDS: [&str; 2] = ["\\N", "NULL"];
/// What spreadsheets call a row of sums.
const TOTAL_WORDS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

pub struct CsvSample {
    names: Vec<String>,
    /// For each column, its values but for [`NULL_WORDS`], and whether it has each of those.
    columns: Vec<(Tally, [bool; 2])>,
    /// The first value of the last row, if it names a total.
    total: Option<String>,
}

impl CsvSample {
    pub fn new(names: Vec<String>) -> Self {
        Self { columns: vec![Default::default(); names.len()], names, total: None }
    }

    /// Takes rows that were decoded as strings.
    pub fn add(&mut self, strings: &[ArrayRef]) {
        for ((tally, has_word), values) in self.columns.iter_mut().zip(strings) {
            for value in values.as_string_view().iter().flatten().filter(|value| !value.is_empty()) {
                match NULL_WORDS.iter().position(|word| *word == value) {
                    Some(word) => has_word[word] = true,
                    None => tally.add(value),
                }
            }
        }
        if let Some(first) = strings.iter().find_map(|values| values.as_string_view().iter().next_back()?) {
            let word = first.trim().trim_end_matches(':').to_lowercase();
            self.total = TOTAL_WORDS.contains(&word.as_str()).then(|| quoted(first));
        }
    }

    pub fn fields(mut self, mut notation: Notation, findings: &mut Findings) -> Result<Vec<Field>> {
        self.settle_nulls(findings);
        let columns: Vec<_> = self.names.iter().zip(&self.columns).map(|(name, column)| (&**name, &column.0)).collect();
        findings.settle_dates(&columns, &mut notation, "csv")?;
        if notation.decimal_separator.is_none() {
            notation.decimal_separator = decimal_separator(&columns, notation.doubts_points)?;
            notation.decimal_separator.inspect(|separator| findings.set("csv.decimal-separator", separator));
        }
        let total = self.total.iter().map(|word| format!("its last row starts with {word}, and counts as a row too"));
        findings.remarks.extend(total);
        let field = |&(name, tally)| Field::new(name, findings.data_type(name, tally, &notation), true);
        Ok(columns.iter().map(field).collect())
    }

    /// `NULL` may be a name, so it takes a column of numbers or times to show that it is none.
    fn settle_nulls(&mut self, findings: &mut Findings) {
        let is_typed = |tally: &Tally| {
            tally.marked_numbers().is_some()
                || tally.local_dates().is_some()
                || tally.data_type(&Notation::default(), &findings.zone).is_some()
        };
        let is_null = |word: usize| self.columns.iter().any(|(tally, has)| has[word] && (word == 0 || is_typed(tally)));
        if let Some(word) = (0..NULL_WORDS.len()).find(|&word| is_null(word)) {
            findings.set("csv.null-literal", NULL_WORDS[word]);
        }
        let null = findings.options.get("csv.null-literal").map(String::as_str);
        for (tally, has_word) in &mut self.columns {
            let words = NULL_WORDS.into_iter().zip(has_word).filter(|(word, has)| **has && Some(*word) != null);
            words.for_each(|(word, _)| tally.add(word));
        }
    }
}

/// The separator that the numbers prove; `None` if SQL's form reads them.
fn decimal_separator(columns: &[(&str, &Tally)], doubts_points: bool) -> Result<Option<char>> {
    let marked: Vec<_> =
        columns.iter().filter_map(|(name, tally)| Some((name, tally, tally.marked_numbers()?))).collect();
    let proves_point = marked.iter().any(|(_, _, (_, fitting))| !fitting.contains(&Some(',')));
    // Without a comma, `10.100.200.250` is more likely an address.
    let proves_comma = marked.iter().any(|(_, tally, (_, fitting))| *fitting == [Some(',')] && tally.has_comma());
    let is_open = |fitting: &[Option<char>]| match fitting {
        [None, Some('.'), Some(',')] => doubts_points,
        other => other == [Some('.'), Some(',')],
    };
    match (proves_point, proves_comma, marked.iter().find(|(_, _, (_, fitting))| is_open(fitting))) {
        (true, true, Some((name, _, (example, _)))) | (false, false, Some((name, _, (example, _)))) => {
            Err(Error::data(format!(
                "column {name} has numbers such as {example}, and nothing shows whether that is a fraction or \
                 thousands; set 'csv.decimal-separator' to ',' or '.'"
            )))
        }
        (false, true, _) => Ok(Some(',')),
        (true, ..) => {
            let has_groups = marked.iter().any(|(_, _, (_, fitting))| fitting[0] == Some('.'));
            Ok((doubts_points || has_groups).then_some('.'))
        }
        (false, false, None) => Ok(None),
    }
}
