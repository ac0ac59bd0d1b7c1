//! Turns a function of one row into a kernel. A NULL argument gives NULL without calling it.
//!
//! The function is cloned for each batch, so it may keep state from one row to the next.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewBuilder, BooleanArray, BooleanBufferBuilder, ByteView, ListBuilder,
    StringViewArray, StringViewBuilder, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};
use leat_core::{Error, Result};

use super::evaluate::Value;
use super::function::{Bound, Call};
use super::parameter::{Arguments, Parameter};

/// The longest string that a function which multiplies text may make.
const MAX_TEXT_BYTES: usize = 16 << 20;

/// How much more text than four times its input a function may write for one batch.
const MAX_BATCH_GROWTH_BYTES: usize = 256 << 20;

/// Refuses to make a string of `bytes` bytes if that is too long.
pub(super) fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(Error::data(format!("the result would be longer than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    Ok(())
}

/// A fixed-width result.
pub(super) trait Native: Copy + Default + 'static {
    /// The type that it stands for unless another is named.
    const TYPE: DataType;

    fn into_array(values: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> Result<ArrayRef>;
}

/// What a function may return for a row: a value, perhaps NULL, perhaps a fault.
pub(super) trait Outcome {
    type Value;

    fn resolve(self) -> Result<Option<Self::Value>>;
}

macro_rules! outcome {
    ($($value:ty),*) => {$(
        impl Outcome for $value {
            type Value = Self;

            #[inline(always)]
            fn resolve(self) -> Result<Option<Self>> {
                Ok(Some(self))
            }
        }
    )*};
}

macro_rules! native {
    ($($native:ty: $data_type:expr),*) => {$(
        outcome!($native);

        impl Native for $native {
            const TYPE: DataType = $data_type;

            fn into_array(values: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> Result<ArrayRef> {
                let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
                Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
            }
        }
    )*};
}

outcome!((), bool, Vec<u8>);
native!(i8: DataType::Int8, i16: DataType::Int16, i32: DataType::Int32, i64: DataType::Int64);
native!(f32: DataType::Float32, f64: DataType::Float64, i128: DataType::Decimal128(38, 0));
native!(IntervalMonthDayNano: DataType::Interval(IntervalUnit::MonthDayNano));

impl Native for bool {
    const TYPE: DataType = DataType::Boolean;

    fn into_array(values: Vec<Self>, nulls: Option<NullBuffer>, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(values.len(), |row| values[row]), nulls)))
    }
}

impl<O: Outcome> Outcome for Option<O> {
    type Value = O::Value;

    #[inline(always)]
    fn resolve(self) -> Result<Option<O::Value>> {
        self.map_or(Ok(None), O::resolve)
    }
}

impl<O: Outcome> Outcome for Result<O> {
    type Value = O::Value;

    #[inline(always)]
    fn resolve(self) -> Result<Option<O::Value>> {
        self?.resolve()
    }
}

/// What is needed of a closure to be a kernel's function.
pub(super) trait Shareable: Clone + Send + Sync + 'static {}

impl<F: Clone + Send + Sync + 'static> Shareable for F {}

