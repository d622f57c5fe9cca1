//! The Durable Streams protocol, on the same streams as everything else. It keeps no state, so any
//! server can take any request.

mod append;
mod call;
mod chunks;
mod content;
mod create;
mod events;
mod fork;
mod headers;
mod live_reads;
mod path;
mod position;
mod read;
mod sse;

use anabranch_types::{Delete, ErrorKind, StreamInfo};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;

use self::call::{Call, Reply};
pub use self::live_reads::LiveReads;
use self::path::PREFIX;
use super::headers::NO_STORE;
use super::{App, Refusal};

pub fn routes() -> Router<App> {
    Router::new().route(&format!("{PREFIX}{{*stream}}"), any(serve))
}

async fn serve(State(app): State<App>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let is_read = request.method.is_safe();
    let mut response = match Call::new(app, request) {
        Ok(ref mut call) => dispatch(call, body).await.into_response(),
        Err(error) => Refusal::from(error).into_response(),
    };
    if is_read {
        let headers = response.headers_mut();
        // A stream can claim to be a web page, and must not run as one of this server's.
        let inert = HeaderValue::from_static("default-src 'none'; sandbox");
        headers.insert(CONTENT_SECURITY_POLICY, inert);
        headers.insert(headers::RESOURCE_POLICY, HeaderValue::from_static("same-origin"));
        headers.entry(CACHE_CONTROL).or_insert(NO_STORE);
    }
    response
}

async fn dispatch(call: &mut Call, body: Body) -> Reply {
    let reply = match call.request.method {
        Method::POST => append::append(call, body).await,
        // These have large futures. Unboxed, they would make every append allocate as much.
        Method::PUT => Box::pin(create::create(call, body)).await,
        Method::GET => Box::pin(read::read(call)).await,
        Method::HEAD => Box::pin(describe(call)).await,
        Method::DELETE => Box::pin(delete(call)).await,
        _ => Err(Refusal::invalid(
            StatusCode::METHOD_NOT_ALLOWED,
            "a stream takes PUT, POST, GET, HEAD and DELETE",
        )),
    };
    if reply.as_ref().is_err_and(|refusal| refusal.status == StatusCode::NOT_FOUND) {
        Box::pin(fork::check_not_deleted(call, &call.path, ErrorKind::Deleted)).await?;
    }
    reply
}

async fn describe(call: &mut Call) -> Reply {
    Ok(create::describe(&call.existing().await?))
}

async fn delete(call: &mut Call) -> Reply {
    let StreamInfo { stream, id, .. } = call.existing().await?;
    let request = Delete { stream, stream_id: Some(id), force: false };
    call.caller.backend.delete(&call.caller.namespace, request).await.map_err(read::refusal)?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
