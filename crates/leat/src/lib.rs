//! A stateful stream processor with exactly-once results.