impl Call<'_> {
    /// A function whose result is a number or a Boolean.
    pub fn map<P: Parameter, O: Outcome<Value: Native>>(
        &self,
        parameters: P,
        function: impl FnMut(P::Item<'_>) -> O + Shareable,
    ) -> Result<Bound> {
        self.map_as(&O::Value::TYPE, parameters, function)
    }

    /// A function whose result stands for `returns`: a decimal's units, say, or a timestamp's ticks.
    pub fn map_as<P: Parameter, O: Outcome<Value: Native>>(
        &self,
        returns: &DataType,
        parameters: P,
        function: impl FnMut(P::Item<'_>) -> O + Shareable,
    ) -> Result<Bound> {
        let (data_type, is_forgiving) = (returns.clone(), self.is_forgiving);
        Ok(Bound::columns(self.accept(&parameters)?, returns.clone(), move |arguments, rows| {
            let (reader, nulls) = open::<P>(arguments, rows);
            let mut function = function.clone();
            let mut values = vec![O::Value::default(); rows];
            let mut valid = None;
            for (row, slot) in values.iter_mut().enumerate() {
                if is_valid(&nulls, row) {
                    match function(P::read(&reader, row)).resolve() {
                        Ok(Some(value)) => *slot = value,
                        Err(fault) if !is_forgiving => return Err(fault),
                        _ => valid.get_or_insert_with(|| all_valid(rows)).set_bit(row, false),
                    }
                }
            }
            let made_null = valid.map(|mut valid| NullBuffer::new(valid.finish()));
            O::Value::into_array(values, NullBuffer::union(nulls.as_ref(), made_null.as_ref()), &data_type)
        }))
    }

    /// A function that returns a string: part of its first argument, which is then not copied, or of
    /// the buffer that it is lent. The buffer keeps what the previous row wrote.
    pub fn text<P: Parameter>(
        &self,
        parameters: P,
        function: impl for<'a> FnMut(P::Item<'a>, &'a mut String) -> Result<Option<&'a str>> + Shareable,
    ) -> Result<Bound> {
        let is_forgiving = self.is_forgiving;
        Ok(Bound::columns(self.accept(&parameters)?, DataType::Utf8View, move |arguments, rows| {
            let mut function = function.clone();
            let mut column = TextColumn::new(arguments, rows);
            let mut buffer = String::new();
            let (reader, nulls) = open::<P>(arguments, rows);
            for row in 0..rows {
                let item = is_valid(&nulls, row).then(|| P::read(&reader, row));
                match item.map_or(Ok(None), |item| function(item, &mut buffer)) {
                    Ok(Some(text)) => column.push(row, text)?,
                    Err(fault) if !is_forgiving => return Err(fault),
                    _ => column.builder.append_null(),
                }
            }
            Ok(Arc::new(column.builder.finish()))
        }))
    }

    /// A function that writes a string into an empty buffer.
    pub fn write<P: Parameter, O: Outcome<Value = ()>>(
        &self,
        parameters: P,
        mut function: impl FnMut(P::Item<'_>, &mut String) -> O + Shareable,
    ) -> Result<Bound> {
        self.text(parameters, move |item, out| {
            out.clear();
            Ok(function(item, out).resolve()?.map(|()| out.as_str()))
        })
    }

    /// A function that returns bytes.
    pub fn bytes<P: Parameter, O: Outcome<Value = Vec<u8>>>(
        &self,
        parameters: P,
        function: impl Fn(P::Item<'_>) -> O + Shareable,
    ) -> Result<Bound> {
        Ok(Bound::columns(self.accept(&parameters)?, DataType::BinaryView, move |arguments, rows| {
            let (reader, nulls) = open::<P>(arguments, rows);
            let mut column = BinaryViewBuilder::with_capacity(rows);
            for row in 0..rows {
                column.append_option(is_valid(&nulls, row).then(|| function(P::read(&reader, row))).resolve()?);
            }
            Ok(Arc::new(column.finish()))
        }))
    }

    /// A function that appends the elements of an array of strings.
    pub fn texts<P: Parameter, O: Outcome<Value = ()>>(
        &self,
        parameters: P,
        function: impl FnMut(P::Item<'_>, &mut StringViewBuilder) -> O + Shareable,
    ) -> Result<Bound> {
        let returns = DataType::new_list(DataType::Utf8View, true);
        Ok(Bound::columns(self.accept(&parameters)?, returns, move |arguments, rows| {
            let (reader, nulls) = open::<P>(arguments, rows);
            let mut function = function.clone();
            let mut column = ListBuilder::with_capacity(StringViewBuilder::new(), rows);
            for row in 0..rows {
                let outcome = is_valid(&nulls, row).then(|| function(P::read(&reader, row), column.values()));
                column.append(outcome.resolve()?.is_some());
            }
            Ok(Arc::new(column.finish()))
        }))
    }

    fn accept(&self, parameters: &impl Parameter) -> Result<Vec<DataType>> {
        let (mut given, mut converted) = (self.types.iter(), Vec::new());
        match parameters.accept(&mut given, &mut converted) {
            Some(()) if given.len() == 0 => Ok(converted),
            _ => Err(self.mismatch(&format!("({})", parameters.usage()))),
        }
    }
}

fn open<P: Parameter>(values: &[Value], rows: usize) -> (P::Reader<'_>, Option<NullBuffer>) {
    let mut arguments = Arguments::new(values, rows);
    (P::reader(&mut arguments), arguments.nulls.filter(|nulls| nulls.null_count() > 0))
}

#[inline(always)]
fn is_valid(nulls: &Option<NullBuffer>, row: usize) -> bool {
    nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
}

fn all_valid(rows: usize) -> BooleanBufferBuilder {
    let mut valid = BooleanBufferBuilder::new(rows);
    valid.append_n(rows, true);
    valid
}

/// Builds strings, as views into the first argument where they lie inside it.
struct TextColumn<'a> {
    builder: StringViewBuilder,
    source: Option<&'a StringViewArray>,
    /// The builder's number for each of the source's buffers, once a view needs it.
    blocks: Vec<Option<u32>>,
    budget_bytes: usize,
}

impl<'a> TextColumn<'a> {
    /// A string up to this long is held in its view.
    const INLINE_BYTES: usize = 12;

    fn new(arguments: &'a [Value], rows: usize) -> Self {
        let source =
            arguments.first().filter(|first| !first.is_scalar).and_then(|first| first.array.as_string_view_opt());
        let input_bytes: usize = arguments.iter().map(|value| value.array.get_buffer_memory_size()).sum();
        Self {
            builder: StringViewBuilder::with_capacity(rows),
            source,
            blocks: vec![None; source.map_or(0, |source| source.data_buffers().len())],
            budget_bytes: MAX_BATCH_GROWTH_BYTES + 4 * input_bytes,
        }
    }

    #[inline]
    fn push(&mut self, row: usize, text: &str) -> Result<()> {
        if text.len() > Self::INLINE_BYTES {
            if let Some(source) = self.source
                && let whole = source.value(row)
                && whole.as_bytes().as_ptr_range().contains(&text.as_ptr())
            {
                let view = ByteView::from(source.views()[row]);
                let index = view.buffer_index as usize;
                let block = *self.blocks[index]
                    .get_or_insert_with(|| self.builder.append_block(source.data_buffers()[index].clone()));
                let offset = view.offset + (text.as_ptr().addr() - whole.as_ptr().addr()) as u32;
                return Ok(self.builder.try_append_view(block, offset, text.len() as u32)?);
            }
            self.budget_bytes = self.budget_bytes.checked_sub(text.len()).ok_or_else(|| {
                Error::data(format!("one batch of results would take over {} MiB", MAX_BATCH_GROWTH_BYTES >> 20))
            })?;
        }
        Ok(self.builder.try_append_value(text)?)
    }
}
