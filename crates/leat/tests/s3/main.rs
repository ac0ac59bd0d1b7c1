//! State in S3, against a real server.

// Clippy does not count a test binary's helper functions as tests.
#![allow(clippy::unwrap_used)]

mod outages;
mod state;
mod store;
mod sums;
