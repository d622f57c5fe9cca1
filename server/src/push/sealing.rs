//! Targets are encrypted on their way into the engine, and decrypted only to deliver.

use std::sync::Arc;

use anabranch_engine::{Engine, PushQueue, SealedTarget};
use anabranch_types::{
    Backend, ConfigureQueue, Error, ErrorKind, Name, PushTarget, QueueInfo, Result, TargetChange,
};

use super::PushKey;
use super::overlay::Overlay;
use super::sender::Sender;
use super::target::Target;

/// What it takes to seal a target, to open it, and to reach it. Clones share it.
#[derive(Clone)]
pub struct Targets {
    pub key: Option<PushKey>,
    pub sender: Arc<Sender>,
}

pub struct Sealing {
    pub engine: Engine,
    pub targets: Targets,
}

impl Overlay for Sealing {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    async fn configure_queue(
        &self,
        namespace: &Name,
        mut request: ConfigureQueue,
    ) -> Result<QueueInfo> {
        let is_set = |change: &mut _| matches!(change, TargetChange::Set(_));
        let Some(TargetChange::Set(target)) = request.changes.target.take_if(is_set) else {
            return self.engine.configure_queue(namespace, request).await;
        };
        let sealed = self.targets.seal(namespace, &request.queue, &target)?;
        self.engine.configure_push_queue(namespace, request, sealed).await
    }
}

impl Targets {
    fn seal(&self, namespace: &Name, queue: &Name, given: &PushTarget) -> Result<SealedTarget> {
        let target = Target::new(given)?;
        self.sender.check(&target.url).map_err(|refused| Error::invalid(refused.to_string()))?;
        let plain = serde_json::to_vec(given).map_err(|_| Error::invalid("cannot encode"))?;
        let ciphertext = self.key()?.seal(namespace, queue, plain)?.into();
        Ok(SealedTarget { shown: target.shown(), ciphertext })
    }

    pub fn open(&self, queue: &PushQueue) -> Result<Target> {
        let plain = self.key()?.open(&queue.namespace, &queue.queue, &queue.target.ciphertext);
        let given = plain.and_then(|plain| serde_json::from_slice(&plain).ok()).ok_or_else(|| {
            let message = "its target was encrypted under another push key: start the server with \
                           that key (push.key in the data folder, or ANABRANCH_PUSH_KEY), or set \
                           the target again";
            Error::new(ErrorKind::Unusable, message)
        })?;
        Target::new(&given)
    }

    fn key(&self) -> Result<&PushKey> {
        let missing = "a push queue needs a push key: start every server with the same \
                       ANABRANCH_PUSH_KEY, which is any random text of 32 bytes or more";
        self.key.as_ref().ok_or_else(|| Error::invalid(missing))
    }
}
