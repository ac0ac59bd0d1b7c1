use std::fs;
use std::sync::Arc;

use leat_connectors::Column;
use leat_core::arrow::array::{Int64Array, StringViewArray};
use leat_core::arrow::datatypes::{DataType, TimeUnit};
use leat_core::{Batch, Next};
use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rand::prelude::*;

use crate::harness::*;

/// A file with `json` rows of the `stored` columns, in a table that declares others.
fn declared_as(stored: &[(&str, DataType)], json: &str, declared: &[(&str, DataType)]) -> Folder {
    let mut folder = Folder::new("parquet", stored);
    folder.write(&folder.rows(json));
    folder.table.schema = schema(declared).into();
    folder
}

fn only_file(folder: &Folder) -> (String, Vec<u8>) {
    let name = folder.files().remove(0);
    let bytes = fs::read(folder.path.join(&name)).unwrap();
    (name, bytes)
}

#[test]
fn every_type_reads_back() {
    for (fields, rows, codec) in [(scalars(), SCALAR_ROWS, "zstd"), (nested(), NESTED_ROWS, "gzip")] {
        let folder = Folder::new("parquet", &fields).with("parquet.compression", codec);
        let rows = folder.rows(rows);
        assert_eq!(folder.write(&rows).read().batches[0].rows, rows[0].rows);
    }
}

#[test]
fn columns_match_by_name_and_convert_without_loss() {
    let micros = DataType::Timestamp(TimeUnit::Microsecond, None);
    let stored =
        [("ID", BIGINT), ("unused", STRING), ("price", DataType::Float64), ("t", micros), ("a", array(BIGINT))];
    let json = r#"{"ID":1,"price":1.5,"t":"1969-12-31 23:59:59.9999","a":[1]}
{"ID":3000000000}
{"ID":3,"price":0.125}
{"ID":4,"a":[2,300]}
{"ID":5,"a":[]}"#;
    let declared = [
        ("price", DataType::Decimal128(5, 2)),
        ("id", INT),
        ("t", TIMESTAMP),
        ("a", array(DataType::Int8)),
        ("new", INT),
    ];
    let read = declared_as(&stored, json, &declared).read();
    assert_eq!(read.rows(), ["1.50|1|1969-12-31T23:59:59.999|[1]|NULL", "NULL|5|NULL|[]|NULL"]);
    assert_eq!(
        read.reasons(),
        [
            "2 field id: '3000000000' is out of range for INT",
            "3 field price: '0.125' has more decimal places than DECIMAL(5, 2) keeps",
            "4 field a: '300' is out of range for TINYINT",
        ]
    );
    assert_eq!(read.rejects[2].record, "(ID=4, price=NULL, t=NULL, a=[2, 300])");
}

#[test]
fn a_file_of_another_shape_is_an_error() {
    let error = |declared| declared_as(&[("a", INT)], "{}", &[declared]).read_error();
    assert!(error(("b", INT)).ends_with("it has none of the table's columns, but a"));
    assert!(error(("a", array(INT))).ends_with("field a: the data has INT, and the table declares ARRAY"));
    assert!(error(("a", DataType::BinaryView)).ends_with("field a: the data has INT, and the table declares BYTES"));
    assert!(Folder::new("parquet", &[("a", INT)]).put("a", "1,2\n").read_error().ends_with("it is not a Parquet file"));
}

#[test]
fn old_style_timestamps_reach_the_year_9999() {
    let message = parse_message_type("message rows { required int96 t; }").unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), message.into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let julian_day = 5_373_484;
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![0, 0, julian_day])], None, None).unwrap();
    column.close().and_then(|()| group.close()).unwrap();
    let folder = Folder::new("parquet", &[("t", TIMESTAMP)]);
    assert_eq!(folder.put("a", writer.into_inner().unwrap()).read().rows(), ["9999-12-31T00:00:00"]);
}

#[test]
fn a_large_file_keeps_its_order_and_resumes_after_any_chunk() {
    let folder = Folder::new("parquet", &[("n", BIGINT), ("s", STRING)]).with("parquet.compression", "uncompressed");
    let text = Arc::new(StringViewArray::from_iter_values(vec!["x".repeat(100); 10_000]));
    let batches = (0..20).map(|part| {
        let numbers = Arc::new(Int64Array::from_iter_values(part * 10_000..(part + 1) * 10_000));
        Batch::new(folder.table.schema.clone(), vec![numbers, text.clone()], 10_000).unwrap()
    });
    folder.write(&batches.collect::<Vec<_>>());

    let source = folder.table.reading(&[Column::Physical(0)]).unwrap().source;
    let split = source.discover().unwrap().remove(0);
    let (mut read, mut reader) = (Read::default(), source.open(&split, None).unwrap());
    while reader.progress() < split.size {
        read.take(&mut *reader, 1).unwrap();
        reader = source.open(&split, Some(&reader.position())).unwrap();
    }
    assert!(matches!(reader.next(), Ok(Next::Ended)));
    assert!(read.chunks == 3 && read.rows() == (0..200_000).map(|n| n.to_string()).collect::<Vec<_>>());
    let no_columns = read_all(&*folder.table.reading(&[]).unwrap().source).unwrap();
    assert_eq!(no_columns.batches.iter().map(Batch::len).sum::<usize>(), 200_000);
}

#[test]
fn an_incomplete_file_is_waited_for_only_when_followed() {
    let folder = declared_as(&[("n", INT)], "{\"n\":1}", &[("n", INT)]);
    let (name, bytes) = only_file(&folder);
    assert!(folder.put(&name, &bytes[..30]).read_error().contains("it is cut off"));
    let folder = folder.followed();
    let mut reader = folder.reader(None);
    assert!(matches!(reader.next(), Ok(Next::Quiet)));
    folder.append(&name, &bytes[30..]);
    assert_eq!(drain(&mut *reader).rows(), ["1"]);
    assert!(matches!(reader.next(), Ok(Next::Quiet)));
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_panic() {
    let fields = [scalars(), nested()].concat();
    let folder = Folder::new("parquet", &fields).with("parquet.compression", "uncompressed");
    let (name, bytes) = only_file(folder.write(&folder.rows(&[SCALAR_ROWS, NESTED_ROWS].concat())));
    let mut random = StdRng::seed_from_u64(3);
    let errors = (0..500).filter(|_| {
        let mut damaged = bytes.clone();
        damaged[random.random_range(0..bytes.len())] = random.random();
        read_all(&*folder.put(&name, damaged).source()).is_err()
    });
    assert!(errors.count() > 50);
}
