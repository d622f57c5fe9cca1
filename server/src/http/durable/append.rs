//! `POST` appends, closes, or does both. A batch that lands takes one call to the backend. Only a
//! duplicate or a refusal takes more, to say where things stand, and so does a path that is long or
//! has a spare name.

use anabranch_types::{
    Ack, Append, AppendOptions, BatchIdentity, Entry, Error, ErrorKind, GetProducer, Outcome,
    ProducerInfo, Result,
};
use axum::body::Body;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;

use super::call::{Call, Reply};
use super::position::Position;
use super::{content, headers};
use crate::http::Refusal;

pub async fn append(call: &mut Call, body: Body) -> Reply {
    let body = call.body(body).await?;
    let (has_data, closes) = (!body.is_empty(), headers::closes(&call.request.headers));
    if call.path.is_long() {
        Box::pin(call.existing()).await?;
    }
    let first_try = batch(call, body.clone(), closes)?;
    let sender = first_try.producer.clone();
    let mut answer = call.caller.backend.append(&call.caller.namespace, first_try).await;
    if answer.as_ref().is_err_and(|error| *error.kind() == ErrorKind::NotFound) {
        answer = Box::pin(append_to_spare(call, body, closes)).await;
    }
    let error = match (answer, &sender) {
        (Ok(ack), Some(sender)) if ack.duplicate => return duplicate(call, sender).await,
        (Ok(ack), _) => {
            let is_new_data = sender.is_some() && has_data;
            let status = if is_new_data { StatusCode::OK } else { StatusCode::NO_CONTENT };
            let progress = sender.map(|sender| progress(sender.attempt, sender.sequence));
            let end = Position::end(ack.stream_id, ack.next, closes);
            return Ok((status, end, progress, ()).into_response());
        }
        (Err(error), _) => error,
    };
    match (error.kind(), &sender) {
        (ErrorKind::Divergent | ErrorKind::TooOld, Some(sender)) => duplicate(call, sender).await,
        (ErrorKind::Fenced { attempt }, _) => Ok(fenced(*attempt)),
        (ErrorKind::Gap { expected }, Some(sender)) => gap(call, sender, *expected, &error).await,
        (ErrorKind::Closed { .. }, None) if !has_data => {
            Ok(closed(end(call).await, StatusCode::NO_CONTENT))
        }
        (ErrorKind::Closed { .. }, _) => Ok(closed(end(call).await, Refusal::from(error))),
        _ => Err(error.into()),
    }
}

/// The name that the path spells is not its stream, so it has a spare or no stream at all.
async fn append_to_spare(call: &mut Call, body: Bytes, closes: bool) -> Result<Ack> {
    call.existing().await?;
    call.caller.backend.append(&call.caller.namespace, batch(call, body, closes)?).await
}

fn batch(call: &Call, body: Bytes, closes: bool) -> Result<Append> {
    let sent = &call.request.headers;
    let mut options = AppendOptions {
        must_exist: true,
        content_type: None,
        order_key: headers::order_key(sent),
        // A new epoch is a producer that restarted, and what it wrote before still counts.
        keep_earlier_attempts: true,
        tag: call.path.tag,
    };
    let mut entries = Vec::new();
    if !body.is_empty() {
        let content_type = headers::content_type(sent)?
            .ok_or_else(|| Error::invalid("a body needs a Content-Type"))?;
        options.content_type = Some(content_type.into());
        entries = content::entries(call.app.limits(), content_type, body)?;
        if entries.is_empty() {
            return Err(Error::invalid("an empty array appends nothing"));
        }
    } else if !closes {
        return Err(Error::invalid("an append needs a body, or Stream-Closed: true"));
    }
    entries.extend(closes.then_some(Entry::Close(Outcome::Completed(None))));
    let (producer, options) = (headers::producer(sent)?, Some(options.into()));
    Ok(Append { producer, options, ..Append::new(call.stream.clone(), entries) })
}

async fn duplicate(call: &Call, sender: &BatchIdentity) -> Reply {
    let standing = standing(call, sender).await?;
    if let Some(newer) = standing.attempt.filter(|attempt| *attempt > sender.attempt) {
        return Ok(fenced(newer));
    }
    let progress = progress(sender.attempt, standing.next_sequence.saturating_sub(1));
    Ok((StatusCode::NO_CONTENT, end(call).await, progress, ()).into_response())
}

fn fenced(attempt: u32) -> Response {
    let message = format!("this producer has gone on to epoch {attempt}");
    let error = Error::new(ErrorKind::Fenced { attempt }, message);
    ([(headers::EPOCH, attempt)], Refusal { status: StatusCode::FORBIDDEN, error }).into_response()
}

async fn gap(call: &Call, sender: &BatchIdentity, expected: u64, error: &Error) -> Reply {
    if let Some(end) = end(call).await.filter(|end| end.is_final) {
        let message = format!("stream {} is closed", call.stream);
        return Ok(closed(Some(end), Refusal::from(Error::new(ErrorKind::Conflict, message))));
    }
    if standing(call, sender).await?.attempt.is_some_and(|attempt| attempt < sender.attempt) {
        return Err(Error::invalid("a new epoch must start at sequence 0").into());
    }
    let sequences =
        [(headers::EXPECTED_SEQUENCE, expected), (headers::RECEIVED_SEQUENCE, sender.sequence)];
    Ok((sequences, Refusal::from(error.clone())).into_response())
}

fn closed(end: Option<Position>, reply: impl IntoResponse) -> Response {
    (end, [(headers::CLOSED, "true")], reply).into_response()
}

fn progress(epoch: u32, sequence: u64) -> [(HeaderName, HeaderValue); 2] {
    [(headers::EPOCH, epoch.into()), (headers::SEQUENCE, sequence.into())]
}

/// The answer stands without it, as it must for a token that may write and not read.
async fn end(call: &Call) -> Option<Position> {
    call.info().await.ok().as_ref().map(Position::end_of)
}

async fn standing(call: &Call, sender: &BatchIdentity) -> Result<ProducerInfo> {
    let request = GetProducer { stream: call.stream.clone(), producer: sender.id.clone() };
    call.caller.backend.get_producer(&call.caller.namespace, request).await
}
