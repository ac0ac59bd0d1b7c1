//! Rows that a job could not use.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Why a row was set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RejectKind {
    /// Its bytes are not a row of the table.
    Undecodable,
    /// An expression failed on its values.
    Uncomputable,
    /// The watermark had passed it.
    Late,
}

/// Where a record stands in its source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The file or partition.
    pub split: String,
    /// The line on which the record starts, from 1; its row number in a format without lines; its offset in a partition.
    pub line: u64,
    /// The character of that line at which decoding failed, from 1.
    pub column: Option<u64>,
}

/// A row that was set aside, with its reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reject {
    /// The class of the fault.
    pub kind: RejectKind,
    /// Absent for a row that an aggregate, join or rank made.
    pub place: Option<Place>,
    /// The cause, naming the table column or expression at fault.
    pub reason: String,
    /// The record as it was read. Bytes that are not UTF-8 are written `\xNN`.
    pub record: String,
}

impl RejectKind {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Undecodable => "undecodable",
            Self::Uncomputable => "uncomputable",
            Self::Late => "late",
        }
    }
}

impl Place {
    /// How the name of a topic's partition starts. No path of a file can.
    pub const PARTITION: &str = "kafka://";
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.split.starts_with(Self::PARTITION) { "offset" } else { "line" };
        write!(f, "{}, {unit} {}", self.split, self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ", column {column}"))
    }
}

impl Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.reason),
            None => write!(f, "{}, in the row {}", self.reason, self.record),
        }
    }
}
