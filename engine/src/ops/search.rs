//! Finds the workflows, jobs and queues that a piece of text names.
//!
//! Heads and queues are keyed by their names, and jobs by their ids and unique keys, so a search needs
//! no index of its own. A reach narrows the ranges that are read, and is not a filter on all matches.

use std::collections::{BTreeMap, BTreeSet};

use anabranch_types::{
    ErrorKind, JOB_PREFIX, JobId, JobInfo, Matches, Name, QueueInfo, Reach, Result, RunInfo,
    Search, StreamRef, check_limit, escape_part,
};
use bytes::Bytes;

use super::runs;
use crate::clock::Moment;
use crate::feed;
use crate::jobs::inspect::{self, Payloads};
use crate::schema::{Address, Head, Job, Queue, keys};
use crate::state::View;
use crate::state::paging::{PAGE_BYTES, ROWS_PER_READ, row_limit};

const DEFAULT_MATCHES: u32 = 20;
const MAX_MATCHES: u32 = 100;
const MAX_TEXT_BYTES: usize = 16 << 10;
const QUEUES_PER_READ: usize = 1_024;

pub fn search(view: View, namespace: &Name, request: &Search, now: &Moment) -> Result<Matches> {
    let Search { text, limit, within } = request;
    check_limit("the size in bytes of a search's text", text.len(), "fixed", MAX_TEXT_BYTES)?;
    let limit = row_limit(*limit, DEFAULT_MATCHES, MAX_MATCHES)?;
    let mut search =
        Searcher { view, namespace, text, reach: within.as_ref(), limit, now, more: false };
    let (workflows, jobs, queues) = (search.workflows()?, search.jobs()?, search.queues()?);
    Ok(Matches { workflows, jobs, queues, more: search.more })
}

struct Searcher<'a> {
    view: View<'a>,
    namespace: &'a Name,
    text: &'a str,
    reach: Option<&'a Reach>,
    limit: usize,
    now: &'a Moment,
    /// Whether some match has been left out.
    more: bool,
}

