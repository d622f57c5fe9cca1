//! Traces: how one gets from an enqueue to whatever does the job, and the spans that the server exports.

mod carrying;
mod collector;
mod export;

use std::io::Write;

use serde_json::Value;

use crate::harness::Served;
use crate::operations::reply;

const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN_ID: &str = "00f067aa0ba902b7";
const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const OTHER_PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// Gives the body of the answer, whatever its status.
fn post(server: &Served, path: &str, headers: &[(&str, &str)], body: &Value) -> Value {
    let body = body.to_string();
    let mut head = format!("Content-Type: application/json\r\nContent-Length: {}\r\n", body.len());
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    let mut socket = server.begin(&format!("POST {path}"), &head);
    socket.write_all(body.as_bytes()).unwrap();
    serde_json::from_str(reply(socket).split_once("\r\n\r\n").unwrap().1).unwrap()
}
