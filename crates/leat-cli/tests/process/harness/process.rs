//! A child process that never outlives its test.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};

use tempfile::NamedTempFile;

use super::comes_true;

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Exit {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::redirected(command, None, None)
    }

    /// With a pipe to its standard input.
    pub fn fed(command: &mut Command) -> (Self, ChildStdin) {
        let mut process = Self::spawn(command.stdin(Stdio::piped()), None, None);
        let pipe = process.child.stdin.take().unwrap();
        (process, pipe)
    }

    /// A stream that is not given is captured.
    pub fn redirected(command: &mut Command, out: Option<Stdio>, err: Option<Stdio>) -> Self {
        Self::spawn(command.stdin(Stdio::null()), out, err)
    }

    fn spawn(command: &mut Command, out: Option<Stdio>, err: Option<Stdio>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(out.unwrap_or_else(|| stdout.reopen().unwrap().into()));
        command.stderr(err.unwrap_or_else(|| stderr.reopen().unwrap().into()));
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Its standard error so far.
    pub fn said(&self) -> String {
        text(&self.stderr)
    }

    /// The bytes of memory that it holds now, apart from mapped files.
    pub fn memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[allow(unsafe_code)]
    pub fn signal(&mut self, signal: i32) {
        if !self.has_exited() {
            // SAFETY: `kill` has no preconditions. The child is not reaped, so the id is still its own.
            assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
        }
    }

    /// Waits for a condition that this process is to bring about.
    #[track_caller]
    pub fn until(&mut self, mut condition: impl FnMut() -> bool) {
        let mut holds = false;
        comes_true(|| {
            let has_exited = self.has_exited();
            holds = condition();
            holds || has_exited
        });
        assert!(holds, "waited in vain; exit: {:?}\n{}", self.child.try_wait(), text(&self.stderr));
    }

    #[track_caller]
    pub fn until_it_says(&mut self, words: &str) {
        let stderr = self.stderr.path().to_owned();
        self.until(|| fs::read_to_string(&stderr).unwrap().contains(words));
    }

    pub fn has_thread(&self, name: &str) -> bool {
        let mut threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        threads.any(|thread| fs::read_to_string(thread.path().join("comm")).is_ok_and(|found| found.trim() == name))
    }

    #[track_caller]
    pub fn until_frozen(&mut self) {
        let status = format!("/proc/{}/status", self.child.id());
        self.until(|| fs::read_to_string(&status).is_ok_and(|status| status.contains("(stopped)")));
    }

    #[track_caller]
    pub fn wait(mut self) -> Exit {
        assert!(comes_true(|| self.has_exited()), "the process hangs\n{}", text(&self.stderr));
        Exit { status: self.child.wait().unwrap(), stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }

    #[track_caller]
    pub fn end_with(mut self, signal: i32) -> Exit {
        self.signal(signal);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Exit {
    #[track_caller]
    pub fn code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}\n{}", self.status, self.stderr);
        self
    }

    #[track_caller]
    pub fn killed(self) {
        assert!(self.was_killed(), "{}\n{}", self.status, self.stderr);
    }

    pub fn was_killed(&self) -> bool {
        self.status.signal() == Some(libc::SIGKILL)
    }

    /// Asserts that standard error has each of these.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        has_all(&self.stderr, phrases);
        self
    }

    /// Asserts that standard output has each of these.
    #[track_caller]
    pub fn prints(self, phrases: &[&str]) -> Self {
        has_all(&self.stdout, phrases);
        self
    }
}

#[track_caller]
fn has_all(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
