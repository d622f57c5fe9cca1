use anabranch::{Client, JobCounts, Name, PushTarget, QueueChanges, QueueInfo, TargetChange};
use anabranch_types::{Discarded, Retried};
use anyhow::{Context, Result};
use humantime::{Duration, format_duration};
use serde_json::json;

use super::output::{Output, counted};

#[derive(clap::Subcommand)]
pub enum QueueCommand {
    /// List queues, with their counts
    List,
    /// Show a queue's counts and settings
    Show { queue: Name },
    /// Change a queue's settings, creating it if it is new
    Set {
        queue: Name,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Give out no more jobs. Running ones go on
    Pause { queue: Name },
    /// Give out jobs again
    Resume { queue: Name },
    /// Replace every dead job with a new one
    Retry { queue: Name },
    /// Forget every dead job
    Discard { queue: Name },
    /// Delete a queue, and cancel its jobs
    Delete { queue: Name },
}

#[derive(clap::Args)]
pub struct Settings {
    /// How long a claim or a renewal holds a job
    #[arg(long, value_name = "TIME")]
    lease: Option<Duration>,
    /// How long one attempt may take; 0s is no limit
    #[arg(long, value_name = "TIME")]
    timeout: Option<Duration>,
    #[command(flatten)]
    retries: Retries,
    /// How many jobs may run at once, over all workers; 0 is no limit
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// How many attempts may start in each period; 0 is no limit
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// The period of --rate
    #[arg(long, value_name = "TIME")]
    rate_period: Option<Duration>,
    /// How long a plain job is kept once it has succeeded or been cancelled
    #[arg(long, value_name = "TIME")]
    keep_finished: Option<Duration>,
    #[command(flatten)]
    push: Push,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Push")]
struct Push {
    /// Have the server POST each job here. It replaces any earlier target, secret and headers
    #[arg(long, value_name = "URL")]
    target: Option<String>,
    /// Sign each delivery with this [env: ANABRANCH_TARGET_SECRET]
    #[arg(long, value_name = "SECRET", requires = "target")]
    target_secret: Option<String>,
    /// Send this with each delivery; may be repeated
    #[arg(long, value_name = "NAME: VALUE", requires = "target")]
    header: Vec<String>,
    /// Stop pushing, and leave the jobs to workers
    #[arg(long, conflicts_with = "target")]
    no_target: bool,
}

impl Push {
    fn change(self) -> Result<Option<TargetChange>> {
        let Some(url) = self.target else {
            return Ok(self.no_target.then_some(TargetChange::Remove));
        };
        // Not through clap, which would repeat a bad value in its error, and would ask for a
        // target whenever the variable is set.
        let header = |line: &String| {
            let (name, value) = line.split_once(':').context("write a header as 'NAME: VALUE'")?;
            Ok((name.trim().into(), value.trim().into()))
        };
        let headers = self.header.iter().map(header).collect::<Result<_>>()?;
        let secret = self.target_secret.or_else(|| std::env::var("ANABRANCH_TARGET_SECRET").ok());
        Ok(Some(TargetChange::Set(PushTarget { url, secret, headers })))
    }
}

// A job may have its own, which replace those of its queue.
#[derive(clap::Args)]
pub struct Retries {
    /// How many attempts may fail before a job is dead
    #[arg(long, value_name = "N")]
    pub max_attempts: Option<u32>,
    /// The wait after a first failure. It doubles with each further one
    #[arg(long, value_name = "TIME")]
    pub backoff: Option<Duration>,
    /// The longest wait between attempts
    #[arg(long, value_name = "TIME")]
    pub max_backoff: Option<Duration>,
}

impl TryFrom<Settings> for QueueChanges {
    type Error = anyhow::Error;

