//! Lets all who wait for the same thing share one wait, so that one of them does the work for all.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;

type Waits<K, T> = Mutex<HashMap<K, WeakShared<BoxFuture<'static, T>>>>;

pub struct SharedWaits<K, T>(Arc<Waits<K, T>>);

impl<K, T> Default for SharedWaits<K, T> {
    fn default() -> Self {
        SharedWaits(Arc::default())
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, T: Clone + Send + Sync + 'static> SharedWaits<K, T> {
    /// Joins the wait for `key`, or starts it. A wait goes on for as long as anyone is left in it,
    /// and nothing of it is kept afterwards.
    pub fn join<F>(&self, key: &K, start: impl FnOnce() -> F) -> Shared<BoxFuture<'static, T>>
    where
        F: Future<Output = T> + Send + 'static,
    {
        let mut waits = self.0.lock();
        if let Some(wait) = waits.get(key).and_then(WeakShared::upgrade) {
            return wait;
        }
        let (work, listing) = (start(), Listing { waits: self.0.clone(), key: key.clone() });
        let wait = work.inspect(|_| drop(listing)).boxed().shared();
        waits.extend(wait.downgrade().map(|weak| (key.clone(), weak)));
        wait
    }
}

/// Takes a wait off the list when it ends or is abandoned. In a race it can take off that wait's
/// successor, which then only goes unshared.
struct Listing<K: Eq + Hash, T> {
    waits: Arc<Waits<K, T>>,
    key: K,
}

impl<K: Eq + Hash, T> Drop for Listing<K, T> {
    fn drop(&mut self) {
        self.waits.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[test]
    fn a_wait_is_shared_by_key_outlives_its_starter_and_is_forgotten_once_over() {
        let waits = SharedWaits::default();
        let join = |key, answer| waits.join(&key, || ready(answer));
        let (starter, second, other) = (join("a", 1), join("a", 2), join("b", 3));
        drop(starter);
        assert_eq!(second.now_or_never(), Some(1));
        assert_eq!(join("a", 4).now_or_never(), Some(4));
        drop(other);
        assert!(waits.0.lock().is_empty());
    }
}
