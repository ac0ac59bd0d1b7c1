use leat_connectors::Column;
use leat_core::arrow::datatypes::DataType;
use rand::prelude::*;
use serde_json::{Value, json};

use crate::harness::*;

fn orders() -> Folder {
    Folder::new("csv", &[("order_id", INT), ("name", STRING)])
}

#[test]
fn every_scalar_reads_back() {
    let folder = Folder::new("csv", &scalars());
    let rows = folder.rows(SCALAR_ROWS);
    assert_eq!(folder.write(&rows).read().batches[0].rows, rows[0].rows);
    assert!(folder.text().starts_with("true,-128,32767,-2147483648,9223372036854775807,0.1,1.0E-300,-1234567890123"));
}

#[test]
fn empty_strings_and_nulls_stay_distinct() {
    let lines = "{\"a\":null,\"b\":null}\n{\"a\":\"\",\"b\":null}\n{\"a\":null,\"b\":\"\"}\n";
    for (fields, text) in [(&[("a", STRING)][..], "\n\"\"\n\n"), (&[("a", STRING), ("b", STRING)], ",\n\"\",\n,\"\"\n")]
    {
        let folder = Folder::new("csv", fields);
        let rows = folder.rows(lines);
        assert_eq!(folder.write(&rows).text(), text);
        assert_eq!(folder.read().rows(), shown(&rows));
    }
}

#[test]
fn any_strings_read_back_in_every_dialect() {
    let parts = ["a", "b", "n", ",", ";", "\t", "\"", "'", "\\", "\n", "\r", "#", " ", "é", "\u{feff}", "NULL", "\\N"];
    let dialects: [&[(&str, &str)]; 5] = [
        &[],
        &[("csv.field-delimiter", "\\t"), ("csv.null-literal", "NULL")],
        &[("csv.field-delimiter", ";"), ("csv.quote-character", "'"), ("csv.allow-comments", "true")],
        &[("csv.escape-character", "\\"), ("csv.null-literal", "\\N")],
        &[("csv.disable-quote-character", "true"), ("csv.escape-character", "\\"), ("csv.null-literal", "-")],
    ];
    let mut random = StdRng::seed_from_u64(1);
    for round in 0..100 {
        let fields = &[("a", STRING), ("b", STRING)][..1 + round % 2];
        let folder =
            dialects[round % 5].iter().fold(Folder::new("csv", fields), |folder, (key, value)| folder.with(key, value));
        let mut value = || match random.random_range(0..5) {
            4 => Value::Null,
            len => (0..len).map(|_| *parts.choose(&mut random).unwrap()).collect::<String>().into(),
        };
        let lines: String = (0..50).map(|_| format!("{}\n", json!({"a": value(), "b": value()}))).collect();
        let rows = folder.rows(&lines);
        let read = folder.write(&rows).read();
        assert_eq!((&read.batches[0].rows, read.rejects), (&rows[0].rows, vec![]), "round {round}");
    }
}

#[test]
fn a_header_is_matched_by_name() {
    let folder = orders();
    folder
        .put("1", "\u{feff}\r\n Name ,extra,\"Order ID\"\r\nada,x,1\r\n  \r\n")
        .put("2", "2,bo")
        .put("3", "order_id,name");
    assert_eq!((folder.read().rows().join(" "), folder.read().rejects), ("1|ada 2|bo".to_owned(), vec![]));
    let names = folder.table.reading(&[Column::Physical(1)]).unwrap().source;
    assert_eq!(read_all(&*names).unwrap().rows(), ["ada", "bo"]);
}

#[test]
fn a_header_that_does_not_fit_is_not_taken_for_data() {
    let folder = Folder::new("csv", &[("a", STRING), ("b", STRING), ("c", STRING)]);
    assert!(folder.put("1", "a,b,d\n1,2,3\n").read_error().contains("looks like a header, but does not name c"));
    assert!(folder.put("1", "a,b,c,c\n").read_error().contains("ambiguous about column c"));
    assert!(folder.put("1", "a,b,c\r1,2,3\r").read().reasons()[0].contains("carriage return"));
}

