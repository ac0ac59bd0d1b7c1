//! Damaged schemas, records and files give errors, never a panic or a hang.

use leat_testbed::fuzz::{fuzz, mutate};
use rand::prelude::*;

use super::super::container::{Header, Next};
use super::super::schema::Type;
use super::super::{Columns, DatumDecoder};
use super::*;

const FIELDS: &str = r#"
    {"name": "s", "type": ["null", "string", "int"], "default": null},
    {"name": "d", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "a", "type": {"type": "array", "items": {"type": "enum", "name": "E", "symbols": ["x", "y"]}}},
    {"name": "m", "type": {"type": "map", "values": ["E", {"type": "fixed", "name": "F", "size": 2}]}},
    {"name": "r", "type": [{"type": "record", "name": "R", "fields": [{"name": "n", "type": "long", "default": 1}]}, "null"]},
    {"name": "t", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "h", "type": {"type": "int", "logicalType": "time-millis"}}"#;
const ROWS: &str = "[{'s': 'é' * n, 'd': Decimal(n), 'a': ['y'] * n, 'm': {'k': b'ab'}, 'r': {'n': n}, 't': n, 'h': n} for n in range(4)]";

fn columns() -> Columns {
    let stored = fields(&[
        ("s", STRING),
        ("d", DataType::Decimal128(10, 3)),
        ("a", DataType::new_list(STRING, true)),
        ("r", DataType::Struct(fields(&[("n", INT)]))),
        ("t", TIMESTAMP),
        ("h", DataType::Time64(TimeUnit::Microsecond)),
    ]);
    Columns { wanted: stored.clone(), stored }
}

#[test]
fn damaged_records_and_schemas() {
    let (text, columns) = (record(FIELDS), columns());
    let (schema, records) = (Type::parse(&text, &[]).unwrap(), fastavro::write_records(&text, ROWS));
    let decoder = DatumDecoder::new(&schema, None, &columns).unwrap();
    let words: Vec<_> = text.split_inclusive([' ', '"']).map(str::as_bytes).collect();
    fuzz(300, |random| {
        let original = records.choose(random).unwrap();
        let damaged = mutate(random, original, &[b"\xff\xff\xff\xff\x0f", b"\xfe\xff\xff\xff\x0f"]);
        let datums = [(0, &records[1][..]), (1, &damaged), (2, &records[2])];
        let rows = decoder.decode(&datums).unwrap();
        assert!(rows.offsets.len() + rows.faults.len() == 3 && rows.faults.iter().all(|fault| fault.record == 1));

        let Ok(other) = Type::parse(&String::from_utf8_lossy(&mutate(random, text.as_bytes(), &words)), &[]) else {
            return;
        };
        for (writer, newer) in [(&other, &schema), (&schema, &other)] {
            _ = DatumDecoder::new(writer, Some(newer), &columns).map(|decoder| decoder.decode(&datums).unwrap());
        }
    });
}

#[test]
fn damaged_files() {
    fn read(file: &[u8]) -> Result<usize> {
        let Some(header) = Header::read(file)? else { return Ok(0) };
        let (mut rest, mut plain, mut blocks) = (&file[header.len as usize..], Vec::new(), Vec::new());
        while let Next::Block { records, contents, end } = header.framing.next(rest)? {
            let start = plain.len();
            header.framing.codec.unpack(&rest[contents], &mut plain)?;
            blocks.push((records, start..plain.len()));
            rest = &rest[end..];
        }
        Ok(DatumDecoder::new(&header.schema, None, &columns())?.decode_blocks(&blocks, &plain)?.0.offsets.len())
    }
    let files =
        ["null", "deflate", "snappy", "zstandard"].map(|codec| fastavro::write_file(&record(FIELDS), codec, ROWS));
    assert_eq!(files.each_ref().map(|file| read(file).unwrap()), [4; 4]);
    fuzz(500, |random| {
        // Most of such a small file is its header.
        let file = files.choose(random).unwrap();
        let (kept, tail) = file.split_at(if random.random() { 0 } else { file.len() - 100 });
        _ = read(&[kept, &mutate(random, tail, &[b"\xff\xff\xff\xff\x0f", b"\x00"])].concat());
    });
}

#[test]
fn a_short_schema_cannot_stand_for_a_huge_one() {
    let error = |fields: &str| Type::parse(&record(fields), &[]).unwrap_err().to_string();
    let doubling = (1..30).map(|n| {
        let [a, b] = ["a", "b"].map(|name| format!(r#"{{"name": "{name}", "type": "T{}"}}"#, n - 1));
        format!(r#", {{"name": "f{n}", "type": {{"type": "record", "name": "T{n}", "fields": [{a}, {b}]}}}}"#)
    });
    let first = r#"{"name": "f0", "type": {"type": "fixed", "name": "T0", "size": 1}}"#;
    assert!(error(&(first.to_owned() + &doubling.collect::<String>())).ends_with("it has over 100000 types"));
    assert_eq!(
        error(r#"{"name": "next", "type": ["null", "Order"]}"#),
        "field next: the type 'shop.Order' holds itself, which no column can"
    );
    assert_eq!(
        error(r#"{"name": "a", "type": {"type": "array", "items": "null"}}"#),
        "field a: an array's items take no bytes"
    );
}
