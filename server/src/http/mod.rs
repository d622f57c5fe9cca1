//! Everything on the port that is not gRPC. A route takes a [`Caller`], reads its body with
//! [`read_body`], and fails with a [`Refusal`].

mod api;
mod backup;
mod body;
mod caller;
mod console;
mod durable;
mod headers;
mod hyper;
mod metrics;
mod origins;
mod queue_settings;
mod refusal;

use anabranch_types::Error;
use axum::extract::{Extension, State};
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

pub use self::backup::{BACKUP_PATH, ESTIMATE_HEADER};
pub use self::body::{Lingering, read_body};
pub use self::caller::{Caller, Reader};
pub use self::durable::{LiveReads, is_plain_append, plain_append};
use self::headers::{UNBUFFERED, accepts};
pub use self::origins::{AllowedOrigin, check_local};
pub use self::refusal::{Refusal, json_reply};
pub use crate::app::App;

/// A [`plain_append`] does not come through here, so a layer that is added here misses it.
pub fn routes(app: &App) -> Router {
    let routes = Router::new()
        .route("/healthz", get(health))
        .merge(api::routes())
        .merge(console::routes())
        .merge(durable::routes())
        .merge(hyper::routes())
        .route("/metrics", get(metrics::scrape))
        .route(BACKUP_PATH, get(backup::download))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method);
    origins::with_cors(routes, &app.options.allowed_origins).with_state(app.clone())
}

/// For a request that was not admitted, with the [`Error`] as an extension. A page must be able to
/// read that refusal like any other.
pub fn refusals(app: &App) -> Router {
    let refuse = async |Extension(error): Extension<Error>| Refusal::from(error);
    let routes = api::routes_when_full().fallback(refuse).method_not_allowed_fallback(refuse);
    origins::with_cors(routes, &app.options.allowed_origins).with_state(app.clone())
}

async fn health(State(app): State<App>) -> Result<Json<Value>, Refusal> {
    // The cause can name the server's files, and this route takes no token.
    app.log.health().map_err(|_| Error::unavailable("the server cannot take writes"))?;
    app.stopping.check()?;
    Ok(Json(json!({"status": "serving"})))
}

async fn no_route(uri: Uri) -> Refusal {
    Error::not_found(format!("there is no route {}", uri.path())).into()
}

async fn wrong_method(method: Method, uri: Uri) -> Refusal {
    Refusal::invalid(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("{} does not take {method}", uri.path()),
    )
}
