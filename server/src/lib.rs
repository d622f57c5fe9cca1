//! The `anabranch` binary: the server and the command line.

pub mod access;
mod admission;
mod app;
mod archive;
mod cli;
mod connection;
mod grpc;
mod http;
mod json;
mod log;
mod options;
mod pacing;
mod peers;
mod push;
mod server;
mod stopping;
mod tls;
mod trace;

pub use admission::Capacity;
pub use cli::main;
pub use http::AllowedOrigin;
pub use options::ServerOptions;
pub use peers::Membership;
pub use push::{PushKey, PushOptions};
pub use server::Server;
pub use tls::Tls;
