//! The client's end of the protocol.

mod channel;
mod credentials;
mod failure;
mod session;

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    AppendSession, Backend, CallKind, Error, Follow, FollowPage, FollowPages, Name, Result,
    for_each_call,
};
use async_trait::async_trait;
use futures::{StreamExt, stream};
use tonic::Streaming;
use tonic::transport::{Endpoint, Uri};

use self::channel::GrpcChannel;
pub use self::credentials::Credentials;
use self::failure::{Effect, Peer};
use self::session::RemoteSession;
use crate::convert::decode_page;
use crate::v1::anabranch_client::AnabranchClient;
use crate::v1::{self, GetStreamRequest};
use crate::{CONNECTION_WINDOW_BYTES, MAX_FRAME_BYTES, Reply, Request};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(10);
/// What one unread follow can hold of the connection's window, and of the client's memory. It
/// takes 4,096 of them to fill the connection. With less, a replay stalls between pages.
const CALL_WINDOW_BYTES: u32 = 512 << 10;

/// A server, over one connection that is made on first use and again after it breaks. No call is
/// ever retried.
#[derive(Clone)]
pub struct Remote {
    client: AnabranchClient<GrpcChannel>,
    url: Arc<str>,
    credentials: Credentials,
}

impl Remote {
    /// Must be called inside a tokio runtime.
    pub fn new(url: &str) -> Result<Remote> {
        Remote::with_credentials(url, Credentials::default())
    }

    pub fn with_credentials(url: &str, credentials: Credentials) -> Result<Remote> {
        Remote::with_keepalive(url, credentials, KEEPALIVE)
    }

    /// Pings a server that has been silent for `interval`, and gives it as long again to answer.
    pub fn with_keepalive(
        url: &str,
        credentials: Credentials,
        interval: Duration,
    ) -> Result<Remote> {
        let channel = endpoint(url, &credentials)?
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_nodelay(true)
            .http2_keep_alive_interval(interval)
            .keep_alive_timeout(interval)
            .keep_alive_while_idle(true)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .initial_stream_window_size(CALL_WINDOW_BYTES)
            .max_frame_size(MAX_FRAME_BYTES)
            .connect_lazy();
        let client =
            AnabranchClient::new(GrpcChannel(channel)).max_decoding_message_size(usize::MAX);
        Ok(Remote { client, url: Arc::from(url), credentials })
    }

    /// Whether a server answers. The request is empty, so it is refused without waiting for a
    /// namespace that is changing hands.
    pub async fn ping(&self) -> Result<()> {
        let asked = async {
            let peer = self.peer().await?;
            let request = peer.bearer.request(GetStreamRequest::default());
            match self.client.clone().get_stream(request).await {
                Ok(_) => Ok(()),
                Err(status) => Err(peer.explain(Effect::None, status).await),
            }
        };
        asked.await.or_else(|error| if error.is_retryable() { Err(error) } else { Ok(()) })
    }

    async fn peer(&self) -> Result<Peer> {
        Ok(Peer { url: self.url.clone(), bearer: self.credentials.bearer().await? })
    }
}

fn endpoint(url: &str, credentials: &Credentials) -> Result<Endpoint> {
    let uri = parse_url(url)?;
    let Some(tls) = credentials.tls(uri.scheme_str() == Some("https"))? else {
        return Ok(Endpoint::from(uri));
    };
    Endpoint::from(uri).tls_config(tls.timeout(CONNECT_TIMEOUT)).map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Error::invalid(format!("cannot set up TLS for {url}: {cause}"))
    })
}

fn parse_url(url: &str) -> Result<Uri> {
    let is_server = |uri: &Uri| {
        let host = uri.host().unwrap_or_default();
        // A port that is no number would otherwise be taken for port 80.
        let written = uri.port().map_or(host.into(), |port| format!("{host}:{port}"));
        matches!(uri.scheme_str(), Some("http" | "https"))
            && !host.is_empty()
            && uri.authority().is_some_and(|authority| *authority == written)
            && uri.path_and_query().is_none_or(|path| path == "/")
    };
    url.parse().ok().filter(is_server).ok_or_else(|| {
        Error::invalid(format!(
            "{:?} is not a server's URL, which is written http://HOST:PORT or https://HOST:PORT",
            without_password(url)
        ))
    })
}

/// A database's URL can have one in its query too, or be cut short at a comma in it.
fn without_password(url: &str) -> String {
    match (url.split_once("://"), url.rsplit_once('@')) {
        (Some((scheme @ ("postgres" | "postgresql"), _)), _) => format!("{scheme}://..."),
        (_, Some((_, place))) => format!("...@{place}"),
        _ => url.into(),
    }
}

/// The next page, and the rest of the follow if that page is not its last.
async fn next_page(
    mut pages: Streaming<v1::FollowPage>,
    peer: Peer,
) -> (Result<FollowPage>, Option<(Streaming<v1::FollowPage>, Peer)>) {
    let page = match pages.message().await {
        Ok(Some(page)) => decode_page(page),
        Ok(None) => Err(peer.failed(Effect::None, "the follow was cut off")),
        Err(status) => Err(peer.explain(Effect::None, status).await),
    };
    let goes_on = page.as_ref().is_ok_and(|page| page.end.is_none());
    (page, goes_on.then_some((pages, peer)))
}

macro_rules! remote_backend {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        #[async_trait]
        impl Backend for Remote {
            $(async fn $call(&self, namespace: &Name, request: $request) -> Result<$reply> {
                let peer = self.peer().await?;
                let request = peer.bearer.request(request.into_message(namespace));
                match self.client.clone().$call(request).await {
                    Ok(reply) => Reply::from_message(reply.into_inner()),
                    Err(status) => Err(peer.explain(Effect::of(CallKind::$kind), status).await),
                }
            })*

            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>> {
                let peer = self.peer().await?;
                Ok(Box::new(RemoteSession::open(self.client.clone(), peer, namespace).await?))
            }

            async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages> {
                let peer = self.peer().await?;
                let request = peer.bearer.request(request.into_message(namespace));
                let start = match self.client.clone().follow(request).await {
                    Ok(reply) => Some((reply.into_inner(), peer)),
                    Err(status) => return Err(peer.explain(Effect::None, status).await),
                };
                let pages = stream::unfold(start, |rest| async {
                    let (pages, peer) = rest?;
                    Some(next_page(pages, peer).await)
                });
                Ok(pages.fuse().boxed())
            }
        }
    };
}

for_each_call!(remote_backend);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_http_url_without_a_path_names_a_server() {
        for url in ["http://127.0.0.1:7420", "https://localhost/", "http://[::1]:1"] {
            assert!(parse_url(url).is_ok(), "{url}");
        }
        for url in ["", "localhost:7420", "ftp://a", "http://a:99999", "http://a/b", "http://:1"] {
            assert!(parse_url(url).is_err(), "{url}");
        }
    }
}
