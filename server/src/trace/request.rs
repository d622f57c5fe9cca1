//! What tracing needs to know of a request.

use anabranch_types::{Append, Enqueue, Entry, Limits, StreamRef, TraceContext};
use opentelemetry::KeyValue;

use super::jobs::{join_append, join_enqueue, join_entries};
use super::span::named;

pub trait Request {
    /// The stream, queue or job that the request is about.
    fn subject(&self) -> Option<KeyValue>;

    /// The traces of the jobs that it enqueues.
    fn job_traces(&self) -> impl Iterator<Item = TraceContext> {
        std::iter::empty()
    }

    fn put_jobs_in(&mut self, _: &TraceContext, _: &Limits) {}
}

/// Any request that enqueues no job, of which only its subject matters.
pub struct About(pub Option<KeyValue>);

impl Request for About {
    fn subject(&self) -> Option<KeyValue> {
        self.0.clone()
    }
}

impl Request for Enqueue {
    fn subject(&self) -> Option<KeyValue> {
        Some(named("anabranch.queue", &self.queue))
    }

    fn job_traces(&self) -> impl Iterator<Item = TraceContext> {
        self.jobs.iter().filter_map(|job| job.payload.trace())
    }

    fn put_jobs_in(&mut self, trace: &TraceContext, limits: &Limits) {
        join_enqueue(self, trace, limits);
    }
}

impl Request for Append {
    fn subject(&self) -> Option<KeyValue> {
        Some(named("anabranch.stream", self.stream.as_str()))
    }

    fn job_traces(&self) -> impl Iterator<Item = TraceContext> {
        self.entries.decode_except_data().filter_map(|entry| trace_of_job(&entry))
    }

    fn put_jobs_in(&mut self, trace: &TraceContext, limits: &Limits) {
        join_append(self, trace, limits);
    }
}

/// The appends that a session is given together.
impl Request for Vec<Append> {
    fn subject(&self) -> Option<KeyValue> {
        self.first().filter(|first| self.iter().all(|it| it.stream == first.stream))?.subject()
    }

    fn job_traces(&self) -> impl Iterator<Item = TraceContext> {
        self.iter().flat_map(Request::job_traces)
    }

    fn put_jobs_in(&mut self, trace: &TraceContext, limits: &Limits) {
        self.iter_mut().for_each(|append| append.put_jobs_in(trace, limits));
    }
}

/// A request that makes a stream, with the batch that the stream begins with.
pub struct FirstBatch<'a>(pub &'a StreamRef, pub &'a mut [Entry]);

impl Request for FirstBatch<'_> {
    fn subject(&self) -> Option<KeyValue> {
        Some(named("anabranch.stream", self.0.as_str()))
    }

    fn job_traces(&self) -> impl Iterator<Item = TraceContext> {
        self.1.iter().filter_map(trace_of_job)
    }

    fn put_jobs_in(&mut self, trace: &TraceContext, limits: &Limits) {
        join_entries(self.1, trace, limits);
    }
}

fn trace_of_job(entry: &Entry) -> Option<TraceContext> {
    match entry {
        Entry::Job(job) => job.payload.trace(),
        _ => None,
    }
}
