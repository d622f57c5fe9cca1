use anabranch::{Client, JobId, JobInfo, JobState, Name, Outcome};
use anabranch_types::{Discarded, Retried, SCHEDULE_HEADER};
use anyhow::{Result, bail};
use serde_json::json;

use super::follow::print_view;
use super::output::{Output, time_text};
use super::tree::{outcome_text, payload_text};
use crate::json::parse_state;

/// How much of a payload or an error a list shows to people.
const EXCERPT_BYTES: usize = 60;

#[derive(clap::Subcommand)]
pub enum JobCommand {
    /// List the jobs of a queue, or of a workflow
    List {
        #[arg(required_unless_present = "workflow")]
        queue: Option<Name>,
        /// The jobs that this workflow enqueued, on any queue
        #[arg(long, value_name = "ID", conflicts_with = "queue")]
        workflow: Option<Name>,
        /// Only these: delayed, ready, running, succeeded, dead, cancelled
        #[arg(long, value_parser = parse_state, value_delimiter = ',')]
        state: Vec<JobState>,
    },
    /// Show a job's state, payload and failures
    Show { id: JobId },
    /// Show a job's attempts and output, until it finishes
    Follow { id: JobId },
    /// Wait for a job to finish, and fail unless it succeeds
    Result { id: JobId },
    /// Cancel a job that has not finished
    Cancel { id: JobId },
    /// Replace a dead job with a new one
    Retry { id: JobId },
    /// Forget a dead job
    Discard { id: JobId },
}

impl JobCommand {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        match self {
            Self::List { queue, workflow, state } => {
                let jobs = match queue {
                    Some(queue) => client.queue(queue)?.jobs(&state),
                    None => client.jobs_of(workflow.as_deref().unwrap_or_default(), &state)?,
                };
                let heading =
                    "ID                STATE      ATTEMPTS  ENQUEUED              PAYLOAD";
                output.table(jobs, (heading, "no jobs"), row).await
            }
            Self::Show { id } => show(&client.job(id).info().await?, output),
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
            Self::Cancel { id } => {
                client.job(id).cancel().await?;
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

fn excerpt(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}

fn row(job: &JobInfo) -> String {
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
    fields.extend(job.key.iter().map(|key| ("key", key.to_string())));
    fields.extend(job.payload.header(SCHEDULE_HEADER).map(|name| ("schedule", name.into())));
    fields.extend(job.payload.tick().map(|tick| ("tick", time_text(tick))));
    fields.extend(job.source.iter().map(|stream| ("from", stream.to_string())));
    fields.extend(job.origin.iter().map(|origin| ("retry of", origin.to_string())));
    fields.extend(job.failures.iter().map(|failure| {
        let (attempt, cause) = (failure.attempt, failure.cause.word());
        ("failure", format!("attempt {attempt} ({cause}): {}", failure.error))
    }));
    fields.extend(job.outcome.iter().map(|outcome| ("outcome", outcome_text(outcome))));
    output.details(job, &fields)
}
