//! What every handle of one client shares.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Backend, Error, ErrorKind, Result};
use futures::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::backlog::Backlog;

/// Long enough to ride out a restart or a failover.
pub(crate) const DEFAULT_RETRY_TIME: Duration = Duration::from_secs(30);
/// How long a refused first connection is tried again, for a server that is just starting.
pub(crate) const CONNECT_RETRY_TIME: Duration = Duration::from_secs(1);
/// How long an address may say nothing at all to a first connection.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Stops an embedded engine.
pub(crate) type Shutdown = BoxFuture<'static, ()>;

pub(crate) struct Connection {
    /// Taken at the close, so that handles that outlive it do not keep a data folder locked.
    backend: RwLock<Option<Arc<dyn Backend>>>,
    shutdown: Mutex<Option<Shutdown>>,
    closed: CancellationToken,
    /// The tasks that hold append sessions.
    pub pipelines: TaskTracker,
    pub backlog: Backlog,
    pub retry_time: Mutex<Duration>,
}

impl Connection {
    pub fn new(backend: Arc<dyn Backend>, shutdown: Option<Shutdown>) -> Connection {
        let (backend, shutdown) = (RwLock::new(Some(backend)), Mutex::new(shutdown));
        Connection { backend, shutdown, ..Connection::to_nothing() }
    }

    pub fn to_nothing() -> Connection {
        Connection {
            backend: RwLock::default(),
            shutdown: Mutex::default(),
            closed: CancellationToken::new(),
            pipelines: TaskTracker::new(),
            backlog: Backlog::default(),
            retry_time: Mutex::new(DEFAULT_RETRY_TIME),
        }
    }

    pub fn backend(&self) -> Result<Arc<dyn Backend>> {
        self.backend.read().clone().ok_or_else(closed)
    }

    pub async fn until_closed<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.closed.run_until_cancelled(work).await.unwrap_or_else(|| Err(closed()))
    }

    pub async fn close(&self) {
        self.backlog.empty().await;
        self.backend.write().take();
        self.closed.cancel();
        self.pipelines.close();
        self.pipelines.wait().await;
        let shutdown = self.shutdown.lock().take();
        if let Some(shutdown) = shutdown {
            shutdown.await;
        }
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Unusable, "the client has been closed")
}
