//! Errors as gRPC statuses, with their detail in the standard `grpc-status-details-bin` form.

use std::borrow::Cow;

use anabranch_types::{Error, ErrorKind};
use prost::Message;
use prost_types::Any;
use tonic::{Code, Status};

use crate::convert::without_outcome_data;
use crate::{Wire, v1};

// Many clients refuse trailers past 8 KiB. These stay under that once they are encoded.
const SUMMARY_BYTES: usize = 500;
const MESSAGE_BYTES: usize = 2_500;
const OUTCOME_BYTES: usize = 1_000;

const ERROR_TYPE_URL: &str = "type.googleapis.com/anabranch.v1.Error";

/// `google.rpc.Status`.
#[derive(Message)]
struct Details {
    #[prost(int32, tag = 1)]
    code: i32,
    #[prost(string, tag = 2)]
    message: String,
    #[prost(message, repeated, tag = 3)]
    details: Vec<Any>,
}

pub fn to_status(error: Error) -> Status {
    let error = match error.kind() {
        ErrorKind::Closed { outcome }
            if outcome.data().is_some_and(|data| data.size() > OUTCOME_BYTES) =>
        {
            without_outcome_data(error)
        }
        _ => error,
    };
    let code = code(error.kind());
    let summary = shorten(error.message(), SUMMARY_BYTES).into_owned();
    let message = shorten(error.message(), MESSAGE_BYTES).into_owned();
    let value = v1::Error { message, ..error.encode() }.encode_to_vec();
    let details = vec![Any { type_url: ERROR_TYPE_URL.into(), value }];
    let details = Details { code: code.into(), message: summary.clone(), details };
    Status::with_details(code, summary, details.encode_to_vec().into())
}

/// `None` if the status is not the work of [`to_status`], but of the transport or a proxy.
pub(crate) fn from_status(status: &Status) -> Option<Error> {
    let details = Details::decode(status.details()).ok()?.details;
    let detail = details.iter().find(|detail| detail.type_url == ERROR_TYPE_URL)?;
    Wire::decode(v1::Error::decode(&detail.value[..]).ok()?).ok()
}

fn code(kind: &ErrorKind) -> Code {
    use ErrorKind::*;
    match kind {
        Invalid | BadPosition | TooLarge => Code::InvalidArgument,
        Unauthenticated => Code::Unauthenticated,
        Denied => Code::PermissionDenied,
        NotFound | Deleted => Code::NotFound,
        Trimmed { .. } => Code::OutOfRange,
        Moved { .. } | Conflict | Stopped => Code::Aborted,
        Divergent => Code::AlreadyExists,
        Closed { .. } | Blocked | Fenced { .. } | Gap { .. } | TooOld | LeaseLost | Unusable => {
            Code::FailedPrecondition
        }
        Unavailable => Code::Unavailable,
        // Proxies may resend on UNAVAILABLE, which is safe only if nothing was written.
        Indeterminate => Code::Unknown,
        Corrupt => Code::DataLoss,
    }
}

/// Cuts from the middle: what makes a message long is a name, and the cause stands around it.
fn shorten(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(bytes / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
    format!("{head}...{tail}").into()
}
