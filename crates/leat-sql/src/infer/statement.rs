//! Writes an inferred table as a script would declare it.

use arrow::datatypes::Field;
use sqlparser::ast::Ident;
use sqlparser::keywords::ALL_KEYWORDS;

use super::{file_alias, file_path};
use crate::scalar::type_name_with;
use crate::script::TableDefinition;

/// The statement that declares the same table.
pub fn statement(definition: &TableDefinition, fields: &[Field]) -> String {
    let names =
        |columns: &[Ident]| columns.iter().map(|column| identifier(&column.value)).collect::<Vec<_>>().join(", ");
    let mut elements: Vec<_> = fields.iter().map(declaration).collect();
    elements.extend(definition.watermark.iter().map(|(time, value)| format!("WATERMARK FOR {time} AS {value}")));
    if !definition.primary_key.is_empty() {
        elements.push(format!("PRIMARY KEY ({}) NOT ENFORCED", names(&definition.primary_key)));
    }
    let partitions = match &definition.partitioned_by[..] {
        [] => String::new(),
        columns => format!(" PARTITIONED BY ({})", names(columns)),
    };
    let options: Vec<_> =
        definition.options.iter().map(|option| format!("{} = {}", text(&option.key), text(&option.value))).collect();
    let name = identifier(file_path(&definition.name).map_or(&definition.name.value, file_alias));
    format!(
        "CREATE TABLE {name} (\n  {}\n){partitions} WITH (\n  {}\n);",
        elements.join(",\n  "),
        options.join(",\n  ")
    )
}

fn declaration(field: &Field) -> String {
    format!("{} {}", identifier(field.name()), type_name_with(field.data_type(), identifier))
}

pub fn identifier(name: &str) -> String {
    let is_word = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_alphanumeric() || character == '_');
    let is_plain = is_word && ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).is_err();
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

fn text(text: &Ident) -> String {
    format!("'{}'", text.value.replace('\'', "''"))
}
