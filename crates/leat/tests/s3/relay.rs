//! Stands between a client and the test's server, to count what passes and to break connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

pub struct Relay {
    pub port: u16,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    requests: AtomicUsize,
    downloaded: AtomicUsize,
}

impl Relay {
    /// Each connection is broken once the server has sent `limit` bytes on it.
    pub fn start(server_port: u16, limit: usize) -> Self {
        let (listener, counts) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Counts::default()));
        let relay = Self { port: listener.local_addr().unwrap().port(), counts: counts.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let (up, down) = (counts.clone(), counts.clone());
                pass(&client, &server, usize::MAX, move |bytes| {
                    let starts_request = [&b"GET /"[..], b"HEAD /"].iter().any(|start| bytes.starts_with(start));
                    up.requests.fetch_add(starts_request.into(), Relaxed);
                });
                pass(&server, &client, limit, move |bytes| _ = down.downloaded.fetch_add(bytes.len(), Relaxed));
            }
        });
        relay
    }

    /// The requests that read, and the bytes of all replies, since the last call.
    pub fn take_counts(&self) -> (usize, usize) {
        (self.counts.requests.swap(0, Relaxed), self.counts.downloaded.swap(0, Relaxed))
    }
}

fn pass(from: &TcpStream, to: &TcpStream, limit: usize, count: impl Fn(&[u8]) + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap().take(limit as u64), to.try_clone().unwrap());
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            count(&buffer[..len]);
            if to.write_all(&buffer[..len]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}
