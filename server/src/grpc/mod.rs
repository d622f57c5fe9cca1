//! The gRPC services: Anabranch's own, health and reflection.

mod health;
mod replies;
mod service;
mod session;

use anabranch_proto::to_status;
use anabranch_proto::v1::anabranch_server::AnabranchServer;
use anabranch_types::{Error, Limits, Result};
use axum::body::Body;
use axum::{Extension, Router};
use tonic::service::Routes;
use tonic_health::pb::health_server::HealthServer;
use tonic_reflection::server::Builder;

use self::health::EngineHealth;
use self::service::Service;
use crate::app::App;

/// A health request holds only a service's name, and anyone may send one.
const HEALTH_MESSAGE_BYTES: usize = 1 << 10;

/// A load balancer's checks carry no token.
pub fn needs_token(path: &str) -> bool {
    !path.starts_with("/grpc.health.v1.Health/")
}

/// A call that needs a token must come with its [`Pass`](crate::access::Pass) as an extension.
pub fn routes(app: &App) -> Result<Router> {
    let (log, stopping) = (app.log.clone(), app.stopping.clone());
    let message_bytes = max_message_bytes(log.limits());
    let service = Service { stopping: stopping.clone() };
    let reflection = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(anabranch_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let broken = |error| Error::corrupt(format!("cannot read the protocol's descriptors: {error}"));
    let health = HealthServer::new(EngineHealth { log, stopping });
    let routes =
        Routes::new(AnabranchServer::new(service).max_decoding_message_size(message_bytes))
            .add_service(health.max_decoding_message_size(HEALTH_MESSAGE_BYTES))
            .add_service(reflection().build_v1().map_err(broken)?)
            .add_service(reflection().build_v1alpha().map_err(broken)?);
    Ok(routes.prepare().into_axum_router())
}

/// Answers a call that was not admitted, which has the [`Error`] as an extension.
pub fn refusals() -> Router {
    Router::new()
        .fallback(async |Extension(error): Extension<Error>| to_status(error).into_http::<Body>())
}

/// Lets through every batch that the engine would take, so that the engine is the judge of those
/// near the limit. Anything longer is refused unread.
fn max_message_bytes(limits: &Limits) -> usize {
    const FRAMING_BYTES_PER_RECORD: usize = 128;
    /// For names and a position, and for many small appends in one message.
    const SPARE_BYTES: usize = 8 << 20;
    let framing = limits.batch_records.saturating_mul(FRAMING_BYTES_PER_RECORD);
    limits.batch_bytes.saturating_add(framing).saturating_add(SPARE_BYTES)
}
