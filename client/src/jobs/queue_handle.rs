//! Everything that is done to one queue.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    Claim, ConfigureQueue, DeadJobs, EndClaim, Enqueued, FindJob, GroupInfo, JobId, JobInfo,
    JobOptions, JobState, JobsOf, ListGroups, ListJobs, ListRecentJobs, Name, Outcome, PlainJob,
    PushTarget, QueueChanges, QueueHistory, QueueInfo, QueueRef, Result, TargetChange, Verdict,
};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use tokio::time::sleep;

use super::coalesce::{FinishThenClaim, enqueue};
use crate::namespace::Namespace;
use crate::pages::{Listing, list};
use crate::retry::{Caller, found, random_name};
use crate::{DeadJob, DeadLetters, Decode, IntoData, Job, JobHandle, Queue, trace};

const END_CLAIM_INTERVAL: Duration = Duration::from_millis(50);

/// A handle to one queue, which is created by its first use. The calls that enqueue and claim
/// single jobs belong to the trait [`Queue`], so bring that into scope.
#[derive(Clone)]
pub struct QueueHandle {
    namespace: Arc<Namespace>,
    name: Name,
    lease: Option<Duration>,
}

impl QueueHandle {
    pub(crate) fn new(namespace: Arc<Namespace>, name: Name) -> QueueHandle {
        QueueHandle { namespace, name, lease: None }
    }

    /// Gives the queue's name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Gives a handle whose claims ask for a lease of this length, in place of the queue's setting.
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> QueueHandle {
        QueueHandle { lease: Some(lease), ..self }
    }

    /// Enqueues all of the jobs or none, and gives their ids in the same order.
    pub async fn enqueue_all(&self, jobs: &[PlainJob]) -> Result<Vec<JobId>> {
        Ok(self.submit(jobs, None).await?.jobs)
    }

    /// Enqueues as [`enqueue_all`](Self::enqueue_all) does, under an idempotency key. A repeat from
    /// any process enqueues nothing, and gives the same ids. The key is remembered for as long as
    /// the queue keeps finished jobs, and for at least a day.
    pub async fn enqueue_once(&self, key: &str, jobs: &[PlainJob]) -> Result<Vec<JobId>> {
        Ok(self.submit(jobs, Some(key)).await?.jobs)
    }

    /// Enqueues all of the jobs or none, under an idempotency key if one is given. Besides the ids,
    /// the answer says whether the call was a repeat, and which jobs already existed under their
    /// unique keys.
    pub async fn submit(
        &self,
        jobs: &[PlainJob],
        idempotency_key: Option<&str>,
    ) -> Result<Enqueued> {
        let key = idempotency_key.map_or_else(random_name, Name::new)?;
        let mut jobs = Cow::Borrowed(jobs);
        if let Some(trace) = trace::active_trace() {
            jobs.to_mut().iter_mut().for_each(|job| job.payload.join_trace(&trace));
        }
        enqueue(self.caller(), &self.name, &jobs, key).await
    }

    /// Finds the job that was enqueued with this [unique key](JobOptions::unique), if the queue
    /// still retains it.
    pub async fn find(&self, unique: &str) -> Result<Option<JobHandle>> {
        let request = FindJob { queue: self.name.clone(), unique: Name::new(unique)? };
        let info = self.caller().query(|backend, space| backend.find_job(space, request.clone()));
        Ok(found(info.await)?.map(|info| JobHandle::new(self.namespace.clone(), info.id)))
    }

    /// Fetches the queue's settings and its counts of jobs. The call fails if the queue does not
    /// exist.
    pub async fn info(&self) -> Result<QueueInfo> {
        self.caller().query(|backend, space| backend.get_queue(space, self.to_ref())).await
    }

