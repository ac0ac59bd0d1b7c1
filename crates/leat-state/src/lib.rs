//! The state tables of leat, the files under them, and the commit log.

pub mod codec;
pub mod disk;
pub mod log;
mod memory;
mod parallel;
pub mod tables;

pub use memory::Memory;
pub use parallel::in_parallel;
