//! A [`Queue`] on any [`Broker`].

use std::fmt;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use anabranch_types::{
    Error, ErrorKind, JobId, JobOptions, LEASE_EXPIRED, Limits, MAX_ERROR_BYTES, Name,
    QueueSettings, Result, RetryRule, Timestamp, Verdict, check_limit,
};
use futures::FutureExt;
use tokio::time::{Instant, sleep_until};

use super::broker::{Action, Broker, Delivery, Message};
use super::calls::{act, patiently};
use super::envelope::Envelope;
use super::refusals::{check_options, check_settings};
use crate::connection::{CONNECT_RETRY_TIME, DEFAULT_RETRY_TIME};
use crate::jobs::Coalescer;
use crate::retry::{Backoff, overall, random_bits, repeat};
use crate::{IntoData, Job, PlainClaim, Queue, trace};

/// A take that is dropped may strand what it has just leased, so a claim waits in takes this short.
/// Between them it notices that it was stopped, and the broker that a delay is over.
const TAKE_WAIT: Duration = Duration::from_millis(250);
/// A broker that answers with nothing at once is polled, and must not be asked without a pause.
const EMPTY_TAKE_INTERVAL: Duration = Duration::from_millis(5);
/// A broker serves nobody else while it gathers one take's messages.
const MAX_TAKE: u32 = 1_000;
/// A message grows by its error when its job dies, and by a few digits before that.
const ROOM_TO_GROW: usize = MAX_ERROR_BYTES + 64;

/// A queue whose jobs are kept by the broker `B`. Clones are cheap and share the connection.
pub struct BrokerQueue<B: Broker> {
    pub(super) broker: Arc<B>,
    shared: Arc<Shared<B>>,
}

struct Shared<B: Broker> {
    name: Name,
    settings: QueueSettings,
    /// Ids count up from a random start, so that producers need not ask the broker for them.
    next_id: AtomicU64,
    puts: Coalescer<Message, Arc<B>>,
    actions: Coalescer<(B::Lease, Action), Arc<B>>,
}

/// What a claimed job carries for its queue.
struct Receipt<B: Broker> {
    /// A lease may mean another job on another connection, so it is used only on this one.
    broker: Arc<B>,
    lease: B::Lease,
    envelope: Envelope,
}

impl<B: Broker> BrokerQueue<B> {
    /// Opens the queue `name` with the default settings, and fails soon if no broker answers.
    pub async fn connect(url: &str, name: impl AsRef<str>) -> Result<Self> {
        Self::connect_with(url, name, QueueSettings::default()).await
    }

    /// Opens the queue `name` with a `lease`, `timeout`, `max_attempts`, `backoff` or `max_backoff`
    /// of your own. The settings apply only to the jobs that this handle claims, so give every
    /// worker the same ones.
    pub async fn connect_with(
        url: &str,
        name: impl AsRef<str>,
        settings: QueueSettings,
    ) -> Result<Self> {
        let name = Name::new(name)?;
        Limits::default().check_name(&name)?;
        check_settings(&settings)?;
        let connecting = repeat(|| CONNECT_RETRY_TIME, || B::connect(url, &name, settings.lease));
        let broker = Arc::new(connecting.await.0.map_err(|error| overall(error, false))?);
        let shared = Shared {
            name,
            settings,
            next_id: u64::from_le_bytes(random_bits()?).into(),
            puts: Coalescer::new(broker.clone()),
            actions: Coalescer::new(broker.clone()),
        };
        Ok(BrokerQueue { broker, shared: Arc::new(shared) })
    }

    /// Gives the queue's name.
    pub fn name(&self) -> &Name {
        &self.shared.name
    }

    /// Gives the deliveries that are jobs to run. A lapsed one has failed an attempt, and one that is
    /// not a job goes to the dead letters as it is.
    async fn admit(&self, deliveries: Vec<Delivery<B::Lease>>) -> Result<Vec<Job>> {
        let (mut jobs, mut actions) = (Vec::new(), Vec::new());
        for Delivery { lease, body, has_lapsed } in deliveries {
            match Envelope::decode(&body) {
                Some(envelope) if has_lapsed => {
                    let failure = Verdict::Retry { error: LEASE_EXPIRED.into(), after: None };
                    actions.push((lease, envelope.after(failure, &self.shared.settings)?));
                }
                Some(envelope) => jobs.push(self.job(lease, envelope)),
                None => {
                    tracing::warn!(queue = %self.name(), "a message that is not a job is set aside");
                    actions.push((lease, Action::Bury(body)));
                }
            }
        }
        if !actions.is_empty() {
            // One try is enough, because a message whose action fails comes back as lapsed.
            let answers = self.broker.act(&actions).await.unwrap_or_else(|error| vec![Err(error)]);
            let mut errors = answers.into_iter().filter_map(Result::err);
            if let Some(error) = errors.find(|error| *error.kind() != ErrorKind::LeaseLost) {
                tracing::warn!(queue = %self.name(), %error, "cannot put a message back or aside");
            }
        }
        Ok(jobs)
    }

