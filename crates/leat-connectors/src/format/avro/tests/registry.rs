use leat_core::ErrorKind;
use leat_testbed::{Certificates, Port, Server};

use super::*;

const SCHEMA: &str = r#"{"type": "record", "name": "One", "fields": [{"name": "n", "type": "int"}]}"#;

/// Reads a message whose schema has the id 1.
fn read_one(format: &Format) -> Result<Vec<String>> {
    decode(format, &fields(&[("n", INT)]), &[vec![0, 0, 0, 0, 1, 14]])
}

fn with_one_schema(registry: Registry) -> Registry {
    registry.add("orders-value", SCHEMA);
    registry
}

#[test]
fn an_outage_is_never_taken_for_bad_data() {
    let (mut registry, table) = (with_one_schema(Registry::start()), fields(&[("n", INT)]));
    let format = confluent(&registry.url(), &[]);
    let decoder = format.message_decoder(&table, table.clone(), None).unwrap();
    let read = || decoder.decode(&[Some([0, 0, 0, 0, 1, 14])].into_iter().collect()).map(|rows| shown(&rows));
    let kinds = || [read().unwrap_err().kind(), encode(&format, &table, &["{}"]).err().unwrap().kind()];
    for status in [500, 503, 429] {
        registry.fail_with(Some(status));
        assert_eq!(kinds(), [ErrorKind::Unavailable; 2]);
    }
    // A 404 without the registry's own code comes from a wrong address.
    registry.fail_with(Some(404));
    assert_eq!(kinds(), [ErrorKind::Io; 2]);
    registry.fail_with(None);
    registry.stop();
    assert_eq!(kinds(), [ErrorKind::Unavailable; 2]);
    assert!(read().unwrap_err().to_string().contains(&format!("registry at {}: Connection refused", registry.url())));

    registry.restart();
    assert_eq!(read().unwrap(), ["0: 7"]);
    registry.stop();
    assert_eq!(read().unwrap(), ["0: 7"]);
}

#[test]
fn the_next_url_is_tried_when_one_is_down() {
    let (registry, down) = (with_one_schema(Registry::start()), Port::reserve());
    let urls = format!("http://127.0.0.1:{}, {}/", down.number, registry.url());
    assert_eq!(read_one(&confluent(&urls, &[])).unwrap(), ["0: 7"]);
}

#[test]
fn logins_are_sent_and_never_shown() {
    let registry = with_one_schema(Registry::start());
    for (key, right, header) in [
        ("avro-confluent.basic-auth.user-info", "ann:secret", "Basic YW5uOnNlY3JldA=="),
        ("avro-confluent.bearer-auth.token", "secret", "Bearer secret"),
    ] {
        registry.require_login(header);
        assert_eq!(read_one(&confluent(&registry.url(), &[(key, right)])).unwrap(), ["0: 7"]);
        let error = read_one(&confluent(&registry.url(), &[(key, "bob:hunter2")])).unwrap_err();
        let (kind, message) = (error.kind(), error.to_string());
        assert!(kind == ErrorKind::Io && message.contains("401 Unauthorized") && message.contains(key), "{message}");
        assert!(!message.contains("hunter2") && !message.contains("Ym9i"), "{message}");
    }
    for url in ["http://bob:hunter2@127.0.0.1", "bob:hunter2@127.0.0.1"] {
        let message = parse(&[("format", "avro-confluent"), ("avro-confluent.url", url)]).err().unwrap().message;
        assert!(message.starts_with("option 'avro-confluent.url'") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn tls_checks_both_ends() {
    let (certificates, strangers) = (Certificates::generate(), Certificates::generate());
    let registry = with_one_schema(Registry::start_with_tls(&certificates));
    let keystore = tempfile::NamedTempFile::new().unwrap();
    let pem = [certificates.key(), certificates.certificate()].map(|path| std::fs::read(path).unwrap());
    std::fs::write(&keystore, pem.concat()).unwrap();
    let read = |truststore: std::path::PathBuf, has_keystore: bool| {
        let options = [
            ("avro-confluent.ssl.truststore.location", truststore.to_str().unwrap()),
            ("avro-confluent.ssl.keystore.location", keystore.path().to_str().unwrap()),
        ];
        read_one(&confluent(&registry.url(), &options[..1 + usize::from(has_keystore)]))
    };
    assert_eq!(read(certificates.authority(), true).unwrap(), ["0: 7"]);
    assert!(read(certificates.authority(), false).is_err());
    let untrusted = read(strangers.authority(), true).unwrap_err();
    assert!(untrusted.kind() == ErrorKind::Io && untrusted.to_string().contains("UnknownIssuer"), "{untrusted}");
    assert!(read(certificates.key(), true).unwrap_err().to_string().contains("has no certificate in PEM form"));
}

#[test]
fn references_to_other_subjects_are_followed() {
    let registry = Registry::start();
    let reference = |subject| serde_json::json!([{"name": "any", "subject": subject, "version": 1}]);
    registry.add("sizes/1", r#"{"type": "enum", "name": "shop.Size", "symbols": ["S", "L"]}"#);
    let item = r#"{"type": "record", "name": "shop.Item", "fields": [{"name": "size", "type": "Size"}]}"#;
    registry.add_entry("items", serde_json::json!({"schema": item, "references": reference("sizes/1")}));
    let order = record(r#"{"name": "item", "type": "Item"}"#);
    let prefix =
        registry.add_entry("orders-value", serde_json::json!({"schema": order, "references": reference("items")}));
    let table = fields(&[("item", DataType::Struct(fields(&[("size", STRING)])))]);
    assert_eq!(
        decode(&confluent(&registry.url(), &[]), &table, &[[prefix, vec![2]].concat()]).unwrap(),
        ["0: {size: L}"]
    );
}

#[test]
fn a_writer_can_be_told_to_register_nothing() {
    let (registry, table) = (with_one_schema(Registry::start()), fields(&[("n", INT)]));
    let only_known = ("avro-confluent.properties.auto.register.schemas", "false");
    let write = |options: &[_]| encode(&confluent(&registry.url(), options), &table, &[r#"{"n": 7}"#]);
    assert_eq!(write(&[only_known, ("avro-confluent.schema", SCHEMA)]).unwrap().get(0).unwrap(), [0, 0, 0, 0, 1, 14]);
    assert!(write(&[only_known]).err().unwrap().to_string().ends_with("/subjects/orders-value: Schema not found"));
    write(&[("avro-confluent.schema-registry.subject", "other")]).unwrap();
    assert_eq!([registry.schemas("orders-value").len(), registry.schemas("other").len()], [1, 1]);
}
