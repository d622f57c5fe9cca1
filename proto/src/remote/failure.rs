//! What a failed call means for its caller: may it be retried, and was anything written?

use std::error::Error as StdError;
use std::iter::successors;
use std::sync::Arc;

use anabranch_types::{Error, ErrorKind};
use tonic::{Code, ConnectError, Status};

use crate::status::from_status;

/// What a call may have done if it reached the server.
#[derive(Clone, Copy)]
pub enum Effect {
    None,
    Write,
}

impl Effect {
    /// A call is taken to write unless it is known not to.
    pub fn of(call: &str) -> Effect {
        let reads = matches!(call, "read" | "await_outcome")
            || call.starts_with("get_")
            || call.starts_with("list_");
        if reads { Effect::None } else { Effect::Write }
    }
}

/// The server's URL.
#[derive(Clone)]
pub struct Peer(pub Arc<str>);

impl Peer {
    pub fn explain(&self, effect: Effect, status: &Status) -> Error {
        if let Some(error) = from_status(status) {
            return error;
        }
        let url = &self.0;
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
            Code::Unimplemented => (ErrorKind::Invalid, "does not offer this call"),
            Code::Unauthenticated => (ErrorKind::Unauthenticated, "wants a valid token"),
            Code::PermissionDenied => (ErrorKind::Denied, "does not allow this call"),
            _ => return self.failed(effect, status.message()),
        };
        Error::new(kind, format!("the server at {url} {problem}: {}", status.message()))
    }

    pub fn failed(&self, effect: Effect, cause: &str) -> Error {
        let message = format!("the connection to {} failed: {cause}", self.0);
        match effect {
            Effect::None => Error::unavailable(message),
            Effect::Write => Error::new(
                ErrorKind::Indeterminate,
                format!("{message}; the write may have landed"),
            ),
        }
    }
}
