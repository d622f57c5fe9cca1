//! `POST /v1/batch`: many small writes in one request, each answered as if it had come alone.

use std::iter::{once, repeat_n};

use anabranch_types::{
    Ack, Answers, Append, BatchIdentity, CheckedSession, Enqueued, Entry, Error, ErrorKind, Limits,
    Refused, Result, Signalled, check_limit,
};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use futures::future::{join, join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::input::{json_body, parse_body, parse_request};
use crate::http::{App, Caller, Refusal, json_reply};
use crate::json::{EntriesForm, Json, forms};

/// With these two limits, a batch takes no more memory than one large call.
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_CALLS: usize = 1_000;
const LIMIT: &str = "that of /v1/batch";

forms! {
    /// Makes up to 1,000 calls, of 1 MiB in all, and gives one answer for each, in order. Each
    /// succeeds or fails by itself. The appends land in their order, and the rest in any.
    struct BatchForm<'a> {
        #[serde(borrow)]
        calls: Vec<CallForm<'a>>,
    }

    struct CallForm<'a> {
        call: CallName,
        /// What the call's own route takes.
        #[serde(borrow)]
        body: &'a RawValue,
        /// Once an append is refused, the later appends of its lane are `stopped`. 0 is no lane.
        #[serde(default)]
        lane: u64,
        /// More batches for an append's stream and lane, with its producer's next sequences. Each
        /// counts as a call, and has an answer.
        #[serde(borrow, default)]
        then: Vec<EntriesForm<'a>>,
    }
}

/// The writes that take one commit and never wait, so that none holds back the others' answers.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum CallName {
    Append,
    Enqueue,
    Renew,
    Finish,
    Signal,
}

enum Reply {
    /// With the stream's id, unless the append gave that itself.
    Ack(Ack, Option<u64>),
    Enqueued(Enqueued),
    Answers(Answers),
    Signalled(Signalled),
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BatchAnswers")]
pub struct AnswersForm<'a> {
    answers: Vec<AnswerForm<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "BatchAnswer")]
