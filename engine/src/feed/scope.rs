//! Which streams a reader or a consumer of the feed covers.

use std::future::ready;

use anabranch_types::{FeedScope, JobId, Name, Reach, Result, StreamRef};
use futures::FutureExt;

use crate::schema::{JobOrigin, keys};
use crate::state::View;

pub fn covers(view: View, namespace: &Name, scope: &FeedScope, stream: &StreamRef) -> Result<bool> {
    covers_by(scope, stream, |job| origin_even_if_removed(view, namespace, job))
}

/// `origin` is asked about the ancestors of a job's stream, if the scope has a reach.
pub fn covers_by(
    scope: &FeedScope,
    stream: &StreamRef,
    origin: impl Fn(JobId) -> Result<Option<JobOrigin>>,
) -> Result<bool> {
    Ok(scope.selects(stream)
        && scope.within.as_ref().map_or(Ok(true), |reach| reaches(reach, stream, origin))?)
}

pub fn reaches(
    reach: &Reach,
    stream: &StreamRef,
    origin: impl Fn(JobId) -> Result<Option<JobOrigin>>,
) -> Result<bool> {
    // The look-ups are all ready, so the walk ends on its first poll.
    reach.covers(stream, |job| ready(origin(job))).now_or_never().unwrap_or(Ok(false))
}

pub fn origin(view: View, job: JobId) -> Result<Option<JobOrigin>> {
    let job = view.get(&keys::job(job))?;
    Ok(job.map(|job| (job.queue, job.source.map(|source| source.stream))))
}

/// A job is removed before its child streams and the jobs that it enqueued, which must stay covered.
pub fn origin_even_if_removed(
    view: View,
    namespace: &Name,
    job: JobId,
) -> Result<Option<JobOrigin>> {
    origin(view, job)?
        .map_or_else(|| view.get(&keys::removed_job(namespace, job)), |it| Ok(Some(it)))
}
