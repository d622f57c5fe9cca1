//! The standard health service. It says SERVING while the engine takes writes.

use std::time::Duration;

use anabranch_proto::v1::anabranch_server::SERVICE_NAME;
use futures::{StreamExt, stream};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_server::Health;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use super::replies::Replies;
use crate::log::Log;
use crate::stopping::Stopping;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct EngineHealth {
    pub log: Log,
    pub stopping: Stopping,
}

impl EngineHealth {
    fn status(&self, service: &str) -> ServingStatus {
        if !["", SERVICE_NAME].contains(&service) {
            ServingStatus::ServiceUnknown
        } else if self.log.health().is_err() || self.stopping.0.is_cancelled() {
            ServingStatus::NotServing
        } else {
            ServingStatus::Serving
        }
    }

    /// `None` once a stopping server has nothing new to say.
    async fn next_status(&self, service: &str, last: ServingStatus) -> Option<ServingStatus> {
        loop {
            let stopped = self.stopping.0.is_cancelled();
            match self.status(service) {
                status if status != last => return Some(status),
                _ if stopped => return None,
                _ => drop(tokio::time::timeout(WATCH_INTERVAL, self.stopping.0.cancelled()).await),
            }
        }
    }
}

#[async_trait::async_trait]
impl Health for EngineHealth {
    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match self.status(&request.get_ref().service) {
            ServingStatus::ServiceUnknown => Err(Status::not_found("there is no such service")),
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    type WatchStream = Replies<HealthCheckResponse>;

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let start = (self.clone(), request.into_inner().service, ServingStatus::Unknown);
        let changes = stream::unfold(start, |(health, service, last)| async move {
            let status = health.next_status(&service, last).await?;
            Some((Ok(HealthCheckResponse { status: status.into() }), (health, service, status)))
        });
        Ok(Response::new(changes.boxed()))
    }
}
