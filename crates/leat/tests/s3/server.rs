//! A real S3 server on loopback, with one bucket, that never outlives its test.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use leat::Store;
use tempfile::TempDir;

pub const BUCKET: &str = "s3://leat";
pub const KEY_ID: &str = "test-key-id";
pub const SECRET: &str = "test-secret-key";
const STARTUP: Duration = Duration::from_secs(120);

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

pub struct Server {
    pub port: u16,
    process: Child,
    folder: TempDir,
}

impl Server {
    pub fn start() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::create_dir_all(folder.path().join("data/leat")).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { port, process: spawn(folder.path(), port), folder };
        server.await_ready();
        server
    }

    /// The store under a prefix of the bucket.
    pub fn store(&self, prefix: &str) -> Store {
        Store::s3_with(&format!("{BUCKET}/{prefix}"), variables(self.port)).unwrap()
    }

    pub fn kill(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }

    /// Starts it again after [`kill`](Self::kill), with all that it held.
    pub fn restart(&mut self) {
        self.process = spawn(self.folder.path(), self.port);
        self.await_ready();
    }

    #[allow(unsafe_code)]
    pub fn signal(&mut self, signal: i32) {
        assert!(self.process.try_wait().unwrap().is_none());
        // SAFETY: `kill` has no preconditions. The child is not reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.process.id() as i32, signal) }, 0);
    }

    fn await_ready(&mut self) {
        let (started, store) = (Instant::now(), self.store(""));
        while let Err(error) = store.list("ready") {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert!(self.process.try_wait().unwrap().is_none() && started.elapsed() < STARTUP, "{error}\n{log}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn program() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("minio").join("bin/minio")
}

fn spawn(folder: &Path, port: u16) -> Child {
    let log = fs::File::create(folder.join("log")).unwrap();
    Command::new(program())
        .args(["server", "data", "--quiet", "--address", &format!("127.0.0.1:{port}")])
        .current_dir(folder)
        .env_clear()
        .env("HOME", folder)
        .envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", SECRET)])
        .envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|name| (name, "off")))
        .stdin(Stdio::null())
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap_or_else(|error| panic!("cannot start {}: {error}; run scripts/install-minio", program().display()))
}
