//! The console and a worker's HTTP address, with real processes and a headless Chromium.

// Clippy does not count a test binary's helper functions as tests.
#![allow(clippy::unwrap_used)]

mod browser;
mod harness;
mod server;
mod worker;
