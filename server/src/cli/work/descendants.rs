//! A command and every process that it has started, as its keeper sees them.
//!
//! On Linux the keeper is a subreaper: a process whose parent ends becomes the keeper's child, even
//! if it has left the command's group or session. Elsewhere only that group can be reached.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, test_kill_process_group,
    wait,
};
use tokio::signal::unix::Signal as Listener;
use tokio::time::{Instant, sleep};

/// A process that outlasts SIGKILL for this long is another user's, or is stuck in the kernel.
const KILL_TIME: Duration = Duration::from_secs(1);
const CHECK_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub struct Descendants {
    /// The command's own process, which leads a process group.
    pub command: Pid,
}

impl Descendants {
    /// Waits for the command to end, and gives its raw status. `child_ended` listens for SIGCHLD.
    pub async fn command_status(self, child_ended: &mut Listener) -> rustix::io::Result<i32> {
        loop {
            match wait(WaitOptions::NOHANG)? {
                Some((pid, status)) if pid == self.command => return Ok(status.as_raw()),
                Some(_orphan) => {}
                None => _ = child_ended.recv().await,
            }
        }
    }

    pub fn signal(self, signal: Signal) {
        let outsiders = outside_group(self.command);
        // These fail only for a process that has gone, or that belongs to another user.
        let _ = kill_process_group(self.command, signal);
        outsiders.into_iter().for_each(|pid| _ = kill_process(pid, signal));
    }

    /// Kills those that have not ended within `grace`, and gives whether they have all gone.
    pub async fn end(self, grace: Duration) -> bool {
        let began = Instant::now();
        while self.is_any_left() {
            if began.elapsed() >= grace + KILL_TIME {
                return false;
            }
            // One round is not enough, since a process can fork just before it is killed.
            if began.elapsed() >= grace {
                self.signal(Signal::KILL);
            }
            sleep(CHECK_INTERVAL).await;
        }
        true
    }

    fn is_any_left(self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some(_ended)) => {}
                Ok(None) => return true,
                Err(_no_children) => return test_kill_process_group(self.command).is_ok(),
            }
        }
    }
}

/// This process's descendants that are not in `group`. It finds none on a system without `/proc`.
fn outside_group(group: Pid) -> Vec<Pid> {
    let mut children = HashMap::<Pid, Vec<Process>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(process) = entry.file_name().to_str().and_then(Process::read) {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let (mut parents, mut found) = (vec![getpid()], Vec::new());
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            parents.push(child.pid);
            found.extend((child.group != group).then_some(child.pid));
        }
    }
    found
}

struct Process {
    pid: Pid,
    parent: Pid,
    group: Pid,
}

impl Process {
    /// Gives `None` for an entry of `/proc` that is no process, or no longer one.
    fn read(entry: &str) -> Option<Process> {
        let parse = |number: &str| Pid::from_raw(number.parse().ok()?);
        let pid = parse(entry)?;
        let stat = fs::read(format!("/proc/{entry}/stat")).ok()?;
        // The state, the parent and the group follow the name, which may hold any byte.
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = after_name.split_whitespace().skip(1);
        Some(Process { pid, parent: parse(fields.next()?)?, group: parse(fields.next()?)? })
    }
}
