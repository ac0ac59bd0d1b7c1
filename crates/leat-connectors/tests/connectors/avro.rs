use std::fs;

use leat_core::arrow::datatypes::DataType;
use leat_testbed::fastavro;

use crate::harness::*;

const CODECS: [&str; 4] = ["null", "deflate", "snappy", "zstandard"];
const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}, {"name": "s", "type": "string"}]}"#;

fn orders() -> Folder {
    Folder::new("avro", &[("s", STRING), ("id", INT)])
}

fn numbered(codec: &str, count: usize) -> (Vec<u8>, Vec<String>) {
    let file = fastavro::write_file(ORDER, codec, &format!("[{{'id': n, 's': str(n)}} for n in range({count})]"));
    (file, (0..count).map(|n| format!("{n}|{n}")).collect())
}

fn only_file(folder: &Folder) -> Vec<u8> {
    fs::read(folder.path.join(&folder.files()[0])).unwrap()
}

#[test]
fn every_type_reads_back_here_and_in_fastavro() {
    for codec in CODECS {
        let folder = Folder::new("avro", &scalars()).with("avro.codec", codec);
        let rows = folder.rows(SCALAR_ROWS);
        assert_eq!(folder.write(&rows).read().batches[0].rows, rows[0].rows);
        let expected = concat!(
            "{'b': True, 'i8': -128, 'i16': 32767, 'i32': -2147483648, 'i64': 9223372036854775807, ",
            "'f': 0.10000000149011612, 'd': 1e-300, 'dec': Decimal('-123456789012345678901234567890123456.05'), ",
            r#"'s': 'a "long", \xe9\n\\ \x01 text', 'bin': b'\x00\xff', 'date': datetime.date(1969, 12, 31), "#,
            "'time': datetime.time(23, 59, 59, 250000), 'ts': 1772406000000000001, ",
            "'ltz': datetime.datetime(2026, 7, 1, 10, 0, tzinfo=datetime.timezone.utc)}"
        );
        assert_eq!(fastavro::read_file(&only_file(&folder))[0], expected);
    }
    let folder = Folder::new("avro", &nested()[..3]);
    let rows = folder.rows(NESTED_ROWS);
    assert_eq!(folder.write(&[rows[0].slice(2, 1), rows[0].slice(0, 2)]).read().rows()[1..], shown(&rows)[..2]);
    assert_eq!(
        fastavro::read_file(&only_file(&folder))[..2],
        [
            "{'r': {'x': None, 'tags': None}, 'a': [], 'm': {}}",
            "{'r': {'x': 1, 'tags': ['a', None, 'a string of some length']}, 'a': [{'x': 2, 'tags': []}, None], \
             'm': {'k': {'x': 3, 'tags': None}, 'l': None}}"
        ]
    );
}

#[test]
fn a_file_is_read_in_chunks_and_resumed_between_them() {
    let (file, rows) = numbered("snappy", 70_000);
    let folder = orders();
    let (mut reader, mut read) = (folder.put("a.avro", file).reader(None), Read::default());
    read.take(&mut *reader, 1).unwrap();
    assert!(read.rows().len() < rows.len());
    read.take(&mut *folder.reader(Some(&reader.position())), usize::MAX).unwrap();
    assert_eq!(read.rows(), rows);

    let copy = orders();
    assert_eq!(fastavro::read_file(&only_file(copy.write(&read.batches))).len(), rows.len());
}

#[test]
fn a_block_larger_than_a_chunk_is_read_and_written() {
    let folder = orders().with("avro.codec", "null");
    let rows = folder.rows(&format!("{{\"id\":1}}\n{{\"s\":\"{}\"}}\n{{\"id\":3}}", "x".repeat(1 << 20)));
    assert_eq!(folder.write(&rows).read().rows(), shown(&rows));
}

#[test]
fn a_followed_file_gives_each_block_once_it_is_whole() {
    let (file, rows) = numbered("deflate", 500);
    let folder = orders().followed();
    let (mut reader, mut read) = (folder.put("a.avro", "").reader(None), Vec::new());
    for piece in file.chunks(7) {
        folder.append("a.avro", piece);
        read.extend(drain(&mut *reader).rows());
    }
    assert_eq!(read, rows);
}

#[test]
fn old_files_get_the_defaults_of_a_given_schema() {
    let newer =
        ORDER.replace(r#"{"name": "s""#, r#"{"name": "region", "type": "string", "default": "north"}, {"name": "s""#);
    let folder = Folder::new("avro", &[("id", INT), ("region", STRING)]);
    folder.put("1.avro", numbered("zstandard", 1).0).put("2.avro", numbered("null", 0).0);
    folder.put("3.avro", fastavro::write_file(&newer, "null", "[{'id': 1, 'region': 'south', 's': ''}]"));
    assert_eq!(folder.read().rows(), ["0|NULL", "1|south"]);
    assert_eq!(folder.with("avro.schema", &newer).read().rows(), ["0|north", "1|south"]);
}

#[test]
fn a_bad_value_is_a_reject_and_damage_stops_the_job() {
    let rows = "[{'id': n if n != 700 else 2**40, 's': 'a'} for n in range(1000)]";
    let file = fastavro::write_file(ORDER, "snappy", rows);
    let read = orders().put("a.avro", &file).read();
    assert_eq!(read.rows().len(), 999);
    assert_eq!(read.reasons(), ["701 field id: '1099511627776' is out of range for INT"]);

    let error = |bytes: &[u8]| orders().put("a.avro", bytes).read_error();
    let flipped = |from_end: usize| {
        let mut file = file.clone();
        *file.iter_mut().nth_back(from_end).unwrap() ^= 1;
        file
    };
    assert!(error(&file[..file.len() - 1]).contains("a.avro: it is cut off in the block at byte"));
    assert!(error(&file[..30]).ends_with("a.avro: it is cut off in its header"));
    assert!(error(&flipped(0)).ends_with("is damaged: it does not end in the file's marker"));
    assert!(error(&flipped(16)).ends_with("its checksum is wrong"));
    assert!(error(b"{\"id\": 1}\n").ends_with("a.avro: it is not an Avro file"));
    let unrelated = Folder::new("avro", &[("x", INT), ("y", INT)]);
    assert!(unrelated.put("a.avro", &file).read_error().ends_with("it has none of the table's columns, but id, s"));
}

#[test]
fn what_avro_cannot_hold_is_refused() {
    let refusal = |folder: Folder| folder.table.writing(false).err().unwrap().to_string();
    assert!(refusal(Folder::new("avro", &nested())).ends_with("field n: the keys of a map in Avro are strings"));
    assert!(refusal(Folder::new("avro", &[("EXPR$0", INT)])).contains("field EXPR$0: a name in Avro has only"));
    let confluent = Folder::new("avro-confluent", &[("a", INT)]).with("avro-confluent.url", "http://127.0.0.1");
    assert!(refusal(confluent).contains("is only for topics"));

    let folder = Folder::new("avro", &[("t", DataType::Time64(leat_core::arrow::datatypes::TimeUnit::Microsecond))]);
    let rows = folder.rows("{\"t\":\"10:00:00\"}\n{\"t\":\"10:00:00.0001\"}").remove(0);
    let error = folder.writer(&context("a1"), false).encode(rows).err().unwrap().to_string();
    assert!(error.contains("line 2: field t: time-millis would lose a part of it"), "{error}");
}
