//! The structure of a serde type. It gives a table its columns, and tells whether stored state still fits.

mod probe;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A newtype has the shape of what it wraps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// A type that takes whatever it is given, as an untagged enum does, or that contains itself.
    Unknown,
    /// Named as Rust names it, or `string`, `bytes`, `unit` or `timestamp`.
    Scalar(String),
    Option(Box<Self>),
    List(Box<Self>),
    Map(Box<Self>, Box<Self>),
    Tuple(Vec<Self>),
    Struct(Vec<Member>),
    Enum(Vec<Member>),
}

/// A field or a variant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub name: String,
    pub shape: Shape,
    /// Whether it is known that a value without this field cannot be read.
    pub is_required: bool,
}

/// Something that a step stores, as the run's record describes it.
#[derive(Serialize, Deserialize)]
pub(crate) enum Stored {
    /// Keys, whose bytes must stay as they are.
    Keys(Shape),
    /// Records, which may gain variants, and fields that have defaults.
    Records(Shape),
    /// A setting that the meaning of the state depends on.
    Setting(String),
}

impl Stored {
    /// Fails unless what was stored as `before` can be read as `now`. Both are JSON.
    pub fn check(before: &str, now: &str) -> Result<()> {
        let parse = |text| serde_json::from_str(text).map_err(Error::corrupt);
        match (parse(before)?, parse(now)?) {
            _ if before == now => Ok(()),
            (Self::Records(before), Self::Records(now)) => now.can_read(&before).map_err(Error::invalid),
            (Self::Keys(before), Self::Keys(now)) => Err(Error::invalid(changed(&before, &now))),
            (Self::Setting(before), Self::Setting(now)) => Err(Error::invalid(changed(&before, &now))),
            _ => Err(Error::invalid("it is of another kind")),
        }
    }
}

fn changed(before: &impl Display, now: &impl Display) -> String {
    format!("it was {before}, and is now {now}")
}

impl Shape {
    pub fn of<T: DeserializeOwned>() -> Self {
        probe::trace::<T>(&mut Vec::new(), &mut Vec::new())
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Self::Scalar(name) if name == "unit")
    }

    /// Whether it has a `Some` that MessagePack cannot tell from `None`.
    pub fn is_ambiguous(&self) -> bool {
        match self {
            Self::Unknown | Self::Scalar(_) => false,
            Self::Option(inner) => matches!(**inner, Self::Option(_)) || inner.is_unit() || inner.is_ambiguous(),
            Self::List(item) => item.is_ambiguous(),
            Self::Map(key, value) => key.is_ambiguous() || value.is_ambiguous(),
            Self::Tuple(parts) => parts.iter().any(Self::is_ambiguous),
            Self::Struct(members) | Self::Enum(members) => members.iter().any(|member| member.shape.is_ambiguous()),
        }
    }

    fn can_read(&self, stored: &Self) -> Result<(), String> {
        match (self, stored) {
            (Self::Option(now), Self::Option(before)) | (Self::List(now), Self::List(before)) => now.can_read(before),
            (Self::Map(key, value), Self::Map(old_key, old_value)) => {
                key.can_read(old_key).and(value.can_read(old_value))
            }
            (Self::Tuple(now), Self::Tuple(before)) if now.len() == before.len() => {
                now.iter().zip(before).try_for_each(|(now, before)| now.can_read(before))
            }
            (Self::Struct(now), Self::Struct(before)) | (Self::Enum(now), Self::Enum(before)) => {
                for Member { name, shape, .. } in before {
                    let member = now.iter().find(|member| member.name == *name).ok_or(format!("`{name}` is gone"))?;
                    member.shape.can_read(shape).map_err(|cause| format!("in `{name}`, {cause}"))?;
                }
                let added = now.iter().find(|new| new.is_required && before.iter().all(|old| old.name != new.name));
                added.map_or(Ok(()), |new| Err(format!("the new field `{}` has no default", new.name)))
            }
            _ if self == stored => Ok(()),
            _ => Err(changed(stored, self)),
        }
    }
}

impl Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |members: &[Member]| {
            members.iter().map(|Member { name, shape, .. }| format!("{name}: {shape}")).collect::<Vec<_>>().join(", ")
        };
        match self {
            Self::Unknown => f.write_str("a type with no fixed structure"),
            Self::Scalar(name) => f.write_str(name),
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::List(item) => write!(f, "[{item}]"),
            Self::Map(key, value) => write!(f, "Map<{key}, {value}>"),
            Self::Tuple(parts) => write!(f, "({})", parts.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            Self::Struct(fields) => write!(f, "struct {{ {} }}", list(fields)),
            Self::Enum(variants) => write!(f, "enum {{ {} }}", list(variants)),
        }
    }
}
