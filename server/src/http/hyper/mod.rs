//! The queue API of the hyper service framework (no kin of the HTTP crate), at the root, so that
//! its client `hyper-connect` works unchanged. That client throws on a reply that is not JSON, so
//! every reply here is.

mod failure;
mod jobs;
mod queues;
mod request;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn;
use axum::response::Response;
use axum::routing::{any, get, post};
use serde_json::json;

use self::failure::Failure;
use self::queues::VERSION;
use super::{App, console, json_reply, no_route, wrong_method};

pub fn routes() -> Router<App> {
    let queue = get(jobs::list).post(jobs::enqueue).put(queues::create).delete(queues::delete);
    Router::new()
        .route("/", get(services).route_layer(from_fn(console::page_for_browsers)))
        .route("/queue", get(queues::list))
        .route("/queue/{name}", queue)
        .route("/queue/{name}/{id}/_cancel", post(jobs::cancel))
        .route("/queue/{name}/{id}/_retry", post(jobs::retry))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Failure::from(wrong_method(method, uri).await)
        })
        .route("/queue/", any(unknown))
        .route("/queue/{name}/", any(unknown))
        .route("/queue/{name}/{id}", any(unknown))
        .route("/queue/{name}/{id}/{*rest}", any(unknown))
}

async fn services(_: request::Client) -> Response {
    let about = json!({"name": "anabranch", "version": VERSION, "services": ["queue"]});
    json_reply(StatusCode::OK, &about)
}

async fn unknown(uri: Uri) -> Failure {
    no_route(uri).await.into()
}
