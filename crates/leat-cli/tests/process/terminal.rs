//! What a person at a terminal sees.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::ptr::null_mut;
use std::sync::mpsc::{self, Receiver};

use crate::harness::sql::*;
use crate::harness::{Process, RUN, Sandbox};

/// A pseudo-terminal, and all that was written to it.
struct Screen {
    device: File,
    written: Receiver<u8>,
    bytes: Vec<u8>,
}

impl Screen {
    #[allow(unsafe_code)]
    fn open() -> Self {
        let (mut reader, mut device) = (0, 0);
        // SAFETY: The two pointers are valid, the others may be null, and nothing else owns the new descriptors.
        let (reader, device) = unsafe {
            assert_eq!(libc::openpty(&mut reader, &mut device, null_mut(), null_mut(), null_mut()), 0);
            (File::from_raw_fd(reader), File::from_raw_fd(device))
        };
        let (sender, written) = mpsc::channel();
        let bytes = io::BufReader::new(reader).bytes().map_while(Result::ok);
        std::thread::spawn(move || bytes.into_iter().try_for_each(|byte| sender.send(byte)));
        Self { device, written, bytes: Vec::new() }
    }

    /// Starts a worker with its messages on this screen, and its results too unless they go elsewhere.
    fn start(&self, sandbox: &Sandbox, results: Option<io::PipeWriter>) -> Process {
        let stream = || self.device.try_clone().unwrap().into();
        let results = results.map_or_else(stream, Into::into);
        Process::redirected(sandbox.command(RUN).env("TERM", "xterm"), Some(results), Some(stream()))
    }

    /// All text so far, once it has these words.
    #[track_caller]
    fn showing(&mut self, words: &str) -> String {
        let mut text = String::new();
        let is_shown = crate::harness::comes_true(|| {
            self.bytes.extend(self.written.try_iter());
            text = String::from_utf8_lossy(&self.bytes).replace("\r\n", "\n");
            text.contains(words)
        });
        assert!(is_shown, "{words:?} is not in:\n{text}");
        text
    }
}

#[test]
fn a_query_is_shown_as_a_table_with_no_control_characters() {
    let (sandbox, mut screen) = (Sandbox::new(&(events("") + COPY)), Screen::open());
    sandbox.write("in/1.json", lines(&[("a", 100, 0), ("\\u001b[2J", 2, 0)]));
    screen.start(&sandbox, None).wait().code(0);
    let table = [
        "+-----------+-----+",
        "| k         |   v |",
        "+-----------+-----+",
        "| a         | 100 |",
        r"| \u001b[2J |   2 |",
        "+-----------+-----+",
        "Finished",
    ];
    screen.showing(&table.join("\n"));
}

#[test]
fn a_followed_query_shows_its_changes_as_they_are_committed() {
    let (sandbox, mut screen) = (Sandbox::new(&(events(FOLLOW) + SUMS)), Screen::open());
    sandbox.append("in/1.json", lines(&[("a", 1, 0)]));
    let worker = screen.start(&sandbox, None);
    screen.showing("| +I | a |     1 |");
    sandbox.append("in/1.json", lines(&[("a", 2, 0)]));
    screen.showing("| -D | a |     1 |\n| +I | a |     3 |");
    worker.end_with(libc::SIGINT).code(0);
    screen.showing("Stopped after");
}

#[test]
fn long_work_shows_a_progress_bar_on_a_terminal_only() {
    let (sandbox, mut screen) = (Sandbox::new(&(events("") + COPY)), Screen::open());
    sandbox.write("in/1.json", many_lines(0..20_000));
    // Neither can finish before its pipe is read.
    let ((pipe, writer), (other_pipe, other_writer)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let logged = Process::redirected(&mut sandbox.command(RUN), Some(other_writer.into()), None);
    let watched = screen.start(&sandbox, Some(writer));
    screen.showing("%  ");
    for pipe in [pipe, other_pipe] {
        assert_eq!(io::read_to_string(pipe).unwrap().lines().count(), 20_000);
    }
    watched.wait().code(0);
    screen.showing("\u{1b}[2KFinished");
    assert!(logged.wait().code(0).stderr.starts_with("Finished"));
}

#[test]
fn no_color_turns_styles_off() {
    for (no_color, is_styled) in [("", true), ("1", false)] {
        let (sandbox, mut screen) = (Sandbox::new(""), Screen::open());
        let mut help = sandbox.command("--help");
        help.envs([("TERM", "xterm"), ("NO_COLOR", no_color)]).env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE");
        Process::redirected(&mut help, Some(screen.device.try_clone().unwrap().into()), None).wait().code(0);
        assert_eq!(screen.showing("Exit status").contains('\u{1b}'), is_styled);
    }
}

#[test]
fn a_message_about_a_bad_row_has_no_control_characters() {
    let (sandbox, mut screen) = (Sandbox::new(&(events("") + COPY)), Screen::open());
    sandbox.write("in/\u{9b}2J.json", "{\"v\": \"\\u001b[2J\"}");
    screen.start(&sandbox, None).wait().code(1);
    let text = screen.showing(r"field v: '\u001b[2J'");
    assert!(text.contains(r"in/\u009b2J.json") && !text.contains(['\u{9b}']), "{text}");
}
