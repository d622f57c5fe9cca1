//! `GET /v1/follow` and `GET /v1/feed`: where a follow starts, and whether it starts at all.

use std::time::Duration;

use anabranch_types::{
    Error, FeedScope, Filter, Follow, FollowPages, Name, Result, Start, StreamRef,
};
use axum::extract::{Extension, Request, State};
use axum::http::header::{ACCEPT, CACHE_CONTROL};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::follow_body::{CAUGHT_UP, FollowBody, split_id};
use super::input::{parse_query, query, repeated};
use crate::access::Pass;
use crate::http::headers::NO_STORE;
use crate::http::live::{self, Framing, Render};
use crate::http::{App, Reader, Refusal, accepts};
use crate::json::{forms, parse_time};

const EVENTS_WITH_ROWS: &str = "text/event-stream; form=rows";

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

    /// Every record of the namespace that the token covers, in commit order: JSON Lines, or
    /// server-sent events if `Accept` asks for them.
    struct FeedForm {
        /// Only the streams on this topic.
        topic: Option<Name>,
        /// Only the workflows whose ids start with this.
        prefix: Option<Name>,
        /// `KEY=VALUE`, as in a follow.
        #[serde(default, rename = "where")]
        conditions: Vec<String>,
        /// Resumes after the item that had this position.
        after: Option<String>,
        /// Starts at the first record that was written at or after this time, in RFC 3339.
        since: Option<String>,
        /// Skips what has been written so far.
        #[serde(default)]
        now: bool,
        /// If false, stops once caught up.
        wait: Option<bool>,
    }
}

/// The query of a route that follows.
pub trait Query: DeserializeOwned {
    /// `conditions` are the values of `where`, which a form cannot read since it may be repeated.
    fn follow(self, conditions: Vec<String>) -> Result<Follow>;
}

pub async fn follow<Form: Query>(
    State(app): State<App>,
    Reader(caller): Reader,
    request: Request,
) -> Result<Response, Refusal> {
    let framing = framing(request.headers());
    let form: Form = parse_query(&query(request.uri(), &["namespace", "token", "where"]))?;
    let follow = form.follow(repeated(request.uri(), "where"))?;
    let Some(follow) = after_last_event(follow, request.headers()) else {
        // This is how an EventSource is told to stop reconnecting.
        return Ok(([(CACHE_CONTROL, NO_STORE)], StatusCode::NO_CONTENT).into_response());
    };
    let body = FollowBody::of(framing, asks_for_rows(request.headers()), &follow);
    drop(request);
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
    Ok(live::respond(app, pass, body.pace(pages).boxed(), body))
}

fn framing(headers: &HeaderMap) -> Framing {
    if accepts(headers, Framing::Events.media_type()) { Framing::Events } else { Framing::Lines }
}

fn asks_for_rows(headers: &HeaderMap) -> bool {
    headers.get(ACCEPT).is_some_and(|accepted| accepted == EVENTS_WITH_ROWS)
}

/// `None` for a client that comes back only because it was given its last event.
fn after_last_event(follow: Follow, headers: &HeaderMap) -> Option<Follow> {
    let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) else {
        return Some(follow);
    };
    let id = String::from_utf8_lossy(id.as_bytes());
    let goes_on = split_id(&id).1.is_none_or(|ending| ending == CAUGHT_UP && follow.wait);
    goes_on.then(|| Follow { start: start_after(&id), ..follow })
}

fn start_after(id: &str) -> Start {
    Start::After(split_id(id.trim()).0.into())
}

/// `other` is the name of the form's own way to start, and that start if it was asked for.
fn start(after: Option<String>, now: bool, (name, other): (&str, Option<Start>)) -> Result<Start> {
    let mut given =
        [after.as_deref().map(start_after), now.then_some(Start::Now), other].into_iter().flatten();
    match (given.next(), given.next()) {
        (start, None) => Ok(start.unwrap_or_default()),
        _ => Err(Error::invalid(format!("give at most one of after, now and {name}"))),
    }
}

fn filter(conditions: &[String], under: Option<&str>) -> Result<Filter> {
    Ok(Filter {
        conditions: conditions.iter().map(|text| text.parse()).collect::<Result<_>>()?,
        under: under.map(Filter::parse_under).transpose()?.unwrap_or_default(),
    })
}

impl Query for FollowForm {
    fn follow(self, conditions: Vec<String>) -> Result<Follow> {
        let FollowForm { stream, after, now, last, conditions, under, max_depth, max_open, wait } =
            FollowForm { conditions, ..self };
        let start = start(after, now, ("last", last.map(Start::Last)))?;
        let (filter, wait) = (filter(&conditions, under.as_deref())?, wait.unwrap_or(true));
        Ok(Follow { stream, start, max_depth, max_open, wait, filter, scope: None })
    }
}

impl Query for FeedForm {
    fn follow(self, conditions: Vec<String>) -> Result<Follow> {
        let FeedForm { topic, prefix, conditions, after, since, now, wait } =
            FeedForm { conditions, ..self };
        let since = since.map(|time| parse_time("since", &time)).transpose()?;
        Ok(Follow {
            start: start(after, now, ("since", since.map(Start::Since)))?,
            wait: wait.unwrap_or(true),
            filter: filter(&conditions, None)?,
            scope: Some(FeedScope { topic, prefix, within: None }),
            ..Follow::new(StreamRef::FEED)
        })
    }
}
