//! No server outlives the process that started it.
#![allow(clippy::unwrap_used)]

use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use leat_testbed::{Minio, Postgres, Server, ZooKeeper, wait_until};

const PORTS_FILE: &str = "LEAT_TEST_PORTS_FILE";

#[test]
fn servers_end_when_their_owner_is_killed() {
    if let Some(file) = env::var_os(PORTS_FILE) {
        let (mut minio, postgres, zookeeper) = (Minio::start(), Postgres::start(), ZooKeeper::start());
        minio.signal(libc::SIGSTOP);
        fs::write(file, format!("{} {} {}\n", minio.port(), postgres.port(), zookeeper.port())).unwrap();
        io::read_to_string(io::stdin()).unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    // PostgreSQL may run as another user.
    fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let file = folder.path().join("ports");
    let mut owner = Command::new(env::current_exe().unwrap());
    owner.env(PORTS_FILE, &file).env("TMPDIR", folder.path()).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut owner = owner.spawn().unwrap();
    wait_until("the servers start", || fs::read_to_string(&file).is_ok_and(|ports| ports.ends_with('\n')));
    let ports: Vec<u16> = fs::read_to_string(&file).unwrap().split_whitespace().flat_map(str::parse).collect();
    let listening = || ports.iter().filter(|&&port| TcpStream::connect(("127.0.0.1", port)).is_ok()).count();
    assert_eq!(listening(), 3);

    owner.kill().unwrap();
    owner.wait().unwrap();
    wait_until("the servers end", || listening() == 0);
}
