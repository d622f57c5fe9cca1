//! What a failed call means for its caller: may it be retried, and was anything written?

use std::error::Error as StdError;
use std::iter::successors;
use std::sync::Arc;

use anabranch_types::{CallKind, Error, ErrorKind};
use tonic::codegen::http::StatusCode;
use tonic::{Code, ConnectError, Status};

use super::channel::ForeignAnswer;
use super::credentials::Bearer;
use crate::status::from_status;

/// What a call may have done if it reached the server.
#[derive(Clone, Copy)]
pub enum Effect {
    None,
    Write,
}

impl Effect {
    pub fn of(kind: CallKind) -> Effect {
        if kind.is_query() { Effect::None } else { Effect::Write }
    }
}

/// The server, as one call reaches it.
#[derive(Clone)]
pub struct Peer {
    pub url: Arc<str>,
    pub bearer: Bearer,
}

impl Peer {
    pub async fn explain(&self, effect: Effect, status: Status) -> Error {
        if let Some(error) = from_status(&status) {
            return self.bearer.renew_after(error).await;
        }
        // Any other refusal is a proxy's or the transport's, and may pass. A proxy that checks tokens
        // gets a fresh one meanwhile.
        let error = self.bearer.renew_after(self.meaning(effect, &status)).await;
        match error.kind() {
            ErrorKind::Unauthenticated => Error::unavailable(error.message()),
            _ => error,
        }
    }

    fn meaning(&self, effect: Effect, status: &Status) -> Error {
        let url = &self.url;
        let causes = || successors(status.source(), |&error| error.source());
        if let Some(cause) = causes().last() {
            return if let Some(answer) = cause.downcast_ref() {
                self.proxy_answered(effect, answer)
            } else if causes().any(|error| error.is::<ConnectError>()) {
                Error::unavailable(format!("cannot connect to a server at {url}: {cause}"))
            } else {
                self.failed(effect, &cause.to_string())
            };
        }
        let (kind, problem) = match status.code() {
            // The server's gRPC layer says this of a message that is too long to be read.
            Code::OutOfRange => {
                (ErrorKind::TooLarge, "takes no request far past its limit (max-batch-bytes)")
            }
            // A proxy that speaks gRPC says this in place of 404, while it has no route.
            Code::Unimplemented => (
                ErrorKind::Unavailable,
                "does not offer this call: it needs an upgrade, or a proxy has no route to it",
            ),
            Code::Unauthenticated => (ErrorKind::Unauthenticated, "wants a valid token"),
            Code::PermissionDenied => {
                (ErrorKind::Unavailable, "is behind a proxy that refuses this")
            }
            _ => return self.failed(effect, status.message()),
        };
        Error::new(kind, format!("the server at {url} {problem}: {}", status.message()))
    }

    fn proxy_answered(&self, effect: Effect, answer: &ForeignAnswer) -> Error {
        let cause = format!("a proxy, or a server that is not Anabranch, answered with {answer}");
        let at_url = |kind, advice| Error::new(kind, format!("at {}, {cause}{advice}", self.url));
        match answer.0 {
            StatusCode::PAYLOAD_TOO_LARGE => at_url(
                ErrorKind::TooLarge,
                ": raise the proxy's limit on the size of a request (in nginx, client_max_body_size)",
            ),
            StatusCode::UNAUTHORIZED => at_url(ErrorKind::Unauthenticated, ""),
            StatusCode::FORBIDDEN | StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
                at_url(ErrorKind::Unavailable, "")
            }
            // Even a 404 can follow a write: nginx gives one if its page for a 502 is missing.
            _ => self.failed(effect, &cause),
        }
    }

    pub fn failed(&self, effect: Effect, cause: &str) -> Error {
        let message = format!("the connection to {} failed: {cause}", self.url);
        match effect {
            Effect::None => Error::unavailable(message),
            Effect::Write => Error::new(
                ErrorKind::Indeterminate,
                format!("{message}; the write may have landed"),
            ),
        }
    }
}
