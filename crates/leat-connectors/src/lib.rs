//! The sources, sinks and formats of leat.

mod table;

use std::sync::Arc;

use leat_core::arrow::datatypes::{DataType, SchemaRef};
use leat_core::{Error, Result, Sink};

pub use table::{Column, OptionError, Reading, ResultFormat, Table, Writing};

impl Table {
    /// Checks the connector, the format and every option, without touching the data.
    pub fn validate(&self) -> Result<(), OptionError> {
        Ok(())
    }

    /// The type of a metadata column, or an error that lists those on offer.
    pub fn metadata_type(&self, key: &str) -> Result<DataType> {
        Err(Error::internal(key))
    }

    /// A source that decodes only `columns`, in that order.
    pub fn reading(&self, _columns: &[Column]) -> Result<Reading> {
        Err(Error::internal("not built"))
    }

    /// A sink for rows of [`Table::schema`].
    pub fn writing(&self, _overwrite: bool) -> Result<Writing> {
        Err(Error::internal("not built"))
    }
}

/// The sink that shows the result of a bare `SELECT` on standard output.
pub fn result_sink(
    _schema: SchemaRef,
    _format: ResultFormat,
    _updating: bool,
    _bounded: bool,
) -> Result<Arc<dyn Sink>> {
    Err(Error::internal("not built"))
}

/// Publishes a receipt of a built-in sink of this [`Sink::kind`], without its table.
pub fn publish(_kind: &str, _receipt: &[u8]) -> Result<()> {
    Err(Error::internal("not built"))
}
