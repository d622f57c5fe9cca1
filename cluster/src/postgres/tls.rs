//! How a database's connections are encrypted, and how each side proves who it is.

use std::path::PathBuf;
use std::sync::Arc;

use anabranch_types::Result;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::{Url, bad_url};

/// Where libpq looks for a client's key, under the home folder.
const DEFAULT_KEY: &str = ".postgresql/postgresql.key";

#[derive(Clone)]
pub struct Tls {
    roots: Roots,
    checks_host_name: bool,
    /// The files of this client's certificate and of its key.
    identity: Option<(String, PathBuf)>,
}

#[derive(Clone)]
enum Roots {
    System(Arc<RootCertStore>),
    File(String),
}

impl Tls {
    /// Gives `None` if connections are not to be encrypted.
    pub fn take(url: &mut Url, is_on_this_machine: bool) -> Result<Option<Tls>> {
        let [mode, root_file, certificate, key] =
            ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|name| url.take(name));
        match mode.as_deref() {
            None if is_on_this_machine && root_file.is_none() && certificate.is_none() => {
                return Ok(None);
            }
            Some("disable") => return Ok(None),
            None | Some("require" | "verify-ca" | "verify-full") => {}
            Some(_) => {
                return Err(bad_url(
                    "sslmode is verify-full, verify-ca, require or disable. The modes that fall \
                     back to no encryption are not supported",
                ));
            }
        }
        let roots = root_file.filter(|it| it != "system").map_or_else(system_roots, Roots::File);
        // The system's authorities sign for anyone, so under them only the name proves anything.
        let checks_host_name =
            mode.as_deref() != Some("verify-ca") || matches!(roots, Roots::System(_));
        let default_key = || std::env::home_dir().unwrap_or_default().join(DEFAULT_KEY);
        let identity = certificate.map(|it| (it, key.map_or_else(default_key, PathBuf::from)));
        let tls = Tls { roots, checks_host_name, identity };
        tls.connector().map_err(bad_url)?;
        Ok(Some(tls))
    }

    /// Reads the files anew, so that a renewed certificate is used without a restart.
    #[expect(deprecated, reason = "gRPC uses ring too; it lacks only post-quantum exchange")]
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier {
            roots: self.roots.load()?,
            checks_host_name: self.checks_host_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.load_identity(&provider)? {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(identity)),
            None => builder.with_no_client_auth(),
        };
        // PostgreSQL requires this of a client that uses `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// The certificate is sent unparsed, since PostgreSQL accepts kinds that rustls cannot read.
    fn load_identity(&self, provider: &CryptoProvider) -> Result<Option<SingleCertAndKey>, String> {
        let Some((certificate, key_file)) = &self.identity else { return Ok(None) };
        let chain = certificates("sslcert", certificate)?;
        let key = PrivateKeyDer::from_pem_file(key_file)
            .map_err(|error| error.to_string())
            .and_then(|it| provider.key_provider.load_private_key(it).map_err(|e| e.to_string()))
            .map_err(|cause| {
                format!(
                    "cannot read an unencrypted key from sslkey {}: {cause}",
                    key_file.display()
                )
            })?;
        Ok(Some(CertifiedKey::new(chain, key).into()))
    }
}

fn system_roots() -> Roots {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Roots::System(Arc::new(roots))
}

impl Roots {
    fn load(&self) -> Result<Arc<RootCertStore>, String> {
        match self {
            Roots::System(roots) => Ok(roots.clone()),
            Roots::File(file) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates("sslrootcert", file)?);
                Ok(Arc::new(roots))
            }
        }
    }
}

fn certificates(parameter: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| format!("cannot read {parameter} {file}: {error}"))?;
    if certificates.is_empty() {
        return Err(format!("{parameter} {file} holds no PEM certificate"));
    }
    Ok(certificates)
}

/// Makes the checks of rustls's own verifier, which has no way to leave out that of the host name.
#[derive(Debug)]
struct Verifier {
    roots: Arc<RootCertStore>,
    checks_host_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, all)?;
        if self.checks_host_name {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