    /// Changes the settings that `changes` gives, and leaves the others as they are. A queue that
    /// does not exist is created, unless `changes.must_exist` is set.
    pub async fn configure(&self, changes: QueueChanges) -> Result<QueueInfo> {
        let request = ConfigureQueue { queue: self.name.clone(), changes };
        self.caller().write(|backend, space| backend.configure_queue(space, request.clone())).await
    }

    /// Makes this a push queue: the server POSTs each job to `target`, which replaces any earlier
    /// target. The call fails on an engine that runs in this process, since only a server delivers
    /// jobs.
    pub async fn push_to(&self, target: PushTarget) -> Result<QueueInfo> {
        let target = Some(TargetChange::Set(target));
        self.configure(QueueChanges { target, ..QueueChanges::default() }).await
    }

    /// Stops the queue from giving out jobs until it is resumed. Running jobs go on, and new ones
    /// can still be enqueued.
    pub async fn pause(&self) -> Result<QueueInfo> {
        self.configure(QueueChanges { paused: Some(true), ..QueueChanges::default() }).await
    }

    /// Lets a paused queue give out jobs again.
    pub async fn resume(&self) -> Result<QueueInfo> {
        self.configure(QueueChanges { paused: Some(false), ..QueueChanges::default() }).await
    }

    /// Deletes the queue and its schedules, and cancels its unfinished jobs.
    pub async fn delete(&self) -> Result<()> {
        self.caller()
            .remove(
                |backend, space| backend.delete_queue(space, self.to_ref()),
                |backend, space| backend.get_queue(space, self.to_ref()),
            )
            .await
    }

    /// Lists the jobs that are in one of `states`, or all jobs if `states` is empty. The list goes
    /// state by state, so a job whose state changes meanwhile can be missed, or come twice.
    pub fn jobs(&self, states: &[JobState]) -> Listing<JobInfo> {
        list_jobs(self.caller(), JobsOf::Queue(self.name.clone()), states)
    }

    /// Lists the same jobs as [`jobs`](Self::jobs), but with all states together and the latest due
    /// time first.
    pub fn recent_jobs(&self, states: &[JobState]) -> Listing<JobInfo> {
        let (queue, states) = (self.name.clone(), states.to_vec());
        list(self.caller(), move |backend, space, page| {
            let request =
                ListRecentJobs { queue: queue.clone(), states: states.clone(), page: page.into() };
            backend.list_recent_jobs(space, request).ok_into().boxed()
        })
    }

    /// Lists the groups that have ready or running jobs, in the order of their names.
    pub fn groups(&self) -> Listing<GroupInfo> {
        let queue = self.name.clone();
        list(self.caller(), move |backend, space, page| {
            backend.list_groups(space, ListGroups { queue: queue.clone(), page })
        })
    }

    /// Fetches, for each minute of the last hour, how many jobs the queue held and what became of
    /// them.
    pub async fn history(&self) -> Result<QueueHistory> {
        self.caller().query(|backend, space| backend.get_queue_history(space, self.to_ref())).await
    }

    /// [Retries](JobHandle::retry) every dead job, and gives their number. The client does not
    /// repeat the call if its reply is lost, since a repeat could also retry jobs that have died
    /// again.
    pub async fn retry_dead(&self) -> Result<u64> {
        let call = self
            .caller()
            .write_at_most_once(|backend, space| backend.retry_dead(space, self.all_dead()));
        Ok(call.await?.count)
    }

    /// Removes every dead job, and gives their number. The client does not repeat the call if its
    /// reply is lost, since a repeat could also remove jobs that have died since.
    pub async fn discard_dead(&self) -> Result<u64> {
        let call = self
            .caller()
            .write_at_most_once(|backend, space| backend.discard_dead(space, self.all_dead()));
        Ok(call.await?.count)
    }

