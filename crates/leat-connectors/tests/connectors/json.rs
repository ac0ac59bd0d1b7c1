use leat_connectors::Column;
use leat_core::arrow::datatypes::{DataType, Field, Schema};

use crate::harness::*;

#[test]
fn every_type_is_written_as_it_was_read() {
    for (fields, rows) in [(scalars(), SCALAR_ROWS), (nested(), NESTED_ROWS)] {
        let folder = Folder::new("json", &fields);
        assert_eq!(folder.write(&folder.rows(rows)).text(), rows);
    }
}

#[test]
fn bad_lines_leave_their_neighbours_alone() {
    let folder = Folder::new("json", &[("id", INT), ("name", STRING)]);
    let lines: &[&[u8]] = &[
        br#"{"id":1,"name":"a"}"#,
        br#"{"name":"cut off in the middle","id":2"#,
        br#"{"id":3}"#,
        r#"{"name":"é","id":007}"#.as_bytes(),
        br#"{"id":5,"name":"e"}"#,
        b"{\"id\":6,\"name\":\"\xff\xfe\"}",
        br#"{"id":7,"name":"g"}"#,
    ];
    let read = folder.put("a.json", lines.join(&b'\n')).read();
    assert_eq!(read.rows(), ["1|a", "3|NULL", "5|e", "7|g"]);
    assert_eq!(
        read.reasons(),
        [
            "2:39 expected ',' or '}', but the line ends",
            "4:18 field id: the number '007' has a leading zero, which JSON does not allow",
            "6:17 the byte 0xFF is not UTF-8; if the file has another encoding, set 'json.encoding'",
        ]
    );
    assert_eq!(read.rejects[2].record, r#"{"id":6,"name":"\xFF\xFE"}"#);
    assert!(read.rejects[0].to_string().contains("a.json, line 2, column 39: "));
}

#[test]
fn a_bad_value_is_named_by_its_path() {
    let folder = Folder::new("json", &nested());
    let bad = r#"{"r":{"x":1,"tags":["half"]},"a":[{"x":1},{"x":1.5}]}
{"m":{"k":{"x":2147483648}}}
{"n":{"x":[]}}
{"n":{"1":[],"1":[]}}
{"a":{}}
{"r":[]}
[{"r":null}]
"#;
    let read = folder.put("a", format!("{bad}{NESTED_ROWS}")).read();
    assert_eq!(read.rows(), shown(&folder.rows(NESTED_ROWS)));
    assert_eq!(
        read.reasons(),
        [
            "1:48 field a[2].x: '1.5' has a fraction, which INT would lose",
            "2:16 field m['k'].x: '2147483648' is out of range for INT",
            "3:11 field n['x']: 'x' is not a number",
            "4:6 field n: the map has the key '1' twice",
            "5:6 field a: '{}' is not a value of type ARRAY",
            "6:6 field r: '[]' is not a value of type ROW",
            "7:1 expected one JSON object on each line, found '['",
        ]
    );
}

#[test]
fn values_are_coerced_only_without_loss() {
    for (kind, json, expected) in [
        (INT, r#""42""#, Some("42")),
        (INT, "1.0", Some("1")),
        (INT, "1e3", Some("1000")),
        (INT, "true", None),
        (INT, r#""""#, None),
        (BIGINT, "-9223372036854775808", Some("-9223372036854775808")),
        (BIGINT, "9223372036854775808", None),
        (DataType::Float32, "1e39", None),
        (DataType::Decimal128(4, 2), r#""1.5""#, Some("1.50")),
        (DataType::Decimal128(4, 2), "1.505", None),
        (DataType::Decimal128(4, 2), "100", None),
        (DataType::Boolean, r#""TRUE""#, Some("true")),
        (DataType::Boolean, r#""maybe""#, None),
        (DataType::BinaryView, "1234", None),
        (STRING, "1.50", Some("1.50")),
        (STRING, r#"{"a b": [1, null]}"#, Some(r#"{"a b":[1,null]}"#)),
        (STRING, r#""\ud83d\ude00""#, Some("😀")),
        (STRING, r#""\ud83d""#, None),
        (TIMESTAMP, r#""2026-03-01T23:00:00+01:00""#, Some("2026-03-01T22:00:00")),
        (TIMESTAMP, "1772406000", None),
    ] {
        let read =
            Folder::new("json", &[("v", kind)]).put("a", format!(r#"{{"v":{json},"padding":"0123456789"}}"#)).read();
        assert_eq!(read.rows(), Vec::from_iter(expected), "{json}");
        assert_eq!(read.rejects.len(), usize::from(expected.is_none()), "{json}");
    }
}

#[test]
fn layout_makes_no_difference() {
    let text = "\u{feff}{\"a\":1,\"b\":2}\r\n\r\n \t\n { \"b\" : 4 , \"\\u0061\" : 3 } \n{\"a\":0,\"b\":6,\"a\":5}\n{}";
    let read = Folder::new("json", &[("a", INT), ("b", INT)]).put("a", text).read();
    assert_eq!((read.rows().join(" "), read.rejects), ("1|2 3|4 5|6 NULL|NULL".to_owned(), vec![]));
}

#[test]
fn unread_columns_are_checked_as_json_and_not_as_their_type() {
    let folder = Folder::new("json", &[("a", INT), ("b", INT)]);
    let deep = "[".repeat(100_000);
    folder.put("a", format!("{{\"a\":\"x\",\"b\":1}}\n{{\"a\":tru,\"b\":2}}\n{{\"a\":{deep}\n"));
    for (columns, rows) in [(vec![Column::Physical(1); 2], "1|1"), (vec![], "")] {
        let read = read_all(&*folder.table.reading(&columns).unwrap().source).unwrap();
        assert_eq!(read.rows(), [rows]);
        assert_eq!(read.reasons(), ["2:6 expected a value, found 't'", "3:134 it nests over 128 deep"]);
    }
}

#[test]
fn objects_may_have_any_number_of_keys() {
    let lines: String = (0..10_000).map(|n| format!("{{\"key{n}\":0,{}\"n\":{n}}}\n", " ".repeat(n % 50))).collect();
    let rows = Folder::new("json", &[("n", INT)]).put("a", lines).read().rows();
    assert_eq!(rows, (0..10_000).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn missing_values_can_be_refused() {
    let text = "{\"a\":null}\n{}\n";
    let strict = Folder::new("json", &[("a", INT)]).with("json.fail-on-missing-field", "true");
    assert_eq!(
        strict.put("a", text).read().reasons(),
        ["2:1 field a: it is missing, and 'json.fail-on-missing-field' is set"]
    );

    let mut required = Folder::new("json", &[]);
    required.table.schema = Schema::new(vec![Field::new("a", INT, false)]).into();
    let reasons =
        ["1:6", "2:1"].map(|place| format!("{place} field a: there is no value, but it is declared NOT NULL"));
    assert_eq!(required.put("a", text).read().reasons(), reasons);
}

#[test]
fn output_options_are_honoured() {
    let folder = Folder::new("json", &[("a", INT), ("t", TIMESTAMP)])
        .with("json.timestamp-format.standard", "ISO-8601")
        .with("json.encode.ignore-null-fields", "true");
    let rows = folder.rows(r#"{"t":"2026-03-01 23:00:00.120"}"#);
    assert_eq!(folder.write(&rows).text(), "{\"t\":\"2026-03-01T23:00:00.12\"}\n");
}

#[test]
fn a_large_array_resumes_after_any_chunk_and_keeps_its_lines() {
    let item = |n: usize| {
        format!(
            "  {{\n    \"n\": {},\n    \"s\": \"}},]\\\"{:300}\"\n  }}",
            if n == 9000 { "x".into() } else { n.to_string() },
            ""
        )
    };
    let folder = Folder::new("json", &[("n", INT)]);
    folder.put("a", format!("[\n{}\n]\n", (0..10_000).map(item).collect::<Vec<_>>().join(",\n")));
    let (mut read, mut reader) = (Read::default(), folder.reader(None));
    for _ in 0..6 {
        read.take(&mut *reader, 1).unwrap();
        reader = folder.reader(Some(&reader.position()));
    }
    assert!(
        read.chunks > 2 && read.rows() == (0..10_000).filter(|&n| n != 9000).map(|n| n.to_string()).collect::<Vec<_>>()
    );
    assert_eq!(read.reasons(), ["36002 field n: expected a value, found 'x'"]);
}

#[test]
fn an_array_that_is_cut_off_is_an_error_unless_it_is_followed() {
    for text in [r#"[{"n":1},{"n":2}"#, r#"[{"n":1},{"n":2},"#, r#"[{"n":1},{"n":2},{"n"#] {
        assert!(Folder::new("json", &[("n", INT)]).put("a", text).read_error().contains("its array is never closed"));
        assert_eq!(Folder::new("json", &[("n", INT)]).followed().put("a", text).read().rows(), ["1", "2"]);
    }
    let read = Folder::new("json", &[("n", INT)]).put("a", r#"[{"n":1},7,null,{"n":2}]"#).read();
    assert_eq!((read.rows().len(), read.rejects.len()), (2, 2));
}

#[test]
fn a_wide_table_of_short_records_is_decoded_in_small_blocks() {
    let names: Vec<_> = (0..1000).map(|n| format!("k{n}")).collect();
    let fields: Vec<_> = names.iter().map(|name| (name.as_str(), DataType::Boolean)).collect();
    let array = format!("[{}{{}}]", "{},".repeat(4999));
    for (name, bytes) in [("a", "{}\n".repeat(5000).into_bytes()), ("a.gz", crate::streams::gzip(array))] {
        let lens: Vec<_> =
            Folder::new("json", &fields).put(name, bytes).read().batches.iter().map(|batch| batch.len()).collect();
        assert_eq!(lens, [4195, 805]);
    }
}
