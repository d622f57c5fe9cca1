//! A server among the others of its cluster.
//!
//! The server that a client reaches holds each call to the client's token. It then forwards the
//! call under a short-lived token of its own, and the owner checks only that.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anabranch_cluster::{ClusterOptions, Fingerprints, Host};
use anabranch_engine::Engine;
use anabranch_proto::{Credentials, FORWARDED_HEADER, Remote};
use anabranch_types::{Backend, Error, Result};
use axum::http::HeaderMap;
use futures::future::{self, BoxFuture};
use tokio_util::sync::CancellationToken;

use crate::access::{Pass, Secret};
use crate::app::App;
use crate::push::Push;
use crate::trace::Protocol;
use crate::{PushKey, ServerOptions};

/// Also how far the servers' wall clocks may differ.
const TOKEN_LIFETIME: Duration = Duration::from_mins(5);

pub struct Membership {
    pub cluster: ClusterOptions,
    /// The URL at which the others reach this server. By default, where it listens.
    pub advertise: Option<String>,
    /// Who vouches for the others' certificates, as PEM. By default, the system's authorities.
    pub authority: Option<Vec<u8>>,
}

impl From<ClusterOptions> for Membership {
    fn from(cluster: ClusterOptions) -> Membership {
        Membership { cluster, advertise: None, authority: None }
    }
}

pub struct Member {
    url: String,
    authority: Option<Vec<u8>>,
    secret: Option<Secret>,
    push_key: Option<PushKey>,
    push: Push,
    drain: Duration,
}

impl Member {
    pub fn new(
        membership: &Membership,
        options: &ServerOptions,
        address: SocketAddr,
        push: Push,
    ) -> Result<Member> {
        let url = match &membership.advertise {
            Some(url) => url.trim().into(),
            None if address.ip().is_unspecified() => {
                return Err(Error::invalid(format!(
                    "other servers cannot reach this one at {address}: give --advertise URL"
                )));
            }
            None => format!("{}://{address}", options.scheme()),
        };
        let (authority, secret) = (membership.authority.clone(), options.secret.clone());
        let push_key = options.push.key.clone();
        let member = Member { url, authority, secret, push_key, push, drain: options.drain };
        // Better refused here than by each of the others.
        member.peer(&member.url, "")?;
        Ok(member)
    }
}

impl Host for Member {
    fn address(&self) -> Option<String> {
        Some(self.url.clone())
    }

    fn fingerprints(&self, cluster: &str) -> Result<Fingerprints> {
        let secret = self.secret.as_ref().map(|secret| secret.fingerprint(cluster));
        let push_key = self.push_key.as_ref().map(|key| key.fingerprint(cluster)).transpose()?;
        Ok(Fingerprints {
            secret: secret.unwrap_or_default(),
            push_key: push_key.unwrap_or_default(),
        })
    }

    fn peer(&self, address: &str, cluster: &str) -> Result<Arc<dyn Backend>> {
        let mut credentials = Credentials::default().forwarding_in(cluster)?;
        if let Some(secret) = self.secret.clone() {
            credentials =
                credentials.tokens_from(move || future::ready(secret.sign(None, TOKEN_LIFETIME)));
        }
        if let Some(pem) = self.authority.as_ref().filter(|_| address.starts_with("https:")) {
            credentials = credentials.trust(pem);
        }
        Ok(Arc::new(Remote::with_credentials(address, credentials)?))
    }

    fn backend(&self, engine: Engine) -> Arc<dyn Backend> {
        self.push.backend(engine)
    }

    fn work(&self, engine: Engine, stop: CancellationToken) -> BoxFuture<'static, ()> {
        let delivery = self.push.deliver(engine, self.drain);
        Box::pin(async move {
            stop.cancelled().await;
            delivery.stop().await;
        })
    }
}

/// Admits a gRPC call, which may be a client's or another server's.
pub fn admit(app: &App, headers: &HeaderMap) -> Result<Pass> {
    let Some(sender) = headers.get(FORWARDED_HEADER) else {
        return Ok(app.traced(app.access.admit(headers)?, Protocol::Grpc, headers));
    };
    // The refusals go back to a client, whose own token is not at fault.
    let cluster = app.log.cluster().filter(|cluster| sender == cluster.id()).ok_or_else(|| {
        Error::unavailable("the call was forwarded to a server of another cluster, or of none")
    })?;
    let pass = app.access.admit(headers).map_err(|error| {
        Error::unavailable(format!(
            "one server refused another, and all need the same ANABRANCH_SECRET: {error}"
        ))
    })?;
    pass.require_admin()?;
    Ok(Pass::unchecked(cluster.held_here()))
}
