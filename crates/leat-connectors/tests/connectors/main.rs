//! The connectors and formats, through the traits that the engine uses.
#![cfg(test)]

mod debezium;
mod harness;
mod json;
