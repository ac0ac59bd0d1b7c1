//! Tells a header from data by the names that it spells.

use hashbrown::{HashMap, HashSet};
use leat_core::arrow::datatypes::Fields;

use super::syntax::Dialect;

/// How a record relates to a table's columns.
pub enum Match {
    /// It names them all. Here is the column, if any, of each of its fields.
    Header(Vec<Option<usize>>),
    /// It names many of them, but not each once, so either reading could be wrong.
    Doubtful(String),
    /// It does not name these.
    Lacks(String),
}

/// Compares the first record in `text` with the columns.
pub fn match_header(dialect: &Dialect, text: &str, columns: &Fields) -> Match {
    let cells: Vec<_> = dialect.values(text).unwrap_or_default().iter().map(|cell| tidy(cell)).collect();
    let made = column_names(&cells);
    // Only a table that has one of the names made for a blank or repeated cell expects them.
    let is_made = |(name, cell): (&String, &String)| name != cell && columns.find(name).is_some();
    let is_named = |name: &String| made.contains(name);
    let uses_made = made.iter().zip(&cells).any(is_made) && cells.iter().any(|cell| columns.find(cell).is_some());
    let names = if uses_made && columns.iter().all(|column| is_named(column.name())) { &made } else { &cells };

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
        None if missing.is_empty() => Match::Header(slots),
        Some(name) if missing.is_empty() => Match::Doubtful(format!("is ambiguous about column {name}")),
        _ if found < 2 || found < missing.len() => Match::Lacks(missing.join(", ")),
        _ => Match::Doubtful(format!("does not name {}", missing.join(", "))),
    }
}

/// A name of its own for each cell of a header. A blank third cell is `column3`, and the second `id` is `id_2`.
pub fn column_names(cells: &[impl AsRef<str>]) -> Vec<String> {
    let cells: Vec<String> = cells.iter().map(|cell| tidy(cell.as_ref())).collect();
    let mut taken: HashSet<String> = cells.iter().cloned().collect();
    let mut uses: HashMap<String, usize> = HashMap::new();
    let name = |(index, cell): (usize, &String)| {
        let stem = if cell.is_empty() { format!("column{}", index + 1) } else { cell.clone() };
        let count = uses.entry_ref(&stem).or_default();
        loop {
            *count += 1;
            let name = if *count == 1 { stem.clone() } else { format!("{stem}_{count}") };
            if name == *cell || taken.insert(name.clone()) {
                return name;
            }
        }
    };
    cells.iter().enumerate().map(name).collect()
}

/// On one line, with single spaces.
fn tidy(cell: &str) -> String {
    cell.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `Order ID` is as good as `order_id`.
pub fn loosely(name: &str) -> String {
    name.to_lowercase().replace(|character: char| character.is_whitespace() || "_-".contains(character), "")
}
