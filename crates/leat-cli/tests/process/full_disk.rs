//! A full disk stops the job cleanly, and it goes on once there is room.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::process::Command;

use crate::harness::{Process, RUN};
use crate::workload::MANY_FILES;

const IS_PRIVATE: &str = "LEAT_TEST_HAS_PRIVATE_MOUNTS";

/// Runs the calling test again in a mount namespace of its own, where it may mount a small disk.
fn with_private_mounts(test: impl FnOnce()) {
    if std::env::var_os(IS_PRIVATE).is_some() {
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let is_allowed = Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|status| status.success());
    if !is_allowed && std::env::var_os("CI").is_none() {
        // The test harness would swallow the text of `eprintln!`.
        return io::stderr().write_all(format!("{name} is skipped: it needs `unshare -rm`\n").as_bytes()).unwrap();
    }
    // A mount point cannot be removed from inside, so the sandboxes go in a folder that is removed from here.
    let (mut unshare, folder) = (Command::new("unshare"), tempfile::tempdir().unwrap());
    unshare.arg("-rm").arg(std::env::current_exe().unwrap()).args(["--exact", &name, "--nocapture"]);
    Process::start(unshare.env(IS_PRIVATE, "1").env("TMPDIR", folder.path())).wait().code(0).prints(&["1 passed"]);
}

/// Makes a little more room after each failure, so that the disk fills up at many different writes.
fn run_with_too_little_room_in(folder: &str) {
    let sandbox = MANY_FILES.sandbox();
    fs::create_dir(sandbox.path(folder)).unwrap();
    let mut mount = Command::new("mount");
    Process::start(mount.args(["-t", "tmpfs", "-o", "size=32m", "tmpfs"]).arg(sandbox.path(folder))).wait().code(0);
    let ballast = sandbox.path(folder).join("ballast");
    let mut file = File::create(&ballast).unwrap();
    let full = io::copy(&mut io::repeat(0).take(64 << 20), &mut file).unwrap_err();
    assert_eq!(full.kind(), io::ErrorKind::StorageFull);

    let (size, mut room, mut failures) = (file.metadata().unwrap().len(), 0, 0);
    loop {
        let exit = sandbox.leat(RUN);
        if exit.status.success() {
            break;
        }
        let message = exit.code(1).says(&[folder]).stderr;
        assert!(message.contains("No space left") || message.contains("disk is full"), "{message}");
        (room, failures) = (room + room / 4 + (12 << 10), failures + 1);
        file.set_len(size - room).unwrap();
    }
    assert!(failures >= 3, "the disk was full only {failures} times");
    file.set_len(0).unwrap();
    MANY_FILES.assert_exact(&sandbox);
}

#[test]
fn under_the_state_folder() {
    with_private_mounts(|| run_with_too_little_room_in(".leat"));
}

#[test]
fn under_the_sinks() {
    with_private_mounts(|| run_with_too_little_room_in("out"));
}
