//! Real processes and real sockets, killed, cut and stalled.

mod crashes;
#[cfg(target_os = "linux")]
pub mod disk;
mod network;
mod server_process;
mod workers;
