use std::ffi::OsString;
use std::path::PathBuf;

use anabranch::{
    Client, Data, Debounce, ErrorKind, JobId, JobOptions, Name, PlainJob, QueueHandle, Timestamp,
    TraceContext,
};
use anyhow::{Result, anyhow, bail};
use humantime::Duration;

use super::arguments::delay;
use super::input::{self, Format, Line, Lines};
use super::limits::SizeFlags;
use super::output::{Output, counted};
use crate::json::{EnqueuedJob, parse_time};

#[derive(clap::Args)]
pub struct Enqueue {
    /// The queue, which is created if it is new
    queue: Name,
    /// A file with one JSON payload on each line [default: standard input]
    file: Option<PathBuf>,
    /// Take each line as plain text
    #[arg(long)]
    text: bool,
    /// Put the jobs in this W3C trace
    #[arg(long, env = "TRACEPARENT", value_name = "VALUE")]
    traceparent: Option<OsString>,
    /// The state that goes with it
    #[arg(long, env = "TRACESTATE", value_name = "VALUE")]
    tracestate: Option<OsString>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    sizes: SizeFlags,
}

// A job's options, which a schedule takes too.
#[derive(clap::Args)]
pub struct JobFlags {
    /// Jobs with a higher priority run first
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// How long to wait before the first attempt
    #[arg(long, value_name = "TIME", value_parser = delay, allow_hyphen_values = true)]
    delay: Option<std::time::Duration>,
    /// The time of the first attempt, such as 2030-01-31T09:30:00Z
    #[arg(long, value_name = "TIME", conflicts_with = "delay")]
    #[arg(value_parser = |text: &str| parse_time("a time", text))]
    at: Option<Timestamp>,
    /// Run only once these jobs have succeeded
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<JobId>,
    /// The group that the job belongs to, such as its tenant. Within a priority, groups take turns
    #[arg(long)]
    group: Option<Name>,
    /// Replace the job with this key, if it has not started
    #[arg(long, value_name = "KEY", requires = "debounce_time")]
    debounce: Option<Name>,
    /// How long a debounced job waits for another to replace it
    #[arg(long, value_name = "TIME", requires = "debounce")]
    debounce_time: Option<Duration>,
    /// How long debouncing may put the work off in all, counted from the first job
    #[arg(long, value_name = "TIME", requires = "debounce")]
    debounce_max: Option<Duration>,
    /// Jobs with the same key run one at a time, in order
    #[arg(long)]
    key: Option<Name>,
    /// Enqueue nothing if the queue still has a job with this key. The input must be one line
    #[arg(long, value_name = "KEY")]
    unique: Option<Name>,
    /// How many attempts may fail before a job is dead
    #[arg(long, value_name = "N")]
    max_attempts: Option<u32>,
    /// The wait after a first failure. It doubles with each further one
    #[arg(long, value_name = "TIME")]
    backoff: Option<Duration>,
    /// The longest wait between attempts
    #[arg(long, value_name = "TIME")]
    max_backoff: Option<Duration>,
}

impl JobFlags {
    pub fn options(self) -> JobOptions {
        JobOptions {
            priority: self.priority,
            delay: self.delay.unwrap_or_default(),
            max_attempts: self.max_attempts,
            backoff: self.backoff.map(Into::into),
            max_backoff: self.max_backoff.map(Into::into),
            key: self.key,
            unique: self.unique,
            group: self.group,
            debounce: self.debounce.zip(self.debounce_time).map(|(key, time)| Debounce {
                key,
                time: time.into(),
                max: self.debounce_max.map(Into::into),
            }),
            at: self.at,
            after: self.after,
        }
    }
}

impl Enqueue {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let limits = self.sizes.over(Default::default());
        let lines = input::read(self.file.as_deref(), Format::payloads(self.text, limits))?;
        let trace = self.trace();
        let options = self.job.options();
        let per_call = if options.unique.is_some() { 1 } else { limits.batch_records };
        let mut feed =
            Feed { queue: client.queue(self.queue)?, options, trace, per_call, enqueued: 0 };
        let result = feed.all(lines, output).await;
        result.map_err(|error| {
            anyhow!("{error:#}; before it, enqueued {}", counted(feed.enqueued, "job"))
        })
    }

    fn trace(&self) -> Option<TraceContext> {
        let parent = self.traceparent.as_ref().filter(|parent| !parent.is_empty())?;
        let state = self.tracestate.as_ref().and_then(|state| state.to_str());
        let trace = TraceContext::parse(&parent.to_string_lossy(), state);
        if trace.is_none() {
            tracing::warn!("the traceparent is malformed, so the jobs are in no trace");
        }
        trace
    }
}

struct Feed {
    queue: QueueHandle,
    options: JobOptions,
    trace: Option<TraceContext>,
    per_call: usize,
    enqueued: u64,
}

impl Feed {
    /// One call at a time, so that the jobs keep the order of their lines.
    async fn all(&mut self, mut lines: Lines<Data>, output: &mut Output) -> Result<()> {
        while let Some(run) = output.flushed_while(lines.recv()).await? {
            let mut rest = &run?[..];
            while !rest.is_empty() {
                let taken = self.some(&rest[..rest.len().min(self.per_call)], output).await?;
                rest = &rest[taken..];
            }
        }
        Ok(())
    }

    /// Gives how many of the lines were enqueued: all, or none if they must be tried in halves.
    async fn some(&mut self, lines: &[Line<Data>], output: &mut Output) -> Result<usize> {
        let number = lines[0].number;
        if self.options.unique.is_some() && self.enqueued > 0 {
            bail!("line {number}: --unique names one job, so this one would be dropped");
        }
        let job = |line: &Line<Data>| {
            let mut payload = line.value.clone();
            self.trace.iter().for_each(|trace| payload.join_trace(trace));
            PlainJob { payload, options: self.options.clone() }
        };
        let jobs: Vec<_> = lines.iter().map(job).collect();
        match output.flushed_while(self.queue.submit(&jobs, None)).await? {
            Ok(answer) => {
                self.enqueued += answer.jobs.len() as u64;
                for (index, &id) in (0..).zip(&answer.jobs) {
                    let existed = answer.existed.contains(&index);
                    output.show(&EnqueuedJob { id, existed }, || id.to_string())?;
                    // Scripts read the ids from the standard output, so the note stays out of it.
                    if existed {
                        eprintln!("job {id} has that unique key already, so nothing was enqueued");
                    }
                }
                Ok(lines.len())
            }
            // Either the server takes fewer at once, or this finds the line that is too large.
            Err(error) if *error.kind() == ErrorKind::TooLarge && lines.len() > 1 => {
                self.per_call = lines.len() / 2;
                Ok(0)
            }
            Err(error) => Err(input::refusal(number, error)),
        }
    }
}
