use anabranch::{
    Client, Data, Hold, HoldReason, JobId, JobInfo, JobState, JournalEntry, Name, Outcome, WaitInfo,
};
use anabranch_types::{Discarded, Retried, SCHEDULE_HEADER, Signalled};
use anyhow::{Context, Result, bail};
use serde_json::json;
use serde_json::value::RawValue;

use super::follow::print_view;
use super::output::{Output, time_text};
use super::tree::{outcome_text, payload_text};
use crate::json::parse_state;

/// How much of a payload or an error a list shows to people.
const EXCERPT_BYTES: usize = 60;
pub const HEADING: &str = "ID                STATE      ATTEMPTS  ENQUEUED              PAYLOAD";

#[derive(clap::Subcommand)]
pub enum JobCommand {
    /// List the jobs of a queue, or of a workflow
    List {
        /// The queue's name
        #[arg(required_unless_present = "workflow")]
        queue: Option<Name>,
        /// The jobs that this workflow enqueued, on any queue
        #[arg(long, value_name = "ID", conflicts_with = "queue")]
        workflow: Option<Name>,
        /// List only the jobs in these states: delayed, ready, running, waiting, succeeded, dead, cancelled
        #[arg(long, value_parser = parse_state, value_delimiter = ',')]
        state: Vec<JobState>,
        /// List a queue's jobs with the latest due time first, and not state by state
        #[arg(long, conflicts_with = "workflow")]
        newest: bool,
    },
    /// Show a job's state, payload and failures
    Show {
        /// The job's id, as enqueue and job list print it
        id: JobId,
    },
    /// Show the job that has a unique key
    Find {
        /// The queue's name
        queue: Name,
        /// The key that the job was enqueued with, by --unique
        unique: Name,
    },
    /// List a job's steps and waits, in the order in which they were recorded
    Journal {
        /// The job's id, as enqueue and job list print it
        id: JobId,
    },
    /// Show a job's attempts and output, until it finishes
    Follow {
        /// The job's id, as enqueue and job list print it
        id: JobId,
    },
    /// Wait for a job to finish, and fail unless it succeeds
    Result {
        /// The job's id, as enqueue and job list print it
        id: JobId,
    },
    /// Send a value to a job's next wait for a signal of this name
    Signal {
        /// The job's id, as enqueue and job list print it
        id: JobId,
        /// The name that the job waits for
        name: Name,
        /// The value to send, as JSON [default: null]
        #[arg(allow_negative_numbers = true)]
        value: Option<String>,
        /// Take the value as text, and not as JSON
        #[arg(long, requires = "value")]
        text: bool,
        /// Makes the command safe to repeat: a second signal with this key is not sent
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<Name>,
    },
    /// Cancel a job that has not finished, and all that it spawned
    Cancel {
        /// The job's id, as enqueue and job list print it
        id: JobId,
        /// Also cancel every stream and job that it links, at any depth
        #[arg(long)]
        cascade: bool,
    },
    /// Run a dead job again, as a new job that keeps its finished steps
    Retry {
        /// The job's id, as enqueue and job list print it
        id: JobId,
    },
    /// Delete a dead job, with its payload, errors and log
    Discard {
        /// The job's id, as enqueue and job list print it
        id: JobId,
    },
}

impl JobCommand {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        match self {
            Self::List { queue, workflow, state, newest } => {
                let jobs = match queue {
                    Some(queue) if newest => client.queue(queue)?.recent_jobs(&state),
                    Some(queue) => client.queue(queue)?.jobs(&state),
                    None => client.jobs_of(workflow.as_deref().unwrap_or_default(), &state)?,
                };
                output.table(jobs, (HEADING, "no jobs"), row).await
            }
            Self::Show { id } => show(&client.job(id).info().await?, output),
            Self::Find { queue, unique } => match client.queue(&queue)?.find(&unique).await? {
                Some(job) => show(&job.info().await?, output),
                None => bail!("queue {queue} has no job with the unique key {unique}"),
            },
            Self::Journal { id } => {
                let heading = "EVENT      KEY                       VALUE";
                output
                    .table(client.job(id).journal(), (heading, "no steps or waits"), journal_row)
                    .await
            }
            Self::Follow { id } => {
                // A follow would wait for ever for an unknown job's stream to appear.
                client.job(id).info().await?;
                print_view(client.job(id).stream().follow(), None, output).await
            }
            Self::Result { id } => {
                let outcome = client.job(id).outcome().await?;
                output.show(&outcome, || outcome_text(&outcome))?;
                match outcome {
                    Outcome::Completed(_) => Ok(()),
                    Outcome::Failed(error) => bail!("job {id} is dead: {}", payload_text(&error)),
                    Outcome::Cancelled => bail!("job {id} was cancelled"),
                }
            }
            Self::Signal { id, name, value, text, idempotency_key } => {
                let (job, value) = (client.job(id), signal_value(value, text)?);
                let is_sent = match idempotency_key {
                    Some(key) => job.signal_once(key, &name, value).await?,
                    None => job.signal(&name, value).await.map(|()| true)?,
                };
                let verb = if is_sent { "sent" } else { "had already sent" };
                output.show(&Signalled { duplicate: !is_sent }, || {
                    format!("{verb} {name} to job {id}")
                })
            }
            Self::Cancel { id, cascade } => {
                match cascade {
                    true => client.job(id).cancel_cascade().await.map(drop)?,
                    false => client.job(id).cancel().await?,
                }
                output.json_line(&json!({ "cancelled": id.to_string() }))?;
                output.say(&format!("cancelled job {id}"))
            }
            Self::Retry { id } => {
                let new = client.job(id).retry().await?;
                output
                    .show(&Retried { count: 1, job: Some(new) }, || format!("retried as job {new}"))
            }
            Self::Discard { id } => {
                client.job(id).discard().await?;
                output.show(&Discarded { count: 1 }, || format!("discarded job {id}"))
            }
        }
    }
}

