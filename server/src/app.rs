//! What the connections and routes of one server share, whichever protocol they speak.

use std::ops::Deref;
use std::sync::Arc;

use anabranch_engine::Quota;
use anabranch_types::{Backend, Limits};
use axum::http::HeaderMap;

use crate::ServerOptions;
use crate::access::{Access, Pass};
use crate::admission::Admission;
use crate::http::LiveReads;
use crate::log::Log;
use crate::stopping::Stopping;
use crate::trace::{Protocol, traced};

/// Clones are cheap.
#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    /// Checks no token. Whatever is done for a client goes through [`Access`].
    pub log: Log,
    pub access: Access,
    pub options: ServerOptions,
    pub stopping: Stopping,
    pub admission: Admission,
    pub backups: Quota,
    pub live_reads: LiveReads,
    /// Scrapes take turns, so that many cost no more at once than one.
    pub scrapes: tokio::sync::Mutex<()>,
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    /// `backend` is what clients' calls go to once they are admitted.
    pub fn new(log: Log, backend: Arc<dyn Backend>, options: ServerOptions) -> App {
        App(Arc::new(Shared {
            log,
            live_reads: LiveReads::new(backend.clone(), options.keepalive),
            access: Access { backend, secret: options.secret.clone() },
            admission: Admission::new(
                options.capacity,
                options.stall_timeout,
                options.secret.is_some(),
            ),
            options,
            stopping: Stopping::default(),
            backups: Quota::new("backups", "one at a time", 1),
            scrapes: Default::default(),
        }))
    }

    /// Has the calls that a request makes with `pass` traced.
    pub fn traced(&self, mut pass: Pass, protocol: Protocol, headers: &HeaderMap) -> Pass {
        let tracer = self.options.tracer.as_ref();
        pass.backend = traced(pass.backend, (protocol, headers), tracer, self.limits());
        pass
    }

    pub fn limits(&self) -> &Limits {
        self.log.limits()
    }
}
