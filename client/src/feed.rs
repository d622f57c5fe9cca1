//! The feed: every record of a namespace once, in commit order.

use anabranch_types::{
    ConsumerInfo, ConsumerRef, FeedScope, ListConsumers, Name, Result, StreamRef,
};

use crate::pages::list;
use crate::{Client, Consumer, FollowOptions, Follower, Listing};

impl Client {
    /// Every retained record of the namespace that the token covers, and then each new one. An item
    /// that is a report says that records ahead of the reader were trimmed or deleted.
    pub fn feed(&self) -> Follower {
        self.feed_with(FollowOptions::default())
    }

    pub fn feed_with(&self, options: FollowOptions) -> Follower {
        Follower::new(self.caller().clone(), StreamRef::FEED, options)
    }

    /// Loads a named consumer of the feed. From its first save on, it holds back the removal of what
    /// it has yet to read in its scope. If that has neither a topic nor a prefix, the consumer keeps
    /// those that it was saved with.
    pub async fn feed_consumer(&self, name: impl AsRef<str>, scope: FeedScope) -> Result<Consumer> {
        let consumer = ConsumerRef { stream: StreamRef::FEED, name: Name::new(name)? };
        Consumer::load(self.caller().clone(), consumer, Some(scope)).await
    }

    pub fn feed_consumers(&self) -> Listing<ConsumerInfo> {
        list(self.caller(), |backend, namespace, page| {
            backend.list_consumers(namespace, ListConsumers { stream: Some(StreamRef::FEED), page })
        })
    }
}
