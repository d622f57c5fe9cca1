//! An OTLP collector on loopback, for both HTTP and gRPC.

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::routing::post;
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Runtime;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

pub struct Collector {
    pub url: String,
    received: Received,
    _runtime: Runtime,
}

#[derive(Clone, Default)]
struct Received(Arc<Mutex<Vec<(HeaderMap, ExportTraceServiceRequest)>>>);

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let (metadata, _, message) = request.into_parts();
        self.0.lock().push((metadata.into_headers(), message));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Collector {
    pub fn start() -> Collector {
        let (runtime, received) = (Runtime::new().unwrap(), Received::default());
        let kept = received.clone();
        let over_http = async move |headers: HeaderMap, body: Bytes| {
            kept.0.lock().push((headers, Message::decode(body).unwrap()));
        };
        let routes = Routes::new(TraceServiceServer::new(received.clone())).into_axum_router();
        let routes = routes.route("/v1/traces", post(over_http));
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, routes).await });
        Collector { url, received, _runtime: runtime }
    }

    pub fn requests(&self) -> Vec<(HeaderMap, ExportTraceServiceRequest)> {
        self.received.0.lock().clone()
    }

    /// In the order in which they began.
    pub fn spans(&self) -> Vec<Span> {
        let resources = self.requests().into_iter().flat_map(|(_, it)| it.resource_spans);
        let scopes = resources.flat_map(|resource| resource.scope_spans);
        let mut spans: Vec<_> = scopes.flat_map(|scope| scope.spans).collect();
        spans.sort_by_key(|span| span.start_time_unix_nano);
        spans
    }
}
