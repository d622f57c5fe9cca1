//! The keeper: a process between a worker and its commands, which runs them one at a time.
//!
//! Nothing runs in a worker after SIGKILL, so another process must end its commands. The keeper
//! learns of the worker's end when the socket between them closes. Since it has only one command,
//! each of its descendants belongs to that command's job.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anabranch::StopSignals;
use anabranch_types::check_limit;
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{join, pending, try_join3};
use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter,
};
use tokio::net::UnixStream;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::signal::unix::{Signal as Listener, SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::descendants::Descendants;
use super::messages::{Order, Report, Run, receive, send};

const RESULT_VARIABLE: &str = "ANABRANCH_RESULT_FILE";
/// A longer line is stored in pieces.
const LINE_BYTES: usize = 64 << 10;
/// How long the command's descendants may go on after it has exited.
const STRAGGLER_TIME: Duration = Duration::from_secs(1);
const UNSENT_REPORTS: usize = 64;

struct Keeper {
    orders: mpsc::Receiver<Order>,
    reports: mpsc::Sender<Report>,
    child_ended: Listener,
}

/// Is the keeper's whole program. Its standard input is the socket to its worker.
#[tokio::main(flavor = "current_thread")]
pub async fn keep() -> Result<()> {
    // A supervisor may signal every process of a service, and the keeper must be the last to go.
    let _ignored = StopSignals::listen()?;
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::set_child_subreaper(Some(rustix::process::getpid())) {
        eprintln!("a process that leaves its command's group may outlive its job: {error}");
    }
    // A list of processes would otherwise call it "exe".
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/comm", super::messages::KEEPER_NAME);
    let mut keeper = Keeper::connect()?;
    while let Some(order) = keeper.orders.recv().await {
        // A stop can cross the end of its command.
        if let Order::Run(run) = order {
            keeper.run(run).await?;
        }
    }
    Ok(())
}

impl Keeper {
    fn connect() -> io::Result<Keeper> {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        let socket = std::os::unix::net::UnixStream::from(socket);
        socket.set_nonblocking(true)?;
        let (mut reader, writer) = UnixStream::from_std(socket)?.into_split();
        let (received, orders) = mpsc::channel(1);
        tokio::spawn(async move {
            while let Ok(order) = receive(&mut reader).await
                && received.send(order).await.is_ok()
            {}
        });
        let (reports, mut unsent) = mpsc::channel::<Report>(UNSENT_REPORTS);
        tokio::spawn(async move {
            let mut writer = BufWriter::new(writer);
            // A write fails only once the worker has gone, which the end of its orders shows too.
            while let Some(report) = unsent.recv().await {
                let _ = send(&mut writer, report).await;
                if unsent.is_empty() {
                    let _ = writer.flush().await;
                }
            }
        });
        Ok(Keeper { orders, reports, child_ended: signal(SignalKind::child())? })
    }

    async fn run(&mut self, run: Run) -> Result<()> {
        // Where no temporary file can be made, a command that gives no result must still run.
        let result_file = NamedTempFile::with_prefix("anabranch-result-").ok();
        let result_path = result_file.as_ref().map(NamedTempFile::path);
        let child = match start(&run, result_path) {
            Ok(child) => child,
            Err(error) => {
                return Ok(self.reports.send(Report::CannotStart(error.to_string())).await?);
            }
        };
        let descendants = Descendants { command: Pid::from_child(&child) };
        let Keeper { orders, reports, child_ended } = self;
        let obey = async {
            while orders.recv().await.is_some() {
                descendants.signal(Signal::TERM);
            }
        };
        let ended = tokio::select! {
            ended = attend(child, &run.payload, descendants, child_ended, reports) => Some(ended),
            () = obey => None,
        };
        let Some(Ok((status, is_keeper_free))) = ended else {
            descendants.end(Duration::ZERO).await;
            return ended.transpose().map(drop);
        };
        let result = result_path.map(|path| read_result(path, run.max_result_bytes)).transpose();
        let result = result.map(Option::unwrap_or_default).map_err(|error| format!("{error:#}"));
        drop(result_file);
        Ok(reports.send(Report::Ended { status, result, is_keeper_free }).await?)
    }
}

fn start(run: &Run, result_path: Option<&Path>) -> Result<Child> {
    let (program, arguments) = run.command.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    for (name, value) in &run.variables {
        command.env_remove(name).envs(value.iter().map(|value| (name, value)));
    }
    command.env_remove(RESULT_VARIABLE).envs(result_path.map(|path| (RESULT_VARIABLE, path)));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // A command that signals its own process group then reaches nothing else.
    Ok(command.process_group(0).spawn()?)
}

/// Feeds the command and reports its output. Gives its status, and whether its descendants have gone.
async fn attend(
    child: Child,
    payload: &[u8],
    descendants: Descendants,
    child_ended: &mut Listener,
    reports: &mpsc::Sender<Report>,
) -> Result<(i32, bool)> {
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin, child.stdout, child.stderr)
    else {
        bail!("the command has no pipes");
    };
    reports.send(Report::Started(descendants.command.as_raw_pid())).await?;
    let mut stdin = ChildStdin::from_std(stdin)?;
    let feed = async move {
        // A command need not read its input.
        let _ = stdin.write_all(payload).await;
        drop(stdin);
    };
    let killed = CancellationToken::new();
    let wait = async {
        let status = descendants.command_status(child_ended).await?;
        let have_all_gone = descendants.end(STRAGGLER_TIME).await;
        killed.cancel();
        Ok((status, have_all_gone))
    };
    let run = try_join3(
        wait,
        report_lines(ChildStdout::from_std(stdout)?, &killed, reports, Report::Stdout),
        report_lines(ChildStderr::from_std(stderr)?, &killed, reports, Report::Stderr),
    );
    tokio::select! {
        ran = run => Ok(ran?.0),
        (_, never) = join(feed, pending()) => never,
    }
}

fn read_result(path: &Path, limit: usize) -> Result<Bytes> {
    // A command may have removed the file, or put a pipe in its place, which could block for ever.
    if !path.is_file() {
        return Ok(Bytes::new());
    }
    let file = File::open(path).context("cannot read the result file")?;
    let size = file.metadata()?.len();
    let counted = size.try_into().unwrap_or(usize::MAX);
    check_limit("the result's size in bytes", counted, "max-record-bytes", limit)?;
    let mut result = Vec::new();
    file.take(size).read_to_end(&mut result).context("cannot read the result file")?;
    Ok(result.into())
}

async fn report_lines(
    pipe: impl AsyncRead + Unpin,
    killed: &CancellationToken,
    reports: &mpsc::Sender<Report>,
    report: fn(String) -> Report,
) -> Result<()> {
    let (mut pipe, mut bytes) = (BufReader::new(pipe), Vec::new());
    let mut is_open = true;
    while is_open {
        is_open = read_piece(&mut pipe, &mut bytes, killed).await?;
        if bytes.is_empty() {
            break;
        }
        let rest = bytes.split_off(whole_characters(&bytes));
        let text = String::from_utf8_lossy(&bytes);
        reports.send(report(text.lines().next().unwrap_or_default().into())).await?;
        bytes = rest;
    }
    Ok(())
}

/// Reads to the end of a line or of a piece, and gives whether there may be more. A process that
/// could not be killed may hold the pipe open for ever.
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
