//! Which of a table's columns are in a record's key, and which in its value.

use leat_core::arrow::datatypes::{Field, Fields};
use leat_core::text::quoted;

use crate::format::Format;
use crate::options::{Checked, Options, not_among};
use crate::{OptionError, Table};

const KEY_FIELDS: &str = "key.fields";
const KEY_PREFIX: &str = "key.fields-prefix";
const TOMBSTONES: &str = "scan.tombstones";
const INCLUDE: &str = "value.fields-include";

pub struct Layout {
    pub key: Option<Part>,
    pub value: Part,
    /// Whether a record replaces the one before it with its key, and a tombstone deletes that.
    pub is_upsert: bool,
    /// Whether a tombstone is read as a row, which has its key's columns.
    pub keeps_tombstones: bool,
}

/// The key, or the value.
pub struct Part {
    pub format: Format,
    /// The indices of its columns in the table.
    pub columns: Vec<usize>,
    /// Those columns, as the format names them.
    pub fields: Fields,
}

impl Layout {
    pub fn parse(table: &Table, options: &mut Options<'_>, is_upsert: bool) -> Checked<Self> {
        let value_format = match options.text("value.format") {
            None if !is_upsert => Format::parse(options)?,
            _ => options.within("value.", Format::parse)?,
        };
        let has_key = is_upsert || options.text("key.format").is_some();
        let key_format = has_key.then(|| options.within("key.", Format::parse)).transpose()?;
        let key_columns = match (is_upsert, key_format.is_some()) {
            (true, _) => {
                options.parsed(KEY_FIELDS, |_| Err::<(), _>("the key is the PRIMARY KEY"))?;
                table.primary_key.clone()
            }
            (false, true) => options
                .parsed(KEY_FIELDS, |names| parse_columns(names, table))?
                .ok_or_else(|| options.missing(KEY_FIELDS))?,
            (false, false) => options.refuse(KEY_FIELDS, "it needs 'key.format'").map(|()| Vec::new())?,
        };
        let excludes_key = options.choice(INCLUDE, &[("ALL", false), ("EXCEPT_KEY", true)])?.unwrap_or(false);
        let prefix = options.text(KEY_PREFIX).unwrap_or_default();
        if !prefix.is_empty() && !excludes_key {
            return Err(OptionError::at(KEY_PREFIX, format_args!("it needs '{INCLUDE}' = 'EXCEPT_KEY'")));
        }
        let in_value = (0..table.schema.fields().len()).filter(|column| !excludes_key || !key_columns.contains(column));
        let layout = Self {
            value: Part::new(table, value_format, in_value.collect(), "")?,
            key: key_format.map(|format| Part::new(table, format, key_columns, prefix)).transpose()?,
            is_upsert,
            keeps_tombstones: is_upsert
                || options.choice(TOMBSTONES, &[("skip", false), ("keep", true)])? == Some(true),
        };
        layout.flaw(table).map_or(Ok(layout), |flaw| Err(OptionError { key: None, message: flaw.to_owned() }))
    }

    fn flaw(&self, table: &Table) -> Option<&'static str> {
        let (has_primary_key, is_changelog) = (!table.primary_key.is_empty(), self.value.format.is_changelog());
        Some(match self.is_upsert {
            _ if !table.partitioned_by.is_empty() => "a topic has no PARTITIONED BY; it is partitioned by 'key.fields'",
            _ if self.key.as_ref().is_some_and(|key| key.format.is_changelog()) => "a key cannot be a changelog",
            true if !has_primary_key => "an 'upsert-kafka' table needs a PRIMARY KEY",
            true if is_changelog => "the values of an 'upsert-kafka' table are rows; a changelog needs 'kafka'",
            false if self.keeps_tombstones && is_changelog => {
                "a changelog has deletes of its own, and no use for tombstones"
            }
            false if has_primary_key && !is_changelog => {
                "a PRIMARY KEY needs 'connector' = 'upsert-kafka', or a changelog format such as 'debezium-json'"
            }
            _ => return None,
        })
    }

    pub fn is_changelog(&self) -> bool {
        self.is_upsert || self.value.format.is_changelog()
    }

    pub fn keeps_bad_rows(&self) -> bool {
        self.value.format.keeps_bad_rows || self.key.as_ref().is_some_and(|key| key.format.keeps_bad_rows)
    }
}

impl Part {
    fn new(table: &Table, format: Format, columns: Vec<usize>, prefix: &str) -> Checked<Self> {
        let field = |&column: &usize| {
            let field = table.schema.field(column);
            let unprefixed = || OptionError::at(KEY_PREFIX, format!("the column {} lacks it", quoted(field.name())));
            Ok(field.clone().with_name(field.name().strip_prefix(prefix).ok_or_else(unprefixed)?))
        };
        let fields = columns.iter().map(field).collect::<Checked<Vec<Field>>>()?.into();
        Ok(Self { format, columns, fields })
    }
}

fn parse_columns(names: &str, table: &Table) -> Result<Vec<usize>, String> {
    let (known, mut columns) = (table.schema.fields().iter().map(|field| field.name().as_str()), Vec::new());
    for name in names.split(';').map(str::trim) {
        match known.clone().position(|known| known == name) {
            None => return Err(not_among(name, known)),
            Some(column) if columns.contains(&column) => return Err(format!("{} is listed twice", quoted(name))),
            Some(column) => columns.push(column),
        }
    }
    Ok(columns)
}
