//! Ends a worker's commands when the worker itself is killed.
//!
//! Nothing runs in a process after SIGKILL, so another process keeps the list of the commands'
//! process groups. It learns of the worker's end when the pipe between them closes.

use std::io::{self, Write};
use std::process::Stdio;

use rustix::process::Pid;
use tokio::process::Command;

/// The reaper is a shell, so that killing every process called `anabranch` spares it. It keeps a
/// variable for each group, and is sent the commands that set and unset them.
const SCRIPT: &str = r#"
trap '' HUP INT QUIT TERM
while read -r command variable; do "$command" "$variable"; done
set | while IFS== read -r name value; do
  case $name in group_*) kill -s KILL -- "-${name#group_}";; esac
done"#;

pub struct Reaper(io::PipeWriter);

impl Reaper {
    pub fn start() -> io::Result<Reaper> {
        let (reader, writer) = io::pipe()?;
        Command::new("/bin/sh")
            .args(["-c", SCRIPT])
            .env_clear()
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A signal for the worker's whole group must not reach it.
            .process_group(0)
            .spawn()?;
        Ok(Reaper(writer))
    }

    pub fn watch(&self, group: Pid) {
        self.tell(&format!("export group_{}=1\n", group.as_raw_nonzero()));
    }

    pub fn forget(&self, group: Pid) {
        self.tell(&format!("unset group_{}\n", group.as_raw_nonzero()));
    }

    /// A pipe takes a short line whole, so the lines of several threads do not mix.
    fn tell(&self, line: &str) {
        if let Err(error) = (&self.0).write_all(line.as_bytes()) {
            tracing::warn!(%error, "if this worker is killed, its commands will run on");
        }
    }
}
