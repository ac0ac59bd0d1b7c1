//! Runs a compiled expression. A branch is computed only for the rows that need it.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, UInt32Array, new_empty_array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{FilterBuilder, FilterPredicate, and_kleene, interleave, is_not_null, or_kleene, take};
use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use leat_core::Result;

/// A column, or one value that stands for every row.
#[derive(Clone)]
pub(super) struct Value {
    pub array: ArrayRef,
    pub is_scalar: bool,
}

impl Value {
    pub fn column(array: ArrayRef) -> Self {
        Self { array, is_scalar: false }
    }

    pub fn scalar(array: ArrayRef) -> Self {
        Self { array, is_scalar: true }
    }

    /// Where in `array` the value of `row` is.
    #[inline]
    pub fn index(&self, row: usize) -> usize {
        if self.is_scalar { 0 } else { row }
    }

    pub fn to_column(&self, rows: usize) -> Result<ArrayRef> {
        if self.array.len() == rows {
            return Ok(self.array.clone());
        }
        Ok(take(&self.array, &UInt32Array::from(vec![0; rows]), None)?)
    }
}

impl Datum for Value {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_scalar)
    }
}

/// Computes a column from the arguments and the number of rows.
pub(super) type Kernel = Box<dyn Fn(&[Value], usize) -> Result<ArrayRef> + Send + Sync>;

pub(super) enum Operation {
    Column(usize),
    Literal(ArrayRef),
    Kernel {
        kernel: Kernel,
        is_cheap: bool,
    },
    And,
    Or,
    /// The arguments are pairs of a condition and a result, then the result for all other rows.
    Case,
    Coalesce,
}

/// A compiled expression. A node that has several parents is computed once for each batch.
pub(super) struct Node {
    operation: Operation,
    arguments: Vec<Arc<Node>>,
    pub data_type: DataType,
    is_volatile: bool,
}

impl Node {
    /// Constant arguments give a literal, unless that fails: the fault is then left to the rows that meet it.
    pub fn new(operation: Operation, arguments: Vec<Arc<Node>>, data_type: DataType, is_volatile: bool) -> Arc<Self> {
        let is_constant = !is_volatile && arguments.iter().all(|node| matches!(node.operation, Operation::Literal(_)));
        let node = Arc::new(Self { operation, arguments, data_type, is_volatile });
        match is_constant.then(|| node.evaluate(&[], 1)) {
            Some(Ok(value)) => Self::literal(value),
            _ => node,
        }
    }

    pub fn literal(value: ArrayRef) -> Arc<Self> {
        Self::leaf(value.data_type().clone(), Operation::Literal(value))
    }

    pub fn column(index: usize, data_type: DataType) -> Arc<Self> {
        Self::leaf(data_type, Operation::Column(index))
    }

    fn leaf(data_type: DataType, operation: Operation) -> Arc<Self> {
        Arc::new(Self { operation, arguments: Vec::new(), data_type, is_volatile: false })
    }

    pub fn constant(&self) -> Option<ScalarValue> {
        let Operation::Literal(value) = &self.operation else { return None };
        ScalarValue::try_from_array(value, 0).ok()
    }

    pub fn evaluate(self: &Arc<Self>, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(new_empty_array(&self.data_type));
        }
        Rows { columns, count: rows, picked_from: None, shared: RefCell::default() }.value(self)?.to_column(rows)
    }
}

/// A batch, or the part of one that a branch needs.
struct Rows<'a> {
    columns: &'a [ArrayRef],
    count: usize,
    picked_from: Option<(&'a Rows<'a>, FilterPredicate)>,
    shared: RefCell<Vec<(*const Node, Value)>>,
}

