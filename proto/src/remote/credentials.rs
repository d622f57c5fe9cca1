//! What a client shows a server, and whom it trusts to vouch for one.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig};

use crate::FORWARDED_HEADER;

type Fetch = dyn Fn() -> BoxFuture<'static, Result<String>> + Send + Sync;

/// The token and the certificate authorities with which a client connects. By default there is no
/// token, and the system's authorities are trusted.
#[derive(Clone, Default)]
#[must_use]
pub struct Credentials {
    tokens: Option<Arc<Tokens>>,
    authority: Option<Certificate>,
    cluster: Option<AsciiMetadataValue>,
}

struct Tokens {
    fetch: Box<Fetch>,
    /// Held while fetching, so that calls that are refused together ask for one token.
    current: Mutex<Option<AsciiMetadataValue>>,
}

/// The token that one call was made with.
#[derive(Clone)]
pub struct Bearer {
    token: Option<(Arc<Tokens>, AsciiMetadataValue)>,
    cluster: Option<AsciiMetadataValue>,
}

impl Credentials {
    /// Sends this token with every call.
    pub fn token(self, token: impl Into<String>) -> Credentials {
        let token = token.into();
        self.tokens_from(move || std::future::ready(Ok(token.clone())))
    }

    /// `fetch` is called for a first token, and again whenever the server refuses the last, as it
    /// does at its expiry. That refusal then counts as a passing failure.
    pub fn tokens_from<F>(self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Credentials
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let tokens = Tokens { fetch: Box::new(move || fetch().boxed()), current: Mutex::new(None) };
        Credentials { tokens: Some(Arc::new(tokens)), ..self }
    }

    /// Trusts only these PEM certificates to vouch for the server, whose URL must be `https`.
    pub fn trust(self, pem: impl AsRef<[u8]>) -> Credentials {
        Credentials { authority: Some(Certificate::from_pem(pem)), ..self }
    }

    /// For a server that calls another of `cluster`. It signs its own tokens, so each call
    /// fetches one.
    #[doc(hidden)]
    pub fn forwarding_in(self, cluster: &str) -> Result<Credentials> {
        let id = cluster.parse().map_err(|_| Error::invalid("a cluster's id is ASCII"))?;
        Ok(Credentials { cluster: Some(id), ..self })
    }

    pub(super) fn tls(&self, is_https: bool) -> Result<Option<ClientTlsConfig>> {
        let config = ClientTlsConfig::new();
        match &self.authority {
            None => Ok(is_https.then(|| config.with_native_roots())),
            Some(_) if !is_https => {
                Err(Error::invalid("a certificate authority is given, but the URL is not https"))
            }
            Some(pem) if !String::from_utf8_lossy(pem.as_ref()).contains("BEGIN CERTIFICATE") => {
                Err(Error::invalid("the certificate authority is not a PEM certificate"))
            }
            Some(pem) => Ok(Some(config.ca_certificate(pem.clone()))),
        }
    }

    pub(super) async fn bearer(&self) -> Result<Bearer> {
        let token = match &self.tokens {
            None => None,
            Some(tokens) if self.cluster.is_some() => Some((tokens.clone(), tokens.fresh().await?)),
            Some(tokens) => Some((tokens.clone(), tokens.other_than(None).await?)),
        };
        Ok(Bearer { token, cluster: self.cluster.clone() })
    }
}

impl Tokens {
    async fn other_than(&self, refused: Option<&AsciiMetadataValue>) -> Result<AsciiMetadataValue> {
        let mut current = self.current.lock().await;
        if let Some(header) = current.as_ref().filter(|header| Some(*header) != refused) {
            return Ok(header.clone());
        }
        Ok(current.insert(self.fresh().await?).clone())
    }

    async fn fresh(&self) -> Result<AsciiMetadataValue> {
        let token = (self.fetch)().await?;
        let mut header: AsciiMetadataValue =
            format!("Bearer {}", token.trim_start_matches('\u{feff}').trim())
                .parse()
                .map_err(|_| Error::invalid("a token is one line of ASCII"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}

impl Bearer {
    pub fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        if let Some((_, header)) = &self.token {
            request.metadata_mut().insert("authorization", header.clone());
        }
        if let Some(cluster) = &self.cluster {
            request.metadata_mut().insert(FORWARDED_HEADER, cluster.clone());
        }
        request
    }

    /// Makes the refusal of this token a passing failure, if another is to be had.
    pub async fn renew_after(&self, error: Error) -> Error {
        let refused = self.token.as_ref().filter(|_| *error.kind() == ErrorKind::Unauthenticated);
        let Some((tokens, used)) = refused else { return error };
        match tokens.other_than(Some(used)).await {
            Ok(fresh) if fresh == *used => error,
            Ok(_) => Error::unavailable(error.message()),
            Err(failure) => failure,
        }
    }
}
