//! Errors in hyper's shape.

use anabranch_types::{Error, ErrorKind};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::http::{Refusal, json_reply};

pub struct Failure(Refusal);

pub type Answer = Result<Response, Failure>;

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        Failure(refusal)
    }
}

/// hyper keeps 400 for a request that cannot be parsed.
impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure(match error.kind() {
            ErrorKind::Invalid => Refusal { status: StatusCode::UNPROCESSABLE_ENTITY, error },
            _ => error.into(),
        })
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Refusal { status, error } = &self.0;
        let shape = json!({"ok": false, "status": status.as_u16(), "msg": error.message()});
        let body = json_reply(*status, &shape).into_body();
        self.0.into_response().map(|_| body)
    }
}
