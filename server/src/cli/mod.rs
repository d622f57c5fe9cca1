//! The command line. Every command but `serve` is a program on the SDK.

mod append;
mod bench;
mod cluster;
mod consumer;
mod demo;
mod descriptors;
mod enqueue;
mod follow;
mod input;
mod job;
mod limits;
mod logging;
mod maintenance;
mod output;
mod push;
mod queue;
mod retention;
mod serve;
mod signals;
mod streams;
mod token;
mod tree;
mod work;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;

use anabranch::{Client, Credentials, Name};
use anyhow::{Context, Result};
use clap::Parser;

use self::output::Output;

const DEFAULT_URL: &str = "http://127.0.0.1:7420";

/// A durable log of linked streams and jobs, with one merged view that resumes anywhere
#[derive(Parser)]
#[command(
    name = "anabranch",
    version,
    after_help = "\
A stream is written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY.
To see it all at work, run: anabranch demo"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: GlobalOptions,
    #[command(flatten)]
    logging: logging::Logging,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
struct GlobalOptions {
    // Clap would take the variable as a conflict with --data, so `connect` reads it.
    /// The server, or several of a cluster with commas between them [env: ANABRANCH_URL] [default: http://127.0.0.1:7420]
    #[arg(long, global = true)]
    url: Option<String>,
    /// Open this data folder, with no server [for serve, env: ANABRANCH_DATA, default: anabranch-data]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The namespace that every name belongs to [default: default]
    #[arg(long, global = true, env = "ANABRANCH_NAMESPACE", value_name = "NAME")]
    namespace: Option<Name>,
    /// The token for a server that has a secret
    #[arg(long, global = true, env = "ANABRANCH_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Trust this PEM certificate authority for an https server, in place of the system's
    #[arg(long, global = true, env = "ANABRANCH_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// How long to go on retrying once the server is lost
    #[arg(long, global = true, env = "ANABRANCH_RETRY_TIME", value_name = "TIME")]
    #[arg(default_value = "30s")]
    retry_time: humantime::Duration,
    /// Print JSON Lines
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Serve),
    #[command(flatten)]
    Client(ClientCommand),
    /// Print a token, signed with ANABRANCH_SECRET. With no narrowing it may do everything
    Token(token::Token),
    #[command(flatten)]
    Maintenance(maintenance::MaintenanceCommand),
    /// Servers on PostgreSQL: who holds what, and moving a data folder in
    #[command(subcommand)]
    Cluster(cluster::ClusterCommand),
    /// Watch a tree of agents write, stop midway, and resume
    Demo,
}

#[derive(clap::Subcommand)]
enum ClientCommand {
    /// Append lines to a stream, as they arrive
    Append(append::Append),
    #[command(flatten)]
    Stream(streams::StreamCommand),
    /// Delete a stream, a workflow, a prefix of workflow ids or a namespace
    Delete(retention::Delete),
    /// Age limits for a namespace or a stream
    #[command(subcommand)]
    Retention(retention::RetentionCommand),
    /// Show the merged view of a stream and all that it links
    Follow(follow::Follow),
    /// Named consumers: lag, position and removal
    #[command(subcommand)]
    Consumer(consumer::ConsumerCommand),
    /// Enqueue a job for each line
    Enqueue(enqueue::Enqueue),
    /// Run a command for each job of a queue
    Work(work::Work),
    /// Queues: counts, settings and dead jobs
    #[command(subcommand)]
    Queue(queue::QueueCommand),
    /// Jobs: state, output, results, cancel and retry
    #[command(subcommand)]
    Job(job::JobCommand),
    /// Measure appends, follows or jobs
    #[command(subcommand)]
    Bench(bench::Bench),
}

