//! The parts of a request: who sent it, the queue and job in its path, and its JSON.

use anabranch_types::{Error, JSON, JobId, Name, same_media_type};
use axum::body::Body;
use axum::extract::{FromRequestParts, Path};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::failure::Failure;
use crate::http::{App, Caller, Refusal, read_body};

/// A [`Caller`] that is refused in hyper's shape.
pub struct Client(pub Caller);

impl FromRequestParts<App> for Client {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Client, Failure> {
        Ok(Client(Caller::from_request_parts(parts, app).await?))
    }
}

pub struct Place {
    /// In lower case.
    pub queue: Name,
    id: String,
}

impl Place {
    pub fn job(&self) -> Result<JobId, Error> {
        self.id.parse().map_err(|error| Error::not_found(format!("there is no such job: {error}")))
    }
}

impl FromRequestParts<App> for Place {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Place, Failure> {
        #[derive(Deserialize)]
        struct Segments {
            name: String,
            #[serde(default)]
            id: String,
        }
        let path = Path::from_request_parts(parts, app).await;
        let Path(Segments { name, id }) = path.map_err(|bad| Error::invalid(bad.body_text()))?;
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte)) {
            return Err(Error::invalid("a queue's name has only letters, digits and -_.~").into());
        }
        app.limits().check_name(&name).map_err(|error| Error::invalid(error.message()))?;
        Ok(Place { queue: Name::new(name.to_ascii_lowercase())?, id })
    }
}

/// One JSON document, as it came but for a byte-order mark.
pub async fn read_json(app: &App, headers: &HeaderMap, body: Body) -> Result<Bytes, Refusal> {
    let given = headers.get(CONTENT_TYPE).map(|given| given.to_str().unwrap_or_default());
    if given.is_some_and(|given| !same_media_type(given, JSON)) {
        let message = "the content type must be application/json";
        return Err(Refusal::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let body = read_body(app, headers, body, "max-record-bytes", app.limits().record_bytes).await?;
    let json = body.slice_ref(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body));
    serde_json::from_slice::<&RawValue>(&json)
        .map_err(|error| Error::invalid(format!("the body is not JSON: {error}")))?;
    Ok(json)
}
