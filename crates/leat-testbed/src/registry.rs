//! A mock of Confluent's schema registry. Neither Debian nor conda-forge has a real one.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Certificates, Port, Process, Server, fastavro, installed};

/// A schema registry that checks no compatibility.
pub struct Registry {
    process: Process,
    port: Port,
    folder: TempDir,
    pem_files: Vec<PathBuf>,
}

impl Registry {
    /// Starts an empty one.
    pub fn start() -> Self {
        Self::start_with(Vec::new())
    }

    /// Starts one that speaks only TLS, and wants a client's certificate.
    pub fn start_with_tls(certificates: &Certificates) -> Self {
        Self::start_with(vec![certificates.authority(), certificates.certificate(), certificates.key()])
    }

    fn start_with(pem_files: Vec<PathBuf>) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
        fs::write(folder.path().join("schemas.json"), "[]").unwrap();
        Self { process: launch(folder.path(), port.number, &pem_files), port, folder, pem_files }
    }

    /// Where it is.
    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", if self.pem_files.is_empty() { "http" } else { "https" }, self.port())
    }

    /// Adds the next version of a subject, and gives the bytes that its records start with.
    pub fn add(&self, subject: &str, schema: &str) -> Vec<u8> {
        self.add_entry(subject, json!({"schema": schema}))
    }

    /// The same, giving a message for each of `rows`, as [`fastavro`] writes them.
    pub fn messages(&self, subject: &str, schema: &str, rows: &str) -> Vec<Vec<u8>> {
        let prefix = self.add(subject, schema);
        fastavro::write_records(schema, rows).iter().map(|record| [&prefix[..], record].concat()).collect()
    }

    /// As [`add`](Self::add), for an entry that may have `references` or a `schemaType`.
    pub fn add_entry(&self, subject: &str, mut entry: Value) -> Vec<u8> {
        let mut entries = self.entries();
        let id = entries.len() as u32 + 1;
        (entry["id"], entry["subject"]) = (json!(id), json!(subject));
        entry["version"] = json!(self.schemas(subject).len() + 1);
        entries.push(entry);
        self.set("schemas.json", Some(json!(entries).to_string()));
        [&[0][..], &id.to_be_bytes()].concat()
    }

    /// The versions of a subject.
    pub fn schemas(&self, subject: &str) -> Vec<String> {
        let entries = self.entries().into_iter().filter(|entry| entry["subject"] == subject);
        entries.map(|entry| entry["schema"].as_str().unwrap().to_owned()).collect()
    }

    /// Makes it refuse every request that lacks this `Authorization` header.
    pub fn require_login(&self, header: &str) {
        self.set("login", Some(header.to_owned()));
    }

    /// Makes it answer every request with this HTTP status, or stop doing so.
    pub fn fail_with(&self, status: Option<u16>) {
        self.set("status", status.map(|status| status.to_string()));
    }

    fn entries(&self) -> Vec<Value> {
        serde_json::from_slice(&fs::read(self.folder.path().join("schemas.json")).unwrap()).unwrap()
    }

    fn set(&self, name: &str, contents: Option<String>) {
        let (path, draft) = (self.folder.path().join(name), self.folder.path().join("draft"));
        match contents {
            Some(contents) => fs::write(&draft, contents).and_then(|()| fs::rename(draft, path)).unwrap(),
            None => fs::remove_file(path).unwrap(),
        }
    }
}

impl Server for Registry {
    fn port(&self) -> u16 {
        self.port.number
    }

    fn stop(&mut self) {
        self.process.stop(libc::SIGTERM);
    }

    fn kill(&mut self) {
        self.process.kill();
    }

    fn restart(&mut self) {
        self.kill();
        self.process = launch(self.folder.path(), self.port(), &self.pem_files);
    }
}

fn launch(folder: &Path, port: u16, pem_files: &[PathBuf]) -> Process {
    let mut process = Process::start(&installed("venv/bin/python"), folder, |command| {
        command.args(["-c", include_str!("../python/registry.py"), &port.to_string()]).args(pem_files)
    });
    process.await_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}
