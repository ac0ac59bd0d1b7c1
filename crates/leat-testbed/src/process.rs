//! Child processes that never outlive this one, and ports for them.

use std::fs::{self, File};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::PATIENCE;

/// Runs a program beside a subshell that signals their process group when standard input closes, as it does however
/// the parent ends.
const WATCHDOG: &str = r#"
    exec 3<&0
    (read -r _ <&3; kill -s CONT 0; kill -s "$0" 0) &
    exec "$@" </dev/null 3<&-"#;

/// A process that ends, with its process group, when this is dropped or its owner dies.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `program` in `folder`, with its output in the file `log` there and only `PATH` and `HOME` in its
    /// environment. `configure` adds the arguments.
    pub fn start(program: &Path, folder: &Path, configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        Self::start_ended_by("KILL", program, folder, configure)
    }

    pub(crate) fn start_ended_by(
        signal: &str,
        program: &Path,
        folder: &Path,
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let log = folder.join("log");
        let output = File::options().create(true).append(true).open(&log).unwrap();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCHDOG, signal]).arg(program).current_dir(folder).process_group(0);
        command.env_clear().env("HOME", folder).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::piped()).stdout(output.try_clone().unwrap()).stderr(output);
        Self { child: configure(&mut command).spawn().unwrap(), log }
    }

    /// Waits until `ready`, and panics with the log if the process ends first.
    pub fn await_ready(&mut self, mut ready: impl FnMut() -> bool) {
        let started = Instant::now();
        while !ready() {
            let hopeful = self.is_running() && started.elapsed() < PATIENCE;
            assert!(hopeful, "a server did not start; has scripts/install-servers run?\n{}", self.log());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// Sends it a signal, such as `libc::SIGSTOP`.
    #[allow(unsafe_code)]
    pub fn signal(&mut self, signal: i32) {
        assert!(self.is_running(), "the process has ended\n{}", self.log());
        // SAFETY: `kill` has no preconditions. The child is not reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    /// Sends it a signal that ends it, and waits for that.
    pub fn stop(&mut self, signal: i32) {
        self.signal(signal);
        crate::wait_until("the process ends", || !self.is_running());
    }

    /// Ends it at once, if it still runs.
    pub fn kill(&mut self) {
        // This closes its standard input first.
        self.child.wait().ok();
    }

    fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a command that must succeed, and returns what it prints.
pub(crate) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/install-servers"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A TCP port that nothing else takes while its server is down.
pub struct Port {
    /// The port.
    pub number: u16,
    /// The same UDP port, which keeps other tests off this one.
    _claim: UdpSocket,
}

impl Port {
    /// Picks a free one, below those that the kernel hands out.
    pub fn reserve() -> Self {
        let claim = |number| {
            let claim = UdpSocket::bind(("127.0.0.1", number)).ok()?;
            TcpListener::bind(("127.0.0.1", number)).ok().map(|_| Self { number, _claim: claim })
        };
        (0..1000).find_map(|_| claim(rand::random_range(12_000..32_000))).expect("a port is free")
    }
}
