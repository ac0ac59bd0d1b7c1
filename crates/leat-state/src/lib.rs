//! The state tables and commit log of leat.

pub mod codec;
pub mod log;
pub mod tables;
