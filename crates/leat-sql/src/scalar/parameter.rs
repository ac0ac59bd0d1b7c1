//! Typed parameters: each says which SQL types it takes, and reads a row's value as a Rust type.

use std::marker::PhantomData;
use std::slice;

use arrow::array::{Array, AsArray, BinaryViewArray, StringViewArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::evaluate::Value;
use super::types::{is_binary, type_name};

/// One parameter, or a tuple of them.
pub(super) trait Parameter: Send + Sync + 'static {
    type Reader<'a>;
    type Item<'a>;

    /// For messages.
    fn usage(&self) -> String;

    /// Consumes the types of its arguments, and adds the types that they must be converted to.
    fn accept(&self, given: &mut slice::Iter<'_, DataType>, converted: &mut Vec<DataType>) -> Option<()>;

    fn reader<'a>(arguments: &mut Arguments<'a>) -> Self::Reader<'a>;

    fn read<'a>(reader: &'a Self::Reader<'_>, row: usize) -> Self::Item<'a>;
}

/// A call's arguments, as they are handed to readers.
pub(super) struct Arguments<'a> {
    rest: &'a [Value],
    rows: usize,
    /// The rows where some argument is NULL, and so the result is.
    pub nulls: Option<NullBuffer>,
}

impl<'a> Arguments<'a> {
    pub fn new(values: &'a [Value], rows: usize) -> Self {
        Self { rest: values, rows, nulls: None }
    }

    /// The next array, and a mask that turns a row into an index of it.
    fn next(&mut self) -> (&'a dyn Array, usize) {
        let value = &self.rest[0];
        self.rest = &self.rest[1..];
        if !value.is_scalar {
            self.nulls = NullBuffer::union(self.nulls.as_ref(), value.array.nulls());
        } else if value.array.is_null(0) {
            self.nulls = Some(NullBuffer::new_null(self.rows));
        }
        (&value.array, if value.is_scalar { 0 } else { usize::MAX })
    }
}

/// The values of a fixed-width array, whatever type they stand for.
pub(super) fn native_values<N: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<N> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

macro_rules! parameter {
    ($(#[$doc:meta])* $name:ident, $usage:literal, $accepts:expr => $converted:ident,
     $array:ty = $open:expr, $item:ty = $read:expr) => {
        $(#[$doc])*
        pub(super) struct $name;

        impl Parameter for $name {
            type Reader<'a> = ($array, usize);
            type Item<'a> = $item;

            fn usage(&self) -> String {
                $usage.into()
            }

            fn accept(&self, given: &mut slice::Iter<'_, DataType>, converted: &mut Vec<DataType>) -> Option<()> {
                given.next().filter(|given| given.is_null() || $accepts(given))?;
                converted.push(DataType::$converted);
                Some(())
            }

            fn reader<'a>(arguments: &mut Arguments<'a>) -> Self::Reader<'a> {
                let (array, mask) = arguments.next();
                ($open(array), mask)
            }

            #[inline(always)]
            fn read<'a>((array, mask): &'a Self::Reader<'_>, row: usize) -> Self::Item<'a> {
                $read(array, row & mask)
            }
        }
    };
}

#[inline(always)]
fn at<N: ArrowNativeType>(values: &ScalarBuffer<N>, index: usize) -> N {
    values[index]
}

parameter!(Text, "STRING", DataType::is_string => Utf8View,
    &'a StringViewArray = AsArray::as_string_view, &'a str = StringViewArray::value);
parameter!(
    /// Bytes, or a string as UTF-8.
    Bytes, "STRING or BYTES", |given| DataType::is_string(given) || is_binary(given) => BinaryView,
    &'a BinaryViewArray = AsArray::as_binary_view, &'a [u8] = BinaryViewArray::value
);
parameter!(
    /// An integer of any width.
    Int, "INT", DataType::is_integer => Int64, ScalarBuffer<i64> = native_values, i64 = at
);
parameter!(
    /// A number of any type.
    Double, "DOUBLE", DataType::is_numeric => Float64, ScalarBuffer<f64> = native_values, f64 = at
);

/// An argument that the binder has checked, converted to a fixed-width type and read as `N`.
pub(super) struct As<N>(DataType, PhantomData<N>);

