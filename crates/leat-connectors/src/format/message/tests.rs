use std::collections::BTreeMap;

use leat_core::arrow::datatypes::{DataType, Field, Schema};
use leat_core::arrow::util::display::{ArrayFormatter, FormatOptions};

use super::*;
use crate::options::Options;

fn format(options: &[(&str, &str)]) -> Format {
    let options: BTreeMap<_, _> = options.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Format::parse(&mut Options::new(&options)).unwrap()
}

fn fields(types: &[DataType]) -> Fields {
    types.iter().zip(["a", "b"]).map(|(data_type, name)| Field::new(name, data_type.clone(), true)).collect()
}

fn decode(format: &Format, fields: &Fields, messages: &[Option<&[u8]>]) -> Rows {
    format.message_decoder(fields, fields.clone(), None).unwrap().decode(&messages.iter().copied().collect()).unwrap()
}

/// Each row and each fault, after the index of its message.
fn shown(rows: &Rows) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let value = |column, row| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string();
    let good = rows.offsets.iter().enumerate().map(|(row, index)| {
        format!("{index}: {}", rows.columns.iter().map(|column| value(column, row)).collect::<Vec<_>>().join("|"))
    });
    good.chain(rows.faults.iter().map(|fault| format!("{}! {}", fault.record, fault.reason))).collect()
}

fn assert_round_trip(format: &Format, fields: &Fields, messages: &[Option<&[u8]>]) {
    let rows = decode(format, fields, messages);
    let batch = Batch::new(Schema::new(fields.clone()).into(), rows.columns, rows.offsets.len()).unwrap();
    let encoded = format.message_encoder(fields.clone(), "").unwrap().encode(&batch).unwrap();
    assert_eq!(encoded.iter().collect::<Vec<_>>(), messages);
}

#[test]
fn a_json_message_may_span_lines_but_never_runs_into_the_next() {
    let (json, fields) = (format(&[("format", "json")]), fields(&[DataType::Int32]));
    let texts =
        ["{\n \"a\": 1\n}\n", "{\"a\":", "2}", "", "\u{feff}{\"a\":3}", "{\"a\":4}\n{\"a\":5}", "{\"x\":\"\n\"}"];
    let messages: Vec<_> = [None].into_iter().chain(texts.map(|text| Some(text.as_bytes()))).collect();
    let rows = decode(&json, &fields, &messages);
    assert_eq!(shown(&rows)[..2], ["1: 1", "5: 3"]);
    assert_eq!(rows.faults.iter().map(|fault| fault.record).collect::<Vec<_>>(), [2, 3, 4, 6, 7]);
    assert_eq!(rows.faults[0].at, Some(5));
    assert_round_trip(&json, &fields, &[Some(br#"{"a":1}"#), Some(br#"{"a":null}"#)]);
}

#[test]
fn a_csv_message_is_one_record() {
    let (csv, pair) = (format(&[("format", "csv")]), fields(&[DataType::Int32, DataType::Utf8View]));
    let texts = ["1,\"x", "2,y\"", "3,\"l\nm\"", "4,z\r\n", "5,v\n6,w"];
    assert_eq!(
        shown(&decode(&csv, &pair, &texts.map(|text| Some(text.as_bytes())))),
        [
            "1: 2|y\"",
            "2: 3|l\nm",
            "3: 4|z",
            "0! it ends inside a quote or an escape",
            "4! it holds more than one record"
        ]
    );
    assert_round_trip(&csv, &pair, &[Some(b"3,\"l\nm\""), Some(b"4,\"\""), Some(b",")]);
    let one = fields(&[DataType::Int32]);
    assert_eq!(shown(&decode(&csv, &one, &[None, Some(b""), Some(b"7")])), ["1: NULL", "2: 7"]);
}

#[test]
fn a_debezium_update_is_two_rows_of_one_message() {
    let update = br#"{"before":{"a":1},"after":{"a":2},"op":"u"}"#;
    let rows = decode(&format(&[("format", "debezium-json")]), &fields(&[DataType::Int32]), &[None, Some(update)]);
    assert_eq!(shown(&rows), ["1: 1", "1: 2"]);
    assert_eq!(rows.weights, Some(vec![-1, 1]));
}

#[test]
fn raw_values_have_the_bytes_that_java_gives_them() {
    let (big, little) =
        (format(&[("format", "raw")]), format(&[("format", "raw"), ("raw.endianness", "little-endian")]));
    let cases: [(&Format, DataType, &[u8], &str); 6] = [
        (&big, DataType::Int16, &[0xff, 0xfe], "-2"),
        (&little, DataType::Int32, &[1, 2, 0, 0], "513"),
        (&big, DataType::Float32, &[0xbf, 0xc0, 0, 0], "-1.5"),
        (&big, DataType::Boolean, &[1], "true"),
        (&big, DataType::BinaryView, &[0xff, b'\n'], "ff0a"),
        (&big, DataType::Utf8View, b"", ""),
    ];
    for (raw, data_type, bytes, text) in cases {
        let (fields, messages) = (fields(&[data_type]), [None, Some(bytes)]);
        assert_eq!(shown(&decode(raw, &fields, &messages)), ["0: NULL".to_owned(), format!("1: {text}")]);
        assert_round_trip(raw, &fields, &messages);
    }
    let short = decode(&big, &fields(&[DataType::Int64]), &[Some(b"12")]);
    assert_eq!(shown(&short), ["0! a value of type BIGINT has 8 bytes, and this has 2"]);
}

#[test]
fn a_line_of_a_raw_file_is_a_value() {
    let Syntax::Raw(raw) = format(&[("format", "raw")]).syntax else { panic!("it is raw") };
    let fields = fields(&[DataType::Utf8View]);
    let rows = raw.decoder(&fields, fields.clone()).unwrap().decode(&b"a\r\n\n\xff\nb\n".into()).unwrap();
    assert_eq!(shown(&rows), ["0: a", "3: ", "6: b", "4! the byte 0xFF is not UTF-8"]);
    let mut text = String::new();
    let batch = Batch::new(Schema::new(fields.clone()).into(), rows.columns, 3).unwrap();
    raw.encoder(&fields).unwrap().encode(&batch, &mut text).unwrap();
    assert_eq!(text, "a\n\nb\n");
}
