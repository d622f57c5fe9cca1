//! The commands that find a run: the list of them, and the search.

use anabranch::{Client, JobInfo, RunInfo, RunKind, StreamState};
use anyhow::Result;
use futures::StreamExt;

use super::output::{Output, time_text};
use super::{job, queue};
use crate::json::{Json, parse_run_kind, parse_run_state};

const HEADING: &str = "STARTED               LAST WRITE            STATE        RECORDS  RUN";

#[derive(clap::Args)]
pub struct Runs {
    /// Only these: open, completed, failed, cancelled
    #[arg(long, value_parser = parse_run_state, value_delimiter = ',')]
    state: Vec<StreamState>,
    /// Only the runs of workflows, or only those of jobs
    #[arg(long, value_name = "workflow|job", value_parser = parse_run_kind)]
    kind: Option<RunKind>,
    /// Stop after this many [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

impl Runs {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let most = self.limit.map_or(usize::MAX, |limit| limit as usize);
        let runs = client.runs(&self.state, self.kind).take(most).boxed();
        output.table(runs, (HEADING, "no runs"), row).await
    }
}

#[derive(clap::Args)]
pub struct Search {
    /// The start of a workflow's id or of a queue's name, a job's id, or a unique key
    text: String,
    /// The most matches of each kind
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=100))]
    limit: u32,
}

impl Search {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let matches = client.search(&self.text, self.limit).await?;
        output.json_line(&Json(&matches))?;
        let job_row = |it: &JobInfo| format!("{}  in queue {}", job::row(it), it.queue);
        let tables = [
            (HEADING, Vec::from_iter(matches.workflows.iter().map(row))),
            (job::HEADING, Vec::from_iter(matches.jobs.iter().map(job_row))),
            (queue::HEADING, Vec::from_iter(matches.queues.iter().map(queue::row))),
        ];
        let mut lines = Vec::new();
        for (heading, rows) in tables.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            lines.extend((!lines.is_empty()).then(String::new));
            lines.push(heading.into());
            lines.extend(rows);
        }
        lines.extend(lines.is_empty().then(|| "no match".into()));
        lines.extend(matches.more.then(|| "there are more matches: give more of the name".into()));
        lines.iter().try_for_each(|line| output.say(line))
    }
}

fn row(run: &RunInfo) -> String {
    let (started, updated) = (time_text(run.started), time_text(run.updated));
    let job =
        run.job.as_ref().map(|job| format!("  ({} in queue {})", job.state.word(), job.queue));
    let (state, job) = (run.state.word(), job.unwrap_or_default());
    format!("{started}  {updated}  {state:<9} {:>10}  {}{job}", run.records, run.stream)
}
