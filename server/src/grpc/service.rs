//! Carries each call to the backend of its caller's [`Pass`].

use std::time::Duration;

use anabranch_proto::v1::anabranch_server::Anabranch;
use anabranch_proto::{Reply, Request, framed_page, plain_page, to_status, v1};
use anabranch_types::{CallKind, Follow, for_each_call};
use futures::StreamExt;
use tonic::{Response, Status, Streaming};

use super::replies::Replies;
use super::session;
use crate::access::Pass;
use crate::pacing::Paced;
use crate::stopping::Stopping;

#[derive(Clone)]
pub struct Service {
    pub stopping: Stopping,
}

/// The connection admits a caller before any of its message is read.
fn admitted<T>(mut request: tonic::Request<T>) -> Result<(Pass, T), Status> {
    let pass = request.extensions_mut().remove();
    let pass = pass.ok_or_else(|| Status::unauthenticated("the call was not admitted"))?;
    Ok((pass, request.into_inner()))
}

macro_rules! service {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        #[async_trait::async_trait]
        impl Anabranch for Service {
            $(async fn $call(
                &self,
                request: tonic::Request<<$request as Request>::Message>,
            ) -> Result<Response<<$reply as Reply>::Message>, Status> {
                let (pass, message) = admitted(request)?;
                let into_message = if <$request>::asks_for_frames(&message) {
                    Reply::into_framed
                } else {
                    Reply::into_message
                };
                let answer = async {
                    let (namespace, request) = <$request>::from_message(message)?;
                    let namespace = pass.namespace(namespace);
                    let call = pass.backend.$call(&namespace, request);
                    self.stopping.bound(CallKind::$kind, call).await
                };
                into_message(answer.await).map(Response::new)
            })*

            type AppendSessionStream = Replies<v1::AppendSessionReply>;

            async fn append_session(
                &self,
                request: tonic::Request<Streaming<v1::AppendSessionRequest>>,
            ) -> Result<Response<Self::AppendSessionStream>, Status> {
                let (pass, requests) = admitted(request)?;
                Ok(Response::new(session::start(pass, self.stopping.clone(), requests)))
            }

            type AppendFramesStream = Replies<v1::AckFrame>;

            async fn append_frames(
                &self,
                request: tonic::Request<Streaming<v1::AppendFrame>>,
            ) -> Result<Response<Self::AppendFramesStream>, Status> {
                let (pass, requests) = admitted(request)?;
                Ok(Response::new(session::start(pass, self.stopping.clone(), requests)))
            }

            type FollowStream = Replies<v1::FollowPage>;

            async fn follow(
                &self,
                request: tonic::Request<v1::FollowRequest>,
            ) -> Result<Response<Self::FollowStream>, Status> {
                let (pass, message) = admitted(request)?;
                let is_framed = Follow::asks_for_frames(&message);
                let opening = async {
                    let (namespace, follow) = Follow::from_message(message)?;
                    pass.backend.follow(&pass.namespace(namespace), follow).await
                };
                let pages = self.stopping.cut(Duration::ZERO, opening).await.map_err(to_status)?;
                let encode = move |page| if is_framed { Ok(framed_page(page)) } else { plain_page(page) };
                let pages = Paced::new(self.stopping.follow(pages)).into_pages();
                Ok(Response::new(pages.map(move |page| page.and_then(encode).map_err(to_status)).boxed()))
            }
        }
    };
}

for_each_call!(service);