    async fn claim_as(&self, id: Option<u64>, max_jobs: u32, wait: Duration) -> Result<Vec<Job>> {
        let request = Claim { queue: self.name.clone(), max_jobs, wait, lease: self.lease, id };
        let claimed =
            self.caller().write(|backend, space| backend.claim(space, request.clone())).await?;
        Ok(claimed
            .jobs
            .into_iter()
            .map(|job| Job::on_the_log(self.namespace.clone(), self.name.clone(), job))
            .collect())
    }

    /// One call is not enough, since it may reach the server before the claim does.
    async fn keep_ending_claim(&self, id: u64) -> Infallible {
        let request = || EndClaim { queue: self.name.clone(), id };
        loop {
            // Whatever makes this fail will reach the caller through the claim itself.
            let _ = self.caller().once(|backend, space| backend.end_claim(space, request())).await;
            sleep(END_CLAIM_INTERVAL).await;
        }
    }

    fn all_dead(&self) -> DeadJobs {
        DeadJobs { queue: self.name.clone(), job: None }
    }

    fn to_ref(&self) -> QueueRef {
        QueueRef { queue: self.name.clone() }
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.namespace.caller
    }
}

impl Queue for QueueHandle {
    async fn enqueue_with(
        &self,
        payload: impl IntoData + Send,
        options: JobOptions,
    ) -> Result<JobId> {
        let mut job = PlainJob { payload: payload.into_data()?, options };
        trace::join(&mut job.payload, None);
        self.namespace.enqueues.call(&self.name, job).await
    }

    async fn claim(&self, max_jobs: u32, wait: Duration) -> Result<Vec<Job>> {
        self.claim_as(None, max_jobs, wait).await
    }

    async fn claim_until(
        &self,
        max_jobs: u32,
        wait: Duration,
        stop: impl Future<Output = ()> + Send,
    ) -> Result<Vec<Job>> {
        let id = fastrand::u64(..);
        tokio::select! {
            biased;
            claimed = self.claim_as(Some(id), max_jobs, wait) => claimed,
            never = stop.then(|()| self.keep_ending_claim(id)) => match never {},
        }
    }

    async fn renew(&self, job: &Job) -> Result<()> {
        self.namespace.renewals.call(&self.name, job.lease()).await
    }

    async fn finish(&self, job: &Job, verdict: Verdict) -> Result<()> {
        self.namespace.finishes.call(&self.name, job.after_output(verdict).await?).await
    }

    async fn finish_and_claim(&self, job: &Job, verdict: Verdict) -> Result<Option<Job>> {
        let finish = FinishThenClaim(job.after_output(verdict).await?);
        let next = self
            .namespace
            .finishes_then_claims
            .call(&(self.name.clone(), self.lease), finish)
            .await?;
        Ok(next.map(|next| Job::on_the_log(self.namespace.clone(), self.name.clone(), next)))
    }

    async fn len(&self) -> Result<u64> {
        Ok(found(self.info().await)?.map_or(0, |info| info.counts.unfinished()))
    }
}

impl DeadLetters for QueueHandle {
    fn dead_jobs(&self) -> Listing<DeadJob> {
        let dead = |JobInfo { id, payload, attempts, outcome, .. }| {
            let error = outcome.as_ref().and_then(Outcome::data).map(Decode::to_text);
            DeadJob { id: Some(id), payload, attempts, error: error.unwrap_or_default().into() }
        };
        self.jobs(&[JobState::Dead]).map_ok(dead).boxed()
    }

    async fn retry_dead(&self) -> Result<u64> {
        QueueHandle::retry_dead(self).await
    }

    async fn discard_dead(&self) -> Result<u64> {
        QueueHandle::discard_dead(self).await
    }
}

impl fmt::Debug for QueueHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QueueHandle").field(&self.name).finish()
    }
}

pub(crate) fn list_jobs(caller: &Caller, of: JobsOf, states: &[JobState]) -> Listing<JobInfo> {
    let states = states.to_vec();
    list(caller, move |backend, space, page| {
        backend.list_jobs(space, ListJobs { of: of.clone(), states: states.clone(), page })
    })
}
