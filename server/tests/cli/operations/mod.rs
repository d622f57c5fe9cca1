//! What an operator does and watches.

mod backup;
#[cfg(target_os = "linux")]
mod limits;
mod retention;
mod watching;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::harness::Served;

/// Only so that a hang ends.
const PATIENCE: Duration = Duration::from_mins(2);

impl Served {
    /// Opens a connection, and sends the head of an HTTP request on it.
    pub fn begin(&self, request: &str, headers: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.url.strip_prefix("http://").unwrap()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!("{request} HTTP/1.0\r\nHost: localhost\r\n{headers}\r\n");
        socket.write_all(head.as_bytes()).unwrap();
        socket
    }

    fn fetch(&self, path: &str) -> String {
        reply(self.begin(&format!("GET {path}"), ""))
    }

    /// The value of the series that is written `anabranch_SERIES`.
    pub fn metric(&self, series: &str) -> f64 {
        let (all, start) = (self.fetch("/metrics"), format!("anabranch_{series} "));
        let value = all.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("no {series} in {all}")).parse().unwrap()
    }
}

/// With its status line and headers.
pub fn reply(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    // The server may hang up on a request that it has answered and not read to the end.
    let _ = socket.read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into()
}

/// For what sends no signal. Gives how long it took.
#[track_caller]
fn until(mut has_happened: impl FnMut() -> bool) -> Duration {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::park_timeout(Duration::from_millis(25));
    }
    began.elapsed()
}
