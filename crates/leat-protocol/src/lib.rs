//! The commit, run, ownership and assignment logic of leat.
//!
//! Nothing here does I/O, reads a clock or draws a random number. Each step that needs a service is a
//! call of a trait, and the functions are `async` only so that a simulator can stop a worker at any
//! such call. The engine's implementations simply block.

#![allow(async_fn_in_trait, reason = "the futures never change threads")]

pub mod assign;
mod collect;
mod join;
mod member;
mod records;
mod restore;
mod start;
mod view;
mod world;

pub use collect::{Archive, StoredFile, collect};
pub use join::{Applicant, Joined, Past, join};
pub use member::{ACCEPTABLE_LAG, Delivery, Epoch, Exit, Member, Payload, Tasks, ask, cancel};
pub use records::*;
pub use restore::{Builder, Replica, Step, restore};
pub use start::{Decision, Intent, Refusal, decide};
pub use view::View;
pub use world::{Change, Key, Record, Reply, Version, World, Write};