pub fn main() -> ExitCode {
    let Cli { command, options, logging } = Cli::parse();
    logging.start(matches!(command, Command::Serve(_)));

    let mut output = Output::new(options.json);
    // The command has this thread to itself, so it may block on its output.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if matches!(command, Command::Client(ClientCommand::Bench(_))) {
        // Like other load generators, it leaves the other cores to the server.
        runtime.worker_threads(1);
    }
    let result = runtime
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(command.run(options, &mut output)));
    match result.and(output.flush()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging.report(&error);
            ExitCode::FAILURE
        }
    }
}

impl Command {
    async fn run(self, options: GlobalOptions, output: &mut Output) -> Result<()> {
        options.data.as_deref().map_or(Ok(()), check_is_folder)?;
        match self {
            Command::Serve(serve) => serve.run(options).await,
            Command::Token(token) => token.run(options.namespace, options.json),
            Command::Cluster(command) => command.run(options, output),
            Command::Demo => demo::run(output).await,
            Command::Maintenance(command) => command.run(options, output).await,
            Command::Client(command) => {
                if let Some(folder) = options.data.as_ref().filter(|_| !command.adds_data()) {
                    anyhow::ensure!(
                        folder.exists(),
                        "there is no data folder {}",
                        folder.display()
                    );
                }
                let client = options.connect().await?;
                let result = command.run(&client, output).await;
                client.close().await;
                result
            }
        }
    }
}

impl ClientCommand {
    fn adds_data(&self) -> bool {
        use ClientCommand::{Append, Bench, Enqueue};
        matches!(self, Append(_) | Enqueue(_) | Bench(_))
    }

    async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        match self {
            ClientCommand::Append(command) => command.run(client, output).await,
            ClientCommand::Stream(command) => command.run(client, output).await,
            ClientCommand::Delete(command) => command.run(client, output).await,
            ClientCommand::Retention(command) => command.run(client, output).await,
            ClientCommand::Follow(command) => command.run(client, output).await,
            ClientCommand::Consumer(command) => command.run(client, output).await,
            ClientCommand::Enqueue(command) => command.run(client, output).await,
            ClientCommand::Work(command) => command.run(client, output).await,
            ClientCommand::Queue(command) => command.run(client, output).await,
            ClientCommand::Job(command) => command.run(client, output).await,
            ClientCommand::Bench(command) => command.run(client, output).await,
        }
    }
}

impl GlobalOptions {
    fn server_url(&self) -> String {
        let url = self.url.clone().or_else(|| std::env::var("ANABRANCH_URL").ok());
        url.unwrap_or(DEFAULT_URL.into())
    }

    /// The PEM certificates to trust in place of the system's.
    fn authority(&self) -> Result<Option<Vec<u8>>> {
        let read = |file: &PathBuf| {
            std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
        };
        self.tls_ca.as_ref().map(read).transpose()
    }

    fn credentials(&self) -> Result<Credentials> {
        let credentials = self.token.iter().fold(Credentials::default(), Credentials::token);
        Ok(self.authority()?.into_iter().fold(credentials, Credentials::trust))
    }

    async fn connect(self) -> Result<Client> {
        let client = match (&self.data, &self.url) {
            (Some(_), Some(_)) => anyhow::bail!("give either --url or --data, not both"),
            (Some(folder), None) => Client::open(folder).await?,
            (None, _) => Client::connect_with(&self.server_url(), self.credentials()?).await?,
        };
        client.set_retry_time(self.retry_time.into());
        Ok(client.namespace(self.namespace.unwrap_or(Name::DEFAULT_NAMESPACE))?)
    }
}

/// Not left to clap, which would quote the URL with its password.
fn check_is_folder(data: &Path) -> Result<()> {
    anyhow::ensure!(
        !data.to_string_lossy().contains("://"),
        "--data takes a folder, not a URL: give a database with --store, or a server with --url"
    );
    Ok(())
}

fn positive<T: FromStr + Default + PartialOrd>(text: &str) -> Result<T, &'static str> {
    text.parse()
        .ok()
        .filter(|number| *number > T::default())
        .ok_or("expected a whole number above 0")
}
