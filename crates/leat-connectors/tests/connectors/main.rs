//! The connectors and formats, through the traits that the engine uses.
#![cfg(test)]

#[cfg(feature = "avro")]
mod avro;
mod csv;
mod debezium;
mod file_sink;
mod file_source;
mod fuzz;
mod harness;
mod json;
mod json_fuzz;
mod options;
mod overlap;
mod parquet;
mod streams;
#[cfg(feature = "kafka")]
mod topic_lag;
