//! A function is a binder: given its arguments' types and constants, it refuses them or returns a kernel.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{DataFusionError, ScalarValue, internal_err};
use datafusion_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use leat_core::{Error, Result};

use super::cast;
use super::evaluate::{Kernel, Node, Operation, Value};
use super::types::type_name;

/// The zone of `TIMESTAMP_LTZ` values.
pub(super) type SessionZone = Arc<str>;

/// What is known of a call at planning.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub name: &'a str,
    pub types: Vec<DataType>,
    pub constants: Vec<Option<ScalarValue>>,
    pub zone: &'a SessionZone,
    /// Whether a row that cannot be computed gives NULL, as in `TRY_CAST`.
    pub is_forgiving: bool,
}

impl<'a> Call<'a> {
    /// A call that is part of another, with arguments that are not taken for constants.
    pub fn of(name: &'a str, types: Vec<DataType>, zone: &'a SessionZone) -> Self {
        Self { name, constants: vec![None; types.len()], types, zone, is_forgiving: false }
    }

    /// The arguments' types, if there are `N`.
    pub fn arguments<const N: usize>(&self, usage: &str) -> Result<&[DataType; N]> {
        self.types.as_slice().try_into().map_err(|_| self.mismatch(usage))
    }

    /// Refuses the arguments' types.
    pub fn mismatch(&self, usage: &str) -> Error {
        let given: Vec<_> = self.types.iter().map(type_name).collect();
        Error::invalid(format!("{} takes {usage}, not ({})", self.title(), given.join(", ")))
    }

    /// An argument that has to be a string literal.
    pub fn literal_text(&self, index: usize) -> Result<&str> {
        self.constant_text(index).ok_or_else(|| self.needs_literal(index, "a string"))
    }

    /// An argument that has to be an integer literal, if it is given.
    pub fn literal_integer(&self, index: usize) -> Result<Option<i64>> {
        match self.constants.get(index) {
            None => Ok(None),
            Some(Some(ScalarValue::Int32(Some(value)))) => Ok(Some((*value).into())),
            Some(Some(ScalarValue::Int64(Some(value)))) => Ok(Some(*value)),
            Some(_) => Err(self.needs_literal(index, "an integer")),
        }
    }

    pub fn constant_text(&self, index: usize) -> Option<&str> {
        self.constants.get(index)?.as_ref()?.try_as_str()?
    }

    /// Prepares to parse a pattern argument. A constant is parsed, or refused, now.
    pub fn parsed<T>(&self, index: usize, parse: fn(&str) -> Result<T>) -> Result<Parsed<T>> {
        let constant = self.constant_text(index).map(parse).transpose()?;
        Ok(Parsed { parse, is_constant: constant.is_some(), last: constant.map(|value| (String::new(), value)) })
    }

    fn needs_literal(&self, index: usize, kind: &str) -> Error {
        Error::invalid(format!("argument {} of {} must be {kind} literal", index + 1, self.title()))
    }

    fn title(&self) -> String {
        self.name.trim_start_matches('$').to_uppercase()
    }
}

/// A pattern that is parsed again only when it differs from the previous row's.
#[derive(Clone)]
pub(super) struct Parsed<T> {
    parse: fn(&str) -> Result<T>,
    is_constant: bool,
    last: Option<(String, T)>,
}

impl<T> Parsed<T> {
    #[inline]
    pub fn get(&mut self, text: &str) -> Result<&mut T> {
        if !self.is_constant {
            self.last.take_if(|(source, _)| source != text);
        }
        match &mut self.last {
            Some((_, value)) => Ok(value),
            empty => Ok(&mut empty.insert((text.to_owned(), (self.parse)(text).map_err(Error::data)?)).1),
        }
    }

    pub fn constant(&self) -> Option<&T> {
        self.last.as_ref().filter(|_| self.is_constant).map(|(_, value)| value)
    }
}

/// A call that has been accepted.
pub(super) struct Bound {
    /// The types that the arguments are converted to.
    pub parameters: Vec<DataType>,
    pub returns: DataType,
    pub operation: Operation,
    /// The type that the result is then converted to.
    narrowed: Option<DataType>,
    rearrange: Rearrange,
}

/// Makes an operation's arguments from a call's.
type Rearrange = fn(Vec<Arc<Node>>, &SessionZone) -> Result<Vec<Arc<Node>>>;

impl Bound {
    pub fn new(parameters: Vec<DataType>, returns: DataType, operation: Operation) -> Self {
        Self { parameters, returns, operation, narrowed: None, rearrange: |arguments, _| Ok(arguments) }
    }

