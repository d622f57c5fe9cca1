//! What a client shows a server, and whom it trusts to vouch for one.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig};

type Fetch = dyn Fn() -> BoxFuture<'static, Result<String>> + Send + Sync;

/// By default no token, and the system's certificate authorities.
#[derive(Clone, Default)]
#[must_use]
pub struct Credentials {
    tokens: Option<Arc<Tokens>>,
    authority: Option<Certificate>,
}

struct Tokens {
    fetch: Box<Fetch>,
    /// Held while fetching, so that calls that are refused together ask for one token.
    current: Mutex<Option<AsciiMetadataValue>>,
}

/// The token that one call was made with.
#[derive(Clone)]
pub struct Bearer(Option<(Arc<Tokens>, AsciiMetadataValue)>);

impl Credentials {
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
        let Some(tokens) = &self.tokens else { return Ok(Bearer(None)) };
        Ok(Bearer(Some((tokens.clone(), tokens.other_than(None).await?))))
    }
}

impl Tokens {
    async fn other_than(&self, refused: Option<&AsciiMetadataValue>) -> Result<AsciiMetadataValue> {
        let mut current = self.current.lock().await;
        if let Some(header) = current.as_ref().filter(|header| Some(*header) != refused) {
            return Ok(header.clone());
        }
        let token = (self.fetch)().await?;
        let mut header: AsciiMetadataValue =
            format!("Bearer {}", token.trim_start_matches('\u{feff}').trim())
                .parse()
                .map_err(|_| Error::invalid("a token is one line of ASCII"))?;
        header.set_sensitive(true);
        Ok(current.insert(header).clone())
    }
}

impl Bearer {
    pub fn request<T>(&self, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        if let Some((_, header)) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        request
    }

    /// Makes the refusal of this token a passing failure, if another is to be had.
    pub async fn renew_after(&self, error: Error) -> Error {
        let refused = self.0.as_ref().filter(|_| *error.kind() == ErrorKind::Unauthenticated);
        let Some((tokens, used)) = refused else { return error };
        match tokens.other_than(Some(used)).await {
            Ok(fresh) if fresh == *used => error,
            Ok(_) => Error::unavailable(error.message()),
            Err(failure) => failure,
        }
    }
}
