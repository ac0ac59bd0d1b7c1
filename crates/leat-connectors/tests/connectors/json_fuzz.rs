//! Compares the JSON decoder with `serde_json`, on valid and on damaged lines.

use rand::prelude::*;
use serde_json::{Map, Value, json};

use crate::harness::*;

const KEYS: [&str; 7] = ["n", "s", "list", "row", "other", "a rather long key that is not a column", "né"];

fn string(random: &mut StdRng) -> Value {
    let parts = ["a", "0123456789", "\"", "\\", "\n", "\u{1}", "é", "😀", "}", ","];
    (0..random.random_range(0..9)).map(|_| *parts.choose(random).unwrap()).collect::<String>().into()
}

fn integer(random: &mut StdRng) -> Value {
    (random.random::<i64>() >> random.random_range(0..64)).into()
}

fn object(random: &mut StdRng, depth: usize) -> Value {
    let mut members = Map::new();
    for _ in 0..random.random_range(0..6) {
        let key = *KEYS.choose(random).unwrap();
        let value = match (key, random.random_range(0..6)) {
            (_, 0) => Value::Null,
            ("n", _) => integer(random),
            ("s", _) => string(random),
            ("list", len) => (1..len).map(|_| integer(random)).collect(),
            ("row", _) | (_, 1) if depth < 3 => object(random, depth + 1),
            ("row", _) => Value::Null,
            (_, 2) => json!([true, false, [], random.random::<f64>() * 1e-9]),
            (_, 3) => integer(random),
            _ => string(random),
        };
        members.insert(key.to_owned(), value);
    }
    members.into()
}

fn line(random: &mut StdRng) -> Vec<u8> {
    let value = object(random, 0);
    let text = if random.random_bool(0.2) { format!("{value:#}").replace('\n', "\t") } else { value.to_string() };
    let mut line =
        if random.random_bool(0.2) { text.replace('é', "\\u00e9").replace('😀', "\\ud83d\\uDE00") } else { text }
            .into_bytes();
    if random.random_bool(0.5) {
        let (at, byte) = (random.random_range(0..line.len()), *b"\"\\{}[],:0-.+u \x00\xc3".choose(random).unwrap());
        match random.random_range(0..4) {
            0 => line[at] = byte,
            1 => line.insert(at, byte),
            2 => _ = line.remove(at),
            _ => line.truncate(at + 1),
        }
    }
    line
}

/// What the table makes of a line; `None` if damage has changed the type of a value.
fn expected(line: &Value) -> Option<Value> {
    let typed = |value: &Value, fits: fn(&Value) -> bool| (value.is_null() || fits(value)).then(|| value.clone());
    let scalars = |object: &Value| Some((typed(&object["n"], Value::is_i64)?, typed(&object["s"], Value::is_string)?));
    let (n, s) = scalars(line)?;
    let list = typed(&line["list"], |list| list.as_array().is_some_and(|items| items.iter().all(Value::is_i64)))?;
    let row = match typed(&line["row"], Value::is_object)? {
        Value::Null => Value::Null,
        row => scalars(&row).map(|(n, s)| json!({"n": n, "s": s}))?,
    };
    Some(json!({"n": n, "s": s, "list": list, "row": row}))
}

#[test]
fn the_decoder_agrees_with_serde_json() {
    let mut random = StdRng::seed_from_u64(7);
    let (mut text, mut rows, mut bad_lines) = (Vec::new(), Vec::new(), Vec::new());
    while rows.len() < 20_000 {
        let line = line(&mut random);
        match serde_json::from_slice::<Value>(&line) {
            Ok(value) if value.is_object() => match expected(&value) {
                Some(row) => rows.push(row),
                None => continue,
            },
            // JSON puts no bound on numbers, and `serde_json` does.
            Err(error) if error.to_string().contains("out of range") => continue,
            _ => bad_lines.push((rows.len() + bad_lines.len() + 1) as u64),
        }
        text.extend(line);
        text.push(b'\n');
    }
    let fields = [("n", BIGINT), ("s", STRING), ("list", array(BIGINT)), ("row", row(&[("n", BIGINT), ("s", STRING)]))];
    let read = Folder::new("json", &fields).put("a", text).read();
    let rejected: Vec<u64> = read.rejects.iter().map(|reject| reject.place.as_ref().unwrap().line).collect();
    assert!(bad_lines.len() > 5000 && read.chunks > 1);
    assert_eq!(rejected, bad_lines);

    let written = Folder::new("json", &fields).write(&read.batches).text();
    assert_eq!(written.lines().count(), rows.len());
    for (line, row) in written.lines().zip(rows) {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap(), row);
    }
}
