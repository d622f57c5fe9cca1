//! How each reply is sent, and which shape it has.

use anabranch_types::*;
use axum::http::StatusCode;
use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;

use super::shapes;
use crate::http::json_reply;
use crate::json::Json;

pub const STREAM_ID_HEADER: &str = "anabranch-stream-id";

/// What a call gives.
pub trait Reply {
    /// Describes what [`Json`] makes of it.
    type Shape: JsonSchema;

    /// For a producer to pin its later batches to, where the JSON form has no place for it.
    fn stream_id(&self) -> Option<StreamId> {
        None
    }
}

pub fn respond<T: Reply>(reply: &T) -> Response
where
    for<'a> Json<'a, T>: Serialize,
{
    let mut response = json_reply(StatusCode::OK, &Json(reply));
    if let Some(StreamId(id)) = reply.stream_id() {
        response.headers_mut().insert(STREAM_ID_HEADER, id.into());
    }
    response
}

macro_rules! replies {
    ($($reply:ty => $shape:ty,)*) => {$(
        impl Reply for $reply {
            type Shape = $shape;
        }
    )*};
}

replies! {
    () => shapes::Empty,
    ProducerInfo => shapes::Producer,
    Created => shapes::Created,
    RecordPage => shapes::ReadPage,
    Awaited => shapes::Awaited,
    StreamInfo => shapes::Stream,
    Cancelled => shapes::Cancelled,
    Trimmed => shapes::Trimmed,
    DeletedAll => shapes::DeletedAll,
    AgeLimitInfo => shapes::AgeLimit,
    ConsumerInfo => shapes::Consumer,
    Enqueued => shapes::Enqueued,
    Claimed => shapes::Claimed,
    Answers => shapes::Answers,
    FinishedAndClaimed => shapes::FinishedAndClaimed,
    JobInfo => shapes::Job,
    Retried => shapes::Retried,
    Discarded => shapes::Discarded,
    QueueInfo => shapes::Queue,
}

impl<T: Reply> Reply for Page<T> {
    type Shape = shapes::Page<T::Shape>;
}

impl Reply for Ack {
    type Shape = shapes::Ack;

    fn stream_id(&self) -> Option<StreamId> {
        Some(self.stream_id)
    }
}
