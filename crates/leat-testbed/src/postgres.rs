//! A PostgreSQL server with one user.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::process::run;
use crate::{Certificates, Port, Process, Server};

/// The superuser.
pub const USER: &str = "leat";
/// Its password.
pub const PASSWORD: &str = "test-password";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

/// The URL of the database `postgres` of the server, or the relay, at this port.
pub fn url(port: u16) -> String {
    format!("postgres://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres")
}

/// A PostgreSQL server.
pub struct Postgres {
    process: Process,
    port: Port,
    folder: TempDir,
}

impl Postgres {
    /// Starts one without TLS, and waits until it serves.
    pub fn start() -> Self {
        Self::create(None)
    }

    /// Starts one that takes only TLS connections. Users other than [`USER`] log in by certificate.
    pub fn start_with_tls(certificates: &Certificates) -> Self {
        Self::create(Some(certificates))
    }

    fn create(certificates: Option<&Certificates>) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
        let path = folder.path();
        let owner = (path.metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(path, owner, owner).unwrap();
        fs::write(path.join("password"), PASSWORD).unwrap();
        chown(path.join("password"), owner, owner).unwrap();
        let arguments = "--pgdata=data --auth=scram-sha-256 --pwfile=password --encoding=UTF8 --locale=C --no-sync";
        run(as_owner(&mut Command::new(program("initdb")), path).args(arguments.split(' ')).args(["-U", USER]));

        let mut settings = format!("port={}\nlisten_addresses='127.0.0.1'\n", port.number);
        settings += "unix_socket_directories=''\nshared_buffers=16MB\nmax_connections=200\n";
        if let Some(certificates) = certificates {
            let files = [certificates.authority(), certificates.certificate(), certificates.key()];
            for (file, name) in files.iter().zip(["root.crt", "server.crt", "server.key"]) {
                fs::copy(file, path.join("data").join(name)).unwrap();
                chown(path.join("data").join(name), owner, owner).unwrap();
            }
            settings += "ssl=on\nssl_ca_file='root.crt'\n";
            let rules =
                format!("hostssl all {USER} all scram-sha-256\nhostssl all all all trust clientcert=verify-ca\n");
            fs::write(path.join("data/pg_hba.conf"), rules).unwrap();
        }
        fs::write(path.join("data/postgresql.auto.conf"), settings).unwrap();
        Self { process: launch(path, port.number), port, folder }
    }

    /// See [`url`].
    pub fn url(&self) -> String {
        url(self.port())
    }

    /// Runs SQL in `psql`, and returns the rows, one to a line.
    pub fn sql(&self, sql: &str) -> String {
        let mut psql = Command::new(program("psql"));
        run(psql.env_clear().args(["-XqAt", "-c", sql, &self.url()])).trim_end().to_owned()
    }
}

impl Server for Postgres {
    fn port(&self) -> u16 {
        self.port.number
    }

    fn stop(&mut self) {
        self.process.stop(libc::SIGINT);
    }

    fn kill(&mut self) {
        self.process.kill();
    }

    fn restart(&mut self) {
        self.kill();
        self.process = launch(self.folder.path(), self.port());
    }
}

/// From the newest version where Debian puts them, or else from `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs = versions.map(|version| version.path().join("bin").join(name));
    programs.filter(|program| program.exists()).max().unwrap_or_else(|| name.into())
}

fn as_owner<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    let owner = folder.metadata().unwrap();
    command.current_dir(folder).uid(owner.uid()).gid(owner.gid())
}

fn launch(folder: &Path, port: u16) -> Process {
    // SIGQUIT leaves the data as a crash does. SIGKILL would also leave backends and shared memory behind.
    let mut process = Process::start_ended_by("QUIT", &program("postgres"), folder, |command| {
        as_owner(command, folder).args(["-D", "data"])
    });
    // The last line of this file is the server's state.
    let is_ready = |state: String| state.contains(&port.to_string()) && state.trim_end().ends_with("ready");
    process.await_ready(|| fs::read_to_string(folder.join("data/postmaster.pid")).is_ok_and(is_ready));
    process
}
