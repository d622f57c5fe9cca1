//! Where one shard is, as far as this server knows.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::{Backend, Error, ErrorKind, Name, QueueRef, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::lease::Tenure;

/// How long the calls that are in flight may take to be answered once their shard moves.
pub const GRACE: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub enum Route {
    /// It is changing hands, which is worth waiting for.
    #[default]
    Moving,
    /// This server is opening it. After an upgrade that can take minutes.
    Opening,
    Broken(Error),
    To(Arc<Owner>),
}

pub struct Owner {
    pub backend: Arc<dyn Backend>,
    pub epoch: i64,
    /// `None` on another server.
    pub here: Option<HeldShard>,
    /// Is cancelled when the route changes.
    pub gone: CancellationToken,
}

pub struct HeldShard {
    pub engine: Engine,
    pub tenure: Arc<Tenure>,
    pub calls: TaskTracker,
}

#[derive(Default)]
pub struct Routing(watch::Sender<Route>);

impl Routing {
    pub fn set(&self, route: Route) {
        if let Route::To(former) = self.0.send_replace(route) {
            former.gone.cancel();
        }
    }

    pub fn owner(&self) -> Option<Arc<Owner>> {
        match &*self.0.borrow() {
            Route::To(owner) => Some(owner.clone()),
            _ => None,
        }
    }

    pub fn watch(&self) -> watch::Receiver<Route> {
        self.0.subscribe()
    }
}

impl Owner {
    pub fn route(backend: Arc<dyn Backend>, epoch: i64, here: Option<HeldShard>) -> Route {
        Route::To(Arc::new(Owner { backend, epoch, here, gone: CancellationToken::new() }))
    }

    /// Comes before every call. After a pause, calls arrive before anything else has noticed that
    /// the lease ran out.
    pub fn check(&self) -> Result<()> {
        if self.gone.is_cancelled() {
            return Err(moved());
        }
        self.here.as_ref().map_or(Ok(()), |held| held.tenure.check())
    }

    /// Asks a question whose answer does not matter.
    pub async fn is_serving(&self, namespace: &Name) -> bool {
        let question = self.backend.get_queue(namespace, QueueRef { queue: namespace.clone() });
        self.check().is_ok()
            && !self.answer(false, question).await.is_err_and(|it| it.is_retryable())
    }

    /// An engine here answers every call, if only by closing. A server that has died may not.
    pub async fn answer<T>(
        &self,
        writes: bool,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if let Some(held) = &self.here {
            return held.calls.track_future(call).await;
        }
        let given_up = async {
            self.gone.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            biased;
            answer = call => answer,
            () = given_up => Err(match moved() {
                cause if writes => {
                    Error::new(ErrorKind::Indeterminate, format!("{cause}; the write may have landed"))
                }
                cause => cause,
            }),
        }
    }
}

pub fn moved() -> Error {
    Error::unavailable("the namespace is moving to another server")
}