impl<N> As<N> {
    pub fn of(data_type: &DataType) -> Self {
        Self(data_type.clone(), PhantomData)
    }
}

impl<N: ArrowNativeType> Parameter for As<N> {
    type Reader<'a> = (ScalarBuffer<N>, usize);
    type Item<'a> = N;

    fn usage(&self) -> String {
        type_name(&self.0)
    }

    fn accept(&self, given: &mut slice::Iter<'_, DataType>, converted: &mut Vec<DataType>) -> Option<()> {
        given.next().map(|_| converted.push(self.0.clone()))
    }

    fn reader<'a>(arguments: &mut Arguments<'a>) -> Self::Reader<'a> {
        let (array, mask) = arguments.next();
        (native_values(array), mask)
    }

    #[inline(always)]
    fn read<'a>((values, mask): &'a Self::Reader<'_>, row: usize) -> Self::Item<'a> {
        values[row & mask]
    }
}

/// A last argument that may be left out.
pub(super) struct Optional<P>(pub P);

impl<P: Parameter> Parameter for Optional<P> {
    type Reader<'a> = Option<P::Reader<'a>>;
    type Item<'a> = Option<P::Item<'a>>;

    fn usage(&self) -> String {
        format!("[{}]", self.0.usage())
    }

    fn accept(&self, given: &mut slice::Iter<'_, DataType>, converted: &mut Vec<DataType>) -> Option<()> {
        if given.len() == 0 { Some(()) } else { self.0.accept(given, converted) }
    }

    fn reader<'a>(arguments: &mut Arguments<'a>) -> Self::Reader<'a> {
        (!arguments.rest.is_empty()).then(|| P::reader(arguments))
    }

    #[inline(always)]
    fn read<'a>(reader: &'a Self::Reader<'_>, row: usize) -> Self::Item<'a> {
        reader.as_ref().map(|reader| P::read(reader, row))
    }
}

/// Any number of last strings. Unlike other parameters, it passes NULLs on to the function.
pub(super) struct Texts;

/// One row of [`Texts`].
pub(super) struct TextsOfRow<'a>(slice::Iter<'a, Value>, usize);

impl<'a> Iterator for TextsOfRow<'a> {
    type Item = Option<&'a str>;

    fn next(&mut self) -> Option<Self::Item> {
        let value = self.0.next()?;
        let (texts, index) = (value.array.as_string_view(), value.index(self.1));
        Some(texts.is_valid(index).then(|| texts.value(index)))
    }
}

impl Parameter for Texts {
    type Reader<'a> = &'a [Value];
    type Item<'a> = TextsOfRow<'a>;

    fn usage(&self) -> String {
        "STRING...".into()
    }

    fn accept(&self, given: &mut slice::Iter<'_, DataType>, converted: &mut Vec<DataType>) -> Option<()> {
        (0..given.len()).try_for_each(|_| Text.accept(given, converted))
    }

    fn reader<'a>(arguments: &mut Arguments<'a>) -> Self::Reader<'a> {
        std::mem::take(&mut arguments.rest)
    }

    fn read<'a>(values: &'a Self::Reader<'_>, row: usize) -> Self::Item<'a> {
        TextsOfRow(values.iter(), row)
    }
}

macro_rules! tuple {
    ($($name:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit, reason = "the empty tuple")]
        impl<$($name: Parameter),*> Parameter for ($($name,)*) {
            type Reader<'a> = ($($name::Reader<'a>,)*);
            type Item<'a> = ($($name::Item<'a>,)*);

            fn usage(&self) -> String {
                <[String]>::join(&[$(self.$index.usage()),*], ", ")
            }

            fn accept(&self, given: &mut slice::Iter<'_, DataType>, converted: &mut Vec<DataType>) -> Option<()> {
                $(self.$index.accept(given, converted)?;)*
                Some(())
            }

            fn reader<'a>(arguments: &mut Arguments<'a>) -> Self::Reader<'a> {
                ($($name::reader(arguments),)*)
            }

            #[inline(always)]
            fn read<'a>(reader: &'a Self::Reader<'_>, row: usize) -> Self::Item<'a> {
                ($($name::read(&reader.$index, row),)*)
            }
        }
    };
}

tuple!();
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
