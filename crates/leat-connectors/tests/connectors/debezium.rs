use crate::harness::*;

fn changes() -> Folder {
    Folder::new("debezium-json", &[("id", INT), ("name", STRING)])
}

#[test]
fn events_become_weights() {
    let events = r#"{"before":null,"after":{"id":1,"name":"a"},"op":"r","source":{"lsn":1}}
{"op":"c","after":{"id":2,"name":"b"}}
{"before":null,"after":{"id":1,"name":"lost"},"op":"u"}
{"before":{"id":"x"},"op":"d"}
{"op":"t"}
{"before":{"id":1,"name":"a"},"after":{"id":1,"name":"c"},"op":"u"}
{"before":{"id":2,"name":"b"},"after":null,"op":"d"}
"#;
    let folder = changes();
    let read = folder.put("a", events).read();
    assert!(folder.source().is_changelog());
    assert_eq!(read.rows(), ["1|a", "2|b", "-1× 1|a", "1|c", "-1× 2|b"]);
    let reasons = read.reasons();
    assert!(reasons[0].starts_with("3 field before: ") && reasons[0].contains("REPLICA IDENTITY"));
    assert_eq!(reasons[1..], ["4:17 field before.id: 'x' is not a number", "5 field op: 't' is not c, r, u or d"]);
}

#[test]
fn a_schema_around_events_must_be_declared() {
    let event = r#"{"schema":{"type":"struct"},"payload":{"after":{"id":1},"op":"c"}}"#;
    assert_eq!(changes().with("debezium-json.schema-include", "true").put("a", event).read().rows(), ["1|NULL"]);
    assert!(changes().put("a", event).read().reasons()[0].contains("set 'debezium-json.schema-include'"));
}

#[test]
fn each_unit_of_weight_is_one_event() {
    let folder = changes();
    let batch = folder.rows("{\"id\":1}\n{\"id\":2}\n{\"id\":3,\"name\":\"c\"}").remove(0).weighted(vec![2, 0, -1]);
    let insert = "{\"before\":null,\"after\":{\"id\":1,\"name\":null},\"op\":\"c\"}\n";
    let delete = "{\"before\":{\"id\":3,\"name\":\"c\"},\"after\":null,\"op\":\"d\"}\n";
    assert_eq!(folder.write(&[batch]).text(), [insert, insert, delete].concat());
    assert!(folder.table.writing(false).unwrap().takes_updates);
    assert!(!folder.with("format", "json").table.writing(false).unwrap().takes_updates);
}
