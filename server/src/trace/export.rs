//! Sends spans to a collector. A call only puts its span in a bounded queue, which drops it when full, and
//! other threads do the rest. So nothing that a collector does can delay a call.

use std::time::Duration;

use anyhow::Result;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::runtime::Runtime;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use super::settings::Settings;
use crate::tls::{client_trusting, system_roots};

/// How long a server that has stopped waits for a collector to take its last spans.
const LAST_EXPORT_TIME: Duration = Duration::from_secs(2);

/// Dropping it sends the spans that are left, and blocks for [`LAST_EXPORT_TIME`] at most.
pub struct Export(SdkTracerProvider);

impl Export {
    /// Starts an export if the environment asks for one. Those variables are often set for a whole
    /// machine, so a bad one is logged and does not keep the server from starting.
    pub fn from_environment() -> Option<Export> {
        let settings = Settings::read(|name| std::env::var(name).ok());
        let started = settings.and_then(|settings| settings.map(Export::start).transpose());
        started.unwrap_or_else(|error| {
            tracing::error!(error = format!("{error:#}"), "no spans will be exported");
            None
        })
    }

    fn start(settings: Settings) -> Result<Export> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("otlp").enable_all().build()?;
        // It lasts until the process exits. To stop it would wait for a name that is being resolved.
        let runtime: &Runtime = Box::leak(Box::new(runtime));
        let (_entered, timeout) = (runtime.enter(), settings.timeout);
        let otlp = if settings.is_grpc { over_grpc(settings)? } else { over_http(settings)? };
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(OnRuntime { otlp, runtime, timeout })
            .with_resource(resource());
        tracing::info!("exporting spans over OTLP");
        Ok(Export(provider.build()))
    }

    pub fn tracer(&self) -> SdkTracer {
        self.0.tracer("anabranch")
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // The crate logs a failure itself.
        let _ = self.0.shutdown_with_timeout(LAST_EXPORT_TIME);
    }
}

/// What the variables say of this service, with the server's own name and version where they are silent.
fn resource() -> Resource {
    let given = Resource::builder().build();
    let defaults = [("service.name", "anabranch"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let missing = defaults.into_iter().filter(|(key, _)| {
        let value = given.get(&Key::from_static_str(key));
        value.is_none_or(|value| value.as_str().starts_with("unknown_service"))
    });
    Resource::builder().with_attributes(missing.map(|(key, it)| KeyValue::new(key, it))).build()
}

fn over_grpc(settings: Settings) -> Result<opentelemetry_otlp::SpanExporter> {
    let mut tls = ClientTlsConfig::new();
    tls = match settings.authority {
        Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
        // `with_native_roots` fails on a system that has none, even for a collector without TLS.
        None => tls.trust_anchors(system_roots().roots),
    };
    if let Some((certificate, key)) = settings.identity {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_tonic().with_tls_config(tls);
    Ok(exporter.with_timeout(settings.timeout).build()?)
}

fn over_http(settings: Settings) -> Result<opentelemetry_otlp::SpanExporter> {
    let roots = match settings.authority {
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            certificates(&pem)?.into_iter().try_for_each(|each| roots.add(each))?;
            roots
        }
        None => system_roots(),
    };
    let tls = client_trusting(roots)?;
    let tls = match settings.identity {
        Some((chain, key)) => {
            tls.with_client_auth_cert(certificates(&chain)?, PrivateKeyDer::from_pem_slice(&key)?)?
        }
        None => tls.with_no_client_auth(),
    };
    let client = reqwest::Client::builder().tls_backend_preconfigured(tls).build()?;
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(client);
    Ok(exporter.with_protocol(Protocol::HttpBinary).with_timeout(settings.timeout).build()?)
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    Ok(CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?)
}

/// The crate exports from a plain thread, but both of its transports need a Tokio runtime.
#[derive(Debug)]
struct OnRuntime {
    otlp: opentelemetry_otlp::SpanExporter,
    runtime: &'static Runtime,
    timeout: Duration,
}

impl SpanExporter for OnRuntime {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let export = async { tokio::time::timeout(self.timeout, self.otlp.export(batch)).await };
        self.runtime.block_on(export).unwrap_or(Err(OTelSdkError::Timeout(self.timeout)))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
