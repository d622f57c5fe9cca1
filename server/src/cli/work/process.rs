//! One run of a worker's command.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use anabranch::{Job, Name};
use anyhow::{Result, bail};
use futures::FutureExt;
use futures::future::{join3, pending, try_join3};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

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

struct Group(Option<Pid>);

impl Group {
    fn signal(&self, signal: Signal) {
        // It fails only if they have all gone.
        let _ = self.0.map(|leader| kill_process_group(leader, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

impl Process {
    pub fn start(command: &[OsString], queue: &Name, job: &Job) -> io::Result<Process> {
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
        let group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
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
        self.group.0 = None;
        match (status.success(), complaint.is_empty()) {
            (true, _) => Ok(()),
            (false, true) => bail!("{status}"),
            (false, false) => bail!("{status}: {complaint}"),
        }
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
