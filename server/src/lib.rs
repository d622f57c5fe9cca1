//! The `anabranch` binary: the server and the command line.

mod cli;
mod grpc;
mod json;
mod server;
mod stopping;

pub use cli::main;
pub use server::{Server, ServerOptions};
