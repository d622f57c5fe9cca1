//! `PUT` creates or forks a stream, or confirms one that is as it asks. `HEAD` describes one.

use anabranch_types::{
    CreateStream, Created, Entry, Error, ErrorKind, Expiry, Outcome, Result, StreamInfo,
    StreamSettings, same_media_type,
};
use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HOST, LOCATION};
use axum::response::{IntoResponse, Response};
use humantime::format_rfc3339_micros;

use super::call::{Call, Reply};
use super::fork::{Asked, Plan, check_not_deleted};
use super::position::Position;
use super::{content, headers};
use crate::json::printable;

pub async fn create(call: &mut Call, body: Body) -> Reply {
    let sent = &call.request.headers;
    let (sent_type, sent_expiry) = (headers::content_type(sent)?, headers::expiry(sent)?);
    let fork = match Asked::read(sent)? {
        Some(asked) => Some(asked.plan(call).await?),
        None => None,
    };
    let (content_type, expiry) = match &fork {
        Some(fork) => (fork.content_type(sent_type)?, sent_expiry.or(fork.source.settings.expiry)),
        None => (sent_type.unwrap_or(content::BINARY), sent_expiry),
    };
    let closes = headers::closes(sent);
    let mut entries = content::entries(call.app.limits(), content_type, call.body(body).await?)?;
    entries.extend(closes.then_some(Entry::Close(Outcome::Completed(None))));

    let content_type = content_type.to_owned();
    let settings = StreamSettings {
        content_type: Some(content_type.as_str().into()),
        expiry,
        tag: call.path.tag,
    };
    let Created { info, existed } = create_for_path(call, fork, settings, entries).await?;
    let difference = match Position::end_of(&info).is_final {
        _ if !existed => {
            let location = location(call).map(|url| [(LOCATION, url)]);
            return Ok((StatusCode::CREATED, location, describe(&info)).into_response());
        }
        _ if !same_media_type(content::type_of(&info), &content_type) => "has another content type",
        _ if info.settings.expiry != expiry => "has another expiry",
        true if !closes => "is closed",
        false if closes => "is open",
        _ => return Ok(describe(&info)),
    };
    let message = format!("stream {} exists, and {difference}", info.stream);
    Err(Error::new(ErrorKind::Conflict, message).into())
}

async fn create_for_path(
    call: &mut Call,
    fork: Option<Plan>,
    settings: StreamSettings,
    entries: Vec<Entry>,
) -> Result<Created> {
    // Another path can take the name between the look and the create. A second look then sees it.
    for _ in 0..2 {
        if call.locate().await?.is_none() {
            check_not_deleted(call, &call.path, ErrorKind::Conflict).await?;
        }
        let (settings, entries) = (settings.clone(), entries.clone());
        let created = match &fork {
            Some(fork) => fork.create(call, settings, entries).await?,
            None => {
                let request = CreateStream { stream: call.stream.clone(), settings, entries };
                call.caller.backend.create_stream(&call.caller.namespace, request).await?
            }
        };
        let is_spare = call.stream != call.path.name;
        if created.info.settings.tag == call.path.tag || !is_spare && call.path.owns(&created.info)
        {
            return Ok(created);
        }
    }
    let message = format!("this path would be stream {}, which is in other use", call.stream);
    Err(Error::new(ErrorKind::Conflict, message))
}

pub fn describe(info: &StreamInfo) -> Response {
    let expiry = info.settings.expiry.map(|expiry| match expiry {
        Expiry::Idle(idle) => [(headers::TTL, idle.as_secs().to_string())],
        Expiry::At(time) => {
            [(headers::EXPIRES_AT, format_rfc3339_micros(printable(time)).to_string())]
        }
    });
    (Position::end_of(info), expiry, [(CONTENT_TYPE, content::type_of(info))], ()).into_response()
}

/// The query stays, since it may name the namespace.
fn location(call: &Call) -> Option<String> {
    let uri = &call.request.uri;
    let host = match uri.authority() {
        Some(authority) => authority.as_str(),
        None => call.request.headers.get(HOST)?.to_str().ok()?,
    };
    // Behind a proxy that ends TLS, a client that followed an `http` URL would bare its token.
    let forwarded = call.request.headers.get("x-forwarded-proto");
    let is_behind_tls = forwarded.is_some_and(|scheme| scheme.as_bytes().starts_with(b"https"));
    let scheme = if is_behind_tls { "https" } else { call.app.options.scheme() };
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Some(format!("{scheme}://{host}{}{query}", uri.path()))
}