    fn job(&self, lease: B::Lease, envelope: Envelope) -> Job {
        let QueueSettings { lease: lease_time, timeout, .. } = self.shared.settings;
        let claim = PlainClaim {
            lease: envelope.attempt(),
            payload: envelope.payload.clone(),
            lease_time,
            timeout: Some(timeout).filter(|timeout| !timeout.is_zero()),
        };
        Job::plain_of(
            Some(self.name().clone()),
            claim,
            Receipt { broker: self.broker.clone(), lease, envelope },
        )
    }

    fn receipt<'a>(&self, job: &'a Job) -> Result<&'a Receipt<B>> {
        job.receipt::<Receipt<B>>()
            .filter(|receipt| Arc::ptr_eq(&receipt.broker, &self.broker))
            .ok_or_else(|| Error::invalid(format!("{job:?} was not claimed through this handle")))
    }
}

impl<B: Broker> Queue for BrokerQueue<B> {
    async fn enqueue_with(
        &self,
        payload: impl IntoData + Send,
        options: JobOptions,
    ) -> Result<JobId> {
        check_options(&options)?;
        let mut payload = payload.into_data()?;
        trace::join(&mut payload, None);
        // With the log's own limit, every job that fits here can move there.
        Limits::default().check_record(payload.size())?;
        let JobOptions { delay, at, max_attempts, backoff, max_backoff, .. } = options;
        let delay = at.map_or(delay, |at| at.since(Timestamp::from(SystemTime::now())));
        let id = JobId(self.shared.next_id.fetch_add(1, Ordering::Relaxed));
        let retries = RetryRule { max_attempts, backoff, max_backoff };
        let message = Envelope::new(id, payload, retries).to_message(delay)?;
        check_limit(
            "the job's size in bytes",
            message.body.len(),
            "the broker's largest message, less room for an error",
            self.broker.max_message_bytes().saturating_sub(ROOM_TO_GROW),
        )?;
        self.shared.puts.call(&(), message).await.map(|()| id)
    }

    async fn claim(&self, max_jobs: u32, wait: Duration) -> Result<Vec<Job>> {
        self.claim_until(max_jobs, wait, pending()).await
    }

    async fn claim_until(
        &self,
        max_jobs: u32,
        wait: Duration,
        stop: impl Future<Output = ()> + Send,
    ) -> Result<Vec<Job>> {
        if max_jobs == 0 {
            return Err(Error::invalid("a claim must ask for at least one job"));
        }
        let (began, mut stop, mut backoff) = (Instant::now(), pin!(stop), Backoff::default());
        loop {
            let (asked, left) = (Instant::now(), wait.saturating_sub(began.elapsed()));
            match self.broker.take(max_jobs.min(MAX_TAKE), left.min(TAKE_WAIT)).await {
                Ok(deliveries) if deliveries.is_empty() && left.is_zero() => return Ok(Vec::new()),
                Ok(deliveries) => {
                    if deliveries.is_empty() {
                        sleep_until(asked + EMPTY_TAKE_INTERVAL).await;
                    }
                    let jobs = self.admit(deliveries).await?;
                    if !jobs.is_empty() {
                        return Ok(jobs);
                    }
                    backoff = Backoff::default();
                }
                Err(error) => backoff.pause(error, DEFAULT_RETRY_TIME).await?,
            }
            if stop.as_mut().now_or_never().is_some() {
                return Ok(Vec::new());
            }
        }
    }

    async fn renew(&self, job: &Job) -> Result<()> {
        act(&self.shared.actions, &self.receipt(job)?.lease, Action::Renew).await
    }

    async fn finish(&self, job: &Job, verdict: Verdict) -> Result<()> {
        let Receipt { lease, envelope, .. } = self.receipt(job)?;
        let verdict = job.after_output(verdict).await?.verdict;
        let action = envelope.after(verdict, &self.shared.settings)?;
        act(&self.shared.actions, lease, action).await
    }

    async fn len(&self) -> Result<u64> {
        patiently(|| self.broker.len()).await.map_err(|error| overall(error, false))
    }
}

impl<B: Broker> Clone for BrokerQueue<B> {
    fn clone(&self) -> Self {
        BrokerQueue { broker: self.broker.clone(), shared: self.shared.clone() }
    }
}

impl<B: Broker> fmt::Debug for BrokerQueue<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BrokerQueue").field(self.name()).finish()
    }
}
