//! A connection that tells a server's answers from those of a proxy in front of it.

use std::fmt;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::Map;
use tonic::body::Body;
use tonic::codegen::http::header::CONTENT_TYPE;
use tonic::codegen::http::{Request, Response, StatusCode};
use tonic::codegen::{Service, StdError};
use tonic::transport::channel::ResponseFuture;
use tonic::transport::{self, Channel};

/// An HTTP answer that is not gRPC, such as a proxy's error page.
#[derive(Debug)]
pub struct ForeignAnswer(pub StatusCode);

impl fmt::Display for ForeignAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP status {}", self.0)
    }
}

impl std::error::Error for ForeignAnswer {}

/// Fails a call with a [`ForeignAnswer`]. Tonic by itself would parse the error page as a message,
/// and keep the HTTP status only in the text of its complaint.
#[derive(Clone)]
pub struct GrpcChannel(pub Channel);

type Sent = Result<Response<Body>, transport::Error>;
type Checked = Result<Response<Body>, StdError>;

impl Service<Request<Body>> for GrpcChannel {
    type Response = Response<Body>;
    type Error = StdError;
    type Future = Map<ResponseFuture, fn(Sent) -> Checked>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), StdError>> {
        self.0.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.0.call(request).map(check)
    }
}

fn check(sent: Sent) -> Checked {
    let response = sent?;
    let content_type = response.headers().get(CONTENT_TYPE);
    let is_grpc = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    match response.status() {
        StatusCode::OK if is_grpc => Ok(response),
        status => Err(ForeignAnswer(status).into()),
    }
}
