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
    "text/css; charset=utf-8": "styles/base.css", "styles/view.css", "styles/widgets.css";
    "text/javascript; charset=utf-8":
        "actions.js", "api.js", "dom.js", "format.js", "header.js", "main.js", "poll.js",
        "route.js", "session.js", "widgets.js",
        "pages/consumers.js", "pages/job.js", "pages/queue.js", "pages/queues.js",
        "pages/sign-in.js", "pages/workflow.js", "pages/workflows.js",
        "view/branch.js", "view/describe.js", "view/follow.js", "view/inspector.js",
        "view/probes.js", "view/records.js", "view/timeline.js", "view/tree.js",
        "view/virtual-list.js";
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
