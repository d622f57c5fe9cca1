//! A server's settings, and those that it refuses to start with.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anabranch_types::{Error, Result};
use opentelemetry_sdk::trace::SdkTracer;

use crate::access::Secret;
use crate::{AllowedOrigin, Capacity, PushOptions, Tls};

/// Every time-out is added to the present, and that must not overflow.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

#[derive(Clone, Debug)]
pub struct ServerOptions {
    /// Without a secret, a loopback address. Port 0, the default, picks a free one.
    pub listen: SocketAddr,
    /// With one, every call but health needs a token that it has signed.
    pub secret: Option<Secret>,
    /// With it, the port speaks only TLS.
    pub tls: Option<Tls>,
    /// A client that is silent for this long is pinged, and has as long again to answer. A live
    /// response that is silent for this long sends a heartbeat.
    pub keepalive: Duration,
    /// How long an HTTP/1 connection is kept between requests. A proxy must be the one to close
    /// an idle connection, or a request that it sends can cross the server's close.
    pub idle_timeout: Duration,
    /// How long a shutdown waits for clients to take their last answers, and for targets to give
    /// theirs.
    pub drain: Duration,
    /// How long a client may pause while it sends a request.
    pub stall_timeout: Duration,
    /// How long a Durable Streams long poll waits for data.
    pub long_poll_timeout: Duration,
    /// The web pages that may use the server, besides its own.
    pub allowed_origins: Vec<AllowedOrigin>,
    pub push: PushOptions,
    pub capacity: Capacity,
    /// With one, each call and each push delivery has a span.
    pub tracer: Option<SdkTracer>,
}

impl Default for ServerOptions {
    fn default() -> ServerOptions {
        ServerOptions {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            secret: None,
            tls: None,
            keepalive: Duration::from_secs(20),
            // Most load balancers keep a connection for a minute, and some for ten.
            idle_timeout: Duration::from_mins(11),
            drain: Duration::from_secs(3),
            stall_timeout: Duration::from_secs(10),
            long_poll_timeout: Duration::from_secs(20),
            allowed_origins: Vec::new(),
            push: PushOptions::default(),
            capacity: Capacity::default(),
            tracer: None,
        }
    }
}

impl ServerOptions {
    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.secret.is_none() && !self.listen.ip().to_canonical().is_loopback() {
            return Err(Error::invalid(format!(
                "cannot listen on {}: without ANABRANCH_SECRET the server takes only a loopback \
                 address",
                self.listen
            )));
        }
        if self.secret.is_none() && self.allowed_origins.iter().any(AllowedOrigin::is_any) {
            return Err(Error::invalid(
                "without ANABRANCH_SECRET, --allow-origin * would give every web page all the data",
            ));
        }
        for (setting, time) in [
            ("keepalive", self.keepalive),
            ("idle-timeout", self.idle_timeout),
            ("stall-timeout", self.stall_timeout),
            ("long-poll-timeout", self.long_poll_timeout),
        ] {
            if time.is_zero() || time > LONGEST_TIMEOUT {
                return Err(Error::invalid(format!("{setting} cannot be zero, or over a day")));
            }
        }
        Ok(())
    }
}
