//! Carries each call to a [`Backend`].

use std::sync::Arc;
use std::time::Duration;

use anabranch_proto::v1::anabranch_server::Anabranch;
use anabranch_proto::{Reply, Request, to_status, v1};
use anabranch_types::{Backend, Error, Follow, FollowPage, FollowPages, for_each_call};
use futures::stream::{self, BoxStream, StreamExt};
use tonic::{Response, Status, Streaming};

use super::session;
use crate::stopping::Stopping;

/// A claim that is being committed as the server stops would cost its jobs an attempt if it went
/// unanswered. This is long enough for a sync.
const CLAIM_GRACE: Duration = Duration::from_millis(250);

pub type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
pub struct Service {
    pub backend: Arc<dyn Backend>,
    pub stopping: Stopping,
}

/// How long a call may go on once the server is stopping. Most are left to finish.
fn grace(call: &str) -> Option<Duration> {
    match call {
        "read" | "await_outcome" => Some(Duration::ZERO),
        "claim" => Some(CLAIM_GRACE),
        _ => None,
    }
}

macro_rules! service {
    ($($call:ident($request:ty) -> $reply:ty;)*) => {
        #[async_trait::async_trait]
        impl Anabranch for Service {
            $(async fn $call(
                &self,
                request: tonic::Request<<$request as Request>::Message>,
            ) -> Result<Response<<$reply as Reply>::Message>, Status> {
                let answer = async {
                    let (namespace, request) = <$request>::from_message(request.into_inner())?;
                    let call = self.backend.$call(&namespace, request);
                    match grace(stringify!($call)) {
                        Some(grace) => self.stopping.cut(grace, call).await,
                        None => call.await,
                    }
                };
                Reply::into_message(answer.await).map(Response::new)
            })*

            type AppendSessionStream = Replies<v1::AppendSessionReply>;

            async fn append_session(
                &self,
                request: tonic::Request<Streaming<v1::AppendSessionRequest>>,
            ) -> Result<Response<Self::AppendSessionStream>, Status> {
                Ok(Response::new(session::start(self.clone(), request.into_inner())))
            }

            type FollowStream = Replies<v1::FollowPage>;

            async fn follow(
                &self,
                request: tonic::Request<v1::FollowRequest>,
            ) -> Result<Response<Self::FollowStream>, Status> {
                let opening = async {
                    let (namespace, follow) = Follow::from_message(request.into_inner())?;
                    self.backend.follow(&namespace, follow).await
                };
                let pages = self.stopping.cut(Duration::ZERO, opening).await.map_err(to_status)?;
                Ok(Response::new(until_stopped(pages, &self.stopping)))
            }
        }
    };
}

for_each_call!(service);

/// Ends after the follow's last page, and with an error in every other case.
fn until_stopped(pages: FollowPages, stopping: &Stopping) -> Replies<v1::FollowPage> {
    // Followers are many and busy. With a token each, they do not share one lock.
    let stopping = Stopping(stopping.0.child_token());
    let replies = stream::unfold(Some((pages, stopping)), |rest| async {
        let (mut pages, stopping) = rest?;
        let cut_off = || Err(Error::unavailable("the follow was cut off"));
        let next = async { pages.next().await.unwrap_or_else(cut_off) };
        let page = stopping.cut(Duration::ZERO, next).await;
        let goes_on = page.as_ref().is_ok_and(|page| page.end.is_none());
        Some((FollowPage::into_message(page), goes_on.then_some((pages, stopping))))
    });
    replies.boxed()
}
