//! Posting, listing, cancelling and retrying jobs.

use anabranch_types::{
    Data, DeadJobs, Enqueue, Error, JobId, JobInfo, JobOptions, JobRef, JobState, JobsOf, ListJobs,
    Name, PageRequest, PlainJob, QueueRef, Result,
};
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::failure::Answer;
use super::request::{Client, Place, read_json};
use crate::http::{App, json_reply};
use crate::json::Payload;

pub async fn enqueue(
    State(app): State<App>,
    Client(caller): Client,
    Place { queue, .. }: Place,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let idempotency_key = idempotency_key(&headers)?;
    let payload = Data::raw_json(read_json(&app, &headers, body).await?);
    // An enqueue would make a missing queue, with no target, and nobody would get the job.
    caller.backend.get_queue(&caller.namespace, QueueRef { queue: queue.clone() }).await?;
    let jobs = vec![PlainJob { payload, options: JobOptions::default() }];
    let request = Enqueue { queue, jobs, idempotency_key };
    let enqueued = caller.backend.enqueue(&caller.namespace, request).await?;
    answer(StatusCode::CREATED, enqueued.jobs.first().copied())
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<Name>> {
    let Some(value) = headers.get("idempotency-key") else { return Ok(None) };
    let key = str::from_utf8(value.as_bytes()).ok().and_then(|text| Name::new(text).ok());
    key.map(Some).ok_or_else(|| Error::invalid("an Idempotency-Key must be text, and not empty"))
}

fn answer(status: StatusCode, job: Option<JobId>) -> Answer {
    Ok(json_reply(status, &json!({"ok": true, "id": job.map(|id| id.to_string())})))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Status {
    Ready,
    Error,
}

#[derive(Deserialize)]
struct Filter {
    status: Status,
    after: Option<String>,
}

#[derive(Serialize)]
struct Listing<'a> {
    ok: bool,
    jobs: Vec<Listed<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Serialize)]
struct Listed<'a> {
    id: String,
    status: Status,
    job: Payload<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl Listed<'_> {
    fn new(job: &JobInfo, status: Status) -> Listed<'_> {
        let error = job.failures.last().map(|failure| failure.error.as_str());
        Listed { id: job.id.to_string(), status, job: Payload::of(&job.payload), error }
    }
}

pub async fn list(Client(caller): Client, Place { queue, .. }: Place, uri: Uri) -> Answer {
    let Query(Filter { status, after }) =
        Query::try_from_uri(&uri).map_err(|_| Error::invalid("status must be READY or ERROR"))?;
    let states = match status {
        Status::Ready => vec![JobState::Delayed, JobState::Ready, JobState::Waiting],
        Status::Error => vec![JobState::Dead],
    };
    // The largest page there is, since hyper's client never asks for the next.
    let page = PageRequest { after, limit: Some(u32::MAX) };
    let request = ListJobs { of: JobsOf::Queue(queue), states, page };
    let page = caller.backend.list_jobs(&caller.namespace, request).await?;
    let jobs = page.items.iter().map(|job| Listed::new(job, status)).collect();
    Ok(json_reply(StatusCode::OK, &Listing { ok: true, jobs, next: page.next }))
}

/// Takes a job off either list, so a dead one is discarded.
pub async fn cancel(Client(caller): Client, place: Place) -> Answer {
    let (backend, namespace, job) = (caller.backend, &caller.namespace, place.job()?);
    let info = backend.get_job(namespace, JobRef { job }).await?;
    if info.queue != place.queue {
        return Err(Error::not_found(format!("queue {} has no job {job}", place.queue)).into());
    }
    match info.state {
        JobState::Cancelled => {}
        JobState::Dead => {
            backend
                .discard_dead(namespace, DeadJobs { queue: place.queue, job: Some(job) })
                .await?;
        }
        _ => backend.cancel_job(namespace, JobRef { job }).await?,
    }
    answer(StatusCode::OK, Some(job))
}

pub async fn retry(Client(caller): Client, place: Place) -> Answer {
    let request = DeadJobs { job: Some(place.job()?), queue: place.queue };
    answer(StatusCode::OK, caller.backend.retry_dead(&caller.namespace, request).await?.job)
}
