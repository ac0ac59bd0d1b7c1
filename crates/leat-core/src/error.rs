//! The one error type, sorted by what the caller must do next.

use std::fmt::{self, Display};

use arrow::error::ArrowError;

/// A result whose error is leat's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What has to change before trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The script or the call is wrong.
    Invalid,
    /// A row cannot be decoded or computed.
    Data,
    /// A disk or a service failed.
    Io,
    /// A service cannot be reached just now. Trying again later may succeed.
    Unavailable,
    /// The reader of standard output has gone, as `head` does. The command should end quietly.
    OutputClosed,
    /// Stored state is damaged, or comes from a newer version.
    Corrupt,
    /// Another worker or run has taken over.
    Superseded,
    /// A fault in leat.
    Internal,
}

/// A failure, with a message that names its place and cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// See [`ErrorKind::Invalid`].
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// See [`ErrorKind::Data`].
    pub fn data(message: impl Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// See [`ErrorKind::Io`].
    pub fn io(message: impl Display) -> Self {
        Self::new(ErrorKind::Io, message)
    }

    /// See [`ErrorKind::Unavailable`].
    pub fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// See [`ErrorKind::Corrupt`].
    pub fn corrupt(message: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// See [`ErrorKind::Internal`].
    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    /// What has to change before trying again.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::io(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::DivideByZero => Self::data("division by zero"),
            ArrowError::ArithmeticOverflow(cause) => Self::data(format!("overflow: {cause}")),
            ArrowError::CastError(cause) | ArrowError::ParseError(cause) | ArrowError::ComputeError(cause) => {
                Self::data(cause)
            }
            ArrowError::IoError(_, cause) => Self::io(cause),
            other => Self::internal(other),
        }
    }
}

/// The error for a failed write to standard output or standard error, whose reader may have gone.
pub fn output_failure(error: std::io::Error) -> Error {
    let is_closed = error.kind() == std::io::ErrorKind::BrokenPipe;
    Error::new(if is_closed { ErrorKind::OutputClosed } else { ErrorKind::Io }, error)
}

/// The message of the last error in a chain of causes.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Adds the place of a failure to its cause.
pub trait Context<T> {
    /// Puts `place()` and a colon before the error's message.
    fn context<P: Display>(self, place: impl FnOnce() -> P) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<P: Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|error| {
            let error: Error = error.into();
            Error::new(error.kind, format!("{}: {error}", place()))
        })
    }
}
