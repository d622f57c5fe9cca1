//! Puts the jobs of a request in its trace. A job that would then be past a limit is left out of the
//! trace, so that a header which a proxy adds never has a request refused.

use anabranch_types::{
    Append, Data, Enqueue, Entries, Entry, EntryRef, Limits, NewJob, PlainJob, TraceContext,
};

pub fn join_enqueue(request: &mut Enqueue, trace: &TraceContext, limits: &Limits) {
    let size = |job: &PlainJob| {
        let (queue, PlainJob { payload, options }) = (request.queue.clone(), job.clone());
        Entry::Job(Box::new(NewJob { queue, payload, link: None, options })).size()
    };
    let batch_bytes = request.jobs.iter().map(size).sum();
    join(request.jobs.iter_mut().map(|job| &mut job.payload), batch_bytes, trace, limits);
}

pub fn join_append(request: &mut Append, trace: &TraceContext, limits: &Limits) {
    let is_job = |entry| matches!(entry, EntryRef::Job { .. } | EntryRef::ExtendedJob { .. });
    // A batch that the engine will refuse may not decode whole, so it goes on as it came.
    if !request.entries.iter().any(is_job) || limits.check_entries(&request.entries).is_err() {
        return;
    }
    let mut entries: Vec<_> = request.entries.decode().collect();
    join_entries(&mut entries, trace, limits);
    request.entries = Entries::new(&entries);
}

pub fn join_entries(entries: &mut [Entry], trace: &TraceContext, limits: &Limits) {
    let batch_bytes = entries.iter().map(Entry::size).sum();
    let payloads = entries.iter_mut().filter_map(|entry| match entry {
        Entry::Job(job) => Some(&mut job.payload),
        _ => None,
    });
    join(payloads, batch_bytes, trace, limits);
}

fn join<'a>(
    payloads: impl Iterator<Item = &'a mut Data>,
    mut batch_bytes: usize,
    trace: &TraceContext,
    limits: &Limits,
) {
    let mut only_headers = Data::default();
    only_headers.join_trace(trace);
    let more = only_headers.size();
    for payload in payloads.filter(|payload| !payload.has_trace_headers()) {
        if payload.size() + more <= limits.record_bytes && batch_bytes + more <= limits.batch_bytes
        {
            payload.join_trace(trace);
            batch_bytes += more;
        }
    }
}
