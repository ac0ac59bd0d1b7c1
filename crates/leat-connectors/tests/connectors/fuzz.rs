//! Damaged input gives rows, rejects or an error, and never a panic or a hang.

use leat_core::arrow::datatypes::{DataType, Schema};
use leat_core::{EpochEnd, ErrorKind};
use leat_testbed::fuzz::{fuzz, mutate};
use rand::prelude::*;

use crate::harness::*;
use crate::streams::gzip;

const ROUNDS: u64 = 1500;

const CSV: [&str; 4] = [
    "id,name,price,at\n1,\"a,\"\"b\n\",1.50,2026-03-01 10:00:00\n2,é,-7,2026-03-02T01:02:03.456Z\n",
    "Report;;;\r\n\r\nAt;Price;Name;ID\r\n31.01.2026 1:05 PM;1.234,50;x;007\r\n;;;\r\n01.02.2026;−1;€;2\r\n",
    "1\t\\N\t1e3\t1772406000\n2\ta\\tb\tNaN\t2026/03/01\n",
    "a,a,,NULL\n9223372036854775808,true,10:00,1 Mar 2026\n0.12345678901234567890,FALSE,23:59:59.5,$1\n",
];

const JSON: [&str; 3] = [
    "{\"id\":1,\"name\":\"a\\n\\u00e9\",\"price\":1.5,\"at\":\"31/01/2026\"}\n{\"id\":null,\"at\":1772406000.5}\n",
    "[\n {\"id\": 1, \"name\": {\"a\": [1, {\"b\": \"]}\\\"\"}]}},\n {\"at\": \"2026-03-01T10:00:00+01:00\"}\n]\n",
    "{\n \"name\": [[], [1.5e300, -0]],\n \"price\": \"007\"\n}\n{\n \"id\": 12345678901234567890\n}\n",
];

const PIECES: [&str; 22] = [
    ",",
    ";",
    "\t",
    "\"",
    "\\",
    "\n",
    "\r",
    " ",
    "[",
    "]",
    "{",
    "}",
    ":",
    ".",
    "-",
    "/",
    "0",
    "99999999999999999999",
    "e",
    "é",
    "\u{feff}",
    "\u{a0}",
];

fn damaged(random: &mut StdRng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes =
        if random.random_bool(0.8) { mutate(random, bytes, &PIECES.map(str::as_bytes)) } else { bytes.to_vec() };
    if random.random_bool(0.1) {
        bytes.truncate(random.random_range(0..=bytes.len()));
    }
    bytes
}

/// A damaged sample in a table with any of the options for reading it.
fn table(random: &mut StdRng, fields: &[(&str, DataType)]) -> Folder {
    let (format, sample) = if random.random() { ("csv", CSV.choose(random)) } else { ("json", JSON.choose(random)) };
    let mut folder = Folder::new(format, fields);
    let shared = [("date-order", "DMY"), ("epoch-unit", "s"), ("strict-types", "true"), ("encoding", "gb18030")];
    let own = [("decimal-separator", ","), ("skip-lines", "2"), ("header", "true"), ("escape-character", "\\")];
    for (key, value) in shared.iter().chain(own.iter().filter(|_| format == "csv")) {
        if random.random_bool(0.2) {
            folder = folder.with(&format!("{format}.{key}"), value);
        }
    }
    let text = damaged(random, sample.unwrap().as_bytes());
    match random.random_range(0..10) {
        0 => folder.put("a.gz", damaged(random, &gzip(text))),
        1 => folder.put("a.zst", damaged(random, &zstd::encode_all(&text[..], 1).unwrap())),
        _ => folder.put("a", text),
    };
    folder
}

#[test]
fn readers_survive_damaged_files() {
    let fields = [("id", INT), ("name", STRING), ("price", DataType::Decimal128(9, 2)), ("at", TIMESTAMP)];
    let (mut rows, mut rejects, mut errors) = (0, 0, 0);
    fuzz(ROUNDS, |random| {
        let folder = table(random, &fields);
        let folder = if random.random_bool(0.2) { folder.followed() } else { folder };
        match read_all(&*folder.source()) {
            Ok(read) => (rows, rejects) = (rows + read.rows().len(), rejects + read.rejects.len()),
            Err(error) => errors += usize::from(error.kind() == ErrorKind::Data),
        }
    });
    assert!(rows > 200 && rejects > 200 && errors > 50, "{rows} rows, {rejects} rejects and {errors} errors");
}

#[test]
fn an_inferred_table_reads_all_that_it_was_inferred_from() {
    let mut inferred_tables = 0;
    fuzz(ROUNDS, |random| {
        let mut folder = table(random, &[]);
        let Ok(inferred) = folder.table.infer("+00:00".into(), &[]) else { return };
        (folder.table.schema, folder.table.options) = (Schema::new(inferred.fields).into(), inferred.options);
        let file = std::fs::read(folder.path.join(&folder.files()[0])).unwrap();
        let reasons = read_all(&*folder.source()).map(|read| read.reasons());
        assert_eq!(
            reasons,
            Ok(vec![]),
            "{}\n{:?}\n{:?}",
            file.escape_ascii(),
            folder.table.options,
            folder.table.schema
        );
        inferred_tables += 1;
    });
    assert!(inferred_tables > 300, "{inferred_tables}");
}

#[test]
fn readers_survive_damaged_positions() {
    let mut refused = 0;
    let fields = [("n", INT)];
    let [plain, packed, parquet] = ["csv", "csv", "parquet"].map(|format| Folder::new(format, &fields));
    let folders =
        [plain.put("a", "n\n1\n2\n"), packed.put("a.gz", gzip("n\n1\n2\n")), parquet.write(&parquet.rows("{\"n\":1}"))];
    for folder in folders {
        let (source, mut reader) = (folder.source(), folder.reader(None));
        let (split, start) = (source.discover().unwrap().remove(0), reader.position());
        drain(&mut *reader);
        fuzz(ROUNDS, |random| {
            let mut position = [&start, &reader.position()].choose(random).unwrap().to_vec();
            let at = random.random_range(0..position.len());
            position[at] = random.random::<u8>() >> random.random_range(0..8);
            let resumed = source.open(&split, Some(&damaged(random, &position)));
            refused += usize::from(resumed.and_then(|mut reader| Read::default().take(&mut *reader, 9)).is_err());
        });
    }
    assert!(refused > 1500, "{refused}");
}

/// Publishing renames and removes what a receipt names, so every path that damage can spell stays in the folder.
#[test]
fn publishing_survives_damaged_receipts() {
    let folder = Folder::new("csv", &[("n", INT)]);
    let receipt = stage(&*folder.writer(&context("a1"), false), &folder.rows("{\"n\":1}"), EpochEnd::Finishes).unwrap();
    let root = folder.path.to_str().unwrap().as_bytes();
    let starts: Vec<usize> = (0..receipt.len()).filter(|&at| receipt[at..].starts_with(root)).collect();
    let in_root = |at: &usize| starts.iter().any(|start| (*start..=start + root.len()).contains(at));
    let places: Vec<usize> = (0..receipt.len()).filter(|at| !in_root(at)).collect();
    let mut refused = 0;
    fuzz(200, |random| {
        let (mut bytes, at) = (receipt.clone(), *places.choose(random).unwrap());
        if random.random() {
            bytes[at] = random.random_range(0x80..=0xff)
        } else {
            bytes.truncate(at)
        }
        let published = leat_connectors::publish("filesystem", &bytes);
        refused += usize::from(published.is_err_and(|error| error.kind() == ErrorKind::Corrupt));
    });
    assert!(refused > 150, "{refused}");
}
