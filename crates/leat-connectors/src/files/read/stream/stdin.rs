//! Standard input. A thread of its own reads it, so that a quiet pipe holds up neither commits nor signals.

use std::collections::VecDeque;
use std::io::{self, Cursor, ErrorKind, IsTerminal, Read};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use leat_core::{Error, Result, Split};
use parking_lot::Mutex;

use crate::files::input::Stat;

pub const STDIN_NAME: &str = "standard input";
const PIECE_BYTES: usize = 64 << 10;
const PIECES_AHEAD: usize = 32;
/// How long a block is given to fill up.
const BLOCK_WAIT: Duration = Duration::from_millis(50);
/// How long a sample is, once it has two lines.
const SAMPLE_WAIT: Duration = Duration::from_secs(1);

/// `None` once a reader has taken it.
static STDIN: LazyLock<Mutex<Option<Stdin>>> = LazyLock::new(|| Mutex::new(Some(Stdin::start())));
static STARTED: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

pub struct Stdin {
    pieces: Receiver<io::Result<Vec<u8>>>,
    unread: VecDeque<u8>,
    has_ended: bool,
    /// Whether `unread` is a sample already. A script is planned more than once, and must see the same.
    is_sampled: bool,
    deadline: Option<Instant>,
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Its size is not known, so it counts as one byte. No other process has the same version of it.
pub fn stat() -> Stat {
    Stat { size: 1, modified_nanos: STARTED.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos(), tag: None }
}

pub fn stdin_split() -> Split {
    Split { id: STDIN_NAME.to_owned(), size: stat().size, version: stat().version() }
}

pub fn take() -> Result<Stdin> {
    STDIN.lock().take().ok_or_else(taken)
}

/// Its first bytes, which stay unread.
pub fn peek(len: u64) -> Result<impl Read + Send> {
    if io::stdin().is_terminal() {
        return Err(Error::invalid("it is a terminal; pipe the rows in, or declare the table's columns"));
    }
    let mut stdin = STDIN.lock();
    let stdin = stdin.as_mut().ok_or_else(taken)?;
    let mut deadline = None;
    while !stdin.is_sampled && !stdin.has_ended && (stdin.unread.len() as u64) < len {
        if deadline.is_none() && stdin.unread.iter().take(PIECE_BYTES).filter(|&&byte| byte == b'\n').nth(1).is_some() {
            deadline = Some(Instant::now() + SAMPLE_WAIT);
        }
        stdin.is_sampled =
            !stdin.receive(deadline.unwrap_or_else(|| Instant::now() + SAMPLE_WAIT))? && deadline.is_some();
    }
    Ok(Cursor::new(stdin.unread.make_contiguous().to_vec()).chain(SampleEnd { is_all: stdin.has_ended }))
}

fn taken() -> Error {
    Error::invalid("it can be read only once, by one table")
}

impl Stdin {
    fn start() -> Self {
        let (sender, pieces) = sync_channel(PIECES_AHEAD);
        std::thread::spawn(move || {
            let mut piece = vec![0; PIECE_BYTES];
            loop {
                let sent = match io::stdin().read(&mut piece) {
                    Ok(0) => break,
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    read => sender.send(read.map(|len| piece[..len].to_vec())),
                };
                if sent.is_err() {
                    break;
                }
            }
        });
        Self { pieces, unread: VecDeque::new(), has_ended: false, is_sampled: false, deadline: None }
    }

    /// Returns whether a piece or the end came in time.
    fn receive(&mut self, deadline: Instant) -> Result<bool> {
        match self.pieces.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(piece) => self.unread.extend(piece?),
            Err(RecvTimeoutError::Disconnected) => self.has_ended = true,
            Err(RecvTimeoutError::Timeout) => return Ok(false),
        }
        Ok(true)
    }
}

impl Read for Stdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() && !self.has_ended {
            let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + BLOCK_WAIT);
            if !self.receive(deadline).map_err(io::Error::other)? {
                self.deadline = None;
                return Err(ErrorKind::WouldBlock.into());
            }
        }
        self.unread.read(buffer)
    }
}

struct SampleEnd {
    is_all: bool,
}

impl Read for SampleEnd {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        if self.is_all { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) }
    }
}
