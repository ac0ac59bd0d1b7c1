//! CSV as in RFC 4180. A field that is empty and has no quotes is NULL.

mod decode;
mod encode;
mod header;
mod opening;
mod sniff;
mod syntax;

use std::sync::Arc;

use leat_core::arrow::datatypes::{DataType, Fields};
use leat_core::text::quoted;
use leat_core::{Error, Result};

pub use encode::CsvEncoder;
pub use header::loosely;

use super::notation::Notation;
use super::{Decoder, Encoder};
use crate::OptionError;
use crate::options::{Checked, Options, parse_count};
use syntax::Dialect;

/// The delimiters that are looked for where a table names none.
const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Clone)]
pub struct Csv {
    dialect: Dialect,
    names_delimiter: bool,
    /// How many lines at the top of each file are passed over.
    skipped_lines: usize,
    header: Header,
    pub notation: Notation,
    is_for_spreadsheets: bool,
    /// The unquoted text of NULL.
    null: String,
    /// Stands between the items of an array or the fields of a row.
    item_delimiter: String,
    leniency: Leniency,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Header {
    /// A record that names the columns is one.
    #[default]
    Auto,
    Present,
    Absent,
    /// There is one, but fields are taken in order whatever it says.
    Ignored,
}

impl Header {
    const NAMES: [(&str, Self); 4] =
        [("auto", Self::Auto), ("true", Self::Present), ("false", Self::Absent), ("ignore", Self::Ignored)];
}

/// What reading puts up with.
#[derive(Clone, Copy, Default)]
struct Leniency {
    /// If it is not set, a header decides.
    trims_spaces: Option<bool>,
    empty_is_null: bool,
    allows_fewer: bool,
    allows_more: bool,
    allows_trailing_comma: bool,
    skips_empty_rows: bool,
}

impl Leniency {
    fn parse(options: &mut Options<'_>) -> Checked<Self> {
        Ok(Self {
            trims_spaces: options.choice("csv.trim-spaces", &[("true", true), ("false", false)])?,
            empty_is_null: options.flag("csv.empty-string-as-null")?,
            allows_fewer: !options.flag_or("csv.fail-on-missing-columns", true)?,
            allows_more: options.flag("csv.ignore-trailing-unmappable")?,
            allows_trailing_comma: options.flag("csv.allow-trailing-comma")?,
            skips_empty_rows: options.flag("csv.skip-empty-rows")?,
        })
    }
}

impl Default for Csv {
    fn default() -> Self {
        let dialect = Dialect { delimiter: b',', quote: Some(b'"'), escape: None, has_comments: false };
        Self {
            dialect,
            names_delimiter: false,
            skipped_lines: 0,
            header: Header::Auto,
            notation: Notation::default(),
            is_for_spreadsheets: false,
            null: String::new(),
            item_delimiter: ";".to_owned(),
            leniency: Leniency::default(),
        }
    }
}

impl Csv {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        let usual = Self::default();
        let quote = options.parsed("csv.quote-character", parse_mark)?;
        let has_quotes = !options.flag("csv.disable-quote-character")?;
        if quote.is_some() && !has_quotes {
            return Err(OptionError::at("csv.quote-character", "'csv.disable-quote-character' is set too"));
        }
        let quote = quote.or(usual.dialect.quote).filter(|_| has_quotes);
        let delimiter = options.parsed("csv.field-delimiter", parse_mark)?;
        let dialect = Dialect {
            delimiter: delimiter.unwrap_or(usual.dialect.delimiter),
            quote,
            // A quote is always escaped by another.
            escape: options.parsed("csv.escape-character", parse_mark)?.filter(|&escape| Some(escape) != quote),
            has_comments: options.flag("csv.allow-comments")?,
        };
        if [dialect.quote, dialect.escape].contains(&Some(dialect.delimiter)) {
            return Err(OptionError::at("csv.field-delimiter", "it is also the quote or the escape character"));
        }
        let null = options.parsed("csv.null-literal", |null| {
            let line = format!("{null}\n");
            let field = dialect.field(line.as_bytes(), 0);
            let is_plain =
                field.text == (0..null.len()) && field.flaw.is_none() && !dialect.is_comment(line.as_bytes());
            if is_plain { Ok(null.to_owned()) } else { Err("it must be one field with no quotes") }
        })?;
        let item_delimiter = options.parsed("csv.array-element-delimiter", |text| {
            if text.is_empty() { Err("it is empty") } else { Ok(text.to_owned()) }
        })?;
        options.allow("csv.write-bigdecimal-in-scientific-notation", &["true", "false"])?;
        let mut notation = Notation::parse(options, "csv")?;
        notation.decimal_separator = options.choice("csv.decimal-separator", &[(".", '.'), (",", ',')])?;
        notation.doubts_points = notation.is_strict && dialect.delimiter == b';';
        Ok(Self {
            dialect,
            names_delimiter: delimiter.is_some(),
            skipped_lines: options.parsed("csv.skip-lines", parse_count::<usize>)?.unwrap_or(0),
            header: options.choice("csv.header", &Header::NAMES)?.unwrap_or_default(),
            notation,
            is_for_spreadsheets: options.flag("csv.spreadsheet")?,
            null: null.unwrap_or(usual.null),
            item_delimiter: item_delimiter.unwrap_or(usual.item_delimiter),
            leniency: Leniency::parse(options)?,
        })
    }

    /// Decodes the `wanted` ones of the `stored` fields.
    pub fn decoder(self, stored: &Fields, wanted: Fields) -> Result<Arc<dyn Decoder>> {
        check_types(&wanted)?;
        Ok(Arc::new(decode::CsvDecoder::new(self, stored.clone(), wanted)))
    }

    pub fn encoder(self, fields: &Fields) -> Result<Arc<dyn Encoder>> {
        check_types(fields)?;
        if self.skipped_lines > 0 {
            return Err(Error::invalid("'csv.skip-lines' is only for reading"));
        }
        Ok(Arc::new(CsvEncoder::new(self, fields)))
    }

    /// Whether a text stands for NULL in a column of this type.
    #[inline]
    fn is_null(&self, text: &str, is_quoted: bool, data_type: &DataType) -> bool {
        let can_be_empty = || matches!(data_type, DataType::Utf8View | DataType::BinaryView) || data_type.is_nested();
        (!is_quoted && text == self.null) || (text.is_empty() && !can_be_empty())
    }
}

fn check_types(fields: &Fields) -> Result<()> {
    let fits = |data_type: &DataType| match data_type {
        DataType::List(item) => !item.data_type().is_nested(),
        DataType::Struct(fields) => !fields.iter().any(|field| field.data_type().is_nested()),
        other => !other.is_nested(),
    };
    fields.iter().find(|field| !fits(field.data_type())).map_or(Ok(()), |field| {
        let name = field.name();
        Err(Error::invalid(format!("csv cannot hold column {name}, a map or nested twice; use json or parquet")))
    })
}

/// One ASCII character, perhaps spelt `\t` or `\u0001`.
fn parse_mark(text: &str) -> Result<u8, String> {
    let mark = match text.as_bytes() {
        [mark] => Some(*mark),
        br"\t" => Some(b'\t'),
        _ => text.strip_prefix(r"\u").and_then(|digits| u8::from_str_radix(digits, 16).ok()),
    };
    mark.filter(|mark| mark.is_ascii() && !mark.is_ascii_alphanumeric() && !b"\r\n".contains(mark)).ok_or_else(|| {
        format!(r"{} is not one ASCII punctuation or control character, such as ';' or '\t'", quoted(text))
    })
}
