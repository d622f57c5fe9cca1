//! The job handler: one POST for one attempt.

use std::sync::Arc;

use anabranch::{Job, JobError, JobHandler, RawResult};
use anabranch_engine::{Engine, PushQueue};
use anabranch_types::{Lease, TICK_HEADER, TraceContext, tick_text};
use opentelemetry_sdk::trace::SdkTracer;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};

use super::reply::Refusal;
use super::sender::Sender;
use super::target::Target;
use super::throttle::Throttle;
use super::{reply, signature};
use crate::trace::DeliverySpan;

pub struct Courier {
    pub sender: Arc<Sender>,
    pub queue: Arc<PushQueue>,
    pub target: Target,
    pub engine: Engine,
    pub throttle: Throttle,
    pub tracer: Option<SdkTracer>,
}

impl JobHandler for Courier {
    type Output = RawResult;

    /// The pool stops a job whose time is up, so the limit covers everything to the body's end.
    async fn handle(&self, job: Job) -> Result<RawResult, JobError> {
        tokio::select! {
            result = self.deliver(&job) => result,
            () = job.stopped() => Err(JobError::retry("the delivery was stopped")),
        }
    }
}

impl Courier {
    async fn deliver(&self, job: &Job) -> Result<RawResult, JobError> {
        let mut span = DeliverySpan::start(self.tracer.as_ref(), &self.queue, job);
        let mut proofs = HeaderMap::new();
        if let Some(secret) = &self.target.secret {
            signature::sign(&mut proofs, secret, &self.queue, job)?;
        }
        let (headers, body) = (self.headers(job, &span, &proofs)?, job.data().bytes.clone());
        let response = self.sender.post(&self.target.url, headers, body).await?;
        span.note_status(response.status());
        if !response.status().is_success() {
            let refusal = reply::refusal(response, |said| self.target.hide_in(said, &proofs)).await;
            return Err(self.failure(job, refusal).await);
        }
        self.throttle.relax();
        let result = reply::result(response, self.engine.limits().record_bytes).await?;
        span.succeed();
        Ok(RawResult(result))
    }

    /// A pool's verdicts cannot say what a target's wait calls for, so the engine is told of that
    /// directly. The error that is returned then counts only if the engine could not be told.
    async fn failure(&self, job: &Job, refusal: Refusal) -> JobError {
        let (error, wait, spends_attempt) = match refusal {
            Refusal::Final(error) => return JobError::permanent(error),
            Refusal::Passing(error, None) => return JobError::retry(error),
            Refusal::Passing(error, Some(wait)) => (error, wait, true),
            Refusal::Busy(error, asked) => {
                if !self.throttle.is_paused() {
                    let PushQueue { namespace, queue, .. } = &*self.queue;
                    tracing::info!(%namespace, %queue, %error, "pausing a push queue");
                }
                (error, self.throttle.pause(asked), false)
            }
        };
        let lease = Lease { job: job.id(), attempt: job.attempt() };
        let _ = self.engine.put_off(lease, wait, spends_attempt.then(|| error.clone())).await;
        JobError::retry_after(wait, error)
    }

    fn headers(
        &self,
        job: &Job,
        span: &DeliverySpan,
        proofs: &HeaderMap,
    ) -> Result<HeaderMap, JobError> {
        let content_type = match job.data().content_type.as_str() {
            "" => HeaderValue::from_static("application/octet-stream"),
            given => given
                .try_into()
                .map_err(|_| JobError::permanent("the content type has a control character"))?,
        };
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, content_type);
        headers.insert("anabranch-job-id", job.id().to_string().try_into()?);
        headers.insert("anabranch-origin-id", job.origin().to_string().try_into()?);
        headers.insert("anabranch-attempt", job.attempt().into());
        if let Some(tick) = job.tick() {
            headers.insert(TICK_HEADER, tick_text(tick).try_into()?);
        }
        for (name, value) in span.trace_for_target(job).iter().flat_map(TraceContext::headers) {
            headers.insert(name, value.try_into()?);
        }
        headers.extend(proofs.clone());
        // These replace any of the same name.
        headers.extend(self.target.headers.clone());
        Ok(headers)
    }
}
