//! One run of a worker's command, as the worker sees it. A [keeper](super::keeper) does the rest.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::{env, fmt, io};

use anabranch::{Data, Job, Name};
use anabranch_types::tick_text;
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::future::{join, pending};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::IgnoredAny;
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, Command};

use super::messages::{KEEPER_NAME, Order, Report, Run, receive, send};

/// How much of its last complaint goes into a failed attempt's error.
const COMPLAINT_BYTES: usize = 500;

/// The command of a worker, which can be run for several jobs at once.
pub struct Program {
    pub command: Vec<OsString>,
    queue: Name,
    max_result_bytes: usize,
    /// A keeper takes far longer to start than a small command, so each is used again.
    idle_keepers: Mutex<Vec<Keeper>>,
}

/// Dropping it has the keeper kill its command and all that the command started, and then exit.
struct Keeper {
    process: Child,
    orders: OwnedWriteHalf,
    reports: BufReader<OwnedReadHalf>,
}

/// The command could not be started, which is no fault of the job.
#[derive(Debug)]
pub struct CannotStart(String);

/// The command succeeded, and what it left cannot be stored. Another attempt would do no better.
#[derive(Debug)]
pub struct BadResult(String);

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for BadResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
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

impl Program {
    pub fn new(command: Vec<OsString>, queue: Name, max_result_bytes: usize) -> Program {
        Program { command, queue, max_result_bytes, idle_keepers: Mutex::default() }
    }

    /// Feeds the command the payload, stores its output and gives its result. It succeeds if the
    /// command exits with 0. Dropping the future kills the command and all that it started.
    pub async fn run(&self, job: &Job) -> Result<Option<Data>> {
        let mut keeper = self.keeper().map_err(|error| {
            anyhow::Error::msg(CannotStart(format!("its keeper did not start: {error}")))
        })?;
        let Keeper { process, orders, reports } = &mut keeper;
        let give_orders = async {
            // If the keeper has gone, the end of its reports shows that.
            let _ = send(orders, Order::Run(self.order(job))).await;
            job.stopped().await;
            let _ = send(orders, Order::Stop).await;
        };
        let (result, is_keeper_free) = tokio::select! {
            ended = follow(reports, process, job) => ended?,
            (_, never) = join(give_orders, pending()) => never,
        };
        if is_keeper_free {
            self.idle_keepers.lock().push(keeper);
        }
        result
    }

    fn order(&self, job: &Job) -> Run {
        let trace = job.trace();
        let variables = [
            ("ANABRANCH_QUEUE", Some(self.queue.to_string())),
            ("ANABRANCH_JOB_ID", Some(job.id().to_string())),
            ("ANABRANCH_JOB_ORIGIN", Some(job.origin().to_string())),
            ("ANABRANCH_JOB_ATTEMPT", Some(job.attempt().to_string())),
            ("ANABRANCH_JOB_TICK", job.tick().map(tick_text)),
            ("ANABRANCH_JOB_GROUP", job.group().map(ToString::to_string)),
            ("TRACEPARENT", trace.as_ref().map(|trace| trace.traceparent().into())),
            ("TRACESTATE", trace.as_ref().and_then(|trace| trace.tracestate().map(Into::into))),
        ];
        Run {
            command: self.command.clone(),
            variables: variables.map(|(name, value)| (name.into(), value)).into(),
            payload: job.data().bytes.clone(),
            max_result_bytes: self.max_result_bytes,
        }
    }

    fn keeper(&self) -> io::Result<Keeper> {
        while let Some(mut keeper) = self.idle_keepers.lock().pop() {
            if keeper.process.try_wait()?.is_none() {
                return Ok(keeper);
            }
        }
        Keeper::start()
    }
}

impl Keeper {
    fn start() -> io::Result<Keeper> {
        // On Linux this path still leads to the running program after an upgrade has replaced it.
        let program =
            if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
        let (socket, keepers_end) = std::os::unix::net::UnixStream::pair()?;
        let process = Command::new(program)
            .arg0(KEEPER_NAME)
            .stdin(OwnedFd::from(keepers_end))
            .stdout(Stdio::null())
            // A signal for the worker's whole group, such as Ctrl-C, must not reach it.
            .process_group(0)
            .spawn()?;
        socket.set_nonblocking(true)?;
        let (reports, orders) = UnixStream::from_std(socket)?.into_split();
        Ok(Keeper { process, orders, reports: BufReader::new(reports) })
    }
}

/// Stores the command's lines until it ends. Gives how it ended, and whether its keeper is free.
async fn follow(
    reports: &mut BufReader<OwnedReadHalf>,
    keeper: &mut Child,
    job: &Job,
) -> Result<(Result<Option<Data>>, bool)> {
    let (mut group, mut complaint) = (None, String::new());
    while let Ok(report) = receive(reports).await {
        match report {
            Report::CannotStart(cause) => bail!(CannotStart(cause)),
            Report::Started(pid) => group = Pid::from_raw(pid),
            Report::Stdout(line) => job.info(line).await?,
            Report::Stderr(line) => {
                if !line.trim().is_empty() {
                    line[..line.floor_char_boundary(COMPLAINT_BYTES)].clone_into(&mut complaint);
                }
                job.warning(line).await?;
            }
            Report::Ended { status, result, is_keeper_free } => {
                let status = ExitStatus::from_raw(status);
                let result = match result {
                    _ if !status.success() => Err(BadExit { status, complaint }.into()),
                    Ok(bytes) => Ok(as_data(bytes)),
                    Err(cause) => Err(anyhow::Error::msg(BadResult(cause))),
                };
                return Ok((result, is_keeper_free));
            }
        }
    }
    // Without its keeper, only the command's process group can still be found.
    let _ = group.map(|group| kill_process_group(group, Signal::KILL));
    Err(BadExit { status: keeper.wait().await?, complaint }).context("the command's keeper ended")
}

/// A command cannot give its result a content type, so the bytes decide.
fn as_data(bytes: Bytes) -> Option<Data> {
    Some(match str::from_utf8(&bytes) {
        Ok("") => return None,
        Ok(text) if serde_json::from_str::<IgnoredAny>(text).is_ok() => Data::raw_json(bytes),
        Ok(text) => Data::text(text),
        Err(_) => Data::binary(bytes),
    })
}
