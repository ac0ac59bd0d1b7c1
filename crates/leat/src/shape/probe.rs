//! Finds a type's shape by watching what it asks a deserializer for.
//!
//! Each attempt follows one route into the type, and stops at its end. A struct is given only the
//! field on the route, so a neighbour that checks its input, as a date does, hides nothing.

use std::any::type_name;
use std::fmt::{self, Display};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{Member, Shape};
use crate::Timestamp;

const MAX_DEPTH: usize = 24;

type Names = &'static [&'static str];

#[derive(Clone, Copy)]
pub(super) enum Turn {
    Into(usize),
    /// Gives a struct all its fields but this one.
    Without(usize),
}

#[derive(Debug)]
enum Kind {
    Scalar(&'static str),
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(Names),
    Enum(Names),
}

/// How an attempt ends.
#[derive(Debug)]
enum Stop {
    /// What is at the end of the route, and its Rust type unless it is a variant.
    Found(Kind, Option<&'static str>),
    Missing(&'static str),
    Other,
}

/// The shape at the end of `route`, which leads through the types `within`.
pub(super) fn trace<T: DeserializeOwned>(route: &mut Vec<Turn>, within: &mut Vec<Option<&'static str>>) -> Shape {
    let attempt = |route: &[Turn]| T::deserialize(Probe { route: Some(route), depth: 0, is_variant: false }).err();
    let Some(Stop::Found(kind, rust_type)) = attempt(route) else { return Shape::Unknown };
    if route.len() > MAX_DEPTH || (rust_type.is_some() && within.contains(&rust_type)) {
        return Shape::Unknown;
    }
    let own = route.clone();
    let is_required = |index, name| matches!(attempt(&[&own[..], &[Turn::Without(index)]].concat()), Some(Stop::Missing(field)) if field == name);
    within.push(rust_type);
    let mut part = |index| {
        route.push(Turn::Into(index));
        let shape = trace::<T>(route, within);
        route.pop();
        shape
    };
    let mut members = |names: Names, are_fields: bool| {
        let member = |(index, &name): (usize, &&'static str)| Member {
            name: name.to_owned(),
            shape: part(index),
            is_required: are_fields && is_required(index, name),
        };
        names.iter().enumerate().map(member).collect()
    };
    let shape = match kind {
        Kind::Struct(fields) => Shape::Struct(members(fields, true)),
        Kind::Enum(variants) => Shape::Enum(members(variants, false)),
        Kind::Scalar(name) => Shape::Scalar(name.to_owned()),
        Kind::Option => Shape::Option(part(0).into()),
        Kind::List => Shape::List(part(0).into()),
        Kind::Map => Shape::Map(part(0).into(), part(1).into()),
        Kind::Tuple(len) => Shape::Tuple((0..len).map(part).collect()),
    };
    within.pop();
    shape
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// With none, it is off the route, and gives the simplest value of whatever is asked for.
    route: Option<&'a [Turn]>,
    depth: usize,
    is_variant: bool,
}

impl Probe<'_> {
    /// The next turn, unless the attempt ends here.
    fn enter<T>(self, kind: Kind) -> Result<Option<Turn>, Stop> {
        match self.route {
            Some([]) => Err(Stop::Found(kind, (!self.is_variant).then(type_name::<T>))),
            None if self.depth > MAX_DEPTH => Err(Stop::Other),
            route => Ok(route.map(|turns| turns[0])),
        }
    }

    fn part(self, index: usize) -> Self {
        let route = match self.route {
            Some([Turn::Into(next), rest @ ..]) if *next == index => Some(rest),
            _ => None,
        };
        Self { route, depth: self.depth + 1, is_variant: false }
    }
}

macro_rules! scalars {
    ($($method:ident $name:literal $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.enter::<V::Value>(Kind::Scalar($name))?;
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    scalars! {
        deserialize_bool "bool" visit_bool(false);
        deserialize_i8 "i8" visit_i8(1);
        deserialize_i16 "i16" visit_i16(1);
        deserialize_i32 "i32" visit_i32(1);
        deserialize_i64 "i64" visit_i64(1);
        deserialize_i128 "i128" visit_i128(1);
        deserialize_u8 "u8" visit_u8(1);
        deserialize_u16 "u16" visit_u16(1);
        deserialize_u32 "u32" visit_u32(1);
        deserialize_u64 "u64" visit_u64(1);
        deserialize_u128 "u128" visit_u128(1);
        deserialize_f32 "f32" visit_f32(1.0);
        deserialize_f64 "f64" visit_f64(1.0);
        deserialize_char "char" visit_char('a');
        deserialize_str "string" visit_str("");
        deserialize_string "string" visit_str("");
        deserialize_bytes "bytes" visit_bytes(&[]);
        deserialize_byte_buf "bytes" visit_bytes(&[]);
        deserialize_unit "unit" visit_unit();
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        if self.route.is_some() { Err(Stop::Other) } else { visitor.visit_unit() }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.enter::<V::Value>(Kind::Option)? {
            Some(_) => visitor.visit_some(self.part(0)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Stop> {
        if name == Timestamp::NAME {
            self.enter::<V::Value>(Kind::Scalar("timestamp"))?;
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let item = self.enter::<V::Value>(Kind::List)?.map(|_| self.part(0));
        visitor.visit_seq(SeqDeserializer::new(item.into_iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.enter::<V::Value>(Kind::Tuple(len))?;
        visitor.visit_seq(SeqDeserializer::new((0..len).map(|index| self.part(index))))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let entry = self.enter::<V::Value>(Kind::Map)?.map(|_| (self.part(0), self.part(1)));
        visitor.visit_map(MapDeserializer::new(entry.into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: Names, visitor: V) -> Result<V::Value, Stop> {
        let turn = self.enter::<V::Value>(Kind::Struct(fields))?;
        let given = (0..fields.len()).filter(|&index| match turn {
            Some(Turn::Into(next)) => index == next,
            Some(Turn::Without(left_out)) => index != left_out,
            None => true,
        });
        visitor.visit_map(MapDeserializer::new(given.map(|index| (fields[index], self.part(index)))))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: Names, visitor: V) -> Result<V::Value, Stop> {
        let index = if let Some(Turn::Into(index)) = self.enter::<V::Value>(Kind::Enum(variants))? { index } else { 0 };
        visitor.visit_enum(Variant(variants.get(index).ok_or(Stop::Other)?, self.part(index)))
    }
}

struct Variant<'a>(&'static str, Probe<'a>);

impl<'de, 'a> de::EnumAccess<'de> for Variant<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        Ok((seed.deserialize(IntoDeserializer::<Stop>::into_deserializer(self.0))?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        Self { is_variant: true, ..self }.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Stop> {
        Self { is_variant: true, ..self }.deserialize_struct("", fields, visitor)
    }
}

impl IntoDeserializer<'_, Stop> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl de::Error for Stop {
    fn custom<T: Display>(_: T) -> Self {
        Self::Other
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}

impl Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Stop {}
