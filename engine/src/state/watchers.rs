//! Wakes those who wait for a stream or a row to change. Waiting costs a map entry, and nobody polls.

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
pub struct Subject(u64);

impl Subject {
    /// The targets of all push queues.
    pub const TARGETS: Subject = Subject(0);

    pub fn stream(namespace: &Name, stream: &StreamRef) -> Subject {
        Subject(FixedState::with_seed(0).hash_one((namespace, stream)))
    }

    /// The end of the claim that has this id.
    pub fn claim(namespace: &Name, queue: &Name, id: u64) -> Subject {
        Subject(FixedState::with_seed(2).hash_one((namespace, queue, id)))
    }

    /// Any stream of the namespace.
    pub fn feed(namespace: &Name) -> Subject {
        Subject(FixedState::with_seed(3).hash_one(namespace))
    }

    pub fn sweep(id: u64) -> Subject {
        Subject(FixedState::with_seed(1).hash_one(id))
    }
}

#[derive(Default)]
pub struct Watchers {
    signals: Mutex<BTreeMap<(Subject, u64), Arc<Signal>>>,
    next_watch: AtomicU64,
    closed: AtomicBool,
}

#[derive(Default)]
struct Signal {
    touched: Mutex<HashSet<Subject>>,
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
        Watch { watchers: self.clone(), id, signal: Arc::default(), subjects: HashSet::default() }
    }

    pub fn watch_one(self: &Arc<Self>, subject: Subject) -> Watch {
        let mut watch = self.watch();
        watch.add(subject);
        watch
    }

    pub fn mark(&self, subjects: impl Iterator<Item = Subject>) -> Marked {
        let signals = self.signals.lock();
        let mut marked = Vec::new();
        for subject in subjects.take_while(|_| !signals.is_empty()) {
            for (_, signal) in signals.range((subject, 0)..=(subject, u64::MAX)) {
                if signal.touched.lock().insert(subject) {
                    marked.push(signal.clone());
                }
            }
        }
        Marked(marked)
    }

    pub fn is_watched(&self, subject: Subject) -> bool {
        self.signals.lock().range((subject, 0)..=(subject, u64::MAX)).next().is_some()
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

/// One waiter's subjects. Add a subject before reading its state, and no change is missed.
pub struct Watch {
    watchers: Arc<Watchers>,
    id: u64,
    signal: Arc<Signal>,
    subjects: HashSet<Subject>,
}

impl Watch {
    pub fn add(&mut self, subject: Subject) {
        if self.subjects.insert(subject) {
            self.watchers.signals.lock().insert((subject, self.id), self.signal.clone());
        }
    }

    pub fn remove(&mut self, subject: Subject) {
        if self.subjects.remove(&subject) {
            self.watchers.signals.lock().remove(&(subject, self.id));
        }
    }

    /// The subjects that have changed since this was last called.
    pub fn take_touched(&self) -> HashSet<Subject> {
        std::mem::take(&mut self.signal.touched.lock())
    }

    /// Ends once [`Watch::take_touched`] has something to give. It is safe to cancel.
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
        let mut signals = self.watchers.signals.lock();
        for subject in &self.subjects {
            signals.remove(&(*subject, self.id));
        }
    }
}
