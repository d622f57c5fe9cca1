//! An authority for one test.

use std::path::Path;
use std::process::Command;

use super::{Test, succeed};

/// Writes `ca.pem`, and the `server.pem` and `server.key` that it signs for 127.0.0.1. It also
/// signs `client.pem` and `client.key`, for the user `app`.
pub fn make_certificates(folder: &Path) -> Test {
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let server = "-CA ca.pem -CAkey ca.key -subj /CN=server -keyout server.key -out server.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let client = "-CA ca.pem -CAkey ca.key -subj /CN=app -keyout client.key -out client.pem \
        -addext basicConstraints=CA:FALSE";
    for flags in ["-subj /CN=authority -keyout ca.key -out ca.pem", server, client] {
        let words = new.split(' ').chain(flags.split_whitespace());
        succeed(Command::new("openssl").args(words).current_dir(folder))?;
    }
    Ok(())
}
