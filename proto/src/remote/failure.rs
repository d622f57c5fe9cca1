//! What a failed call means for its caller: may it be retried, and was anything written?

use std::error::Error as StdError;
use std::iter::successors;
use std::sync::Arc;

use anabranch_types::{CallKind, Error, ErrorKind};
use tonic::{Code, ConnectError, Status};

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
        self.bearer.renew_after(self.meaning(effect, &status)).await
    }

    fn meaning(&self, effect: Effect, status: &Status) -> Error {
        if let Some(error) = from_status(status) {
            return error;
        }
        let url = &self.url;
        let causes = || successors(status.source(), |&error| error.source());
        if let Some(cause) = causes().last() {
            return if causes().any(|error| error.is::<ConnectError>()) {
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
            Code::Unimplemented => {
                (ErrorKind::Invalid, "does not offer this call, and may need an upgrade")
            }
            Code::Unauthenticated => (ErrorKind::Unauthenticated, "wants a valid token"),
            Code::PermissionDenied => (ErrorKind::Denied, "does not allow this call"),
            _ => return self.failed(effect, status.message()),
        };
        Error::new(kind, format!("the server at {url} {problem}: {}", status.message()))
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
