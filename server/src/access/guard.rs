//! A [`Backend`] that holds every call to one token's [rules](super::rules) and expiry.

use std::sync::Arc;

use anabranch_types::{
    Append, AppendSession, Backend, CallKind, CheckedSession, Error, Follow, FollowPages, Name,
    PendingAcks, Refused, Result, for_each_call,
};
use async_trait::async_trait;

use super::Right;
use super::refusals::denied;
use super::rules::{Rules, WorkedJobs};
use super::token::Token;
use crate::stopping::cut_short;

#[derive(Clone)]
pub struct Guard(Arc<Shared>);

struct Shared {
    backend: Arc<dyn Backend>,
    token: Token,
    worked: WorkedJobs,
}

impl Guard {
    pub fn new(backend: Arc<dyn Backend>, token: Token) -> Guard {
        Guard(Arc::new(Shared { backend, token, worked: WorkedJobs::default() }))
    }

    pub fn token(&self) -> &Token {
        &self.0.token
    }

    fn rules<'a>(&'a self, namespace: &'a Name) -> Result<Rules<'a>> {
        let Shared { backend, token, worked } = &*self.0;
        token.check_time()?;
        if !token.grant.covers_namespace(namespace) {
            let home = token.grant.home();
            return Err(denied(format!("the token is for namespace {home}, not {namespace}")));
        }
        Ok(Rules { token, namespace, backend: &**backend, worked })
    }

    fn may_read(&self) -> bool {
        self.token().grant.has(Right::Read)
    }

    /// A write to a closed stream is refused with its outcome, and that would be a way to read it.
    fn withhold(&self, error: Error) -> Error {
        if self.may_read() {
            return error;
        }
        error.without_outcome_data("its result is left out, as the token lacks the read right")
    }

    /// A query that waits must not bring back what was written after the expiry. A write is left
    /// to finish, or its caller would not know what became of it.
    async fn run<T>(&self, kind: CallKind, work: impl Future<Output = Result<T>>) -> Result<T> {
        if !kind.is_query() {
            return work.await.map_err(|error| self.withhold(error));
        }
        tokio::select! {
            biased;
            answer = work => answer,
            error = self.token().expired() => Err(error),
        }
    }
}

macro_rules! guarded_backend {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        #[async_trait]
        impl Backend for Guard {
            $(async fn $call(&self, namespace: &Name, mut request: $request) -> Result<$reply> {
                let to_check = &mut request;
                self.rules(namespace)?.$call(to_check).await?;
                self.run(CallKind::$kind, self.0.backend.$call(namespace, request)).await
            })*

            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>> {
                self.rules(namespace)?.append_session()?;
                let session = CheckedSession::new(self.0.backend.append_session(namespace).await?);
                let (guard, namespace) = (self.clone(), namespace.clone());
                Ok(Box::new(GuardedSession { guard, namespace, session }))
            }

            async fn follow(&self, namespace: &Name, mut request: Follow) -> Result<FollowPages> {
                self.rules(namespace)?.follow(&mut request).await?;
                let pages = self.0.backend.follow(namespace, request).await?;
                let guard = self.clone();
                Ok(cut_short(pages, async move { guard.token().expired().await }))
            }
        }
    };
}

for_each_call!(guarded_backend);

struct GuardedSession {
    guard: Guard,
    namespace: Name,
    session: CheckedSession,
}

#[async_trait]
impl AppendSession for GuardedSession {
    async fn submit(&mut self, appends: Vec<Append>) -> Result<PendingAcks> {
        let rules = self.guard.rules(&self.namespace)?;
        let mut checked = Vec::with_capacity(appends.len());
        for mut append in appends {
            checked.push(match rules.append(&mut append).await {
                Ok(()) => Ok(append),
                Err(error) => Err(Refused { lane: append.lane, error }),
            });
        }
        let pending = self.session.submit(checked).await?;
        if self.guard.may_read() {
            return Ok(pending);
        }
        let guard = self.guard.clone();
        Ok(Box::pin(async move {
            let acks = pending.await?.into_iter();
            Ok(acks.map(|ack| ack.map_err(|error| guard.withhold(error))).collect())
        }))
    }
}
