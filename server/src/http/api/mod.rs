//! The JSON API: each call of [`Backend`](anabranch_types::Backend) is `/v1/CALL`. One that changes
//! nothing is a GET with its request in the query, and the rest are POSTs with it in the body.

mod follow;
mod follow_body;
mod input;
mod openapi;
mod replies;

use anabranch_types::{CallKind, Limits, Result, for_each_call};
use axum::Router;
use axum::extract::State;
use axum::http::header::CACHE_CONTROL;
use axum::response::Response;
use axum::routing::{MethodFilter, get, on};
use futures::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};

use self::input::Input;
use self::replies::Reply;
use super::headers::NO_STORE;
use super::{App, Caller, Refusal};
use crate::json::FromJson;

const FOLLOW_PATH: &str = "/v1/follow";

type Running<'a> = BoxFuture<'a, Result<Response>>;

struct Call {
    name: &'static str,
    kind: CallKind,
    start: for<'a> fn(&'a Caller, Input, &Limits) -> Result<Running<'a>>,
    request_schema: fn(&mut SchemaGenerator) -> Schema,
    reply_schema: fn(&mut SchemaGenerator) -> Schema,
}

macro_rules! calls {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        static CALLS: &[Call] = &[$(Call {
            name: stringify!($call),
            kind: CallKind::$kind,
            start: |caller, input, limits| {
                let call = caller.backend.$call(&caller.namespace, input.parse::<$request, _>(limits)?);
                Ok(Box::pin(async { call.await?.respond() }))
            },
            request_schema: <<$request as FromJson<_>>::Form<'static>>::json_schema,
            reply_schema: <$reply>::schema,
        }),*];
    };
}

for_each_call!(calls);

pub fn routes() -> Router<App> {
    let routes = Router::new()
        .route(FOLLOW_PATH, get(follow::follow))
        .route("/v1/openapi.json", get(openapi::document));
    CALLS.iter().fold(routes, |routes, call| {
        let method = if call.kind.is_query() { MethodFilter::GET } else { MethodFilter::POST };
        let handler = move |State(app), caller, request| answer(call, app, caller, request);
        routes.route(&format!("/v1/{}", call.name), on(method, handler))
    })
}

pub fn routes_when_full() -> Router<App> {
    Router::new().route(FOLLOW_PATH, get(follow::turn_away))
}

async fn answer(
    call: &Call,
    app: App,
    caller: Caller,
    request: axum::extract::Request,
) -> Result<Response, Refusal> {
    let running = (call.start)(&caller, Input::of(&app, request).await?, app.limits())?;
    let mut response = app.stopping.bound(call.kind, running).await?;
    if call.kind.is_query() {
        response.headers_mut().insert(CACHE_CONTROL, NO_STORE);
    }
    Ok(response)
}
