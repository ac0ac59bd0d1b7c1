//! Stands between clients and a server, to count what passes and to make the link fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::{Condvar, Mutex};

/// A port that leads to a server's. Dropping it cuts the link.
pub struct Relay {
    port: u16,
    link: Arc<Link>,
}

#[derive(Default)]
struct Link {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    condition: Condition,
    dropped: bool,
    connections: Vec<Weak<Connection>>,
    requests: usize,
    downloaded: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Condition {
    #[default]
    Sound,
    Cut,
    BlackHole,
    HoldingReplies,
}

struct Connection {
    client: TcpStream,
    server: TcpStream,
}

impl Relay {
    /// Starts one with a sound link.
    pub fn start(server_port: u16) -> Self {
        Self::breaking_after(server_port, usize::MAX)
    }

    /// Starts one that breaks each connection once the server has sent `limit` bytes on it.
    pub fn breaking_after(server_port: u16, limit: usize) -> Self {
        let (listener, link) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Link>::default());
        let relay = Self { port: listener.local_addr().unwrap().port(), link: link.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = link.state.lock();
                match state.condition {
                    _ if state.dropped => break,
                    Condition::Cut => continue,
                    _ => {}
                }
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let connection = Arc::new(Connection { client, server });
                state.connections.retain(|connection| connection.strong_count() > 0);
                state.connections.push(Arc::downgrade(&connection));
                for (replies, limit) in [(false, usize::MAX), (true, limit)] {
                    let (link, connection) = (link.clone(), connection.clone());
                    thread::spawn(move || link.carry(&connection, replies, limit));
                }
            }
        });
        relay
    }

    /// Where clients connect, on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes every connection, and each new one at once. Whatever was held back is lost.
    pub fn cut(&self) {
        self.set(Condition::Cut);
    }

    /// Holds back everything, both ways, even the news that a connection has closed.
    pub fn black_hole(&self) {
        self.set(Condition::BlackHole);
    }

    /// Lets requests through, and holds back replies. A [`cut`](Self::cut) then loses them.
    pub fn hold_replies(&self) {
        self.set(Condition::HoldingReplies);
    }

    /// Makes the link sound again. Whatever was held back arrives late.
    pub fn heal(&self) {
        self.set(Condition::Sound);
    }

    /// The HTTP requests that read, and the bytes of all replies, since the last call.
    pub fn take_counts(&self) -> (usize, usize) {
        let mut state = self.link.state.lock();
        (std::mem::take(&mut state.requests), std::mem::take(&mut state.downloaded))
    }

    fn set(&self, condition: Condition) {
        let mut state = self.link.state.lock();
        state.condition = condition;
        if condition == Condition::Cut {
            for connection in state.connections.iter().filter_map(Weak::upgrade) {
                connection.client.shutdown(Shutdown::Both).ok();
                connection.server.shutdown(Shutdown::Both).ok();
            }
        }
        self.link.changed.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.link.state.lock().dropped = true;
        self.cut();
        // Wakes the thread that accepts.
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}

impl Link {
    /// Copies one direction of a connection until it ends.
    fn carry(&self, Connection { client, server }: &Connection, replies: bool, limit: usize) {
        let (from, mut to) = if replies { (server, client) } else { (client, server) };
        let (mut from, mut buffer) = (from.take(limit as u64), vec![0; 64 << 10]);
        to.set_nodelay(true).ok();
        loop {
            let len = from.read(&mut buffer).unwrap_or(0);
            self.admit(&buffer[..len], replies);
            if len == 0 || to.write_all(&buffer[..len]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    }

    fn admit(&self, bytes: &[u8], replies: bool) {
        let mut state = self.state.lock();
        while state.condition == Condition::BlackHole || replies && state.condition == Condition::HoldingReplies {
            self.changed.wait(&mut state);
        }
        if replies {
            state.downloaded += bytes.len();
        } else {
            state.requests += usize::from(bytes.starts_with(b"GET /") || bytes.starts_with(b"HEAD /"));
        }
    }
}