    fn try_from(settings: Settings) -> Result<QueueChanges> {
        Ok(QueueChanges {
            lease: settings.lease.map(Into::into),
            timeout: settings.timeout.map(Into::into),
            max_attempts: settings.retries.max_attempts,
            backoff: settings.retries.backoff.map(Into::into),
            max_backoff: settings.retries.max_backoff.map(Into::into),
            concurrency: settings.concurrency,
            rate: settings.rate,
            rate_period: settings.rate_period.map(Into::into),
            keep_finished: settings.keep_finished.map(Into::into),
            paused: None,
            target: settings.push.change()?,
        })
    }
}

impl QueueCommand {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        match self {
            Self::List => {
                let heading =
                    "   DELAYED      READY    RUNNING  SUCCEEDED       DEAD  CANCELLED  QUEUE";
                output.table(client.queues(), (heading, "no queues"), row).await
            }
            Self::Show { queue } => show(&client.queue(queue)?.info().await?, output),
            Self::Set { queue, settings } => {
                show(&client.queue(queue)?.configure((*settings).try_into()?).await?, output)
            }
            Self::Pause { queue } => show(&existing(client, queue).await?.pause().await?, output),
            Self::Resume { queue } => show(&existing(client, queue).await?.resume().await?, output),
            Self::Retry { queue } => {
                let count = client.queue(queue)?.retry_dead().await?;
                let line = || format!("retried {}", counted(count, "dead job"));
                output.show(&Retried { count, job: None }, line)
            }
            Self::Discard { queue } => {
                let count = client.queue(queue)?.discard_dead().await?;
                output.show(&Discarded { count }, || {
                    format!("discarded {}", counted(count, "dead job"))
                })
            }
            Self::Delete { queue } => {
                client.queue(&queue)?.delete().await?;
                output.json_line(&json!({ "deleted": queue }))?;
                output.say(&format!("deleted the queue {queue}"))
            }
        }
    }
}

/// A change of settings creates its queue, so a mistyped pause would seem to have worked.
async fn existing(client: &Client, name: Name) -> Result<anabranch::QueueHandle> {
    let queue = client.queue(name)?;
    queue.info().await?;
    Ok(queue)
}

fn title(info: &QueueInfo) -> String {
    format!("{}{}", info.name, if info.settings.paused { " (paused)" } else { "" })
}

fn row(info: &QueueInfo) -> String {
    let JobCounts { delayed, ready, running, succeeded, dead, cancelled } = info.counts;
    let counts = [delayed, ready, running, succeeded, dead, cancelled];
    format!("{} {}", counts.map(|count| format!("{count:>10} ")).concat(), title(info))
}

fn show(info: &QueueInfo, output: &mut Output) -> Result<()> {
    let JobCounts { delayed, ready, running, succeeded, dead, cancelled } = info.counts;
    let settings = &info.settings;
    let time = |duration| format_duration(duration).to_string();
    let limit = |is_set: bool, text: String| if is_set { text } else { "no limit".into() };
    let age = info.oldest_ready.map(|age| time(std::time::Duration::from_secs(age.as_secs())));
    let fields = [
        ("queue", title(info)),
        ("target", info.target.clone().unwrap_or("none".into())),
        ("unfinished", format!("{delayed} delayed, {ready} ready, {running} running")),
        ("finished", format!("{succeeded} succeeded, {dead} dead, {cancelled} cancelled")),
        ("oldest ready", age.unwrap_or("none".into())),
        ("lease", time(settings.lease)),
        ("timeout", limit(!settings.timeout.is_zero(), time(settings.timeout))),
        ("max attempts", settings.max_attempts.to_string()),
        ("backoff", format!("{} to {}", time(settings.backoff), time(settings.max_backoff))),
        ("concurrency", limit(settings.concurrency > 0, settings.concurrency.to_string())),
        (
            "rate",
            limit(
                settings.rate > 0,
                format!("{} in {}", settings.rate, time(settings.rate_period)),
            ),
        ),
        ("keep finished", time(settings.keep_finished)),
    ];
    output.details(info, &fields)
}
