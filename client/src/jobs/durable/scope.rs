//! What a worker counts in one step, or outside all steps: its calls by name, and its batches of output.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use anabranch_types::{Entries, Entry, Error, JOB_EVENT_HEADER, JobId, Result, escape_part};
use serde::{Deserialize, Serialize};

use super::turns::Order;
use crate::batch::EnqueuedJobs;

/// The key of the scope outside all steps.
pub const OUTSIDE: &str = "";

/// How many batches between two seals are known by their content as well as by their count.
const SUMS_PER_SEAL: usize = 256;

/// The keys of the scopes around a call, from the outermost.
pub fn around(key: &str) -> impl Iterator<Item = &str> {
    std::iter::once(OUTSIDE).chain(key.match_indices('/').map(|(end, _)| &key[..end]))
}

/// A journal record has one of these for each scope around it, to say what output it seals there.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seal {
    /// How many batches of data, links and jobs have been written.
    data: u64,
    /// How many log lines and progress reports have been written.
    events: u64,
    /// The jobs that those batches enqueued since the seal before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    jobs: Vec<String>,
    /// The checksums of the first batches since the seal before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sums: Vec<u32>,
}

/// Log lines are counted apart from data. So a deployment that adds one cannot make a replay repeat data.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    data: u64,
    events: u64,
    jobs: usize,
}

impl Counts {
    fn max(self, other: Counts) -> Counts {
        Counts {
            data: self.data.max(other.data),
            events: self.events.max(other.events),
            jobs: self.jobs.max(other.jobs),
        }
    }
}

#[derive(Default)]
pub struct Scope {
    calls: HashMap<String, u64>,
    /// The output of this run so far, muted or not.
    written: Counts,
    /// The output that earlier runs had written at each of their seals, oldest first.
    sealed: Vec<(Order, Counts)>,
    sealed_jobs: Vec<JobId>,
    /// How many sealed batches with each checksum this run has yet to repeat.
    sealed_sums: HashMap<u32, usize>,
    /// The checksums of what this run has sent since the last seal.
    sums: Vec<u32>,
    /// The jobs that this run's output has enqueued since the last seal.
    pub enqueued: Option<EnqueuedJobs>,
    /// How many calls an earlier run made here that this one has yet to make. A new call ends the count.
    pub calls_ahead: usize,
}

/// A batch that an earlier run wrote.
#[derive(Default)]
pub struct Muted {
    pub order: Order,
    pub jobs: Vec<JobId>,
}

impl Scope {
    /// The last part of the key of the next call with this kind and name.
    pub fn name_call(&mut self, kind: &str, name: &str) -> String {
        let call = format!("{kind}:{}", escape_part(name));
        let count = self.calls.entry(call.clone()).or_default();
        *count += 1;
        format!("{call}#{count}")
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Takes in an earlier run's seal, and gives all that had been written by then.
    pub fn load(
        &mut self,
        order: Order,
        Seal { data, events, jobs, sums }: Seal,
    ) -> Result<Counts> {
        sums.into_iter().for_each(|sum| *self.sealed_sums.entry(sum).or_default() += 1);
        for job in jobs {
            self.sealed_jobs
                .push(job.parse().map_err(|error: Error| Error::corrupt(error.message()))?);
        }
        let counts = self.all_sealed().max(Counts { data, events, jobs: self.sealed_jobs.len() });
        self.sealed.push((order, counts));
        Ok(counts)
    }

    /// Skips what an earlier run had written by the call that a replay has come to. Otherwise output that
    /// a deployment has removed would be muted later, in place of output that is new.
    pub fn catch_up(&mut self, counts: Counts) {
        self.written = self.written.max(counts);
    }

    /// Counts a batch, and says whether it is to be muted. Its place tells a repeat whose content differs,
    /// and its content one that branches have brought to another place.
    pub fn count(&mut self, entries: &[Entry]) -> Option<Muted> {
        let is_event =
            matches!(entries, [Entry::Data(data)] if data.header(JOB_EVENT_HEADER).is_some());
        let jobs = entries.iter().filter(|entry| matches!(entry, Entry::Job(_))).count();
        let needs_sum = self.sums.len() < SUMS_PER_SEAL || !self.sealed_sums.is_empty();
        let sum = (jobs == 0 && needs_sum).then(|| crc32fast::hash(Entries::new(entries).bytes()));
        let is_known = sum.is_some_and(|sum| self.take_sealed_sum(sum));
        let muted = self.count_place(is_event, jobs).or(is_known.then(Muted::default));
        if muted.is_none() && self.sums.len() < SUMS_PER_SEAL {
            self.sums.extend(sum);
        }
        muted
    }

    fn take_sealed_sum(&mut self, sum: u32) -> bool {
        let Some(left) = self.sealed_sums.get_mut(&sum) else { return false };
        *left -= 1;
        if *left == 0 {
            self.sealed_sums.remove(&sum);
        }
        true
    }

    fn count_place(&mut self, is_event: bool, jobs: usize) -> Option<Muted> {
        let of = |counts: &Counts| if is_event { counts.events } else { counts.data };
        let before = self.written;
        *(if is_event { &mut self.written.events } else { &mut self.written.data }) += 1;
        let sealed_by = self.sealed.partition_point(|(_, counts)| of(counts) <= of(&before));
        let Some((order, _)) = self.sealed.get(sealed_by) else {
            // What is logged often differs between runs, so its place decides as well as its count.
            let is_repeat = is_event && self.calls_ahead > 0;
            return is_repeat.then(Muted::default);
        };
        // A batch whose jobs no earlier run enqueued is new, wherever it stands.
        let jobs = self.sealed_jobs.get(before.jobs..before.jobs + jobs)?.to_vec();
        self.written.jobs += jobs.len();
        Some(Muted { order: order.just_before(), jobs })
    }

    /// Whether a batch that enqueues jobs has yet to be answered. It holds the list until then.
    pub fn awaits_job_ids(&self) -> bool {
        self.enqueued.as_ref().is_some_and(|list| Arc::strong_count(list) > 1)
    }

    pub fn seal(&mut self) -> Seal {
        let Counts { data, events, .. } = self.written.max(self.all_sealed());
        let jobs = self.enqueued.iter().flat_map(|list| take(&mut *list.lock()));
        let jobs = jobs.map(|job| job.to_string()).collect();
        Seal { data, events, jobs, sums: take(&mut self.sums) }
    }

    fn all_sealed(&self) -> Counts {
        self.sealed.last().map(|(_, counts)| *counts).unwrap_or_default()
    }
}
