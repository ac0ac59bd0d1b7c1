//! Decides what the library is asked to decode from records of one schema.
//!
//! The reader's schema is the writer's own, less the fields that are not wanted, plus those that a
//! newer schema has a default for. So the library never converts a value, which it would do without
//! regard to units and scales. Values get their columns' types afterwards.

use leat_core::arrow::datatypes::{DataType, Fields};

use super::schema::{Field, Type, find};

/// Makes readers' schemas, and notes whether a newer schema could add to them.
#[derive(Default)]
pub struct Resolver {
    pub lacks_fields: bool,
}

impl Resolver {
    pub fn reader(&mut self, writer: &Type, wanted: &DataType, newer: Option<&Type>) -> Type {
        let newer = newer.map(|newer| newer.optional().unwrap_or(newer));
        let newer_part = match newer {
            Some(Type::Array(part) | Type::Map(part)) => Some(&**part),
            _ => None,
        };
        match (writer, wanted) {
            (Type::Union(branches), _) if writer.optional().is_some() => {
                Type::Union(branches.iter().map(|branch| self.reader(branch, wanted, newer)).collect())
            }
            (Type::Array(item), DataType::List(wanted)) => {
                Type::Array(self.reader(item, wanted.data_type(), newer_part).into())
            }
            (Type::Map(value), DataType::Map(entry, _)) if let DataType::Struct(pair) = entry.data_type() => {
                Type::Map(self.reader(value, pair[1].data_type(), newer_part).into())
            }
            (Type::Record { name, fields }, DataType::Struct(wanted)) => {
                let newer = if let Some(Type::Record { fields, .. }) = newer { &fields[..] } else { &[] };
                Type::Record { name: name.clone(), fields: self.fields(fields, wanted, newer) }
            }
            _ => writer.clone(),
        }
    }

    fn fields(&mut self, written: &[Field], wanted: &Fields, newer: &[Field]) -> Vec<Field> {
        let mut fields = Vec::<Field>::new();
        for wanted in wanted {
            let newer = find(newer, wanted.name());
            let renamed = || newer?.aliases.iter().find_map(|alias| find(written, alias));
            let same = find(written, wanted.name());
            self.lacks_fields |= same.is_none();
            let field = match (same.or_else(renamed), newer) {
                (Some(field), _) => Field {
                    name: same.map_or(wanted.name(), |same| &same.name).clone(),
                    aliases: vec![field.name.clone()],
                    kind: self.reader(&field.kind, wanted.data_type(), newer.map(|newer| &newer.kind)),
                    default: None,
                },
                (None, Some(newer)) if newer.default.as_ref().is_some_and(|default| !default.is_null()) => {
                    let kind = newer.kind.optional().unwrap_or(&newer.kind).clone();
                    Field { kind, aliases: Vec::new(), ..newer.clone() }
                }
                (None, _) => continue,
            };
            if fields.iter().all(|known| known.name != field.name) {
                fields.push(field);
            }
        }
        fields
    }
}

/// Whether records of this schema have anything to do with the table. If not, they would read as rows of NULLs.
pub fn shares_a_field(writer: &Type, stored: &Fields, newer: Option<&Type>) -> bool {
    let reader = Resolver::default().reader(writer, &DataType::Struct(stored.clone()), newer);
    matches!(reader, Type::Record { fields, .. } if fields.iter().any(|field| field.default.is_none()))
}
