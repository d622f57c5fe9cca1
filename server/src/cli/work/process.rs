//! One run of a worker's command.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use anabranch::{Job, Name};
use anyhow::{Result, bail};
use futures::FutureExt;
use futures::future::{join3, pending, try_join3};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::reaper::Reaper;

/// A longer line is stored in pieces.
const LINE_BYTES: usize = 64 << 10;
/// How much of its last complaint goes into a failed attempt's error.
const COMPLAINT_BYTES: usize = 500;
/// How long the command's own children may keep its output open after it has exited.
const STRAGGLER_TIME: Duration = Duration::from_secs(1);

/// Dropping it before it has finished kills the command and whatever that started.
pub struct Process {
    child: Child,
    group: Group,
}

/// A command's process group, which the reaper knows of until it is let go.
struct Group {
    leader: Option<Pid>,
    reaper: Option<Arc<Reaper>>,
}

impl Group {
    fn new(leader: Option<Pid>, reaper: Option<Arc<Reaper>>) -> Group {
        if let (Some(leader), Some(reaper)) = (leader, &reaper) {
            reaper.watch(leader);
        }
        Group { leader, reaper }
    }

    fn signal(&self, signal: Signal) {
        // It fails only if they have all gone.
        let _ = self.leader.map(|leader| kill_process_group(leader, signal));
    }

    fn let_go(&mut self) {
        if let (Some(leader), Some(reaper)) = (self.leader.take(), &self.reaper) {
            reaper.forget(leader);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.let_go();
    }
}

/// The command ended with another status than 0.
#[derive(Debug)]
pub struct BadExit {
    status: ExitStatus,
    /// The start of its last line on standard error.
    complaint: String,
}

impl BadExit {
    /// Whether one of the signals that stop a worker ended it. A shell adds 128 to such a signal.
    pub fn is_by_stop_signal(&self) -> bool {
        let signal = self.status.signal().or(self.status.code().map(|code| code - 128));
        [Signal::HUP, Signal::INT, Signal::TERM].iter().any(|stop| Some(stop.as_raw()) == signal)
    }
}

impl fmt::Display for BadExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.complaint.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", self.status, self.complaint)
    }
}

impl std::error::Error for BadExit {}

impl Process {
    pub fn start(
        command: &[OsString],
        queue: &Name,
        job: &Job,
        reaper: Option<Arc<Reaper>>,
    ) -> io::Result<Process> {
        let child = Command::new(&command[0])
            .args(&command[1..])
            .env("ANABRANCH_QUEUE", queue.as_str())
            .env("ANABRANCH_JOB_ID", job.id().to_string())
            .env("ANABRANCH_JOB_ORIGIN", job.origin().to_string())
            .env("ANABRANCH_JOB_ATTEMPT", job.attempt().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // A cancel then reaches all of it, and a Ctrl-C meant for the worker none of it.
            .process_group(0)
            .spawn()?;
        let group = Group::new(child.id().and_then(|id| Pid::from_raw(id.cast_signed())), reaper);
        Ok(Process { child, group })
    }

    /// Feeds it the payload and stores its output. It succeeds if the command exits with 0.
    pub async fn finish(mut self, job: &Job) -> Result<()> {
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (self.child.stdin.take(), self.child.stdout.take(), self.child.stderr.take())
        else {
            bail!("the command has no pipes");
        };
        let feed = async {
            // A command need not read its input.
            let _ = stdin.write_all(&job.data().bytes).await;
            drop(stdin);
        };
        let stop = async {
            job.stopped().await;
            self.group.signal(Signal::TERM);
        };
        let (exited, exit) = oneshot::channel();
        let wait = async {
            let status = self.child.wait().await?;
            let _ = exited.send(());
            Ok(status)
        };
        let killed = CancellationToken::new();
        let end_stragglers = async {
            let _ = exit.await;
            tokio::time::sleep(STRAGGLER_TIME).await;
            self.group.signal(Signal::KILL);
            killed.cancel();
        };
        let run = try_join3(
            wait,
            log(stdout, &killed, |line| job.info(line)),
            log(stderr, &killed, |line| job.warning(line)),
        );
        let (status, _, complaint) = tokio::select! {
            ran = run => ran?,
            never = join3(feed, stop, end_stragglers).then(|_| pending()) => never,
        };
        self.group.let_go();
        if status.success() { Ok(()) } else { Err(BadExit { status, complaint }.into()) }
    }
}

/// Stores each line, and gives the start of the last one that is not blank.
async fn log<F: Future<Output = anabranch::Result<()>>>(
    pipe: impl AsyncRead + Unpin,
    killed: &CancellationToken,
    store: impl Fn(String) -> F,
) -> Result<String> {
    let (mut pipe, mut bytes, mut last) = (BufReader::new(pipe), Vec::new(), String::new());
    let mut is_open = true;
    while is_open {
        is_open = read_piece(&mut pipe, &mut bytes, killed).await?;
        if bytes.is_empty() {
            break;
        }
        let rest = bytes.split_off(whole_characters(&bytes));
        let text = String::from_utf8_lossy(&bytes);
        let line = text.lines().next().unwrap_or_default();
        if !line.trim().is_empty() {
            line[..line.floor_char_boundary(COMPLAINT_BYTES)].clone_into(&mut last);
        }
        store(line.to_owned()).await?;
        bytes = rest;
    }
    Ok(last)
}

/// Reads to the end of a line or of a piece, and gives whether there may be more. A daemon that has
/// left the command's group outlives the kill, and may hold the pipe open for ever.
async fn read_piece(
    pipe: impl AsyncBufRead + Unpin,
    bytes: &mut Vec<u8>,
    killed: &CancellationToken,
) -> io::Result<bool> {
    let mut piece = pipe.take((LINE_BYTES - bytes.len()) as u64);
    tokio::select! {
        biased;
        read = piece.read_until(b'\n', bytes) => Ok(read? > 0),
        () = killed.cancelled().then(|()| tokio::time::sleep(STRAGGLER_TIME)) => Ok(false),
    }
}

/// Where to end a piece of a long line, so that no character is cut in two.
fn whole_characters(bytes: &[u8]) -> usize {
    match str::from_utf8(bytes) {
        Err(error) if bytes.len() >= LINE_BYTES && error.error_len().is_none() => {
            error.valid_up_to()
        }
        _ => bytes.len(),
    }
}