impl Rows<'_> {
    fn value(&self, node: &Arc<Node>) -> Result<Value> {
        if let Some(value) = self.remembered(node) {
            return Ok(value);
        }
        let value = match &self.picked_from {
            Some((all, picked)) if all.is_at_hand(node) => match all.value(node)? {
                value if value.is_scalar => value,
                value => Value::column(picked.filter(&value.array)?),
            },
            _ => self.compute(node)?,
        };
        if Arc::strong_count(node) > 1 {
            self.shared.borrow_mut().push((Arc::as_ptr(node), value.clone()));
        }
        Ok(value)
    }

    fn remembered(&self, node: &Arc<Node>) -> Option<Value> {
        self.shared.borrow().iter().find(|(known, _)| *known == Arc::as_ptr(node)).map(|(_, value)| value.clone())
    }

    /// Whether `node` can be had for all these rows cheaply, and with no fault.
    fn is_at_hand(&self, node: &Arc<Node>) -> bool {
        let is_cheap = !matches!(node.operation, Operation::Kernel { is_cheap: false, .. });
        self.remembered(node).is_some()
            || is_cheap && node.arguments.iter().all(|argument| self.is_at_hand(argument))
            || self.picked_from.as_ref().is_some_and(|(all, _)| all.remembered(node).is_some())
    }

    fn compute(&self, node: &Node) -> Result<Value> {
        Ok(match &node.operation {
            Operation::Column(index) => Value::column(self.columns[*index].clone()),
            Operation::Literal(value) => Value::scalar(value.clone()),
            Operation::Kernel { kernel, .. } => {
                let arguments = node.arguments.iter().map(|node| self.value(node)).collect::<Result<Vec<_>>>()?;
                let is_scalar = !node.is_volatile && arguments.iter().all(|value| value.is_scalar);
                Value { array: kernel(&arguments, if is_scalar { 1 } else { self.count })?, is_scalar }
            }
            Operation::And | Operation::Or => {
                let is_or = matches!(node.operation, Operation::Or);
                let left = self.value(&node.arguments[0])?.to_column(self.count)?;
                let undecided = !&rows_where(left.as_boolean(), is_or);
                let right = self.value_where(&node.arguments[1], &undecided)?.to_column(self.count)?;
                let combine = if is_or { or_kleene } else { and_kleene };
                Value::column(Arc::new(combine(left.as_boolean(), right.as_boolean())?))
            }
            Operation::Case => self.choose(&node.data_type, node.arguments.chunks(2), |branch, open| {
                let taken = match branch {
                    [condition, _] => {
                        open & &rows_where(self.value_where(condition, open)?.to_column(self.count)?.as_boolean(), true)
                    }
                    _ => open.clone(),
                };
                Ok((self.value_where(&branch[branch.len() - 1], &taken)?, taken))
            })?,
            Operation::Coalesce => self.choose(&node.data_type, node.arguments.iter(), |candidate, open| {
                let value = self.value_where(candidate, open)?;
                let taken = open & is_not_null(&value.to_column(self.count)?)?.values();
                Ok((value, taken))
            })?,
        })
    }

    /// Offers the rows that are still open to each branch in turn. Rows that none takes are NULL.
    fn choose<B>(
        &self,
        data_type: &DataType,
        branches: impl Iterator<Item = B>,
        offer: impl Fn(B, &BooleanBuffer) -> Result<(Value, BooleanBuffer)>,
    ) -> Result<Value> {
        let mut open = BooleanBuffer::new_set(self.count);
        let mut sources = vec![new_null_array(data_type, 1)];
        let mut picks = vec![(0, 0); self.count];
        for branch in branches {
            let (value, taken) = offer(branch, &open)?;
            if taken.count_set_bits() == self.count {
                return Ok(value);
            }
            taken.set_indices().for_each(|row| picks[row] = (sources.len(), value.index(row)));
            sources.push(value.array);
            open = &open & &!&taken;
        }
        let sources: Vec<_> = sources.iter().map(AsRef::as_ref).collect();
        Ok(Value::column(interleave(&sources, &picks)?))
    }

    /// The value of `node` in the `needed` rows. What the other rows hold is unspecified.
    fn value_where(&self, node: &Arc<Node>, needed: &BooleanBuffer) -> Result<Value> {
        let count = needed.count_set_bits();
        if count == 0 {
            return Ok(Value::scalar(new_null_array(&node.data_type, 1)));
        }
        if count == self.count || self.is_at_hand(node) {
            return self.value(node);
        }
        let picked = FilterBuilder::new(&BooleanArray::new(needed.clone(), None)).build();
        let part = Rows { columns: self.columns, count, picked_from: Some((self, picked)), shared: RefCell::default() };
        let value = part.value(node)?;
        if value.is_scalar {
            return Ok(value);
        }
        let mut places = vec![0; self.count];
        needed.set_indices().zip(0..).for_each(|(row, place)| places[row] = place);
        let places = UInt32Array::new(places.into(), Some(NullBuffer::new(needed.clone())));
        Ok(Value::column(take(&value.array, &places, None)?))
    }
}

fn rows_where(column: &BooleanArray, truth: bool) -> BooleanBuffer {
    let rows = if truth { column.values().clone() } else { !column.values() };
    column.nulls().map_or(rows.clone(), |nulls| &rows & nulls.inner())
}
