//! Serves the console, whose files are in `server/console` and are built into the binary as they
//! are. They need no token: the page asks for one, and sends it with its calls.

use axum::Router;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, VARY,
};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::{App, accepts};

/// Nothing inline and nothing from elsewhere, and no way for a script to make markup of a string.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const PAGE: &str = include_str!("../../console/index.html");

macro_rules! files {
    ($($media_type:literal: $($path:literal),*;)*) => {
        &[$($((
            concat!("/console/", $path),
            $media_type,
            include_str!(concat!("../../console/", $path)),
        ),)*)*]
    };
}

/// The route, media type and content of each.
static FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8":
        "styles/base.css", "styles/run.css", "styles/shell.css", "styles/tables.css",
        "styles/widgets.css";
    "text/javascript; charset=utf-8":
        "main.js", "route.js",
        "actions/act.js", "actions/jobs.js", "actions/queues.js", "actions/runs.js",
        "data/access.js", "data/api.js", "data/clock.js", "data/health.js", "data/poll.js",
        "data/session.js",
        "pages/cluster.js", "pages/consumers.js", "pages/feed.js", "pages/job.js", "pages/queue.js",
        "pages/queues.js", "pages/run.js", "pages/runs.js", "pages/schedules.js",
        "pages/sign-in.js", "pages/streams.js",
        "run/describe.js", "run/entry.js", "run/finder.js", "run/follow.js", "run/inspector.js",
        "run/journal.js", "run/lane.js", "run/origins.js", "run/output.js", "run/probes.js",
        "run/rows.js", "run/run.js", "run/scale.js", "run/status.js", "run/timeline.js",
        "run/tokens.js", "run/tree.js",
        "shell/header.js", "shell/search.js",
        "ui/chart.js", "ui/dom.js", "ui/format.js", "ui/reasons.js", "ui/tables.js",
        "ui/virtual-list.js", "ui/widgets.js";
};

pub fn routes() -> Router<App> {
    FILES.iter().fold(Router::new(), |routes, &(route, media_type, content)| {
        routes.route(route, get(move || async move { file(media_type, content) }))
    })
}

/// Gives the console to a browser, and leaves the route to any other client.
pub async fn page_for_browsers(request: Request, next: Next) -> Response {
    let mut response = if accepts(request.headers(), "text/html") {
        file("text/html; charset=utf-8", PAGE)
    } else {
        next.run(request).await
    };
    response.headers_mut().append(VARY, HeaderValue::from_static("accept"));
    response
}

fn file(media_type: &'static str, content: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        // A cached module of an earlier release would not fit the others.
        (CACHE_CONTROL, "no-cache"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "no-referrer"),
    ];
    (headers, content).into_response()
}