impl Searcher<'_> {
    fn cut<T>(&mut self, mut matches: Vec<T>) -> Vec<T> {
        self.more |= matches.len() > self.limit;
        matches.truncate(self.limit);
        matches
    }

    fn workflows(&mut self) -> Result<Vec<RunInfo>> {
        // A job is found by its whole id, and not by the start of its stream's name.
        if self.text.starts_with(JOB_PREFIX) {
            return Ok(Vec::new());
        }
        let (start, mut found) = (escape_part(self.text), BTreeMap::new());
        let is_inexact = |stream: &StreamRef| stream.workflow_id() != self.text;
        // The exact match is looked up first, since `run-1-a/` sorts before `run-1/`.
        let of_workflows = [format!("{start}/"), start.into()].map(|prefix| (prefix, true));
        let of_streams = self.text.contains('/').then(|| (self.text.into(), false));
        for (wanted, is_by_workflow) in of_workflows.into_iter().chain(of_streams) {
            for prefix in self.within_reach(wanted) {
                if found.len() > self.limit {
                    break;
                }
                let streams = match is_by_workflow {
                    true => self.first_workflows(&prefix)?,
                    false => self.first_streams(&prefix)?,
                };
                found.extend(
                    streams
                        .into_iter()
                        .map(|it| ((is_inexact(&it.0.stream), it.0.stream.clone()), it)),
                );
            }
        }
        runs::describe(self.view, self.cut(found.into_values().collect()))
    }

    /// The prefixes of the written names that both start with `wanted` and lie within the reach.
    fn within_reach(&self, wanted: String) -> Vec<String> {
        let Some(reach) = self.reach.filter(|reach| !reach.all_workflows) else {
            return vec![wanted];
        };
        let mut allowed = runs::written_prefixes(reach);
        if allowed.iter().any(|prefix| wanted.starts_with(prefix)) {
            return vec![wanted];
        }
        allowed.retain(|prefix| prefix.starts_with(&wanted));
        allowed.sort_unstable();
        allowed
    }

    fn first_streams(&self, prefix: &str) -> Result<Vec<(Address, Head)>> {
        let heads =
            self.view.scan_heads(keys::heads(self.namespace, prefix).all(), self.limit + 1)?;
        Ok(heads.into_iter().map(|(_, stream)| stream).collect())
    }

    /// One stream of each workflow: the one on the default topic, or else its first. A workflow may have
    /// thousands, so each read begins past all those of the last workflow that was seen.
    fn first_workflows(&self, prefix: &str) -> Result<Vec<(Address, Head)>> {
        let mut found: Vec<(Address, Head)> = Vec::new();
        while found.len() <= self.limit {
            let mut rest = keys::heads(self.namespace, prefix).all();
            if let Some((last, _)) = found.last() {
                let seen = format!("{}/", escape_part(&last.stream.workflow_id()));
                rest = rest.from(&keys::heads(self.namespace, &seen).all().range.end);
            }
            let heads = self.view.scan_heads(rest, ROWS_PER_READ)?;
            let is_last = heads.len() < ROWS_PER_READ;
            found.extend(heads.into_iter().map(|(_, stream)| stream));
            found.dedup_by(|next, first| {
                next.0.stream.workflow_id() == first.0.stream.workflow_id()
            });
            if is_last {
                break;
            }
        }
        found.truncate(self.limit + 1);

        let main_stream = |(first, _): &(Address, Head)| {
            Ok(Address::new(self.namespace, StreamRef::workflow(&first.stream.workflow_id())?))
        };
        let main_streams = found.iter().map(main_stream).collect::<Result<Vec<_>>>()?;
        let heads = self.view.heads(main_streams.iter())?;
        let preferred = main_streams.into_iter().zip(heads).map(|(main, head)| Some((main, head?)));
        Ok(preferred.zip(found).map(|(main, first)| main.unwrap_or(first)).collect())
    }

    fn jobs(&mut self) -> Result<Vec<JobInfo>> {
        let by_stream = || self.text.parse::<StreamRef>().ok()?.owner();
        let mut ids = Vec::from_iter(self.text.parse().ok().or_else(by_stream));
        if let Ok(unique) = Name::new(self.text) {
            self.add_unique_jobs(&unique, &mut ids)?;
        }
        let (mut payloads, mut found, mut bytes) = (Payloads::new(self.view), Vec::new(), 0);
        for id in ids {
            let Some(job) = self.job_within_reach(id)? else { continue };
            if found.len() == self.limit || bytes >= PAGE_BYTES {
                self.more = true;
                break;
            }
            if let Some(info) = inspect::unless_gone(self.view, &mut payloads, job, self.now)? {
                bytes += inspect::size_of_info(&info);
                found.push(info);
            }
        }
        Ok(found)
    }

    /// Unique keys are indexed by queue, so this takes one look-up for each of the namespace's queues.
    fn add_unique_jobs(&self, unique: &Name, ids: &mut Vec<JobId>) -> Result<()> {
        let (queues, mut after) = (keys::queues(self.namespace), Bytes::new());
        let by_id = ids.first().copied();
        loop {
            let rows = self.view.scan(queues.all().after(&after), QUEUES_PER_READ)?;
            let keys: Vec<_> =
                rows.iter().map(|(_, queue)| keys::unique(queue.id, unique)).collect();
            let jobs = self.view.get_each(&keys)?.into_iter().flatten();
            ids.extend(jobs.filter(|id| Some(*id) != by_id));
            let Some((last, _)) = rows.get(QUEUES_PER_READ - 1) else { return Ok(()) };
            after = last.clone();
        }
    }

    fn job_within_reach(&self, id: JobId) -> Result<Option<Job>> {
        let job = match Job::find_even_if_retried(self.view, self.namespace, id) {
            Err(error) if *error.kind() == ErrorKind::NotFound => return Ok(None),
            job => job?,
        };
        let origin = |job| feed::origin(self.view, job);
        let reaches = |reach| feed::reaches(reach, &StreamRef::of_job(id), origin);
        Ok(self.reach.map_or(Ok(true), reaches)?.then_some(job))
    }

    fn queues(&mut self) -> Result<Vec<QueueInfo>> {
        let queues: Vec<Queue> = match self.reach.filter(|reach| !reach.all_queues) {
            Some(reach) => {
                let names: BTreeSet<_> =
                    reach.queues.iter().filter(|it| it.starts_with(self.text)).collect();
                let keys: Vec<_> =
                    names.into_iter().map(|name| keys::queue(self.namespace, name)).collect();
                self.view.get_each(&keys)?.into_iter().flatten().collect()
            }
            None => {
                let range = keys::queues_starting(self.namespace, self.text).all();
                self.view.scan(range, self.limit + 1)?.into_iter().map(|(_, queue)| queue).collect()
            }
        };
        let queues = self.cut(queues).into_iter();
        queues.map(|queue| inspect::queue(self.view, self.namespace, queue, self.now)).collect()
    }
}
