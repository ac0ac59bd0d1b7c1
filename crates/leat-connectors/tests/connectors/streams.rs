//! Compressed files, and files in other encodings.

use std::io::Write;

use leat_core::Next;

use crate::harness::*;

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn numbers() -> Folder {
    Folder::new("csv", &[("n", INT)])
}

fn lines(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|n| format!("\"é\n{:300}\",{n}\n", "")).collect()
}

fn expected(numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers.map(|n| n.to_string()).collect()
}

#[test]
fn reading_resumes_exactly_after_any_chunk() {
    let text = "padding,n\n".to_owned() + &lines(0..8000);
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, encoding, bytes) in [
        ("a.gz", "utf-8", gzip(&text)),
        ("a.zst", "utf-8", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("a", "utf-16le", utf16),
    ] {
        let folder = numbers().with("csv.encoding", encoding);
        let (mut read, mut reader) = (Read::default(), folder.put(name, &bytes).reader(None));
        while read.rows().len() < 8000 {
            assert!(reader.progress() < bytes.len() as u64, "{name}");
            read.take(&mut *reader, 1).unwrap();
            reader = folder.reader(Some(&reader.position()));
        }
        assert!(read.chunks > 2 && read.rows() == expected(0..8000), "{name}");
        assert!(reader.progress() == bytes.len() as u64 && matches!(reader.next(), Ok(Next::Ended)));
    }
}

#[test]
fn a_bad_line_can_be_mended_and_packed_again_but_an_earlier_one_cannot() {
    let (folder, text) = (numbers(), |middle: &str| gzip(format!("padding,n\n{}{middle}", lines(0..5000))));
    let (mut read, mut reader) = (Read::default(), folder.put("a.gz", text(",x\n")).reader(None));
    read.take(&mut *reader, 1).unwrap();
    let position = reader.position();
    assert_eq!(drain(&mut *folder.reader(Some(&position))).reasons(), ["10002:2 field n: 'x' is not a number"]);

    read.take(&mut *folder.put("a.gz", text(",5000\n")).reader(Some(&position)), usize::MAX).unwrap();
    assert_eq!(read.rows(), expected(0..5001));
    for changed in [lines(0..10), lines(0..1000) + &lines(1001..5000)] {
        let error =
            folder.put("a.gz", gzip(format!("padding,n\n{changed}"))).reader(Some(&position)).next().err().unwrap();
        assert!(error.to_string().contains("a.gz: it does not start with the "), "{error}");
    }
}

#[test]
fn a_followed_file_is_read_as_it_grows_byte_by_byte() {
    let utf16: Vec<u8> = "\u{feff}n\n1\n22\n333\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let frames = ["n\n1\n22\n", "333"].map(|text| zstd::encode_all(text.as_bytes(), 1).unwrap()).concat();
    for (name, encoding, bytes) in [
        ("a.gz", "utf-8", [gzip("n\n1\n22\n"), gzip("333")].concat()),
        ("a.zst", "utf-8", frames),
        ("a", "utf-16be", utf16),
    ] {
        let folder = numbers().followed().with("csv.encoding", encoding);
        let (mut read, mut reader) = (Read::default(), folder.put(name, "").reader(None));
        for (index, byte) in bytes.iter().enumerate() {
            folder.append(name, [*byte]);
            read.take(&mut *reader, usize::MAX).unwrap();
            if index % 3 == 0 {
                reader = folder.reader(Some(&reader.position()));
            }
        }
        assert_eq!(read.rows(), ["1", "22", "333"], "{name}");
        assert_eq!(reader.progress(), bytes.len() as u64, "{name}");
    }
}

#[test]
fn damaged_compression_is_an_error() {
    let (whole, frame) = (gzip("1\n2\n"), zstd::encode_all(&b"1\n2\n"[..], 1).unwrap());
    let mut wrong_checksum = whole.clone();
    wrong_checksum[whole.len() - 6] ^= 1;
    for (name, bytes, cause) in [
        ("a.gz", &whole[..whole.len() - 9], "it is cut off"),
        ("a.gz", &whole[..whole.len() - 1], "it is cut off"),
        ("a.zst", &frame[..frame.len() - 1], "it is cut off"),
        ("a.gz", &wrong_checksum, "it cannot be unpacked"),
        ("a.gz", b"1\n2\n3\n4\n5\n6\n", "it cannot be unpacked"),
        ("a.csv", &whole, "give it a name that ends in .gz"),
        ("a.csv", &frame, "give it a name that ends in .zst"),
    ] {
        let error = numbers().put(name, bytes).read_error();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn bytes_that_are_not_in_the_encoding_make_a_bad_row() {
    let folder = Folder::new("csv", &[("s", STRING)]).with("csv.encoding", "shift_jis");
    let read = folder.put("a", b"\x93\xfa\nx\x93\n\x96\x7b\n").read();
    assert_eq!(read.rows(), ["日", "本"]);
    assert_eq!(read.reasons(), ["2:2 it has bytes that are not Shift_JIS"]);
}

#[test]
fn a_position_of_the_first_release_resumes() {
    // After the first line of the file.
    let position =
        [&[1, 2, 0, 0][..], &postcard::to_stdvec(&xxhash_rust::xxh3::xxh3_64(b"1\n1\n")).unwrap(), &[0]].concat();
    for name in ["a.csv", "only-named.gz"] {
        assert_eq!(drain(&mut *numbers().put(name, "1\n2\n").reader(Some(&position))).rows(), ["2"]);
    }
}
