//! A backend that passes each call to the shard of its namespace.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    Append, AppendSession, Backend, CallKind, Error, ErrorKind, Follow, FollowPages, Name,
    PendingAcks, Result, for_each_call,
};
use async_trait::async_trait;
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout};

use crate::route::{Owner, Route, moved};
use crate::shared::Shared;

/// An owner can come back without its route changing.
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

pub struct Router {
    pub shared: Arc<Shared>,
    /// False for calls that have been forwarded once, so that none can go round in circles.
    pub forwards: bool,
}

impl Router {
    /// While the shard changes hands, this repeats what is known not to have been written. So a
    /// caller with no retries of its own sees a delay and no error.
    async fn route<T, Answer: Future<Output = Result<T>>>(
        &self,
        namespace: &Name,
        call: impl Fn(Arc<Owner>) -> Answer,
    ) -> Result<T> {
        let (mut routes, mut give_up) = (self.shared.routing(namespace).watch(), None);
        loop {
            let route = routes.borrow_and_update().clone();
            let error = match route {
                Route::Broken(error) => return Err(error),
                Route::To(owner) if self.forwards || owner.here.is_some() => {
                    match try_owner(&owner, namespace, &call).await {
                        ControlFlow::Break(answer) => return answer,
                        ControlFlow::Continue(error) => error,
                    }
                }
                Route::To(_) => Error::unavailable(
                    "the call was forwarded to a server that does not hold its namespace: that is \
                     moving, or its owner advertises an address that leads elsewhere",
                ),
                Route::Moving => moved(),
                Route::Opening => Error::unavailable(
                    "the namespace's shard is being opened, and after an upgrade its data is \
                     migrated first: try again",
                ),
            };
            let (now, patience) = (Instant::now(), self.shared.options.lease * 3 / 2);
            if !self.forwards || *give_up.get_or_insert(now + patience) < now {
                return Err(error);
            }
            let _ = timeout(RETRY_INTERVAL, routes.changed()).await;
        }
    }
}

/// Goes on only if the owner is gone or not ready. Its own refusals, as at a limit, are final.
async fn try_owner<T, Answer: Future<Output = Result<T>>>(
    owner: &Arc<Owner>,
    namespace: &Name,
    call: &impl Fn(Arc<Owner>) -> Answer,
) -> ControlFlow<Result<T>, Error> {
    if let Err(error) = owner.check() {
        return ControlFlow::Continue(error);
    }
    match call(owner.clone()).await {
        Err(error) if *error.kind() == ErrorKind::Unavailable => {
            if owner.is_serving(namespace).await {
                // It may have become ready only just now.
                ControlFlow::Break(call(owner.clone()).await)
            } else {
                ControlFlow::Continue(error)
            }
        }
        answer => ControlFlow::Break(answer),
    }
}

macro_rules! router_backend {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        #[async_trait]
        impl Backend for Router {
            $(async fn $call(&self, namespace: &Name, request: $request) -> Result<$reply> {
                let (request, writes) = (&request, !CallKind::$kind.is_query());
                let call = move |owner: Arc<Owner>| async move {
                    owner.answer(writes, owner.backend.$call(namespace, request.clone())).await
                };
                self.route(namespace, call).await
            })*

            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>> {
                let open = move |owner: Arc<Owner>| async move {
                    let appends = owner.answer(false, owner.backend.append_session(namespace)).await?;
                    Ok(Session { owner, appends })
                };
                Ok(Box::new(self.route(namespace, open).await?))
            }

            async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages> {
                let request = &request;
                let open = move |owner: Arc<Owner>| async move {
                    let opening = owner.backend.follow(namespace, request.clone());
                    let pages = owner.answer(false, opening).await?;
                    Ok(while_owned(owner, pages))
                };
                self.route(namespace, open).await
            }
        }
    };
}

for_each_call!(router_backend);

/// It ends with its owner: the next would not know which lanes have been stopped.
struct Session {
    owner: Arc<Owner>,
    appends: Box<dyn AppendSession>,
}

#[async_trait]
impl AppendSession for Session {
    async fn submit(&mut self, appends: Vec<Append>) -> Result<PendingAcks> {
        let owner = self.owner.clone();
        owner.check()?;
        let acks = owner.answer(true, self.appends.submit(appends)).await?;
        Ok(Box::pin(async move { owner.answer(true, acks).await }))
    }
}

fn while_owned(owner: Arc<Owner>, pages: FollowPages) -> FollowPages {
    // With a token each, followers do not share one lock.
    let gone = owner.gone.child_token();
    let pages = stream::unfold(Some((pages, owner, gone)), |rest| async {
        let (mut pages, owner, gone) = rest?;
        let page = gone.run_until_cancelled(pages.next()).await.unwrap_or(Some(Err(moved())))?;
        let page = owner.here.iter().try_for_each(|held| held.tenure.check()).and(page);
        let goes_on = page.as_ref().is_ok_and(|page| page.end.is_none());
        Some((page, goes_on.then_some((pages, owner, gone))))
    });
    pages.fuse().boxed()
}
