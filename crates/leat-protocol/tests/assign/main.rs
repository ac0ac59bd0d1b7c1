//! The assignor against listed cases, and against its promises on seeded clusters.

#![allow(clippy::unwrap_used)]

mod cases;
mod check;
mod cluster;
mod properties;
