//! The `anabranch` binary: the server and the command line.

pub mod access;
mod admission;
mod archive;
mod cli;
mod connection;
mod grpc;
pub mod http;
mod json;
mod log;
mod peers;
mod push;
mod server;
mod stopping;
mod tls;

pub use admission::Capacity;
pub use cli::main;
pub use peers::Membership;
pub use push::{PushKey, PushOptions};
pub use server::{Server, ServerOptions};
pub use tls::Tls;
