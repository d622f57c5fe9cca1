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
mod live;
mod metrics;
mod origins;
mod refusal;

use anabranch_types::Error;
use axum::extract::{Extension, State};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

pub use self::backup::{BACKUP_PATH, ESTIMATE_HEADER};
pub use self::body::{Lingering, read_body, read_streamed_body};
pub use self::caller::{Caller, Reader, verify_token};
pub use self::durable::LiveReads;
use self::headers::accepts;
pub use self::origins::{AllowedOrigin, check_local};
pub use self::refusal::{Refusal, json_reply};
use self::refusal::{no_route, wrong_method};
pub use crate::app::App;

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
    origins::with_cors(routes.with_state(app.clone()), &app.options.allowed_origins)
}

/// For a request that was not admitted, with the [`Error`] as an extension. A page must be able to
/// read that refusal like any other.
pub fn refusals(app: &App) -> Router {
    let refuse = async |Extension(error): Extension<Error>| Refusal::from(error);
    let routes = api::routes_when_full().fallback(refuse).method_not_allowed_fallback(refuse);
    origins::with_cors(routes.with_state(app.clone()), &app.options.allowed_origins)
}

async fn health(State(app): State<App>) -> Result<Json<Value>, Refusal> {
    // The cause can name the server's files, and this route takes no token.
    app.log.health().map_err(|_| Error::unavailable("the server cannot take writes"))?;
    app.stopping.check()?;
    Ok(Json(json!({"status": "serving"})))
}
