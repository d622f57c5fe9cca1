//! A target on loopback, whose every reply the test writes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use crate::harness::Served;

/// Only a test that fails waits this long. It is less than a lease.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Target {
    pub url: String,
    connections: Receiver<TcpStream>,
}

impl Target {
    pub fn new() -> Target {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let (sender, connections) = channel();
        thread::spawn(move || listener.incoming().flatten().try_for_each(|it| sender.send(it)));
        Target { url, connections }
    }

    /// A new target for `queue`, which also gets these settings.
    pub fn of(server: &Served, queue: &str, flags: &str) -> Target {
        let target = Target::new();
        server.run(&format!("queue set {queue} --target {} {flags}", target.url)).ok();
        target
    }

    #[track_caller]
    pub fn next(&self) -> Delivery {
        let connection = self.connections.recv_timeout(PATIENCE).expect("no delivery came");
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut reader = BufReader::new(connection.try_clone().unwrap());
        let head = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let mut delivery = Delivery { head: head.collect(), body: Vec::new(), connection };
        delivery.body = vec![0; delivery.header("content-length").unwrap_or("0").parse().unwrap()];
        reader.read_exact(&mut delivery.body).unwrap();
        delivery
    }

    pub fn has_no_more(&self) -> bool {
        self.connections.try_recv().is_err()
    }
}

pub struct Delivery {
    pub head: Vec<String>,
    pub body: Vec<u8>,
    pub connection: TcpStream,
}

impl Delivery {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn job(&self) -> (&str, u32) {
        let attempt = self.header("anabranch-attempt").unwrap().parse().unwrap();
        (self.header("anabranch-job-id").unwrap(), attempt)
    }

    /// Sends a status, any further header lines, and the start of a body that ends when the
    /// delivery is dropped.
    pub fn answer(mut self, status: u16, headers: &str, body: &str) -> Delivery {
        let reply = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n{body}");
        self.connection.write_all(reply.as_bytes()).unwrap();
        self
    }

    /// Sends `piece` over and over. The server must hang up before it has had `most`.
    pub fn repeat_until_cut_off(mut self, piece: &[u8], pause: Duration, most: usize) {
        let cut_off = (0..most).any(|_| {
            thread::sleep(pause);
            self.connection.write_all(piece).is_err()
        });
        assert!(cut_off, "the server kept reading");
    }

    pub fn await_hang_up(mut self) {
        assert_eq!(self.connection.read(&mut [0]).unwrap(), 0);
    }
}
