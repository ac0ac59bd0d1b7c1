//! A process group that cannot outlive the server.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Waits for its input to close, as it does when the server dies in any way, and then kills its group.
const GUARD: &str = "trap '' HUP INT QUIT TERM; read -r line; kill -s KILL 0";

/// Its leader is a guard process, which is reaped only on drop. Until then, no other group can get the same id.
pub struct Group {
    guard: Child,
}

impl Group {
    pub fn new() -> io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD, "leat-guard"]).env_clear().process_group(0);
        Ok(Self { guard: guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()? })
    }

    /// Takes the command, so that the server keeps no copy of the pipes that it was given.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        command.process_group(self.id()).spawn()
    }

    #[allow(unsafe_code)]
    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: `killpg` has no preconditions.
        unsafe { libc::killpg(self.id(), signal) };
    }

    fn id(&self) -> libc::pid_t {
        self.guard.id().cast_signed()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        self.guard.wait().ok();
    }
}
