//! The Durable Streams protocol, on the same streams as everything else. It keeps no state, so any
//! server can take any request.

mod append;
mod content;
mod create;
mod crowd;
mod events;
mod headers;
mod position;
mod read;
mod sse;

use anabranch_types::{Delete, Error, GetStream, Result, StreamInfo, StreamRef};
use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use bytes::Bytes;

pub use self::sse::LiveReads;
use super::{App, Caller, Reader, Refusal, read_body};

const PREFIX: &str = "/v1/stream/";
/// The protocol keeps the paths below this one for its subscriptions.
const SUBSCRIPTIONS: &str = "__ds";

type Reply = Result<Response, Refusal>;

/// One request, and the stream that it names.
struct Call {
    app: App,
    caller: Caller,
    stream: StreamRef,
    request: Parts,
}

pub fn routes() -> Router<App> {
    Router::new().route(&format!("{PREFIX}{{*stream}}"), any(serve))
}

/// Whether it can go round the router, which would take a tenth of an append's time. A web page
/// sends its origin with every `POST`, and needs the router's CORS headers.
pub fn is_plain_append(request: &Request) -> bool {
    request.method() == Method::POST
        && request.uri().path().strip_prefix(PREFIX).is_some_and(|name| !name.is_empty())
        && !request.headers().contains_key(ORIGIN)
}

pub async fn plain_append(app: App, request: Request) -> Reply {
    let (mut request, body) = request.into_parts();
    let caller = Reader::from_request_parts(&mut request, &app).await?;
    append::append(&Call::new(app, caller, request)?, body).await
}

async fn serve(
    State(app): State<App>,
    caller: Result<Reader, Refusal>,
    request: Request,
) -> Response {
    let is_read = request.method().is_safe();
    let mut response = dispatch(app, caller, request).await.into_response();
    if is_read {
        let headers = response.headers_mut();
        // A stream can claim to be a web page, and must not run as one of this server's.
        let inert = HeaderValue::from_static("default-src 'none'; sandbox");
        headers.insert(CONTENT_SECURITY_POLICY, inert);
        headers.insert(headers::RESOURCE_POLICY, HeaderValue::from_static("same-origin"));
        headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    }
    response
}

async fn dispatch(app: App, caller: Result<Reader, Refusal>, request: Request) -> Reply {
    let (request, body) = request.into_parts();
    let call = Call::new(app, caller?, request)?;
    match call.request.method {
        Method::PUT => create::create(&call, body).await,
        Method::POST => append::append(&call, body).await,
        Method::GET => read::read(call).await,
        Method::HEAD => Ok(create::describe(&call.info().await?)),
        Method::DELETE => delete(call).await,
        _ => Err(Refusal::invalid(
            StatusCode::METHOD_NOT_ALLOWED,
            "a stream takes PUT, POST, GET, HEAD and DELETE",
        )),
    }
}

/// The path is taken undecoded, as only then can a `/` inside a part be told from one between two.
fn named(path: &str) -> Result<StreamRef> {
    let name = path.strip_prefix(PREFIX).unwrap_or_default();
    if name.split('/').next() == Some(SUBSCRIPTIONS) {
        return Err(Error::invalid("subscriptions are not supported: use a consumer or a queue"));
    }
    name.parse()
}

async fn delete(Call { caller, stream, .. }: Call) -> Reply {
    let request = Delete { stream, stream_id: None, force: false };
    caller.backend.delete(&caller.namespace, request).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

impl Call {
    fn new(app: App, Reader(caller): Reader, request: Parts) -> Result<Call> {
        Ok(Call { app, caller, stream: named(request.uri.path())?, request })
    }

    async fn info(&self) -> Result<StreamInfo> {
        let request = GetStream { stream: self.stream.clone() };
        self.caller.backend.get_stream(&self.caller.namespace, request).await
    }

    async fn body(&self, body: Body) -> Result<Bytes, Refusal> {
        let limit = self.app.limits().batch_bytes;
        read_body(&self.app, &self.request.headers, body, "max-batch-bytes", limit).await
    }
}
