//! TLS and a login, in front of a broker that has neither.

use std::net::TcpStream;

use tempfile::TempDir;

use super::Kafka;
use crate::{Certificates, Port, Process, installed};

/// A listener that takes only `SASL_SSL` with the mechanism `PLAIN`.
pub struct Gate {
    _process: Process,
    port: Port,
    _folder: TempDir,
}

impl Gate {
    /// Starts one before a broker from [`Kafka::start_own`], for any user with this password.
    pub fn start(kafka: &Kafka, certificates: &Certificates, password: &str) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
        let broker = kafka.own.as_ref().expect("the broker is the test's own").1.number;
        let mut process = Process::start(&installed("venv/bin/python"), folder.path(), |command| {
            command.args(["-c", include_str!("../../python/kafka_gate.py")]);
            command.args([port.number, broker].map(|port| port.to_string()));
            command.args([certificates.certificate(), certificates.key()]).arg(password)
        });
        process.await_ready(|| TcpStream::connect(("127.0.0.1", port.number)).is_ok());
        Self { _process: process, port, _folder: folder }
    }

    /// As for `bootstrap.servers`.
    pub fn servers(&self) -> String {
        format!("127.0.0.1:{}", self.port.number)
    }
}
