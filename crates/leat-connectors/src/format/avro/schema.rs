//! An Avro schema as a tree of bounded size, in which every named type is spelled out.

use std::collections::HashMap;

use leat_core::text::quoted;
use leat_core::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Named types that use one another can make a short text stand for a huge tree.
const MAX_TYPES: usize = 100_000;
const MAX_DEPTH: usize = 40;
/// A NULL of one byte takes up this much in a column.
const MAX_FIXED_BYTES: u32 = 4096;
const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Scalar(Scalar),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    Record { name: String, fields: Vec<Field> },
}

/// A primitive, an enum or a fixed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scalar {
    #[serde(rename = "type")]
    pub base: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logical_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbols: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub kind: Type,
    pub default: Option<Value>,
}

impl Type {
    /// Each of `references` defines names that later ones, and `text`, may use. All errors are about data.
    pub fn parse(text: &str, references: &[String]) -> Result<Self> {
        let json = |text: &str| serde_json::from_str::<Value>(text).map_err(Error::data).context(|| "it is not JSON");
        let references = references.iter().map(|text| json(text)).collect::<Result<Vec<_>>>()?;
        let (schema, mut parser) = (json(text)?, Parser::default());
        references.iter().try_for_each(|reference| parser.parse(reference, "", 0).map(drop))?;
        parser.parse(&schema, "", 0)
    }

    pub fn primitive(base: &str, logical_type: Option<String>) -> Self {
        Self::Scalar(Scalar { base: base.to_owned(), logical_type, ..Scalar::default() })
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(scalar) if scalar.base == "null")
    }

    /// The other branch of a union with null.
    pub fn optional(&self) -> Option<&Self> {
        let Self::Union(branches) = self else { return None };
        match &branches[..] {
            [null, other] | [other, null] if null.is_null() => Some(other),
            _ => None,
        }
    }

    /// Itself if it is a record, and else a record of this one field, whose values have the same bytes.
    pub fn into_record(self, field: &str) -> Self {
        match self {
            Self::Record { .. } => self,
            kind => Self::Record {
                name: "record".to_owned(),
                fields: vec![Field { name: field.to_owned(), aliases: Vec::new(), kind, default: None }],
            },
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Scalar(scalar) if scalar.name.is_none() && scalar.logical_type.is_none() => json!(scalar.base),
            Self::Scalar(scalar) => json!(scalar),
            Self::Array(item) => json!({"type": "array", "items": item.to_json()}),
            Self::Map(value) => json!({"type": "map", "values": value.to_json()}),
            Self::Union(branches) => branches.iter().map(Self::to_json).collect(),
            Self::Record { name, fields } => {
                json!({"type": "record", "name": name, "fields": Value::from_iter(fields.iter().map(Field::to_json))})
            }
        }
    }

    fn takes_no_bytes(&self) -> bool {
        match self {
            Self::Scalar(scalar) => self.is_null() || scalar.size == Some(0),
            Self::Record { fields, .. } => fields.iter().all(|field| field.kind.takes_no_bytes()),
            Self::Array(_) | Self::Map(_) | Self::Union(_) => false,
        }
    }
}

impl Field {
    fn to_json(&self) -> Value {
        let mut field = json!({"name": self.name, "type": self.kind.to_json()});
        if !self.aliases.is_empty() {
            field["aliases"] = json!(self.aliases);
        }
        if let Some(default) = &self.default {
            field["default"] = default.clone();
        }
        field
    }
}

/// The field with this name, or else one that differs only in case.
pub fn find<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    let loosely = || fields.iter().find(|field| field.name.eq_ignore_ascii_case(name));
    fields.iter().find(|field| field.name == name).or_else(loosely)
}

#[derive(Default)]
struct Parser<'a> {
    /// Each full name's definition, with the namespace around it.
    defined: HashMap<String, (&'a Value, String)>,
    /// The records that are being parsed.
    open: Vec<String>,
    types: usize,
}

