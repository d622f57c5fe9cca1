//! One request of the protocol: who sent it, and the stream that it names.

use anabranch_types::{Error, ErrorKind, GetStream, Result, StreamInfo, StreamRef};
use axum::body::Body;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;

use super::path::StreamPath;
use crate::http::{App, Caller, Reader, Refusal, read_streamed_body};

pub type Reply = Result<Response, Refusal>;

pub struct Call {
    pub app: App,
    pub caller: Caller,
    pub path: StreamPath,
    /// The name that the path spells, until [`Call::locate`] finds that it is another path's.
    pub stream: StreamRef,
    pub request: Parts,
}

impl Call {
    pub fn new(app: App, request: Parts) -> Result<Call> {
        let Reader(caller) = Reader::admit(&request, &app)?;
        let path = StreamPath::parse(request.uri.path())?;
        Ok(Call { app, caller, stream: path.name.clone(), path, request })
    }

    /// Describes the path's stream, if it has one. Either way, `stream` is left as the name that
    /// the path has or would be created under.
    pub async fn locate(&mut self) -> Result<Option<StreamInfo>> {
        let found;
        (self.stream, found) = self.locate_path(&self.path).await?;
        Ok(found)
    }

    /// Gives the name that a path has or would be created under, and its stream if it has one.
    pub async fn locate_path(&self, path: &StreamPath) -> Result<(StreamRef, Option<StreamInfo>)> {
        let named = self.find(path.name.clone()).await?;
        if named.as_ref().is_some_and(|info| path.owns(info)) {
            return Ok((path.name.clone(), named));
        }
        // The names of jobs' streams are the engine's, so they have no spares.
        if path.name.is_reserved() {
            return Ok((path.name.clone(), None));
        }
        let spare_name = path.spare_name()?;
        let spare = self.find(spare_name.clone()).await?;
        let spare = spare.filter(|info| info.settings.tag == path.tag);
        let is_spare = named.is_some() || spare.is_some();
        Ok((if is_spare { spare_name } else { path.name.clone() }, spare))
    }

    /// The same, for a request that needs the stream to exist.
    pub async fn existing(&mut self) -> Result<StreamInfo> {
        self.locate().await?.ok_or_else(|| self.not_found())
    }

    pub fn not_found(&self) -> Error {
        Error::not_found(format!("stream {} does not exist", self.request.uri.path()))
    }

    pub async fn info(&self) -> Result<StreamInfo> {
        let request = GetStream { stream: self.stream.clone() };
        self.caller.backend.get_stream(&self.caller.namespace, request).await
    }

    pub async fn body(&self, body: Body) -> Result<Bytes, Refusal> {
        let limit = self.app.limits().batch_bytes;
        read_streamed_body(&self.app, &self.request.headers, body, "max-batch-bytes", limit).await
    }

    async fn find(&self, stream: StreamRef) -> Result<Option<StreamInfo>> {
        match self.caller.backend.get_stream(&self.caller.namespace, GetStream { stream }).await {
            Err(error) if is_absent(&error) => Ok(None),
            found => found.map(Some),
        }
    }
}

/// Whether an error says that there is no stream of some name, or not the one that there was.
pub fn is_absent(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Deleted)
}
