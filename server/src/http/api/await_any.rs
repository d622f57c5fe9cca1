//! `POST /v1/await_any`: the waits for many streams' outcomes in one request.

use anabranch_types::{AwaitOutcome, Awaited, CallKind, Error, Outcome, check_limit};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::input::{json_body, parse_body, parse_request};
use crate::http::{App, Caller, Refusal, json_reply};
use crate::json::{Json, forms};

/// The unanswered waits are made again with each request, so a longer list would cost its square.
const MAX_WAITS: usize = 64;
const MAX_BODY_BYTES: usize = 1 << 20;
const LIMIT: &str = "that of /v1/await_any";

forms! {
    /// Makes up to 64 calls of `await_outcome`, and answers as soon as one of them does. It gives
    /// all the answers that are there by then, and drops the other calls.
    struct AwaitAnyForm<'a> {
        /// Each is an object with the fields of `await_outcome`.
        #[serde(borrow)]
        waits: Vec<&'a RawValue>,
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AwaitedAny")]
pub struct AwaitedAnyForm<'a> {
    answers: Vec<AnswerForm<'a>>,
}

/// Has either `awaited` or `error`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AwaitAnswer")]
struct AnswerForm<'a> {
    /// The place of its wait in the request.
    #[schemars(with = "u32")]
    index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    awaited: Option<Json<'a, Awaited>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Json<'a, Error>>,
}

pub async fn await_any(
    State(app): State<App>,
    caller: Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let body = json_body(&app, request, LIMIT, MAX_BODY_BYTES).await?;
    let AwaitAnyForm { waits } = parse_body(&body)?;
    check_limit("the number of waits", waits.len(), LIMIT, MAX_WAITS)?;
    let (Caller { backend, namespace, .. }, limits) = (&caller, app.limits());
    let mut waiting = FuturesUnordered::new();
    for (index, wait) in waits.into_iter().enumerate() {
        let request = parse_request::<AwaitOutcome, _>(wait.get(), limits);
        let wait = async move { backend.await_outcome(namespace, request?).await };
        waiting.push(wait.map(move |answer| (index, answer)));
    }

    let mut next = app.stopping.bound(CallKind::WaitingQuery, waiting.next().map(Ok)).await?;
    let (mut answers, mut bytes) = (Vec::new(), 0);
    while let Some((index, answer)) = next.filter(|_| bytes <= limits.batch_bytes) {
        let outcome = answer.as_ref().ok().and_then(|awaited| awaited.outcome.as_ref());
        bytes += outcome.and_then(Outcome::data).map_or(0, |data| data.bytes.len());
        answers.push((index, answer));
        next = waiting.next().now_or_never().flatten();
    }
    let answers = answers.iter().map(|(index, answer)| AnswerForm {
        index: *index,
        awaited: answer.as_ref().ok().map(Json),
        error: answer.as_ref().err().map(Json),
    });
    Ok(json_reply(StatusCode::OK, &AwaitedAnyForm { answers: answers.collect() }))
}
