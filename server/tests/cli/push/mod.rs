//! Push queues, against targets that the tests play themselves.

mod delivery;
mod secrets;
mod target;

use serde_json::Value;

pub use self::target::Target;
use crate::harness::{Running, Served, anabranch};

/// Waits for a job to finish, and describes it.
fn finished(server: &Served, id: &str) -> Value {
    server.run(&format!("job result {id}"));
    job(server, id)
}

fn job(server: &Served, id: &str) -> Value {
    server.run(&format!("job show {id} --json")).json().remove(0)
}

fn enqueue(server: &Served, queue: &str) -> String {
    server.feed(&format!("enqueue {queue}"), "{}").ok().trim().into()
}

/// Kills the server if it is running, and starts one on its folder with these variables.
fn restart(server: &mut Served, variables: &[(&str, &str)]) {
    server.process.kill();
    let mut command = anabranch("serve --listen 127.0.0.1:0 --data");
    command.arg(server.folder.path()).envs(variables.iter().copied());
    server.process = Running::start(&mut command);
    server.url = server.process.url();
}
