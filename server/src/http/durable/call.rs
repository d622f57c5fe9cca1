//! One request of the protocol: who sent it, and the stream that it names.

use anabranch_types::{Error, GetStream, Result, StreamInfo, StreamRef};
use axum::body::Body;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;

use crate::http::{App, Caller, Reader, Refusal, read_body};

pub const PREFIX: &str = "/v1/stream/";
/// The protocol keeps the paths below this one for its subscriptions.
const SUBSCRIPTIONS: &str = "__ds";

pub type Reply = Result<Response, Refusal>;

pub struct Call {
    pub app: App,
    pub caller: Caller,
    pub stream: StreamRef,
    pub request: Parts,
}

impl Call {
    pub fn new(app: App, request: Parts) -> Result<Call> {
        let Reader(caller) = Reader::admit(&request, &app)?;
        Ok(Call { app, caller, stream: named(request.uri.path())?, request })
    }

    pub async fn info(&self) -> Result<StreamInfo> {
        let request = GetStream { stream: self.stream.clone() };
        self.caller.backend.get_stream(&self.caller.namespace, request).await
    }

    pub async fn body(&self, body: Body) -> Result<Bytes, Refusal> {
        let limit = self.app.limits().batch_bytes;
        read_body(&self.app, &self.request.headers, body, "max-batch-bytes", limit).await
    }
}

/// The path is taken undecoded, as only then can a `/` inside a part be told from one between two.
fn named(path: &str) -> Result<StreamRef> {
    let name = path.strip_prefix(PREFIX).unwrap_or_default();
    if name.strip_prefix(SUBSCRIPTIONS).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    {
        return Err(Error::invalid("subscriptions are not supported: use a consumer or a queue"));
    }
    name.parse()
}
