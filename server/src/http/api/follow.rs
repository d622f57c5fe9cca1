//! `GET /v1/follow`: where a follow starts, and whether it starts at all.

use std::time::Duration;

use anabranch_types::{Error, Follow, Result, Start, StreamRef, same_media_type};
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;

use super::feed::{CAUGHT_UP, Feed, Format};
use super::input::{parse_query, query};
use super::stream_requests::forms;
use crate::http::{App, Reader, Refusal};

forms! {
    /// The merged view of a stream and all that it links: JSON Lines, or server-sent events if
    /// `Accept` asks for them.
    struct FollowForm {
        stream: StreamRef,
        /// Resumes after the item that had this position.
        after: Option<String>,
        /// Skips what has been written so far.
        #[serde(default)]
        now: bool,
        /// How deep links are followed; the root is 0. By default 4, or what the position says.
        max_depth: Option<u32>,
        /// How many linked streams may be open at once. By default 16, or what the position says.
        max_open: Option<u32>,
        /// If false, stops once caught up.
        wait: Option<bool>,
    }
}

pub async fn follow(
    State(app): State<App>,
    Reader(caller): Reader,
    request: Request,
) -> Result<Response, Refusal> {
    let format = format(request.headers());
    let form: FollowForm = parse_query(&query(request.uri(), &["namespace", "token"]))?;
    let Some(follow) = form.follow(request.headers())? else {
        // This is how an EventSource is told to stop reconnecting.
        return Ok(([(CACHE_CONTROL, super::NO_STORE)], StatusCode::NO_CONTENT).into_response());
    };
    drop(request);
    let says_start = follow.start == Start::Now;
    let opening = caller.backend.follow(&caller.namespace, follow);
    let pages = match app.stopping.cut(Duration::ZERO, opening).await {
        Ok(pages) => app.stopping.follow(pages),
        // An EventSource gives up for good at any status but 200.
        Err(error) if error.is_retryable() && format == Format::Events => {
            stream::iter([Err(error)]).boxed()
        }
        Err(error) => return Err(error.into()),
    };
    let headers = [
        (CONTENT_TYPE, format.media_type()),
        // A proxy that compresses or buffers would hold items back.
        (CACHE_CONTROL, "no-cache, no-store, no-transform"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    let feed = Feed::new(pages, format, app.options.keepalive, says_start);
    Ok((headers.map(|(name, value)| (name, HeaderValue::from_static(value))), feed.into_body())
        .into_response())
}

fn format(headers: &HeaderMap) -> Format {
    let accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut accepted = accepted.flat_map(|list| list.split(','));
    if accepted.any(|media_type| same_media_type(media_type, Format::Events.media_type())) {
        Format::Events
    } else {
        Format::Lines
    }
}

impl FollowForm {
    /// `None` for a client that comes back only because it was given its last event.
    fn follow(self, headers: &HeaderMap) -> Result<Option<Follow>> {
        let FollowForm { stream, after, now, max_depth, max_open, wait } = self;
        let wait = wait.unwrap_or(true);
        if now && after.is_some() {
            return Err(Error::invalid("give at most one of after and now"));
        }
        let last_event = headers.get("last-event-id").filter(|id| !id.is_empty());
        let last_event = last_event.map(|id| String::from_utf8_lossy(id.as_bytes()));
        let ending = last_event.as_deref().and_then(|id| Format::split_id(id).1);
        if ending.is_some_and(|ending| ending != CAUGHT_UP || !wait) {
            return Ok(None);
        }
        let start = match last_event.as_deref().or(after.as_deref()) {
            Some(id) => Start::After(Format::split_id(id.trim()).0.into()),
            None if now => Start::Now,
            None => Start::Oldest,
        };
        Ok(Some(Follow { stream, start, max_depth, max_open, wait }))
    }
}
