//! A request as it arrives: in the query or in the body.

use anabranch_types::{Error, JSON, Limits, Result, same_media_type};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use bytes::Bytes;
use serde::Deserialize;

use crate::http::{App, Refusal, read_body};
use crate::json::{FromJson, parse_object};

/// With twice the batch limit, for base64 and escapes, this is room for every field's name.
const SPARE_BYTES: usize = 2 << 20;
const BODY_LIMIT: &str = "twice max-batch-bytes, plus 2 MiB";

pub enum Input {
    Query(Uri),
    Body(Bytes),
}

impl Input {
    pub async fn of(app: &App, request: axum::extract::Request) -> Result<Input, Refusal> {
        if request.method() != Method::POST {
            return Ok(Input::Query(request.uri().clone()));
        }
        let limit = app.limits().batch_bytes.saturating_mul(2).saturating_add(SPARE_BYTES);
        Ok(Input::Body(json_body(app, request, BODY_LIMIT, limit).await?))
    }

    pub(super) fn parse<T: FromJson<Way>, Way>(self, limits: &Limits) -> Result<T> {
        match self {
            Input::Query(uri) => T::from_form(parse_query(&query(&uri, &["namespace"]))?, limits),
            Input::Body(bytes) => T::from_form(parse_body(&bytes)?, limits),
        }
    }
}

/// Reads the body of a POST, of at most `limit` bytes. `setting` names that limit.
pub async fn json_body(
    app: &App,
    request: axum::extract::Request,
    setting: &str,
    limit: usize,
) -> Result<Bytes, Refusal> {
    if parameters(request.uri(), &["namespace"]).next().is_some() {
        let message = "a POST takes its fields in its body, and only namespace in its query";
        return Err(Error::invalid(message).into());
    }
    check_is_json(request.headers())?;
    let (request, body) = request.into_parts();
    read_body(app, &request.headers, body, setting, limit).await
}

pub fn parse_body<'a, Form: Deserialize<'a>>(body: &'a [u8]) -> Result<Form> {
    let text = str::from_utf8(body)
        .map_err(|error| Error::invalid(format!("the body is not UTF-8: {error}")))?;
    parse_object(text.trim_start_matches('\u{feff}'))
}

pub fn parse_request<T: FromJson<Way>, Way>(json: &str, limits: &Limits) -> Result<T> {
    T::from_form(parse_object(json)?, limits)
}

fn check_is_json(headers: &HeaderMap) -> Result<(), Refusal> {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    if content_type.is_some_and(|given| same_media_type(given, JSON)) {
        return Ok(());
    }
    let problem = "the body must be sent with Content-Type: application/json";
    Err(Refusal::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem))
}

fn parameters<'a>(uri: &'a Uri, except: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let is_kept = |pair: &&str| !except.contains(&pair.split('=').next().unwrap_or_default());
    uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()).filter(is_kept)
}

/// The query without the parameters that say who is calling.
pub fn query(uri: &Uri, except: &[&str]) -> String {
    parameters(uri, except).collect::<Vec<_>>().join("&")
}

pub fn parse_query<'a, T: Deserialize<'a>>(query: &'a str) -> Result<T> {
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(pairs)
        .map_err(|error| Error::invalid(format!("in the query: {error}")))
}

/// Each value of a parameter that may be repeated, which [`parse_query`] would refuse.
pub fn repeated(uri: &Uri, name: &str) -> Vec<String> {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    pairs.filter(|(key, _)| key == name).map(|(_, value)| value.into()).collect()
}
