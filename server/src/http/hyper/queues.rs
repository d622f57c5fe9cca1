//! Listing, creating and deleting queues.

use std::time::Duration;

use anabranch_types::{
    ConfigureQueue, Error, ListQueues, PageRequest, QueueChanges, QueueRef, for_each_queue_setting,
};
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde_json::json;
use serde_json::value::RawValue;

use super::failure::Answer;
use super::request::{Client, Place, read_json};
use crate::http::{App, json_reply};
use crate::json::{Setting, parse_object, set_target, with_settings};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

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
    let body = String::from_utf8_lossy(&body);
    let settings: Settings = parse_object(&body)
        .map_err(|error| Error::invalid(format!("the queue's settings: {error}")))?;
    let mut changes = settings.changes();
    changes.target = Some(set_target(settings.target, settings.secret, settings.headers)?);
    caller.backend.configure_queue(&caller.namespace, ConfigureQueue { queue, changes }).await?;
    Ok(json_reply(StatusCode::CREATED, &json!({"ok": true})))
}

pub async fn delete(Client(caller): Client, Place { queue, .. }: Place) -> Answer {
    caller.backend.delete_queue(&caller.namespace, QueueRef { queue }).await?;
    Ok(json_reply(StatusCode::OK, &json!({"ok": true})))
}

for_each_queue_setting!(with_settings {
    struct Settings<'a> {
        target: String,
        secret: Option<String>,
        #[serde(borrow)]
        headers: Option<&'a RawValue>,
    }
});
