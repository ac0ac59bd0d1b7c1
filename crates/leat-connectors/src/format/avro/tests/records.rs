use super::*;

#[test]
fn fields_match_by_name_and_old_records_get_the_default() {
    let registry = Registry::start();
    let (id, amount) = (r#"{"name": "id", "type": "int"}"#, r#"{"name": "amount", "type": "int"}"#);
    let second = record(&format!(r#"{id}, {{"name": "region", "type": "string", "default": "north"}}, {amount}"#));
    let old =
        produce(&registry, &record(&format!("{id}, {amount}")), "[{'id': 1, 'amount': 10}, {'id': 3, 'amount': 30}]");
    let new = produce(&registry, &second, "[{'id': 2, 'region': 'south', 'amount': 20}]");
    let messages = [old[0].clone(), new[0].clone(), old[1].clone()];
    let table = fields(&[("amount", DataType::Int64), ("region", STRING), ("ID", INT), ("other", INT)]);
    let expected = ["0: 10|north|1|NULL", "1: 20|south|2|NULL", "2: 30|north|3|NULL"];
    let format = confluent(&registry.url(), &[]);
    assert_eq!(decode(&format, &table, &messages).unwrap(), expected);

    let without_topic = format.message_decoder(&table, table.clone(), None).unwrap();
    assert_eq!(shown(&without_topic.decode(&messages.iter().map(Some).collect()).unwrap()), expected);
    let given = confluent(&registry.url(), &[("avro-confluent.schema", &second.replace("north", "west"))]);
    assert_eq!(decode(&given, &table, &old[..1]).unwrap(), ["0: 10|west|1|NULL"]);
    let counting = format.message_decoder(&table, Fields::empty(), None).unwrap();
    assert_eq!(counting.decode(&messages.iter().map(Some).collect()).unwrap().offsets, [0, 1, 2]);
}

#[test]
fn defaults_and_aliases_apply_inside_nested_types() {
    let registry = Registry::start();
    let schema = |item: &str| {
        record(&format!(
            r#"{{"name": "first", "type": ["null", {{"type": "record", "name": "Item", "fields": [{item}]}}]}},
               {{"name": "rest", "type": {{"type": "array", "items": ["Item", "null"]}}}}"#
        ))
    };
    let old = schema(r#"{"name": "skipped", "type": "double"}, {"name": "n", "type": "int"}"#);
    let rows =
        "[{'first': {'skipped': 0, 'n': 1}, 'rest': [None, {'skipped': 0, 'n': 2}]}, {'first': None, 'rest': []}]";
    let messages = produce(&registry, &old, rows);
    let new = r#"{"name": "count", "type": "long", "aliases": ["n"]}, {"name": "unit", "type": ["string", "null"], "default": "kg"}"#;
    registry.add("orders-value", &schema(new));
    let item = DataType::Struct(fields(&[("unit", STRING), ("count", INT)]));
    let table = fields(&[("first", item.clone()), ("rest", DataType::new_list(item, true))]);
    assert_eq!(
        decode(&confluent(&registry.url(), &[]), &table, &messages).unwrap(),
        ["0: {unit: kg, count: 1}|[NULL, {unit: kg, count: 2}]", "1: NULL|[]"]
    );
}

#[test]
fn logical_types_are_exact_and_a_tombstone_is_no_error() {
    let registry = Registry::start();
    let schema = record(
        r#"{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
           {"name": "fine", "type": {"type": "long", "logicalType": "timestamp-millis"}},
           {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}},
           {"name": "note", "type": ["string", "null"]}"#,
    );
    let rows = "[{'at': 1772406005250, 'fine': -1, 'price': Decimal('-123456789012345678.05'), 'note': None},
                 {'at': 0, 'fine': 1, 'price': Decimal('0.10'), 'note': 'é'}]";
    let messages = produce(&registry, &schema, rows);
    let micros = DataType::Timestamp(TimeUnit::Microsecond, None);
    let table =
        fields(&[("at", TIMESTAMP), ("fine", micros), ("price", DataType::Decimal128(22, 4)), ("note", STRING)]);
    let decoder = confluent(&registry.url(), &[]).message_decoder(&table, table.clone(), None).unwrap();
    assert_eq!(
        shown(&decoder.decode(&[Some(&messages[0]), None, Some(&messages[1])].into_iter().collect()).unwrap()),
        [
            "0: 2026-03-01T23:00:05.250|1969-12-31T23:59:59.999|-123456789012345678.0500|NULL",
            "2: 1970-01-01T00:00:00|1970-01-01T00:00:00.001|0.1000|é"
        ]
    );
}

#[test]
fn types_that_sql_lacks_are_read_as_the_declared_one() {
    let schema = record(
        r#"{"name": "e", "type": ["null", {"type": "enum", "name": "Size", "symbols": ["S", "L"]}]},
           {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
           {"name": "f", "type": {"type": "fixed", "name": "Two", "size": 2}},
           {"name": "d", "type": {"type": "fixed", "name": "D", "size": 20, "logicalType": "decimal", "precision": 45, "scale": 1}},
           {"name": "u", "type": ["null", "int", "string"]}"#,
    );
    let rows = "[{'e': e, 'id': UUID(int=1), 'f': b'ab', 'd': Decimal('-1.5'), 'u': u} for e, u in [('L', 7), (None, '8'), ('S', None), ('S', 'x')]]";
    let table =
        [("e", STRING), ("id", STRING), ("f", DataType::BinaryView), ("d", DataType::Decimal128(3, 2)), ("u", INT)];
    let format = parse(&[("format", "avro"), ("avro.schema", &schema)]).unwrap();
    let same = "00000000-0000-0000-0000-000000000001|6162|-1.50";
    assert_eq!(
        decode(&format, &fields(&table), &fastavro::write_records(&schema, rows)).unwrap(),
        [
            format!("0: L|{same}|7"),
            format!("1: NULL|{same}|8"),
            format!("2: S|{same}|NULL"),
            "3! field u: 'x' is not a number".into()
        ]
    );
}

#[test]
fn a_bad_message_is_a_fault_and_leaves_its_neighbours_whole() {
    let registry = Registry::start();
    let schema = record(r#"{"name": "n", "type": "long"}, {"name": "s", "type": "string"}"#);
    let good = produce(&registry, &schema, "[{'n': 1, 's': 'a'}, {'n': 2**40, 's': 'b'}, {'n': 3, 's': 'c'}]");
    let foreign = produce(&registry, &record(r#"{"name": "x", "type": "int"}"#), "[{'x': 1}]");
    let protobuf = registry.add_entry("other", serde_json::json!({"schema": "message A {}", "schemaType": "PROTOBUF"}));
    let messages = [
        good[0].clone(),
        good[0][..7].to_vec(),
        [&good[0][..], b"!"].concat(),
        [&good[0][..7], b"\xff"].concat(),
        good[1].clone(),
        br#"{"n": 1}"#.to_vec(),
        vec![0, 0, 0, 0, 99, 2],
        foreign[0].clone(),
        protobuf,
        good[2].clone(),
    ];
    let read = decode(&confluent(&registry.url(), &[]), &fields(&[("n", INT), ("s", STRING)]), &messages).unwrap();
    let expected = [
        "0: 1|a",
        "9: 3|c",
        "1! it does not fit its Avro schema: it ends too soon",
        "2! it does not fit its Avro schema: 1 bytes are left over",
        "3! a string is not UTF-8",
        "4! field n: '1099511627776' is out of range for INT",
        "5! it does not start with a zero byte and the id of a schema",
        "6! schema 99: the registry has no such schema",
        "7! schema 2: it has none of the table's columns, but x",
        "8! schema 3: it is a PROTOBUF schema, not an Avro one",
    ];
    assert_eq!(read, expected);
}

#[test]
fn a_key_may_be_a_bare_value() {
    let (registry, table) = (Registry::start(), fields(&[("k", STRING)]));
    let keys = produce(&registry, r#""string""#, "['a', '']");
    let format = confluent(&registry.url(), &[("avro-confluent.schema", r#""string""#)]);
    assert_eq!(decode(&format, &table, &keys).unwrap(), ["0: a", "1: "]);
    assert_eq!(encode(&format, &table, &[r#"{"k": "a"}"#]).unwrap().get(0), Some(&keys[0][..]));
}

#[test]
fn a_table_is_written_with_the_schema_that_flink_gives_it() {
    let registry = Registry::start();
    let table =
        fields(&[("id", DataType::Int16), ("at", TIMESTAMP), ("r", DataType::Struct(fields(&[("s", STRING)])))]);
    let rows = [r#"{"id": 1, "at": "2026-03-01 23:00:05.25", "r": {"s": "a"}}"#, "{}"];
    let messages = encode(&confluent(&registry.url(), &[]), &table, &rows).unwrap();
    let schema = concat!(
        r#"{"type":"record","name":"org.apache.flink.avro.generated.record","fields":["#,
        r#"{"name":"id","type":["null","int"],"default":null},"#,
        r#"{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}],"default":null},"#,
        r#"{"name":"r","type":["null",{"type":"record","name":"org.apache.flink.avro.generated.record_r","fields":["#,
        r#"{"name":"s","type":["null","string"],"default":null}]}],"default":null}]}"#
    );
    assert_eq!(registry.schemas("orders-value"), [schema]);
    let records: Vec<_> =
        messages.iter().map(|message| message.unwrap().strip_prefix(&[0, 0, 0, 0, 1]).unwrap()).collect();
    let at = "datetime.datetime(2026, 3, 1, 23, 0, 5, 250000, tzinfo=datetime.timezone.utc)";
    assert_eq!(
        fastavro::read_records(schema, &records),
        [format!("{{'id': 1, 'at': {at}, 'r': {{'s': 'a'}}}}"), "{'id': None, 'at': None, 'r': None}".into()]
    );

    let bare = parse(&[("format", "avro")]).unwrap();
    assert_eq!(encode(&bare, &table, &rows).unwrap().iter().flatten().collect::<Vec<_>>(), records);
    assert_eq!(decode(&bare, &table, &[records[0].to_vec()]).unwrap(), ["0: 1|2026-03-01T23:00:05.250|{s: a}"]);
}

#[test]
fn a_given_schema_decides_the_order_and_types_that_are_written() {
    let schema = record(
        r#"{"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "L"]}},
           {"name": "spare", "type": ["null", {"type": "map", "values": {"type": "array", "items": "Size"}}]},
           {"name": "price", "type": [{"type": "fixed", "name": "P", "size": 4, "logicalType": "decimal", "precision": 8, "scale": 3}, "null"]},
           {"name": "r", "type": ["null", {"type": "record", "name": "R", "fields": [{"name": "n", "type": "double"}]}]}"#,
    );
    let format = parse(&[("format", "avro"), ("avro.schema", &schema)]).unwrap();
    let columns =
        [("r", DataType::Struct(fields(&[("n", INT)]))), ("price", DataType::Decimal128(5, 2)), ("size", STRING)];
    let table = fields(&columns);
    let messages =
        encode(&format, &table, &[r#"{"size": "L", "price": -1.5, "r": {"n": 2}}"#, r#"{"size": "S"}"#]).unwrap();
    assert_eq!(
        fastavro::read_records(&schema, &messages.iter().flatten().collect::<Vec<_>>()),
        [
            "{'size': 'L', 'spare': None, 'price': Decimal('-1.500'), 'r': {'n': 2.0}}",
            "{'size': 'S', 'spare': None, 'price': None, 'r': None}"
        ]
    );
    let error = |table: &Fields, row| encode(&format, table, &[row]).err().unwrap().to_string();
    assert_eq!(error(&table, r#"{"size": "M"}"#), "field size: 'M' is not a symbol of the enum");
    assert_eq!(
        error(&table, r#"{"size": "S", "r": {}}"#),
        "field r: field n: there is no value, but the Avro schema needs one"
    );
    assert_eq!(error(&fields(&[("size", STRING), ("lost", INT)]), "{}"), "the Avro schema has no field lost");
    assert_eq!(
        error(&fields(&columns[..2]), "{}"),
        "field size: the Avro schema needs a value, and the table has no such column"
    );
}
