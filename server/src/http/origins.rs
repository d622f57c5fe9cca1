//! Which web pages may use the server.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use anabranch_types::{Error, ErrorKind, Result};
use axum::Router;
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Request};
use reqwest::Url;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, Any, CorsLayer};

const PREFLIGHT_LIFETIME: Duration = Duration::from_hours(1);
const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FETCH_DESTINATION: HeaderName = HeaderName::from_static("sec-fetch-dest");

/// `*`, or an origin as browsers write it.
#[derive(Clone, Debug, PartialEq)]
pub struct AllowedOrigin(HeaderValue);

impl AllowedOrigin {
    pub fn is_any(&self) -> bool {
        self.0 == "*"
    }
}

impl FromStr for AllowedOrigin {
    type Err = Error;

    fn from_str(text: &str) -> Result<AllowedOrigin> {
        let is_origin = |url: &Url| url.origin().is_tuple() && url.path() == "/";
        let origin = match text.trim() {
            "*" => Some("*".to_owned()),
            text if text.contains('*') => None,
            text => {
                text.parse().ok().filter(is_origin).map(|url| url.origin().ascii_serialization())
            }
        };
        origin.and_then(|origin| origin.parse().ok()).map(AllowedOrigin).ok_or_else(|| {
            Error::invalid("an origin is written like https://example.com or http://localhost:5173")
        })
    }
}

/// An allowed page may send and read any header: no cookie or other ambient right is at stake.
pub fn with_cors(routes: Router, allowed: &[AllowedOrigin]) -> Router {
    let origins = match allowed {
        [] => return routes,
        _ if allowed.iter().any(AllowedOrigin::is_any) => AllowOrigin::any(),
        _ => AllowOrigin::list(allowed.iter().map(|origin| origin.0.clone())),
    };
    let cors = CorsLayer::new()
        .allow_origin(origins)
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(Any)
        .max_age(PREFLIGHT_LIFETIME);
    routes.layer(cors)
}

/// Stands in for a token on a server without a secret. Any page can send requests to loopback,
/// and by pointing its own name there it could read the answers too.
pub fn check_local<B>(request: &Request<B>, allowed: &[AllowedOrigin]) -> Result<()> {
    let headers = request.headers();
    let host = match request.uri().authority() {
        Some(authority) => authority.as_str(),
        None => headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default(),
    };
    let problem = match headers.get(ORIGIN) {
        _ if !is_loopback(host) => format!(
            "the host {host:?} is not this machine's loopback; to serve it, set ANABRANCH_SECRET"
        ),
        Some(origin) if !is_own(origin, host) && !allowed.iter().any(|it| it.0 == origin) => {
            format!("the origin {origin:?} is not allowed; to allow it, give --allow-origin")
        }
        None if is_embedded_elsewhere(headers) => "another site cannot embed this server".into(),
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Denied, problem))
}

fn is_loopback(host: &str) -> bool {
    let is_port = |(_, port): &(&str, &str)| port.bytes().all(|b| b.is_ascii_digit());
    let name = host.rsplit_once(':').filter(is_port).map_or(host, |(name, _)| name);
    // Every request comes here, and most name the address that the server listens on by default.
    if name == "127.0.0.1" {
        return true;
    }
    match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => name.eq_ignore_ascii_case("localhost"),
    }
}

fn is_own(origin: &HeaderValue, host: &str) -> bool {
    let parts = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    parts.is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
}

/// A script, image or frame is fetched with no `Origin`.
fn is_embedded_elsewhere(headers: &HeaderMap) -> bool {
    headers.get(FETCH_SITE).is_some_and(|site| site == "cross-site" || site == "same-site")
        && headers.get(FETCH_DESTINATION).is_none_or(|destination| destination != "document")
}