enum AnswerForm<'a> {
    Appended {
        #[serde(flatten)]
        ack: Json<'a, Ack>,
        /// Unless the append gave it. Give it with later ones, and none lands in a recreated stream.
        #[serde(skip_serializing_if = "Option::is_none")]
        stream_id: Option<u64>,
    },
    Enqueued(Json<'a, Enqueued>),
    Answered(Json<'a, Answers>),
    Signalled(Json<'a, Signalled>),
    Failed {
        error: Json<'a, Error>,
    },
}

pub async fn batch(
    State(app): State<App>,
    caller: Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let body = json_body(&app, request, LIMIT, MAX_BODY_BYTES).await?;
    let BatchForm { calls } = parse_body(&body)?;
    let count = calls.iter().map(|form| 1 + form.then.len()).sum();
    check_limit("the number of calls", count, LIMIT, MAX_CALLS)?;

    let limits = app.limits();
    let (mut appends, mut others, mut is_append) = (Vec::new(), Vec::new(), Vec::new());
    for form in calls {
        is_append.extend(repeat_n(form.call == CallName::Append, 1 + form.then.len()));
        if form.call == CallName::Append {
            form.add_appends(&mut appends, limits);
        } else if form.lane == 0 && form.then.is_empty() {
            others.push(form.make(&caller, limits));
        } else {
            return Err(Error::invalid("only an append can have a lane, or the field then").into());
        }
    }
    let (acks, others) = join(append_in_order(&caller, appends), join_all(others)).await;

    let (mut acks, mut others) = (acks.into_iter(), others.into_iter());
    let mut room = limits.batch_bytes;
    let answers: Vec<_> = is_append
        .into_iter()
        .filter_map(|is_append| if is_append { acks.next() } else { others.next() })
        .map(|answer| answer.map_err(|error| within_room(error, &mut room)))
        .collect();
    Ok(json_reply(StatusCode::OK, &AnswersForm { answers: answers.iter().map(form).collect() }))
}

impl CallForm<'_> {
    fn add_appends(self, appends: &mut Vec<Result<Append, Refused>>, limits: &Limits) {
        let CallForm { body, lane, then, .. } = self;
        let first = parse_request::<Append, _>(body.get(), limits);
        let first = first.map(|append| Append { lane, ..append });
        let later = (1..).zip(then).map(|(ahead, entries)| {
            following(first.as_ref().map_err(Error::clone)?, ahead, entries.read(limits)?)
        });
        let later: Vec<_> = later.collect();
        let refused = |error| Refused { lane, error };
        appends.extend(once(first).chain(later).map(|append| append.map_err(refused)));
    }

    async fn make(self, caller: &Caller, limits: &Limits) -> Result<Reply> {
        let (Caller { backend, namespace, .. }, body) = (caller, self.body.get());
        macro_rules! call {
            ($call:ident) => {
                backend.$call(namespace, parse_request(body, limits)?).await?
            };
        }
        Ok(match self.call {
            CallName::Append => Reply::Ack(call!(append), None),
            CallName::Enqueue => Reply::Enqueued(call!(enqueue)),
            CallName::Renew => Reply::Answers(call!(renew)),
            CallName::Finish => Reply::Answers(call!(finish)),
            CallName::Signal => Reply::Signalled(call!(signal)),
        })
    }
}

/// The batch that comes so many behind `first`. A condition on the offset, a save and a digest are
/// that batch's own.
fn following(first: &Append, ahead: u64, entries: Vec<Entry>) -> Result<Append> {
    let producer = first.producer.as_ref().map(|producer| {
        let sequence = producer.sequence.checked_add(ahead);
        let sequence = sequence.ok_or_else(|| Error::invalid("the sequence is too large"))?;
        Ok::<_, Error>(BatchIdentity { sequence, digest: None, ..producer.clone() })
    });
    Ok(Append {
        stream_id: first.stream_id,
        producer: producer.transpose()?,
        lane: first.lane,
        options: first.options.clone(),
        ..Append::new(first.stream.clone(), entries)
    })
}

/// A failure of the whole session is every append's answer.
async fn append_in_order(
    caller: &Caller,
    appends: Vec<Result<Append, Refused>>,
) -> Vec<Result<Reply>> {
    if appends.is_empty() {
        return Vec::new();
    }
    let lacks_id =
        |append: &Result<Append, _>| append.as_ref().is_ok_and(|it| it.stream_id.is_none());
    let lacks_id: Vec<_> = appends.iter().map(lacks_id).collect();
    let submit = async {
        let session = caller.backend.append_session(&caller.namespace).await?;
        let mut session = CheckedSession::new(session);
        session.submit(appends).await?.await
    };
    let acks = submit.await.unwrap_or_else(|error: Error| vec![Err(error); lacks_id.len()]);
    let reply = |(ack, lacks_id): (Result<Ack>, bool)| {
        let ack = ack?;
        let stream_id = lacks_id.then_some(ack.stream_id.0);
        Ok(Reply::Ack(ack, stream_id))
    };
    acks.into_iter().zip(lacks_id).map(reply).collect()
}

/// Each refusal by a closed stream carries its result, so a small request could draw gigabytes.
fn within_room(error: Error, room: &mut usize) -> Error {
    let ErrorKind::Closed { outcome } = error.kind() else { return error };
    match room.checked_sub(outcome.data().map_or(0, |data| data.bytes.len())) {
        Some(left) => {
            *room = left;
            error
        }
        None => error.without_outcome_data("there was no room for its result: await the outcome"),
    }
}

fn form(answer: &Result<Reply>) -> AnswerForm<'_> {
    match answer {
        Ok(Reply::Ack(ack, stream_id)) => {
            AnswerForm::Appended { ack: Json(ack), stream_id: *stream_id }
        }
        Ok(Reply::Enqueued(reply)) => AnswerForm::Enqueued(Json(reply)),
        Ok(Reply::Answers(reply)) => AnswerForm::Answered(Json(reply)),
        Ok(Reply::Signalled(reply)) => AnswerForm::Signalled(Json(reply)),
        Err(error) => AnswerForm::Failed { error: Json(error) },
    }
}
