//! An S3 server with one bucket.

use std::fs;
use std::path::Path;

use leat_objects::Store;
use tempfile::TempDir;

use crate::{Port, Process, Server, installed};

/// The bucket's URL.
pub const BUCKET: &str = "s3://leat";
/// The id of the key that opens it.
pub const KEY_ID: &str = "test-key-id";
/// That key's secret.
pub const SECRET: &str = "test-secret-key";

/// What a client of the server at this port needs. With keys given, it asks nobody else for any.
pub fn variables(port: u16) -> Vec<(&'static str, String)> {
    vec![
        ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
        ("AWS_ALLOW_HTTP", "true".to_owned()),
        ("AWS_ACCESS_KEY_ID", KEY_ID.to_owned()),
        ("AWS_SECRET_ACCESS_KEY", SECRET.to_owned()),
        ("AWS_REGION", "us-east-1".to_owned()),
    ]
}

/// A MinIO server.
pub struct Minio {
    process: Process,
    port: Port,
    folder: TempDir,
}

impl Minio {
    /// Starts one, and waits until it serves.
    pub fn start() -> Self {
        // The temporary folder may be in memory, and benchmarks store gigabytes.
        let scratch = installed("minio/bin").parent().unwrap().with_file_name("tmp");
        fs::create_dir_all(&scratch).unwrap();
        let (folder, port) = (TempDir::new_in(scratch).unwrap(), Port::reserve());
        fs::create_dir_all(folder.path().join("data/leat")).unwrap();
        Self { process: launch(folder.path(), port.number), port, folder }
    }

    /// The store under a prefix of the bucket.
    pub fn store(&self, prefix: &str) -> Store {
        store(self.port(), prefix)
    }

    /// Sends it a signal, such as `libc::SIGSTOP`.
    pub fn signal(&mut self, signal: i32) {
        self.process.signal(signal);
    }
}

impl Server for Minio {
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
        self.process = launch(self.folder.path(), self.port());
    }
}

fn store(port: u16, prefix: &str) -> Store {
    Store::s3_with(&format!("{BUCKET}/{prefix}"), variables(port)).unwrap()
}

fn launch(folder: &Path, port: u16) -> Process {
    let mut process = Process::start(&installed("minio/bin/minio"), folder, |command| {
        command
            .args(["server", "data", "--quiet", "--address", &format!("127.0.0.1:{port}")])
            .envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", SECRET)])
            .envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|name| (name, "off")))
    });
    let store = store(port, "");
    process.await_ready(|| store.list("ready").is_ok());
    process
}
