//! A backend that passes calls to whichever one is running now, so that a client outlives a
//! restart on every way in. It can also refuse a call, or delay or lose its reply.

use std::collections::HashSet;
use std::sync::Arc;

use anabranch_types::{
    Append, AppendSession, Backend, Error, Follow, FollowPages, Name, PendingAcks, Result,
    for_each_call,
};
use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;

/// Runs once a call has taken effect. Its error replaces the reply.
type Meanwhile = BoxFuture<'static, Result<()>>;

#[derive(Clone, Default)]
pub struct Switch {
    target: Arc<Mutex<Option<Arc<dyn Backend>>>>,
    to_refuse: Arc<Mutex<HashSet<&'static str>>>,
    to_delay: Arc<Mutex<Option<(&'static str, Meanwhile)>>>,
}

impl Switch {
    pub fn point_at(&self, target: Option<Arc<dyn Backend>>) {
        *self.target.lock() = target;
    }

    pub fn delay_reply(&self, call: &'static str, meanwhile: Meanwhile) {
        *self.to_delay.lock() = Some((call, meanwhile));
    }

    pub fn refuse_once(&self, call: &'static str) {
        self.to_refuse.lock().insert(call);
    }

    pub fn has_fault_to_come(&self) -> bool {
        self.to_delay.lock().is_some() || !self.to_refuse.lock().is_empty()
    }

    fn target(&self) -> Result<Arc<dyn Backend>> {
        self.target.lock().clone().ok_or_else(|| Error::unavailable("the log is down"))
    }

    async fn deliver<T>(&self, call: &str, reply: Result<T>) -> Result<T> {
        let delayed = self.to_delay.lock().take_if(|(name, _)| *name == call);
        let Some((_, meanwhile)) = delayed else { return reply };
        meanwhile.await.and(reply)
    }
}

macro_rules! switch_backend {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        #[async_trait]
        impl Backend for Switch {
            $(async fn $call(&self, namespace: &Name, request: $request) -> Result<$reply> {
                if self.to_refuse.lock().remove(stringify!($call)) {
                    return Err(Error::unavailable("the call was refused"));
                }
                let reply = self.target()?.$call(namespace, request).await;
                self.deliver(stringify!($call), reply).await
            })*

            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>> {
                let session = self.target()?.append_session(namespace).await?;
                Ok(Box::new(Session { session, switch: self.clone() }))
            }

            async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages> {
                self.target()?.follow(namespace, request).await
            }
        }
    };
}

for_each_call!(switch_backend);

struct Session {
    session: Box<dyn AppendSession>,
    switch: Switch,
}

#[async_trait]
impl AppendSession for Session {
    async fn submit(&mut self, appends: Vec<Append>) -> Result<PendingAcks> {
        let (acks, switch) = (self.session.submit(appends).await?, self.switch.clone());
        Ok(Box::pin(async move { switch.deliver("append", acks.await).await }))
    }
}
