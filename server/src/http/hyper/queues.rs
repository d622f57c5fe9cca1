//! Listing, creating and deleting queues.

use std::collections::BTreeMap;
use std::time::Duration;

use anabranch_types::{
    ConfigureQueue, Error, ListQueues, PageRequest, PushTarget, QueueChanges, QueueRef,
    TargetChange,
};
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::VERSION;
use super::failure::Answer;
use super::request::{Client, Place, read_json};
use crate::http::{App, json_reply};
use crate::json::parse_object;

pub async fn list(Client(caller): Client) -> Answer {
    let (mut names, mut after) = (Vec::new(), None);
    loop {
        let request = ListQueues { page: PageRequest { after, limit: Some(u32::MAX) } };
        let page = caller.backend.list_queues(&caller.namespace, request).await?;
        names.extend(page.items.into_iter().map(|queue| queue.name));
        after = page.next;
        if after.is_none() {
            let listing = json!({"name": "queue", "version": VERSION, "queues": names});
            return Ok(json_reply(StatusCode::OK, &listing));
        }
    }
}

pub async fn create(
    State(app): State<App>,
    Client(caller): Client,
    Place { queue, .. }: Place,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let body = read_json(&app, &headers, body).await?;
    let settings: Settings = parse_object(&String::from_utf8_lossy(&body))
        .map_err(|error| Error::invalid(format!("the queue's settings: {error}")))?;
    let request = ConfigureQueue { queue, changes: settings.into_changes() };
    caller.backend.configure_queue(&caller.namespace, request).await?;
    Ok(json_reply(StatusCode::CREATED, &json!({"ok": true})))
}

pub async fn delete(Client(caller): Client, Place { queue, .. }: Place) -> Answer {
    caller.backend.delete_queue(&caller.namespace, QueueRef { queue }).await?;
    Ok(json_reply(StatusCode::OK, &json!({"ok": true})))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    target: String,
    secret: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    lease_ms: Option<u64>,
    timeout_ms: Option<u64>,
    max_attempts: Option<u32>,
    backoff_ms: Option<u64>,
    max_backoff_ms: Option<u64>,
    concurrency: Option<u32>,
    rate: Option<u32>,
    rate_period_ms: Option<u64>,
    keep_finished_ms: Option<u64>,
    paused: Option<bool>,
}

impl Settings {
    fn into_changes(self) -> QueueChanges {
        let (secret, headers) = (self.secret, self.headers.into_iter().flatten().collect());
        QueueChanges {
            lease: self.lease_ms.map(Duration::from_millis),
            timeout: self.timeout_ms.map(Duration::from_millis),
            max_attempts: self.max_attempts,
            backoff: self.backoff_ms.map(Duration::from_millis),
            max_backoff: self.max_backoff_ms.map(Duration::from_millis),
            concurrency: self.concurrency,
            rate: self.rate,
            rate_period: self.rate_period_ms.map(Duration::from_millis),
            keep_finished: self.keep_finished_ms.map(Duration::from_millis),
            paused: self.paused,
            target: Some(TargetChange::Set(PushTarget { url: self.target, secret, headers })),
        }
    }
}
