//! Python's fastavro, as a reader and writer that shares no code with leat. Rows are Python's expressions.

use std::io::{Seek, Write};
use std::process::Command;

use crate::installed;

/// A container file with the rows of a list.
pub fn write_file(schema: &str, codec: &str, rows: &str) -> Vec<u8> {
    peer(&["write-file", schema, codec], rows.as_bytes())
}

/// The rows of a container file.
pub fn read_file(file: &[u8]) -> Vec<String> {
    lines(peer(&["read-file"], file))
}

/// A bare record for each row of a list.
pub fn write_records(schema: &str, rows: &str) -> Vec<Vec<u8>> {
    let records = lines(peer(&["write-records", schema], rows.as_bytes()));
    records.iter().map(|numbers| serde_json::from_str(numbers).unwrap()).collect()
}

/// The row of each bare record.
pub fn read_records(schema: &str, records: &[&[u8]]) -> Vec<String> {
    lines(peer(&["read-records", schema], &serde_json::to_vec(records).unwrap()))
}

fn peer(arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    let mut python = Command::new(installed("venv/bin/python"));
    let output =
        python.args(["-c", include_str!("../python/avro_peer.py")]).args(arguments).stdin(file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn lines(output: Vec<u8>) -> Vec<String> {
    String::from_utf8(output).unwrap().lines().map(str::to_owned).collect()
}
