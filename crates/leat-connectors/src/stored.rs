//! The encoding of positions and receipts: a version byte, then the value.

use leat_core::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that is kept in a job's state.
pub trait Stored: Serialize + DeserializeOwned {
    /// What it is, for messages.
    const NAME: &str;
    /// Goes up whenever the fields change.
    const VERSION: u8;

    fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![Self::VERSION]).expect("plain data can be written to a vector")
    }

    fn has_version(bytes: &[u8]) -> bool {
        bytes.first() == Some(&Self::VERSION)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::corrupt(format!("a stored {} is damaged", Self::NAME));
        let (&version, value) = bytes.split_first().ok_or_else(damaged)?;
        if version != Self::VERSION {
            let (name, known) = (Self::NAME, Self::VERSION);
            return Err(Error::corrupt(format!("a stored {name} has version {version}, and this leat reads {known}")));
        }
        postcard::from_bytes(value).map_err(|_| damaged())
    }
}
