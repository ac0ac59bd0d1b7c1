//! A table's `properties.*`, which may have Java's names or librdkafka's.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::OptionError;
use crate::options::{Checked, Options};

const PREFIX: &str = "properties.";

/// Java's names for what librdkafka has under another.
const RENAMED: [(&str, &str); 9] = [
    ("compression.codec", "compression.type"),
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("max.request.size", "message.max.bytes"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.truststore.location", "ssl.ca.location"),
];

/// These tune only Java's client, or matters that leat decides by itself.
const WITHOUT_EFFECT: [&str; 15] = [
    "auto.commit.interval.ms",
    "buffer.memory",
    "default.api.timeout.ms",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "heartbeat.interval.ms",
    "max.block.ms",
    "max.poll.interval.ms",
    "max.poll.records",
    "message.timeout.ms",
    "receive.buffer.bytes",
    "retries",
    "send.buffer.bytes",
    "ssl.enabled.protocols",
    "ssl.protocol",
];

const LOADS_CODE: &str = "a script cannot have a library loaded or a program run";

/// The starts of names, each with the reason why it is refused.
const REFUSED: [(&str, &str); 9] = [
    ("enable.partition.eof", "leat sets it"),
    ("partitioner", "use 'sink.partitioner'"),
    ("plugin.", LOADS_CODE),
    ("sasl.kerberos.", "the mechanisms are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512"),
    ("sasl.oauthbearer.", "the mechanisms are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512"),
    ("ssl.engine.", LOADS_CODE),
    ("ssl.providers", LOADS_CODE),
    ("test.", "records would go to a mock"),
    ("transactional.id", "each worker has its own; use 'sink.transactional-id-prefix'"),
];

/// What all of a table's clients are made with, under librdkafka's names.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    pub fn parse(options: &mut Options<'_>) -> Checked<Self> {
        const SERVERS: &str = "properties.bootstrap.servers";
        if options.text(SERVERS).ok_or_else(|| options.missing(SERVERS))?.trim().is_empty() {
            return Err(OptionError::at(SERVERS, "it is empty"));
        }
        options.allow("properties.isolation.level", &["read_committed"])?;
        let mut properties = Self::default();
        let given: BTreeMap<_, _> = options.with_prefix(PREFIX).collect();
        for (&name, &value) in &given {
            let fault = |cause: String| OptionError::at(&format!("{PREFIX}{name}"), cause);
            for (name, value) in translate(name, value, &given).map_err(fault)? {
                check(name, &value).map_err(fault)?;
                properties.0.insert(name.to_owned(), value);
            }
        }
        properties.check_login()?;
        Ok(properties)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn servers(&self) -> &str {
        self.get("bootstrap.servers").unwrap_or_default()
    }

    /// A copy that may be stored, if the brokers take a client that knows nothing but their address.
    pub fn public(&self) -> Option<Self> {
        let is_open = self.get("security.protocol").is_none_or(|protocol| protocol.eq_ignore_ascii_case("plaintext"));
        is_open.then(|| Self([("bootstrap.servers".to_owned(), self.servers().to_owned())].into()))
    }

    /// The user's properties override `defaults`, and `fixed` overrides those.
    pub fn config(&self, defaults: &[(&str, &str)], fixed: &[(&str, &str)]) -> ClientConfig {
        const COMMON: [(&str, &str); 4] = [
            ("client.id", "leat"),
            ("enable.metrics.push", "false"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.keepalive.enable", "true"),
        ];
        let own = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let own = own.filter(|(name, _)| !["group.id", "auto.offset.reset"].contains(name));
        let all = COMMON.iter().chain(defaults).copied().chain(own).chain(fixed.iter().copied());
        all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// `text` without any secret that a broker or the library has repeated in it.
    pub fn scrub(&self, text: &str) -> String {
        let secrets = self.0.iter().filter(|(name, value)| is_secret(name) && !value.is_empty());
        secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "***"))
    }

    fn check_login(&self) -> Checked<()> {
        let uses_sasl = self.get("security.protocol").is_some_and(|name| name.to_lowercase().starts_with("sasl"));
        let has = |name| self.get(name).is_some();
        let cause = match (uses_sasl, has("sasl.mechanism"), has("sasl.username") && has("sasl.password")) {
            (false, _, true) => "a login needs 'properties.security.protocol' = 'SASL_SSL' or 'SASL_PLAINTEXT'",
            (true, false, _) => "SASL needs 'properties.sasl.mechanism': PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
            (true, _, false) => {
                "SASL needs 'properties.sasl.jaas.config', or 'properties.sasl.username' and 'properties.sasl.password'"
            }
            _ => return Ok(()),
        };
        Err(OptionError { key: None, message: cause.to_owned() })
    }
}

