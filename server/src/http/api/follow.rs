//! `GET /v1/follow`: where a follow starts, and whether it starts at all.

use std::time::Duration;

use anabranch_types::{Error, Filter, Follow, FollowPages, Result, Start, StreamRef};
use axum::extract::{Extension, Request, State};
use axum::http::header::CACHE_CONTROL;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;

use super::follow_body::{CAUGHT_UP, FollowBody, split_id};
use super::input::{parse_query, query, repeated};
use crate::access::Pass;
use crate::http::headers::NO_STORE;
use crate::http::live::{self, Framing, Render};
use crate::http::{App, Reader, Refusal, accepts};
use crate::json::forms;
use crate::pacing::Paced;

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
        /// Starts at the last so many data records, of those that `where` and `under` let through.
        last: Option<u32>,
        /// `KEY=VALUE`: only the data records whose JSON has this value come, and all other kinds
        /// of item. Dots in the key go deeper. The value is JSON if it parses, and else a string.
        #[serde(default, rename = "where")]
        conditions: Vec<String>,
        /// One branch of the view, such as `research/web`. A `/` inside a name is `%2F`.
        under: Option<String>,
        /// How deep links are followed; the root is 0. By default 32, or what the position says.
        max_depth: Option<u32>,
        /// How many linked streams may be open at once. By default 10,000, or what the position says.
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
    let framing = framing(request.headers());
    let form = parse_query(&query(request.uri(), &["namespace", "token", "where"]))?;
    let form = FollowForm { conditions: repeated(request.uri(), "where"), ..form };
    let Some(follow) = form.follow(request.headers())? else {
        // This is how an EventSource is told to stop reconnecting.
        return Ok(([(CACHE_CONTROL, NO_STORE)], StatusCode::NO_CONTENT).into_response());
    };
    drop(request);
    let body = FollowBody::of(framing, &follow);
    let opening = caller.backend.follow(&caller.namespace, follow);
    let opened = app.stopping.cut(Duration::ZERO, opening).await;
    respond(&app, Some(caller.pass().clone()), body, opened)
}

/// For a follow that the server has no room for.
pub async fn turn_away(
    State(app): State<App>,
    Extension(error): Extension<Error>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    respond(&app, None, FollowBody::new(framing(&headers)), Err(error))
}

fn respond(
    app: &App,
    pass: Option<Pass>,
    body: FollowBody,
    opened: Result<FollowPages>,
) -> Result<Response, Refusal> {
    let pages = match opened {
        Ok(pages) => pages,
        // An EventSource gives up for good at any status but 200.
        Err(error) if error.is_retryable() && body.framing() == Framing::Events => {
            stream::iter([Err(error)]).boxed()
        }
        Err(error) => return Err(error.into()),
    };
    Ok(live::respond(app, pass, Paced::new(pages).boxed(), body))
}

fn framing(headers: &HeaderMap) -> Framing {
    if accepts(headers, Framing::Events.media_type()) { Framing::Events } else { Framing::Lines }
}

impl FollowForm {
    /// `None` for a client that comes back only because it was given its last event.
    fn follow(self, headers: &HeaderMap) -> Result<Option<Follow>> {
        let FollowForm { stream, after, now, last, conditions, under, max_depth, max_open, wait } =
            self;
        let wait = wait.unwrap_or(true);
        if [after.is_some(), now, last.is_some()].into_iter().filter(|given| *given).count() > 1 {
            return Err(Error::invalid("give at most one of after, now and last"));
        }
        let filter = Filter {
            conditions: conditions.iter().map(|text| text.parse()).collect::<Result<_>>()?,
            under: under.as_deref().map(Filter::parse_under).transpose()?.unwrap_or_default(),
        };
        let last_event = headers.get("last-event-id").filter(|id| !id.is_empty());
        let last_event = last_event.map(|id| String::from_utf8_lossy(id.as_bytes()));
        let ending = last_event.as_deref().and_then(|id| split_id(id).1);
        if ending.is_some_and(|ending| ending != CAUGHT_UP || !wait) {
            return Ok(None);
        }
        let start = match last_event.as_deref().or(after.as_deref()) {
            Some(id) => Start::After(split_id(id.trim()).0.into()),
            None if now => Start::Now,
            None => last.map_or(Start::Oldest, Start::Last),
        };
        Ok(Some(Follow { stream, start, max_depth, max_open, wait, filter }))
    }
}
