//! The JSON API: each call of [`Backend`](anabranch_types::Backend) is `/v1/CALL`. One that changes
//! nothing is a GET with its request in the query, and the rest are POSTs with it in the body.

mod about;
mod await_any;
mod batch;
mod calls;
mod follow;
mod follow_body;
mod input;
mod item_writer;
mod openapi;
mod replies;
mod rows;

use axum::Router;
use axum::extract::State;
use axum::http::header::CACHE_CONTROL;
use axum::response::Response;
use axum::routing::{MethodFilter, get, on, post};

use self::calls::{CALLS, Call};
use self::follow::{FeedForm, FollowForm};
use self::input::Input;
use super::headers::NO_STORE;
use super::{App, Caller, Refusal};

const FOLLOW_PATH: &str = "/v1/follow";
const FEED_PATH: &str = "/v1/feed";

pub fn routes() -> Router<App> {
    let routes = Router::new()
        .route(FOLLOW_PATH, get(follow::follow::<FollowForm>))
        .route(FEED_PATH, get(follow::follow::<FeedForm>))
        .route("/v1/await_any", post(await_any::await_any))
        .route("/v1/batch", post(batch::batch))
        .route("/v1/session", get(about::session))
        .route("/v1/shards", get(about::shards))
        .route("/v1/openapi.json", get(openapi::document));
    CALLS.iter().fold(routes, |routes, call| {
        let method = if call.kind.is_query() { MethodFilter::GET } else { MethodFilter::POST };
        let handler = move |State(app), caller, request| answer(call, app, caller, request);
        routes.route(&format!("/v1/{}", call.name), on(method, handler))
    })
}

pub fn routes_when_full() -> Router<App> {
    Router::new()
        .route(FOLLOW_PATH, get(follow::turn_away))
        .route(FEED_PATH, get(follow::turn_away))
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
