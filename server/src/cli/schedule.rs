//! The commands on schedules.

use std::future::ready;

use anabranch::{Client, Data, MissedTicks, Name, QueueHandle, ScheduleInfo, ScheduleSpec, Timing};
use anabranch_types::ScheduleRun;
use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use serde_json::json;

use super::enqueue::JobFlags;
use super::output::{Output, time_text};
use super::tree::payload_text;
use crate::json::{Json, parse_value};

#[derive(clap::Subcommand)]
pub enum ScheduleCommand {
    /// Create or replace a schedule. Setting one again unchanged does nothing
    Set(Box<Set>),
    /// List schedules, with their next ticks
    List {
        /// List only the schedules of this queue
        #[arg(long)]
        queue: Option<Name>,
    },
    /// Show a schedule's timing, job and counts
    Show(Named),
    /// Stop a schedule's ticks
    Pause(Named),
    /// Go on from the next tick. Those that passed in the pause get no job
    Resume(Named),
    /// Enqueue a schedule's job now, and print its id
    Run(Named),
    /// Delete a schedule. The jobs that it has enqueued stay
    Delete(Named),
}

#[derive(clap::Args)]
#[command(mut_args = hide_if_refused)]
pub struct Set {
    /// The schedule's name
    name: Name,
    /// The queue that gets the jobs
    #[arg(long)]
    queue: Name,
    /// Minute, hour, day, month and weekday, such as "0 3 * * *". Seconds may come first
    #[arg(long, value_name = "LINE", required_unless_present = "every", conflicts_with = "every")]
    cron: Option<String>,
    /// The time zone of the cron line, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// The time between ticks, and before the first
    #[arg(long, value_name = "TIME")]
    every: Option<humantime::Duration>,
    /// Each job's payload, as JSON
    #[arg(long, default_value = "null", allow_hyphen_values = true)]
    payload: String,
    /// Take the payload as plain text
    #[arg(long, requires = "payload")]
    text: bool,
    /// What the ticks that were missed in an outage get: one job together, a job each, or none
    #[arg(long, value_name = "once|all|skip", default_value = "once", value_parser = parse_missed)]
    missed: MissedTicks,
    /// Skip a tick while the last job is unfinished
    #[arg(long)]
    skip_if_unfinished: bool,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(clap::Args)]
pub struct Named {
    /// The schedule's name
    name: Name,
    /// The schedule's queue. Give it if the name is not unique, or if the token cannot read every queue
    #[arg(long)]
    queue: Option<Name>,
}

/// The help leaves out the options of an enqueue that the server refuses for a schedule.
fn hide_if_refused(argument: clap::Arg) -> clap::Arg {
    let id = argument.get_id().as_str();
    let is_refused = matches!(id, "unique" | "at" | "after") || id.starts_with("debounce");
    argument.hide(is_refused)
}

fn parse_missed(word: &str) -> Result<MissedTicks, &'static str> {
    let known = MissedTicks::ALL.into_iter().find(|missed| missed.word() == word);
    known.ok_or("expected once, all or skip")
}

impl ScheduleCommand {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        match self {
            Self::Set(set) => show(&set.apply(client).await?, output),
            Self::List { queue } => {
                let schedules = match queue {
                    Some(queue) => client.queue(queue)?.schedules(),
                    None => client.schedules(),
                };
                let heading = "NEXT TICK                   JOBS  SCHEDULE";
                output.table(schedules, (heading, "no schedules"), row).await
            }
            Self::Show(it) => show(&it.queue(client).await?.get_schedule(&it.name).await?, output),
            Self::Pause(it) => {
                show(&it.queue(client).await?.pause_schedule(&it.name).await?, output)
            }
            Self::Resume(it) => {
                show(&it.queue(client).await?.resume_schedule(&it.name).await?, output)
            }
            Self::Run(it) => {
                let job = it.queue(client).await?.run_schedule(&it.name).await?;
                output.show(&ScheduleRun { job }, || job.to_string())
            }
            Self::Delete(it) => {
                it.queue(client).await?.delete_schedule(&it.name).await?;
                output.json_line(&json!({ "deleted": it.name }))?;
                output.say(&format!("deleted the schedule {}", it.name))
            }
        }
    }
}

impl Set {
    async fn apply(self, client: &Client) -> Result<ScheduleInfo> {
        let payload = match self.text {
            true => Data::text(self.payload),
            false => {
                parse_value(&self.payload).context("the payload is JSON unless --text is given")?
            }
        };
        let spec = ScheduleSpec {
            timing: Timing { cron: self.cron, tz: self.tz, every: self.every.map(Into::into) },
            payload,
            options: self.job.options(),
            missed: self.missed,
            skip_if_unfinished: self.skip_if_unfinished,
        };
        Ok(client.queue(self.queue)?.schedule_with(&self.name, spec).await?)
    }
}

impl Named {
    /// The queue that was given, or else the only one that has a schedule of this name.
    async fn queue(&self, client: &Client) -> Result<QueueHandle> {
        let Named { name, queue } = self;
        if let Some(queue) = queue {
            return Ok(client.queue(queue)?);
        }
        let namesakes = client.schedules().try_filter(|schedule| ready(schedule.name == *name));
        let queues = namesakes.map_ok(|schedule| schedule.queue.to_string()).try_collect();
        let queues: Vec<_> =
            queues.await.context("cannot look for the schedule without --queue")?;
        match &queues[..] {
            [] => bail!("there is no schedule {name}"),
            [queue] => Ok(client.queue(queue)?),
            _ => bail!("give --queue, since each of {} has a schedule {name}", queues.join(", ")),
        }
    }
}

fn timing_text(timing: &Timing) -> String {
    match (&timing.cron, timing.every.unwrap_or_default()) {
        (Some(line), _) => format!("{line} in {}", timing.tz.as_deref().unwrap_or("UTC")),
        (None, period) => format!("every {}", humantime::format_duration(period)),
    }
}

fn next_text(info: &ScheduleInfo) -> String {
    info.next_tick.map_or("paused".into(), time_text)
}

fn row(info: &ScheduleInfo) -> String {
    let ScheduleInfo { name, queue, jobs, spec, .. } = info;
    format!("{:<20}  {jobs:>10}  {name} on {queue}, {}", next_text(info), timing_text(&spec.timing))
}

fn show(info: &ScheduleInfo, output: &mut Output) -> Result<()> {
    let spec = &info.spec;
    let overlap = if spec.skip_if_unfinished { "skip the tick" } else { "enqueue another" };
    let mut fields = vec![
        ("schedule", info.name.to_string()),
        ("queue", info.queue.to_string()),
        ("timing", timing_text(&spec.timing)),
        ("payload", payload_text(&spec.payload)),
        ("job options", serde_json::to_string(&Json(&spec.options))?),
        ("missed ticks", spec.missed.word().into()),
        ("if unfinished", overlap.into()),
        ("next tick", next_text(info)),
        ("so far", format!("{} enqueued, {} skipped", info.jobs, info.skipped)),
    ];
    fields.extend(info.last_tick.map(|tick| ("last tick", time_text(tick))));
    fields.extend(info.last_job.map(|job| ("last job", job.to_string())));
    output.details(info, &fields)
}