fn signal_value(value: Option<String>, is_text: bool) -> Result<Data> {
    let value = value.unwrap_or("null".into());
    if is_text {
        return Ok(Data::text(value));
    }
    let hint = "the value is not JSON; give --text to send it as text";
    let json: &RawValue = serde_json::from_str(&value).context(hint)?;
    Ok(Data::raw_json(json.get().to_owned()))
}

fn wait_text(wait: &WaitInfo) -> String {
    let mut streams: Vec<_> = wait.streams.iter().map(|it| it.to_string()).collect();
    if wait.open as usize > streams.len() {
        streams.push(format!("{} more", wait.open as usize - streams.len()));
    }
    let how_many = if wait.any { "any" } else { "all" };
    let parts = [
        (wait.open > 0).then(|| format!("{how_many} of {}", streams.join(", "))),
        wait.signal.as_ref().map(|name| format!("the signal {name}")),
        wait.until.map(time_text),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", or ")
}

fn excerpt(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}

fn hold_text(hold: &Hold) -> String {
    let cause = match hold.reason {
        HoldReason::Key => "an earlier job with its key",
        HoldReason::Delay => "its delay",
        HoldReason::Debounce => "its debounce",
        HoldReason::Backoff => "the backoff after a failure",
        HoldReason::Paused => "its queue's pause",
        HoldReason::Concurrency => "its queue's concurrency",
        HoldReason::Rate => "its queue's rate",
        HoldReason::GroupConcurrency => "its group's concurrency",
        HoldReason::GroupRate => "its group's rate",
    };
    let behind = hold.behind.map(|job| format!(", which is {job}"));
    let until = hold.until.map(|time| format!(", until {}", time_text(time)));
    format!("{cause}{}", behind.or(until).unwrap_or_default())
}

fn journal_row(entry: &JournalEntry) -> String {
    let spawned = entry.job.map(|job| format!("job {job}"));
    let value = entry.outcome.as_ref().map(outcome_text).or(entry.data.as_ref().map(payload_text));
    let value = spawned.or(value).unwrap_or_default();
    format!("{:<10} {:<25} {}", entry.event.word(), entry.key, excerpt(&value)).trim_end().into()
}

pub fn row(job: &JobInfo) -> String {
    let JobInfo { id, state, attempts, .. } = job;
    let (enqueued, payload) = (time_text(job.enqueued), excerpt(&payload_text(&job.payload)));
    let failure = job.failures.last().map(|last| format!("  last error: {}", excerpt(&last.error)));
    let failure = failure.unwrap_or_default();
    format!("{id}  {:<9} {attempts:>9}  {enqueued}  {payload}{failure}", state.word())
}

fn show(job: &JobInfo, output: &mut Output) -> Result<()> {
    let mut fields = vec![
        ("job", job.id.to_string()),
        ("queue", job.queue.to_string()),
        ("state", job.state.word().into()),
        ("payload", payload_text(&job.payload)),
        ("priority", job.priority.to_string()),
        ("enqueued", time_text(job.enqueued)),
        ("due", time_text(job.due)),
        ("attempts", job.attempts.to_string()),
    ];
    fields.extend(job.max_attempts.map(|most| {
        ("failed", format!("{} of the {most} attempts that may fail", job.failed_attempts))
    }));
    fields.extend(job.finished.map(|time| ("finished", time_text(time))));
    fields.extend(job.hold.iter().map(|hold| ("held by", hold_text(hold))));
    fields.extend(job.key.iter().map(|key| ("key", key.to_string())));
    fields.extend(job.payload.header(SCHEDULE_HEADER).map(|name| ("schedule", name.into())));
    fields.extend(job.payload.tick().map(|tick| ("tick", time_text(tick))));
    fields.extend(job.unique.iter().map(|key| ("unique", key.to_string())));
    fields.extend(job.group.iter().map(|group| ("group", group.to_string())));
    fields.extend(job.source.iter().map(|stream| ("from", stream.to_string())));
    fields.extend(job.origin.iter().map(|origin| ("retry of", origin.to_string())));
    fields.extend(job.successor.iter().map(|successor| ("retried as", successor.to_string())));
    fields.extend(job.waits.iter().map(|wait| ("waits for", wait_text(wait))));
    fields.extend(job.failures.iter().map(|failure| {
        let (attempt, cause) = (failure.attempt, failure.cause.word());
        ("failure", format!("attempt {attempt} ({cause}): {}", failure.error))
    }));
    fields.extend(job.outcome.iter().map(|outcome| ("outcome", outcome_text(outcome))));
    output.details(job, &fields)
}
