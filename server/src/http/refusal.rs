//! An error as an HTTP status and a JSON reason.

use anabranch_types::{Error, ErrorKind};
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::json::{Failed, Json};

/// `?` makes one of any [`Error`]. A protocol with other statuses or bodies takes it apart.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub error: Error,
}

impl Refusal {
    /// For a bad request that HTTP has a more exact status for.
    pub fn invalid(status: StatusCode, message: impl Into<String>) -> Refusal {
        Refusal { status, error: Error::invalid(message) }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal { status: status(error.kind()), error }
    }
}

fn status(kind: &ErrorKind) -> StatusCode {
    use ErrorKind::*;
    match kind {
        Invalid | BadPosition => StatusCode::BAD_REQUEST,
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Unauthenticated => StatusCode::UNAUTHORIZED,
        Denied => StatusCode::FORBIDDEN,
        NotFound => StatusCode::NOT_FOUND,
        Deleted | Trimmed { .. } => StatusCode::GONE,
        Closed { .. } | Moved { .. } | Conflict | Blocked => StatusCode::CONFLICT,
        Fenced { .. } | Divergent | Gap { .. } | TooOld | Stopped | LeaseLost => {
            StatusCode::CONFLICT
        }
        Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        // Proxies may resend on 503, which is safe only if nothing was written.
        Indeterminate => StatusCode::GATEWAY_TIMEOUT,
        Corrupt | Unusable => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = json_reply(self.status, &Json(&Failed(&self.error)));
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

/// The body ends with a line break, for those who read it in a terminal.
pub fn json_reply(status: StatusCode, value: &impl Serialize) -> Response {
    let Ok(mut json) = serde_json::to_vec(value) else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    json.push(b'\n');
    let content_type = HeaderValue::from_static(anabranch_types::JSON);
    (status, [(CONTENT_TYPE, content_type)], Body::from(json)).into_response()
}

pub async fn no_route(uri: Uri) -> Refusal {
    Error::not_found(format!("there is no route {}", uri.path())).into()
}

pub async fn wrong_method(method: Method, uri: Uri) -> Refusal {
    Refusal::invalid(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("{} does not take {method}", uri.path()),
    )
}
