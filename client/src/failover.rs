//! Several servers of one cluster as one backend. Calls go to one of them until a call fails in
//! passing, and then to the next that answers. Repeating that call is left to the caller.

use std::sync::Arc;
use std::time::Duration;

use anabranch_proto::{Credentials, Remote};
use anabranch_types::{
    Append, AppendSession, Backend, Follow, FollowPages, Name, PendingAcks, Result, for_each_call,
};
use async_trait::async_trait;
use futures::future::select_ok;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// How long one server has to answer before the one after it is asked too.
const HEAD_START: Duration = Duration::from_millis(100);
/// With others to go to, a silent server is given up about as soon as its shards have moved.
const KEEPALIVE: Duration = Duration::from_secs(3);

pub(crate) struct Failover {
    servers: Vec<Remote>,
    chosen: Mutex<Option<Choice>>,
    /// So that the calls which fail together share one search.
    searching: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Choice {
    index: usize,
    failed: CancellationToken,
}

impl Choice {
    fn note<T>(&self, answer: &Result<T>) {
        if answer.as_ref().is_err_and(|error| error.is_retryable()) {
            self.failed.cancel();
        }
    }
}

impl Failover {
    /// `urls` has commas between them.
    pub fn new(urls: &str, credentials: &Credentials) -> Result<Failover> {
        let remote = |url: &str| match urls.contains(',') {
            true => Remote::with_keepalive(url.trim(), credentials.clone(), KEEPALIVE),
            false => Remote::with_credentials(url.trim(), credentials.clone()),
        };
        let servers = urls.split(',').map(remote).collect::<Result<_>>()?;
        Ok(Failover { servers, chosen: Mutex::default(), searching: Default::default() })
    }

    pub fn into_backend(self) -> Arc<dyn Backend> {
        match &self.servers[..] {
            [only] => Arc::new(only.clone()),
            _ => Arc::new(self),
        }
    }

    /// Fails if no server answers.
    pub async fn reach(&self) -> Result<()> {
        self.search().await.map(drop)
    }

    fn current(&self) -> Option<Choice> {
        self.chosen.lock().clone().filter(|choice| !choice.failed.is_cancelled())
    }

    async fn choose(&self) -> Result<(&Remote, Choice)> {
        let choice = match self.current() {
            Some(choice) => choice,
            None => self.search().await?,
        };
        Ok((&self.servers[choice.index], choice))
    }

    async fn search(&self) -> Result<Choice> {
        let _alone = self.searching.lock().await;
        if let Some(choice) = self.current() {
            return Ok(choice);
        }
        let first = self.chosen.lock().as_ref().map_or(0, |failed| failed.index + 1);
        let ask = |turn: usize| async move {
            tokio::time::sleep(HEAD_START * turn as u32).await;
            let index = (first + turn) % self.servers.len();
            self.servers[index].ping().await.map(|()| index)
        };
        let (index, _) = select_ok((0..self.servers.len()).map(|turn| ask(turn).boxed())).await?;
        let choice = Choice { index, failed: CancellationToken::new() };
        Ok(self.chosen.lock().insert(choice).clone())
    }
}

macro_rules! failover_backend {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        #[async_trait]
        impl Backend for Failover {
            $(async fn $call(&self, namespace: &Name, request: $request) -> Result<$reply> {
                let (server, choice) = self.choose().await?;
                server.$call(namespace, request).inspect(|answer| choice.note(answer)).await
            })*

            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>> {
                let (server, choice) = self.choose().await?;
                let opening = server.append_session(namespace);
                let appends = opening.inspect(|opened| choice.note(opened)).await?;
                Ok(Box::new(Session { appends, choice }))
            }

            async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages> {
                let (server, choice) = self.choose().await?;
                let opening = server.follow(namespace, request);
                let pages = opening.inspect(|opened| choice.note(opened)).await?;
                Ok(pages.inspect(move |page| choice.note(page)).boxed())
            }
        }
    };
}

for_each_call!(failover_backend);

struct Session {
    appends: Box<dyn AppendSession>,
    choice: Choice,
}

#[async_trait]
impl AppendSession for Session {
    /// A remote session fails only through its answers.
    async fn submit(&mut self, appends: Vec<Append>) -> Result<PendingAcks> {
        let (acks, choice) = (self.appends.submit(appends).await?, self.choice.clone());
        Ok(acks.inspect(move |acks| choice.note(acks)).boxed())
    }
}
