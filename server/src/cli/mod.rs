//! The command line. Each [`ClientCommand`] is a program on the SDK, so it works alike on a server
//! and on a data folder.

mod append;
mod arguments;
mod bench;
mod cluster;
mod consumer;
mod demo;
mod descriptors;
mod enqueue;
mod feed;
mod follow;
mod global;
mod input;
mod job;
mod limits;
mod logging;
mod maintenance;
mod output;
mod progress;
mod push;
mod queue;
mod retention;
mod runs;
mod schedule;
mod serve;
mod streams;
mod token;
mod tree;
mod work;

use std::process::ExitCode;

use anabranch::Client;
use anyhow::{Result, ensure};
use clap::Parser;

use self::arguments::{positive, without_passwords};
use self::global::GlobalOptions;
use self::output::Output;
use self::queue::QueueCommand;
use self::retention::RetentionCommand;
use self::schedule::ScheduleCommand;
use self::streams::StreamCommand;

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

#[derive(clap::Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<serve::Serve>),
    #[command(flatten)]
    Client(ClientCommand),
    /// Print an access token, signed with ANABRANCH_SECRET. By default it may do everything
    Token(token::Token),
    #[command(flatten)]
    Maintenance(maintenance::MaintenanceCommand),
    /// Show or set up a cluster of servers on PostgreSQL
    #[command(subcommand)]
    Cluster(cluster::ClusterCommand),
    /// Watch a tree of agents write, stop midway, and resume
    Demo,
}

#[derive(clap::Subcommand)]
enum ClientCommand {
    /// Append lines of input to a stream, as they arrive
    Append(append::Append),
    #[command(flatten)]
    Stream(StreamCommand),
    /// List runs, newest first: workflows that nothing links, and jobs that have written output
    Runs(runs::Runs),
    /// Find a workflow, a job or a queue
    Search(runs::Search),
    /// Delete a stream, a workflow, a prefix of workflow ids or a namespace
    Delete(retention::Delete),
    /// Set how long a namespace or a stream keeps its records
    #[command(subcommand)]
    Retention(RetentionCommand),
    /// Show the merged view of a stream and all that it links
    Follow(follow::Follow),
    /// Show every record of the namespace, in commit order
    Feed(feed::Feed),
    /// Manage consumers, the named readers whose positions the server keeps
    #[command(subcommand)]
    Consumer(consumer::ConsumerCommand),
    /// Enqueue a job for each line of input
    Enqueue(Box<enqueue::Enqueue>),
    /// Run a command for each job of a queue
    Work(work::Work),
    /// Show and configure queues, and retry or discard their dead jobs
    #[command(subcommand)]
    Queue(QueueCommand),
    /// Inspect, signal, cancel or retry a job
    #[command(subcommand)]
    Job(job::JobCommand),
    /// Manage schedules, which enqueue a job at each tick of a cron line or an interval
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Measure appends, follows or jobs
    #[command(subcommand)]
    Bench(bench::Bench),
}

pub fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|name| name == work::KEEPER_NAME) {
        let kept = work::keep().inspect_err(|error| eprintln!("a job's keeper failed: {error:#}"));
        return if kept.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let Cli { command, options, logging } =
        Cli::try_parse().unwrap_or_else(|error| without_passwords(error).exit());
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
        match self {
            Command::Serve(serve) => serve.run(options).await,
            Command::Token(token) => token.run(options.namespace, options.json),
            Command::Cluster(command) => command.run(options, output),
            Command::Demo => demo::run(options.folder()?, output).await,
            Command::Maintenance(command) => command.run(options, output).await,
            Command::Client(command) => {
                if let Some(folder) = options.folder()?.filter(|_| !command.can_begin_a_store()) {
                    ensure!(folder.exists(), "there is no data folder {}", folder.display());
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
    /// The others have nothing to do in a new folder, so there its name was mistyped.
    fn can_begin_a_store(&self) -> bool {
        use ClientCommand::{Append, Bench, Enqueue, Queue, Retention, Schedule, Stream};
        matches!(
            self,
            Append(_)
                | Enqueue(_)
                | Bench(_)
                | Stream(StreamCommand::Link { .. } | StreamCommand::Close { .. })
                | Queue(QueueCommand::Set { .. })
                | Schedule(ScheduleCommand::Set(_))
                | Retention(RetentionCommand::Set { .. })
        )
    }

    async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        match self {
            ClientCommand::Append(command) => command.run(client, output).await,
            ClientCommand::Stream(command) => command.run(client, output).await,
            ClientCommand::Runs(command) => command.run(client, output).await,
            ClientCommand::Search(command) => command.run(client, output).await,
            ClientCommand::Delete(command) => command.run(client, output).await,
            ClientCommand::Retention(command) => command.run(client, output).await,
            ClientCommand::Feed(command) => command.run(client, output).await,
            ClientCommand::Follow(command) => command.run(client, output).await,
            ClientCommand::Consumer(command) => command.run(client, output).await,
            ClientCommand::Enqueue(command) => command.run(client, output).await,
            ClientCommand::Work(command) => command.run(client, output).await,
            ClientCommand::Queue(command) => command.run(client, output).await,
            ClientCommand::Job(command) => command.run(client, output).await,
            ClientCommand::Schedule(command) => command.run(client, output).await,
            ClientCommand::Bench(command) => command.run(client, output).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn help_describes_every_command_and_argument() {
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            assert!(command.get_about().is_some(), "{command}");
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{} of {command}", argument.get_id());
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
