//! Wakes those who wait on a stream or a queue. Waiting costs a map entry, and nobody polls.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anabranch_types::{Error, Name, Result, StreamRef};
use foldhash::HashSet;
use foldhash::quality::FixedState;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A hash of what is waited on. A collision only wakes someone for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(u64);

impl Topic {
    /// The targets of all push queues.
    pub const TARGETS: Topic = Topic(0);

    pub fn stream(namespace: &Name, stream: &StreamRef) -> Topic {
        Topic(FixedState::with_seed(0).hash_one((namespace, stream)))
    }

    pub fn queue(namespace: &Name, queue: &Name) -> Topic {
        Topic(FixedState::with_seed(1).hash_one((namespace, queue)))
    }
}

#[derive(Default)]
pub struct Watchers {
    signals: Mutex<BTreeMap<(Topic, u64), Arc<Signal>>>,
    next_watch: AtomicU64,
    closed: AtomicBool,
}

#[derive(Default)]
struct Signal {
    touched: Mutex<HashSet<Topic>>,
    notify: Notify,
}

/// Watches that have been marked, and are still to be woken.
pub struct Marked(Vec<Arc<Signal>>);

impl Marked {
    pub fn wake(self) {
        self.0.iter().for_each(|signal| signal.notify.notify_one());
    }
}

impl Watchers {
    pub fn watch(self: &Arc<Self>) -> Watch {
        let id = self.next_watch.fetch_add(1, Ordering::Relaxed);
        Watch { watchers: self.clone(), id, signal: Arc::default(), topics: HashSet::default() }
    }

    pub fn mark(&self, topics: impl Iterator<Item = Topic>) -> Marked {
        let signals = self.signals.lock();
        let mut marked = Vec::new();
        for topic in topics.take_while(|_| !signals.is_empty()) {
            for (_, signal) in signals.range((topic, 0)..=(topic, u64::MAX)) {
                if signal.touched.lock().insert(topic) {
                    marked.push(signal.clone());
                }
            }
        }
        Marked(marked)
    }

    pub fn is_watched(&self, topic: Topic) -> bool {
        self.signals.lock().range((topic, 0)..=(topic, u64::MAX)).next().is_some()
    }

    /// Ends every wait, now and later, with an error.
    pub fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.signals.lock().values().for_each(|signal| signal.notify.notify_one());
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closed.load(Ordering::SeqCst) {
            return Err(Error::unavailable("the engine has been closed"));
        }
        Ok(())
    }
}

/// One waiter's topics. Add a topic before reading its state, and no change is missed.
pub struct Watch {
    watchers: Arc<Watchers>,
    id: u64,
    signal: Arc<Signal>,
    topics: HashSet<Topic>,
}

impl Watch {
    pub fn add(&mut self, topic: Topic) {
        if self.topics.insert(topic) {
            self.watchers.signals.lock().insert((topic, self.id), self.signal.clone());
        }
    }

    pub fn len(&self) -> usize {
        self.topics.len()
    }

    pub fn retain(&mut self, keep: impl Fn(&Topic) -> bool) {
        let mut signals = self.watchers.signals.lock();
        for topic in self.topics.extract_if(|topic| !keep(topic)) {
            signals.remove(&(topic, self.id));
        }
    }

    /// The topics that have changed since this was last called.
    pub fn take_touched(&self) -> HashSet<Topic> {
        std::mem::take(&mut self.signal.touched.lock())
    }

    /// Ends once [`Watch::take_touched`] has something to give. Safe to cancel.
    pub async fn touched(&self) -> Result<()> {
        while self.signal.touched.lock().is_empty() {
            self.watchers.check_open()?;
            self.signal.notify.notified().await;
        }
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