impl<'a> Parser<'a> {
    fn parse(&mut self, value: &'a Value, namespace: &str, depth: usize) -> Result<Type> {
        self.types += 1 + value["symbols"].as_array().map_or(0, Vec::len);
        if self.types > MAX_TYPES {
            return Err(Error::data(format!("it has over {MAX_TYPES} types")));
        }
        if depth > MAX_DEPTH {
            return Err(Error::data(format!("its types are nested over {MAX_DEPTH} deep")));
        }
        if let Value::Array(branches) = value {
            let branches = branches.iter().map(|branch| self.parse(branch, namespace, depth + 1));
            return branches.collect::<Result<_>>().map(Type::Union);
        }
        match value.as_str().map_or_else(|| text(value, "type"), Ok)? {
            "array" if value.is_object() => match self.parse(&value["items"], namespace, depth + 1)? {
                item if item.takes_no_bytes() => Err(Error::data("an array's items take no bytes")),
                item => Ok(Type::Array(item.into())),
            },
            "map" if value.is_object() => Ok(Type::Map(self.parse(&value["values"], namespace, depth + 1)?.into())),
            "record" | "error" if value.is_object() => self.record(value, namespace, depth),
            "enum" | "fixed" if value.is_object() => scalar(value, Some(self.define(value, namespace)?)),
            base if PRIMITIVES.contains(&base) && value.is_object() => scalar(value, None),
            base if PRIMITIVES.contains(&base) => Ok(Type::primitive(base, None)),
            name => self.reference(name, namespace, depth),
        }
    }

    fn record(&mut self, value: &'a Value, namespace: &str, depth: usize) -> Result<Type> {
        let name = self.define(value, namespace)?;
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        self.open.push(name.clone());
        let fields = value["fields"].as_array().ok_or_else(|| Error::data("a record has no \"fields\""))?;
        let fields = fields.iter().map(|field| {
            let name = text(field, "name")?.to_owned();
            let kind = self.parse(&field["type"], namespace, depth + 1).context(|| format!("field {name}"))?;
            let aliases = field["aliases"].as_array().into_iter().flatten().filter_map(Value::as_str);
            Ok(Field {
                name,
                aliases: aliases.map(str::to_owned).collect(),
                kind,
                default: field.get("default").cloned(),
            })
        });
        let fields = fields.collect::<Result<_>>()?;
        self.open.pop();
        Ok(Type::Record { name, fields })
    }

    fn define(&mut self, value: &'a Value, namespace: &str) -> Result<String> {
        let name = full_name(text(value, "name")?, value["namespace"].as_str().unwrap_or(namespace));
        self.defined.insert(name.clone(), (value, namespace.to_owned()));
        Ok(name)
    }

    fn reference(&mut self, name: &str, namespace: &str, depth: usize) -> Result<Type> {
        let found =
            self.defined.get_key_value(&full_name(name, namespace)).or_else(|| self.defined.get_key_value(name));
        let (name, definition) = found.ok_or_else(|| Error::data(format!("the type {} is unknown", quoted(name))))?;
        if self.open.contains(name) {
            return Err(Error::data(format!("the type {} holds itself, which no column can", quoted(name))));
        }
        let (definition, namespace) = definition.clone();
        self.parse(definition, &namespace, depth)
    }
}

fn scalar(value: &Value, name: Option<String>) -> Result<Type> {
    let mut scalar = Scalar { name, ..Scalar::deserialize(value).map_err(Error::data)? };
    if scalar.size > Some(MAX_FIXED_BYTES) {
        return Err(Error::data(format!("a fixed has over {MAX_FIXED_BYTES} bytes")));
    }
    // The library would turn a UUID's text into bytes.
    scalar.logical_type.take_if(|logical_type| logical_type == "uuid");
    Ok(Type::Scalar(scalar))
}

fn text<'a>(object: &'a Value, key: &str) -> Result<&'a str> {
    object[key].as_str().ok_or_else(|| Error::data(format!("{} has no \"{key}\"", quoted(&object.to_string()))))
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}
