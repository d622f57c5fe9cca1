//! The forms of the lists that are paged both ways, and of a search.

use anabranch_types::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::entries::{parse_list, parse_state, parse_word};
use super::reply::{Json, objects};
use super::request::{forms, requests};
use super::values::{Id, JobStateWord, StreamStateWord, Time, time};

forms! {
    /// Lists runs, the one that began last first. A narrowed token gets those that it covers.
    struct ListRunsForm {
        /// Any of open, completed, failed and cancelled, separated by commas.
        state: Option<String>,
        /// `workflow` or `job`. By default both.
        kind: Option<String>,
        /// The `next` of a page, for the runs that are older than it.
        after: Option<String>,
        /// The `previous` of a page, for the runs that are newer than it.
        before: Option<String>,
        limit: Option<u32>,
    }

    /// Lists a queue's jobs, the one with the latest due time first.
    struct ListRecentJobsForm {
        queue: Name,
        /// Any of delayed, ready, running, waiting, succeeded, dead and cancelled, separated by commas.
        state: Option<String>,
        /// The `next` of a page, for the jobs that are older than it.
        after: Option<String>,
        /// The `previous` of a page, for the jobs that are newer than it.
        before: Option<String>,
        limit: Option<u32>,
    }

    /// Finds whatever a piece of text names. A narrowed token finds only what it covers.
    struct SearchForm {
        /// The start of a workflow's id or of a queue's name, a job's id, or a unique key.
        #[serde(default)]
        text: String,
        /// The most matches of each kind. It is 20 by default, and at most 100.
        limit: Option<u32>,
    }
}

requests! {
    ListRuns = |form: ListRunsForm| ListRuns {
        states: parse_list(form.state, parse_run_state)?,
        kind: form.kind.as_deref().map(parse_run_kind).transpose()?,
        page: TwoWayRequest { after: form.after, before: form.before, limit: form.limit },
        within: None,
    };
    ListRecentJobs = |form: ListRecentJobsForm| ListRecentJobs {
        queue: form.queue,
        states: parse_list(form.state, parse_state)?,
        page: TwoWayRequest { after: form.after, before: form.before, limit: form.limit },
    };
    Search = |form: SearchForm| Search { text: form.text, limit: form.limit, within: None };
}

pub fn parse_run_state(word: &str) -> Result<StreamState> {
    parse_word(word, "a run's state", StreamState::ALL, StreamState::word)
}

pub fn parse_run_kind(word: &str) -> Result<RunKind> {
    parse_word(word, "a kind of run", RunKind::ALL, RunKind::word)
}

objects! {
    RunInfo as "Run", |run| {
        stream: &'a StreamRef = &run.stream,
        id: StreamId = run.id,
        state: StreamStateWord = StreamStateWord(run.state.word()),
        /// When the stream was created, which for a job is when it was enqueued.
        started: Time = time(run.started),
        updated: Time = time(run.updated),
        /// How many records the stream itself retains, without those of its children.
        records: u64 = run.records,
        job?: Json<'a, RunJob> = run.job.as_ref().map(Json),
    }

    /// The job whose stream a run is.
    RunJob as "RunJob", |job| {
        id: Id = Id(job.id),
        queue: &'a Name = &job.queue,
        state: JobStateWord = JobStateWord(job.state.word()),
        unique?: &'a Name = job.unique.as_ref(),
    }

    RunList as "RunList", |page| {
        items: Json<'a, Vec<RunInfo>> = Json(&page.items),
        /// Set when there are older runs. Give it as `after`.
        next?: &'a str = page.next.as_deref(),
        /// Set when there are newer runs. Give it as `before`.
        previous?: &'a str = page.previous.as_deref(),
    }

    JobList as "JobList", |page| {
        items: Json<'a, Vec<JobInfo>> = Json(&page.items),
        /// Set when there are older jobs. Give it as `after`.
        next?: &'a str = page.next.as_deref(),
        /// Set when there are newer jobs. Give it as `before`.
        previous?: &'a str = page.previous.as_deref(),
    }

    Matches as "Matches", |matches| {
        /// One stream of each workflow whose id starts with the text, an exact match first. If the
        /// text has a slash, also each stream whose written name starts with it.
        workflows: Json<'a, Vec<RunInfo>> = Json(&matches.workflows),
        /// The job with that id, and each queue's job with that unique key.
        jobs: Json<'a, Vec<JobInfo>> = Json(&matches.jobs),
        /// The queues whose names start with the text.
        queues: Json<'a, Vec<QueueInfo>> = Json(&matches.queues),
        /// Whether some matches were left out.
        more: bool = matches.more,
    }
}