#[test]
fn a_first_row_that_spells_the_names_is_not_lost() {
    let folder = Folder::new("csv", &[("name", STRING)]);
    assert_eq!(folder.write(&folder.rows(r#"{"name":"Name"}"#)).read().rows(), ["Name"]);
}

#[test]
fn a_resumed_reader_still_follows_the_header() {
    let folder = orders().followed();
    let mut reader = folder.put("a", "name,ord").reader(None);
    assert_eq!(drain(&mut *reader).chunks, 0);
    folder.append("a", "er_id\nada,1\n\"two\n");
    assert_eq!(drain(&mut *reader).rows(), ["1|ada"]);
    folder.append("a", "lines\",2\n");
    assert_eq!(drain(&mut *folder.reader(Some(&reader.position()))).rows(), ["2|two\nlines"]);
}

#[test]
fn bad_records_are_named_and_passed() {
    let text = b"1,\"two\nlines\"\nx,a\n3\n4,a,b\n5,\"a\"b\n6,\"\xff\n\"\n7,5\" disk\n8,a\rb\n9,\"open\n10,last";
    let read = orders().put("a", text).read();
    assert_eq!(read.rows(), ["1|two\nlines", "7|5\" disk", "10|last"]);
    assert_eq!(
        read.reasons(),
        [
            "3:1 field order_id: 'x' is not a number",
            "4:2 expected 2 fields, found 1; 'csv.field-delimiter' is ','",
            "5:6 expected 2 fields, found 3",
            "6:3 field name: there is text after its closing quote",
            "7:4 the byte 0xFF is not UTF-8; if the file has another encoding, set 'csv.encoding'",
            "10:3 field name: a carriage return needs quotes, or a newline after it",
            "11:3 field name: its quote is never closed",
        ]
    );
    assert_eq!(read.rejects[4].record, "6,\"\\xFF\n\"");
}

#[test]
fn a_large_file_is_never_cut_inside_quotes() {
    let name = "\n0,\"\"decoy\"\"".repeat(40);
    let text: String = (0..6000).map(|id| format!("{id},\"{name}\"\n")).collect();
    let read = orders().put("a", text).read();
    let expected: Vec<_> = (0..6000).map(|id| format!("{id}|{}", name.replace("\"\"", "\""))).collect();
    assert!(read.chunks > 2 && read.rejects.is_empty() && read.rows() == expected);
}

#[test]
fn no_bytes_make_the_reader_panic_or_drop_a_line() {
    let mut random = StdRng::seed_from_u64(2);
    let folder = orders().with("csv.escape-character", "\\");
    let parts: [&[u8]; 10] = [b"1", b",", b",", b"\"", b"\\", b"\n", b"\n", b"\r", b"\xff", "é".as_bytes()];
    for _ in 0..500 {
        let text: Vec<u8> = (0..40).flat_map(|_| *parts.choose(&mut random).unwrap()).copied().collect();
        let read = folder.put("a", &text).read();
        let mut records: Vec<String> = read.rejects.into_iter().map(|reject| reject.record).collect();
        for origins in read.batches.into_iter().filter_map(|batch| batch.origins) {
            records.extend(origins.offsets.iter().map(|&offset| origins.records.describe(offset).unwrap().1));
        }
        let commas = text.iter().filter(|&&byte| byte == b',').count();
        assert_eq!(records.concat().matches(',').count(), commas, "{}", text.escape_ascii());
    }
}

#[test]
fn arrays_and_rows_of_scalars_share_a_field() {
    let folder = Folder::new("csv", &[("a", array(INT)), ("r", row(&[("x", DataType::Boolean), ("y", STRING)]))]);
    let rows = folder.rows("{\"a\":[1,null,3],\"r\":{\"x\":true,\"y\":\"a,b\"}}\n{\"a\":[],\"r\":{}}\n{}");
    assert_eq!(folder.write(&rows).text(), "1;;3,\"true;a,b\"\n\"\",;\n,\n");
    assert_eq!(folder.read().rows(), shown(&rows));
    for ambiguous in [r#"{"a":[null]}"#, r#"{"r":{"y":"a;b"}}"#, r#"{"r":{"y":""}}"#] {
        assert!(folder.writer(&context("a1"), false).encode(folder.rows(ambiguous).remove(0)).is_err(), "{ambiguous}");
    }
    assert!(Folder::new("csv", &nested()).table.writing(false).is_err());
}

#[test]
fn each_leniency_is_asked_for_by_name() {
    for (key, value, text, row) in [
        ("csv.trim-spaces", "true", "1, a ", "1|a"),
        ("csv.empty-string-as-null", "true", "1,\"\"", "1|NULL"),
        ("csv.fail-on-missing-columns", "false", "1", "1|NULL"),
        ("csv.ignore-trailing-unmappable", "true", "1,a,b,c", "1|a"),
        ("csv.allow-trailing-comma", "true", "1,a,\n2,a,b", "1|a"),
    ] {
        assert_ne!(orders().put("a", text).read().rows(), [row]);
        assert_eq!(orders().with(key, value).put("a", text).read().rows(), [row]);
    }
}

#[test]
fn a_spreadsheet_gets_a_header_and_no_formulas() {
    let fields = [("=name", STRING), ("price", DataType::Decimal128(5, 2))];
    let folder = Folder::new("csv", &fields).with("csv.spreadsheet", "true");
    let names = ["=1+1", " @A1", "-x", "+1", "a;=2", "a-b"];
    let lines: String = names.iter().map(|name| format!("{}\n", json!({"=name": name, "price": -1.5}))).collect();
    assert_eq!(
        folder.write(&folder.rows(&lines)).text(),
        "\u{feff}'=name,price\r\n'=1+1,-1.50\r\n' @A1,-1.50\r\n'-x,-1.50\r\n'+1,-1.50\r\na;'=2,-1.50\r\na-b,-1.50\r\n"
    );
}

#[test]
fn a_sink_keeps_values_exact_and_reads_back_in_its_own_notation() {
    let fields = [("name", STRING), ("price", DataType::Decimal128(7, 2))];
    let lines = "{\"name\":\"=1+1\",\"price\":1234.5}\n{\"name\":\" a\\\"b\\r\\n\",\"price\":null}\n";
    let plain = Folder::new("csv", &fields);
    assert_eq!(plain.write(&plain.rows(lines)).text(), "=1+1,1234.50\n\" a\"\"b\r\n\",\n");
    let german = Folder::new("csv", &fields).with("csv.decimal-separator", ",").with("csv.header", "true");
    assert!(german.write(&german.rows(lines)).text().starts_with("name,price\n=1+1,\"1234,50\"\n"));
    assert_eq!(german.read().rows(), plain.read().rows());
}

#[test]
fn a_title_that_could_be_a_row_is_not_dropped_unasked() {
    let folder = || Folder::new("csv", &[("a", STRING), ("b", STRING), ("c", STRING)]);
    let text = "Report,,\na,b,c\n1,2,3\n";
    assert!(folder().put("1", text).read_error().contains("line 2 is a header, but a line above it could be a row"));
    assert_eq!(folder().with("csv.header", "true").put("1", text).read().rows(), ["1|2|3"]);
    assert_eq!(folder().with("csv.skip-lines", "1").put("1", text).read().rows(), ["1|2|3"]);
    assert_eq!(folder().with("csv.header", "false").put("1", text).read().rows().len(), 3);
    let error = folder().with("csv.header", "true").put("1", "x,y,z\n").read_error();
    assert!(error.contains("line 1 should be a header, but does not name a, b, c"), "{error}");
}

#[test]
fn a_followed_file_waits_for_the_header_under_its_title() {
    let folder = orders().followed();
    let mut reader = folder.put("a", "Report\n").reader(None);
    assert_eq!(drain(&mut *reader).chunks, 0);
    folder.append("a", "name;order_id\nada;1\n");
    assert_eq!(drain(&mut *reader).rows(), ["1|ada"]);
}
