//! Tells a header from data by the names that it spells.

use hashbrown::HashMap;
use leat_core::arrow::datatypes::Fields;
use leat_core::{Error, Result};

use super::syntax::Dialect;

/// For each field of the first record in `text`, the column that it names; `None` if the record is data.
///
/// A record that names many of the columns but not all is an error, since either reading could be wrong.
pub fn match_header(dialect: &Dialect, text: &str, columns: &Fields) -> Result<Option<Vec<Option<usize>>>> {
    if dialect.fields(text.as_bytes(), 0).any(|field| field.flaw.is_some()) {
        return Ok(None);
    }
    let names: Vec<_> =
        dialect.fields(text.as_bytes(), 0).map(|field| dialect.value(&text[field.text.clone()], &field)).collect();
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    for (position, name) in names.iter().enumerate() {
        by_name.entry(loosely(name)).or_default().push(position);
    }
    let (mut slots, mut missing, mut repeated) = (vec![None; names.len()], Vec::new(), None);
    for (index, column) in columns.iter().enumerate() {
        let name = column.name();
        let similar = by_name.get(&loosely(name)).map_or(&[][..], Vec::as_slice);
        let equal: Vec<usize> = similar.iter().copied().filter(|&position| names[position] == *name).collect();
        match if equal.is_empty() { similar } else { &equal } {
            [] => missing.push(name.as_str()),
            [position] if slots[*position].is_none() => slots[*position] = Some(index),
            _ => repeated = Some(name),
        }
    }
    let found = columns.len() - missing.len();
    match repeated {
        None if missing.is_empty() => Ok(Some(slots)),
        Some(name) if missing.is_empty() => Err(Error::data(format!("its header is ambiguous about column {name}"))),
        _ if found < 2 || found < missing.len() => Ok(None),
        _ => Err(Error::data(format!(
            "its first record looks like a header, but does not name {}; if it is data, put a header above it",
            missing.join(", ")
        ))),
    }
}

/// `Order ID` is as good as `order_id`.
fn loosely(name: &str) -> String {
    name.to_lowercase().replace(|character: char| character.is_whitespace() || "_-".contains(character), "")
}