    /// A kernel over whole columns. It is given the arguments and the number of rows.
    pub fn columns(
        parameters: Vec<DataType>,
        returns: DataType,
        kernel: impl Fn(&[Value], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let kernel: Kernel = Box::new(kernel);
        Self::new(parameters, returns, Operation::Kernel { kernel, is_cheap: false })
    }

    /// Converts the result, with a check, so that one kernel serves all widths of a number.
    pub fn narrowed(self, to: &DataType) -> Self {
        Self { narrowed: Some(to.clone()), ..self }
    }

    pub fn rearranged(self, rearrange: Rearrange) -> Self {
        Self { rearrange, ..self }
    }

    /// Declares that the kernel cannot fail, and costs less than picking out the rows that need it.
    pub fn cheap(mut self) -> Self {
        if let Operation::Kernel { is_cheap, .. } = &mut self.operation {
            *is_cheap = true;
        }
        self
    }

    pub fn into_node(self, arguments: Vec<Arc<Node>>, zone: &SessionZone, is_volatile: bool) -> Result<Arc<Node>> {
        let arguments = (self.rearrange)(arguments, zone)?;
        let arguments = arguments.into_iter().zip(&self.parameters).map(|(node, to)| cast::convert(node, to, zone));
        let node = Node::new(self.operation, arguments.collect::<Result<_>>()?, self.returns, is_volatile);
        match self.narrowed {
            Some(to) => cast::convert(node, &to, zone),
            None => Ok(node),
        }
    }
}

type Binder = dyn Fn(&Call<'_>) -> Result<Bound> + Send + Sync;

/// A binder under a name, which DataFusion can hold in a plan.
#[derive(Clone)]
pub(super) struct Function {
    name: String,
    zone: SessionZone,
    signature: Signature,
    binder: Arc<Binder>,
    /// What DataFusion calls the one call that has this copy. See [`labels`](super::labels).
    pub label: Option<String>,
}

impl Function {
    pub fn udf(
        name: &str,
        zone: &SessionZone,
        volatility: Volatility,
        binder: impl Fn(&Call<'_>) -> Result<Bound> + Send + Sync + 'static,
    ) -> Arc<ScalarUDF> {
        let signature = Signature::user_defined(volatility);
        Arc::new(
            Self { name: name.to_owned(), zone: zone.clone(), signature, binder: Arc::new(binder), label: None }.into(),
        )
    }

    pub fn labelled(&self, label: String) -> Self {
        Self { label: Some(label), ..self.clone() }
    }

    /// Applies the function to compiled arguments.
    pub fn node(&self, arguments: Vec<Arc<Node>>) -> Result<Arc<Node>> {
        let types = arguments.iter().map(|node| node.data_type.clone()).collect();
        let bound = self.bind(types, arguments.iter().map(|node| node.constant()).collect())?;
        bound.into_node(arguments, &self.zone, self.signature.volatility == Volatility::Volatile)
    }

    fn bind(&self, types: Vec<DataType>, constants: Vec<Option<ScalarValue>>) -> Result<Bound> {
        (self.binder)(&Call { name: &self.name, types, constants, zone: &self.zone, is_forgiving: false })
    }
}

/// Reports one of our errors through DataFusion.
pub(super) fn refusal(error: Error) -> DataFusionError {
    DataFusionError::Plan(error.to_string())
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> datafusion_common::Result<String> {
        let spelled = || arguments.iter().map(|argument| argument.schema_name().to_string()).collect::<Vec<_>>();
        Ok(self.label.clone().unwrap_or_else(|| format!("{}({})", self.name, spelled().join(","))))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Arguments are converted inside the compiled call, so the plan holds them as they were written.
    fn coerce_types(&self, types: &[DataType]) -> datafusion_common::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        internal_err!("the type of {} depends on its literal arguments", self.name)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs<'_>) -> datafusion_common::Result<FieldRef> {
        let types = args.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let constants = args.scalar_arguments.iter().map(|value| value.cloned()).collect();
        let bound = self.bind(types, constants).map_err(refusal)?;
        Ok(Arc::new(Field::new(&self.name, bound.narrowed.unwrap_or(bound.returns), true)))
    }

    /// Tells the planner not to compute the later arguments ahead of the call.
    fn short_circuits(&self) -> bool {
        matches!(self.name.as_str(), "coalesce" | "ifnull" | "if" | "$case" | "$case_of")
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        internal_err!("{} runs only as part of a compiled expression", self.name)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.zone == other.zone
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
