//! Everything on the port that is not gRPC. A route takes a [`Caller`], reads its body with
//! [`read_body`], and fails with a [`Refusal`].

mod api;
mod backup;
mod body;
mod caller;
mod console;
mod durable;
mod hyper;
mod metrics;
mod origins;
mod refusal;

use std::ops::Deref;
use std::sync::Arc;

use anabranch_engine::Quota;
use anabranch_types::{Backend, Error, Limits};
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

pub use self::backup::{BACKUP_PATH, ESTIMATE_HEADER};
pub use self::body::{Lingering, read_body};
pub use self::caller::{Caller, Reader};
pub use self::origins::{AllowedOrigin, check_local};
pub use self::refusal::{Refusal, json_reply};
use crate::ServerOptions;
use crate::access::Access;
use crate::admission::Admission;
use crate::log::Log;
use crate::stopping::Stopping;

/// What every route can reach. Clones are cheap.
#[derive(Clone)]
pub struct App(pub Arc<Shared>);

pub struct Shared {
    /// Checks no token. Whatever is done for a client goes through its [`Caller`].
    pub log: Log,
    pub access: Access,
    pub options: ServerOptions,
    pub stopping: Stopping,
    pub admission: Admission,
    pub backups: Quota,
    /// Scrapes take turns, so that many cost no more at once than one.
    pub scrapes: tokio::sync::Mutex<()>,
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    /// `backend` is what clients' calls go to once they are admitted.
    pub(crate) fn new(log: Log, backend: Arc<dyn Backend>, options: ServerOptions) -> App {
        App(Arc::new(Shared {
            log,
            access: Access { backend, secret: options.secret.clone() },
            admission: Admission::new(options.capacity, options.stall_timeout),
            options,
            stopping: Stopping::default(),
            backups: Quota::new("backups", "one at a time", 1),
            scrapes: Default::default(),
        }))
    }

    pub fn limits(&self) -> &Limits {
        self.log.limits()
    }
}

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