fn is_secret(name: &str) -> bool {
    name.contains("password") || name == "ssl.key.pem"
}

/// The properties of librdkafka that stand for one that was given.
fn translate<'a>(name: &'a str, value: &str, all: &BTreeMap<&str, &str>) -> Result<Vec<(&'a str, String)>, String> {
    // librdkafka takes a topic's property with this prefix too, which must not get it past the checks.
    let name = name.strip_prefix("topic.").filter(|rest| !rest.starts_with("metadata.")).unwrap_or(name);
    if let Some((_, reason)) = REFUSED.iter().find(|(start, _)| name.starts_with(start)) {
        return Err(format!("not supported; {reason}"));
    }
    let name = RENAMED.iter().find(|(java, _)| *java == name).map_or(name, |(_, own)| own);
    let is_pem = |store: &str| all.get(store).is_some_and(|kind| kind.eq_ignore_ascii_case("PEM"));
    let one = |name, value: &str| Ok(vec![(name, value.to_owned())]);
    match (name, value.to_uppercase().as_str()) {
        _ if WITHOUT_EFFECT.contains(&name) => Ok(vec![]),
        ("sasl.jaas.config", _) => parse_jaas(value),
        ("sasl.mechanism", known @ ("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512")) => one(name, known),
        ("sasl.mechanism", _) => Err("it must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512".to_owned()),
        ("ssl.endpoint.identification.algorithm", "") => one(name, "none"),
        ("ssl.truststore.type", "PEM") | ("ssl.keystore.type", "PEM" | "PKCS12") => Ok(vec![]),
        ("ssl.truststore.type" | "ssl.truststore.password", _) => {
            Err("trusted certificates are read from a PEM file; `keytool -exportcert -rfc` makes one".to_owned())
        }
        ("ssl.keystore.type", _) => Err("it must be PEM or PKCS12; `keytool -importkeystore` converts".to_owned()),
        ("ssl.keystore.location", _) if is_pem("ssl.keystore.type") => {
            Ok(["ssl.key.location", "ssl.certificate.location"].map(|name| (name, value.to_owned())).into())
        }
        ("auto.offset.reset", "NONE") => one(name, "error"),
        _ => one(name, value),
    }
}

/// Finds the user and the password in `….ScramLoginModule required username="…" password="…";`.
fn parse_jaas(config: &str) -> Result<Vec<(&'static str, String)>, String> {
    let setting = Regex::new(r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#);
    let (setting, escape) = (setting.expect("it is valid"), Regex::new(r"\\(.)").expect("it is valid"));
    let settings: BTreeMap<_, _> =
        setting.captures_iter(config).map(|found| <(&str, &str)>::from(found.extract().1)).collect();
    let find = |(java, own)| Some((own, escape.replace_all(settings.get(java).copied()?, "$1").into_owned()));
    let login = [("username", "sasl.username"), ("password", "sasl.password")].map(find);
    login.into_iter().collect::<Option<_>>().ok_or_else(|| r#"it needs username="…" and password="…""#.to_owned())
}

/// Has librdkafka judge one property.
fn check(name: &str, value: &str) -> Result<(), String> {
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            Err("neither leat nor librdkafka has this property".to_owned())
        }
        Err(KafkaError::ClientConfig(_, cause, ..)) if !is_secret(name) => Err(cause.trim().to_owned()),
        Err(_) => Err("its value is not valid".to_owned()),
    }
}
