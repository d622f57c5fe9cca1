//! The server's end of TLS, and the cryptography that its HTTP clients use too.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;
use std::sync::Arc;

use anabranch_types::{Error, Result};
use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

#[expect(deprecated, reason = "gRPC uses ring too; it lacks only post-quantum exchange")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

pub fn client_trusting(
    roots: RootCertStore,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(provider().into());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots))
}

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// Reads a certificate chain, the server's own first, and its private key, both as PEM.
    pub fn from_files(chain: &Path, key: &Path) -> Result<Tls> {
        let certificates = CertificateDer::pem_file_iter(chain)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
            .map_err(unusable("a PEM certificate", chain))?;
        let private =
            PrivateKeyDer::from_pem_file(key).map_err(unusable("a PEM private key", key))?;
        let mut config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(certificates, private))
            .map_err(unusable("the certificate's key", key))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Tls(Arc::new(config).into()))
    }

    pub(crate) async fn accept(&self, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        self.0.accept(socket).await
    }
}

fn unusable<E: Display>(role: &str, file: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error::invalid(format!("cannot use {} as {role}: {cause}", file.display()))
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}
