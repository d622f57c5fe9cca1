use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// The binary with these arguments, split at spaces, and none of the caller's settings.
pub fn anabranch(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_anabranch"));
    let is_setting =
        |name: &str| ["ANABRANCH_", "OTEL_", "TRACE"].iter().any(|it| name.starts_with(it));
    for (name, _) in std::env::vars().filter(|(name, _)| is_setting(name)) {
        command.env_remove(name);
    }
    command.args(arguments.split_whitespace());
    command
}

/// A process that ends with its test.
pub struct Running {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Running { stdout: child.stdout.take().map(BufReader::new), child }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.as_mut().unwrap().read_line(&mut line).unwrap();
        assert!(line.ends_with('\n'), "the output ended: {}", self.finish().stderr);
        line.trim_end().into()
    }

    /// Waits until a server listens, and gives where.
    pub fn url(&mut self) -> String {
        self.line().strip_prefix("listening on ").unwrap().into()
    }

    pub fn json(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    pub fn close_stdout(&mut self) {
        self.stdout = None;
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn feed(&mut self, input: impl AsRef<[u8]>) -> Ran {
        let (mut stdin, input) = (self.stdin(), input.as_ref());
        thread::scope(|scope| {
            // It may refuse a line and exit before it has read the rest.
            scope.spawn(move || stdin.write_all(input));
            self.finish()
        })
    }

    pub fn finish(&mut self) -> Ran {
        let text = |pipe: Option<&mut dyn Read>| {
            pipe.map(|pipe| std::io::read_to_string(pipe).unwrap()).unwrap_or_default()
        };
        let stdout = text(self.stdout.as_mut().map(|pipe| pipe as _));
        let stderr = text(self.child.stderr.as_mut().map(|pipe| pipe as _));
        Ran { succeeded: self.child.wait().unwrap().success(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Ran {
    succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn fails_with(self, phrases: &[&str]) {
        assert!(!self.succeeded, "it succeeded: {}", self.stdout);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in: {}", self.stderr);
        }
    }
}

pub struct Served {
    pub process: Running,
    pub url: String,
    pub folder: TempDir,
}

impl Served {
    pub fn start(flags: &str) -> Served {
        let mut command = anabranch(&format!("serve --listen 127.0.0.1:0 {flags}"));
        Served::by(&mut command, tempfile::tempdir().unwrap())
    }

    /// Starts a `serve` command that needs more than flags.
    pub fn by(command: &mut Command, folder: TempDir) -> Served {
        let mut process = Running::start(command.arg("--data").arg(folder.path()));
        let url = process.url();
        Served { process, url, folder }
    }

    /// Kills it, and starts another on the same folder and port.
    pub fn crash(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.finish();
        let mut command = anabranch(&self.url.replace("http://", "serve --listen "));
        self.process = Running::start(command.arg("--data").arg(self.folder.path()));
        assert_eq!(self.process.url(), self.url);
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = anabranch(arguments);
        command.env("ANABRANCH_URL", &self.url);
        command
    }

    pub fn spawn(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
        self.spawn(arguments).feed(input)
    }

    /// The values of one field, in the lines of a command's JSON that have it.
    #[track_caller]
    pub fn values(&self, arguments: &str, field: &str) -> Vec<Value> {
        let lines = self.run(&format!("--json {arguments}")).json();
        lines.iter().filter_map(|line| line.get(field).cloned()).collect()
    }
}
