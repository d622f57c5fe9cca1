//! Who may do what, for gRPC and HTTP alike. A transport hands a client's token to
//! [`Access::admit`], and makes that client's calls on the backend that it gets back.

mod grant;
mod guard;
mod narrowing;
mod refusals;
mod rules;
mod token;

use std::sync::Arc;
use std::time::SystemTime;

use anabranch_types::{Backend, Error, Name, Result};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;

pub(crate) use self::grant::Grant;
use self::guard::Guard;
pub use self::narrowing::{Narrowing, Right};
use self::refusals::{denied, unauthenticated};
pub use self::token::Secret;

#[derive(Clone)]
pub struct Access {
    /// Checks no token.
    pub backend: Arc<dyn Backend>,
    /// Without one, everyone may do everything.
    pub secret: Option<Secret>,
}

/// What one client may do.
#[derive(Clone)]
pub struct Pass {
    /// Refuses whatever the token does not allow, and everything once it has expired.
    pub backend: Arc<dyn Backend>,
    guard: Option<Guard>,
}

impl Access {
    /// Admits the bearer of a request's `Authorization` header.
    pub fn admit(&self, headers: &HeaderMap) -> Result<Pass> {
        self.pass(|| bearer(headers))
    }

    /// For a token that came in a URL. Those end up in logs, so it must be good only for reading.
    pub fn admit_reader(&self, token: &str) -> Result<Pass> {
        let pass = self.pass(|| Ok(token))?;
        if pass.grant().is_some_and(|grant| !grant.only_reads()) {
            return Err(denied("a token in a URL can have no right but read"));
        }
        Ok(pass)
    }

    fn pass<'a>(&self, token: impl FnOnce() -> Result<&'a str>) -> Result<Pass> {
        let Some(secret) = &self.secret else {
            return Ok(Pass::unchecked(self.backend.clone()));
        };
        let guard = Guard::new(self.backend.clone(), secret.verify(token()?)?);
        Ok(Pass { backend: Arc::new(guard.clone()), guard: Some(guard) })
    }
}

impl Pass {
    pub(crate) fn unchecked(backend: Arc<dyn Backend>) -> Pass {
        Pass { backend, guard: None }
    }

    /// The namespace of a call that gave `named`. If it gave none, that is the one which the token
    /// is for, or else the default.
    pub fn namespace(&self, named: Name) -> Name {
        if named != Name::UNNAMED_NAMESPACE {
            return named;
        }
        self.grant().and_then(|grant| grant.namespace.clone()).unwrap_or(Name::DEFAULT_NAMESPACE)
    }

    /// For what concerns the whole server, such as its metrics or a backup.
    pub fn require_admin(&self) -> Result<()> {
        let Some(guard) = &self.guard else { return Ok(()) };
        guard.token().check_time()?;
        if !guard.token().grant.allows_everything() {
            return Err(denied("this needs the admin right on all of every namespace"));
        }
        Ok(())
    }

    /// Only the pass of a server that has no secret lasts for ever.
    pub fn can_expire(&self) -> bool {
        self.guard.is_some()
    }

    pub fn check_time(&self) -> Result<()> {
        self.guard.as_ref().map_or(Ok(()), |guard| guard.token().check_time())
    }

    /// Waits for the token to expire, and gives the refusal.
    pub async fn expired(&self) -> Error {
        match &self.guard {
            Some(guard) => guard.token().expired().await,
            None => std::future::pending().await,
        }
    }

    pub fn expires(&self) -> Option<SystemTime> {
        self.guard.as_ref().map(|guard| guard.token().expires)
    }

    /// Gives `None` on a server that has no secret.
    pub(crate) fn grant(&self) -> Option<&Grant> {
        self.guard.as_ref().map(|guard| &guard.token().grant)
    }
}

fn bearer(headers: &HeaderMap) -> Result<&str> {
    let header = headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok());
    match header.and_then(|header| header.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token),
        _ => Err(unauthenticated("this server needs a token, as `Authorization: Bearer TOKEN`")),
    }
}
