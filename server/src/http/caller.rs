//! Who is calling, and in which namespace.

use std::sync::Arc;

use anabranch_types::{Backend, Error, Name, Result};
use axum::extract::{FromRequestParts, Query};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderName, Request, Uri};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::{App, Refusal};
use crate::access::Pass;
use crate::trace::Protocol;

const NAMESPACE_HEADER: HeaderName = HeaderName::from_static("anabranch-namespace");

/// A client whose token has been verified.
#[derive(Clone)]
pub struct Caller {
    /// Refuses whatever the token does not allow, and everything once it has expired.
    pub backend: Arc<dyn Backend>,
    /// From the query or the header, else the token's, else the default.
    pub namespace: Name,
    pass: Pass,
}

/// A caller that may have its token in the query, as an `EventSource` must, if that token can only
/// read.
pub struct Reader(pub Caller);

impl Caller {
    fn new(pass: Pass, named: Option<Name>) -> Caller {
        let namespace = pass.namespace(named.unwrap_or(Name::UNNAMED_NAMESPACE));
        Caller { backend: pass.backend.clone(), namespace, pass }
    }

    /// Demands the admin right on all of every namespace, for what concerns the whole server.
    pub fn require_admin(&self) -> Result<()> {
        self.pass.require_admin()
    }

    pub fn pass(&self) -> &Pass {
        &self.pass
    }
}

#[derive(Default, Deserialize)]
struct Parameters {
    namespace: Option<Name>,
    token: Option<String>,
}

impl FromRequestParts<App> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Caller, Refusal> {
        let pass = app.traced(bearers_pass(parts, app)?, Protocol::Http, &parts.headers);
        Ok(Caller::new(pass, named(parts, parameters(&parts.uri)?.namespace)?))
    }
}

impl Reader {
    pub fn admit(parts: &Parts, app: &App) -> Result<Reader> {
        let Parameters { namespace, token } = parameters(&parts.uri)?;
        let pass = match token.filter(|_| !parts.headers.contains_key(AUTHORIZATION)) {
            Some(token) => app.access.admit_reader(&token)?,
            None => bearers_pass(parts, app)?,
        };
        let pass = app.traced(pass, Protocol::Http, &parts.headers);
        Ok(Reader(Caller::new(pass, named(parts, namespace)?)))
    }
}

impl FromRequestParts<App> for Reader {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Reader, Refusal> {
        Ok(Reader::admit(parts, app)?)
    }
}

/// Whether a request has a good token, in its header or its query. The pass for a header's token
/// is left in the request, so that its route need not verify it again.
pub fn verify_token<B>(app: &App, request: &mut Request<B>) -> bool {
    if let Ok(pass) = app.access.admit(request.headers()) {
        request.extensions_mut().insert(pass);
        return true;
    }
    let in_query = parameters(request.uri()).ok().and_then(|parameters| parameters.token);
    in_query.is_some_and(|token| app.access.admit_reader(&token).is_ok())
}

fn bearers_pass(parts: &Parts, app: &App) -> Result<Pass> {
    parts.extensions.get().cloned().map_or_else(|| app.access.admit(&parts.headers), Ok)
}

fn parameters(uri: &Uri) -> Result<Parameters> {
    let Some(text) = uri.query() else { return Ok(Parameters::default()) };
    // The parser would replace bad bytes, and two names would become one.
    percent_decode_str(text)
        .decode_utf8()
        .map_err(|_| Error::invalid("the query must be UTF-8 once it is percent-decoded"))?;
    let query = Query::try_from_uri(uri);
    query.map(|query| query.0).map_err(|rejection| Error::invalid(rejection.body_text()))
}

fn named(parts: &Parts, in_query: Option<Name>) -> Result<Option<Name>> {
    let Some(header) = parts.headers.get(NAMESPACE_HEADER) else { return Ok(in_query) };
    let bad = |cause: String| Error::invalid(format!("the {NAMESPACE_HEADER} header: {cause}"));
    let text = str::from_utf8(header.as_bytes()).map_err(|error| bad(error.to_string()))?;
    let name = Name::new(text).map_err(|error| bad(error.to_string()))?;
    match in_query {
        Some(other) if other != name => Err(bad(format!("it says {name}, and the query {other}"))),
        _ => Ok(Some(name)),
    }
}
