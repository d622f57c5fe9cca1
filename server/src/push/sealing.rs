//! Targets are encrypted on their way into the engine, and decrypted only to deliver.

use anabranch_engine::{Engine, PushQueue, SealedTarget};
use anabranch_types::{
    Backend, ConfigureQueue, Error, ErrorKind, Name, PushTarget, QueueInfo, Result, TargetChange,
};

use super::overlay::Overlay;
use super::target::Target;
use super::{Push, PushKey};

pub struct Sealing {
    pub engine: Engine,
    pub push: Push,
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
        let sealed = self.push.seal(namespace, &request.queue, &target)?;
        self.engine.configure_push_queue(namespace, request, sealed).await
    }
}

impl Push {
    fn seal(&self, namespace: &Name, queue: &Name, given: &PushTarget) -> Result<SealedTarget> {
        let target = Target::new(given)?;
        self.sender.check(&target.url).map_err(|refused| Error::invalid(refused.to_string()))?;
        let plain = serde_json::to_vec(given).map_err(|_| Error::invalid("cannot encode"))?;
        let ciphertext = self.key()?.seal(namespace, queue, plain)?.into();
        Ok(SealedTarget { shown: target.shown(), ciphertext })
    }

    pub(super) fn open(&self, queue: &PushQueue) -> Result<Target> {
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
        let missing = "the server has no push key: start it with ANABRANCH_PUSH_KEY";
        self.key.as_ref().ok_or_else(|| Error::new(ErrorKind::Unusable, missing))
    }
}
