//! TLS, logins, and where secrets do not go.

use leat_testbed::Certificates;
use leat_testbed::kafka::{Brokers, Gate};

use super::*;

const PASSWORD: &str = "correct-horse-battery";
const JAAS: &str =
    r#"org.apache.kafka.common.security.plain.PlainLoginModule required username="ada" password="${SECRET}";"#;

/// A job that copies a topic through a gate, with Java's names for its properties.
fn copy_job(gate: &Gate, trusted: &Certificates, [input, output]: [&Topic; 2], password: &str) -> Sandbox {
    let authority = trusted.authority();
    let properties = [
        ("security.protocol", "SASL_SSL"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.jaas.config", JAAS),
        ("ssl.truststore.type", "PEM"),
        ("ssl.truststore.location", authority.to_str().unwrap()),
    ];
    let brokers = Brokers { servers: gate.servers(), properties: properties.map(|(a, b)| (a.into(), b.into())).into() };
    let table = |name, topic: &Topic| table(name, "n INT", &Topic { brokers: brokers.clone(), ..topic.clone() }, "");
    Sandbox::new(&format!("{} {} INSERT INTO o SELECT n FROM i;", table("i", input), table("o", output)))
        .with_variables(vec![("SECRET", password.to_owned())])
}

#[track_caller]
fn assert_kept_secret(sandbox: &Sandbox, exits: &[Exit], secret: &str) {
    let shown = ["explain job.sql", "status job.sql --json"].map(|command| sandbox.leat(command));
    let texts = exits.iter().chain(&shown).flat_map(|exit| [exit.stdout.clone(), exit.stderr.clone()]);
    let files = sandbox.files("").into_iter().filter_map(|file| std::fs::read(sandbox.path("").join(file)).ok());
    for text in texts.chain(files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())) {
        assert!(!text.contains(secret), "{text}");
    }
}

#[test]
fn a_job_logs_in_over_tls_and_stores_no_secret() {
    let (kafka, certificates) = (Kafka::start_own(), Certificates::generate());
    let (gate, input, output) =
        (Gate::start(&kafka, &certificates, PASSWORD), kafka.topic("in", 1), kafka.topic("out", 1));
    input.write(numbers(0..2));
    let sandbox = copy_job(&gate, &certificates, [&input, &output], PASSWORD);
    let killed = sandbox.kill_at("committed", "run job.sql --catch-up --commit-interval 1h");
    let blind = sandbox.leat("cancel --state .leat/job").code(2).says(&["repeat this command with the script"]);
    let cancelled = sandbox.ok("cancel job.sql");
    assert_eq!(output.texts(), input.texts());
    assert_kept_secret(&sandbox, &[killed, blind, cancelled], PASSWORD);
}

#[test]
fn without_a_login_a_commit_is_published_without_its_script() {
    let kafka = Kafka::start_own();
    let output = kafka.topic("out", 1);
    let sandbox = Sandbox::new(&format!("{} INSERT INTO t VALUES (1);", table("t", "n INT", &output, "")));
    sandbox.kill_at("committed", "run job.sql --commit-interval 1h").killed();
    sandbox.ok("cancel --state .leat/job");
    assert_eq!(output.texts(), [r#"{"n":1}"#]);
}

#[test]
fn a_refused_login_and_an_unknown_certificate_are_named() {
    let (kafka, certificates) = (Kafka::start_own(), Certificates::generate());
    let (gate, topics) =
        (Gate::start(&kafka, &certificates, PASSWORD), [&kafka.topic("in", 1), &kafka.topic("out", 1)]);
    let sandbox = copy_job(&gate, &certificates, topics, "not-the-password");
    let refusal = format!("Kafka at {} refuses the login of 'ada'", gate.servers());
    let exit = sandbox.leat(RUN).code(1).says(&[&refusal, "wrong password ***"]);
    assert_kept_secret(&sandbox, &[exit], "not-the-password");
    let stranger = Certificates::generate();
    copy_job(&gate, &stranger, topics, PASSWORD)
        .leat(RUN)
        .code(1)
        .says(&[&gate.servers(), "certificate verify failed"]);
}
