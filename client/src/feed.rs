//! The feed: every record of a namespace once, in commit order.

use anabranch_types::{
    ConsumerInfo, ConsumerRef, FeedScope, ListConsumers, Name, Result, StreamRef,
};

use crate::pages::list;
use crate::{Client, Consumer, FollowOptions, Follower, Listing};

impl Client {
    /// Follows the feed: every retained record of the namespace that the client's token covers, in
    /// the order in which they were stored, and then each new one. An item that is a report means
    /// that records were trimmed or deleted before this follower had read them.
    pub fn feed(&self) -> Follower {
        self.feed_with(FollowOptions::default())
    }

    /// Follows the [feed](Self::feed) from another start, or with a topic, a prefix or a filter.
    pub fn feed_with(&self, options: FollowOptions) -> Follower {
        Follower::new(self.caller().clone(), StreamRef::FEED, options)
    }

    /// Loads the consumer of the feed that is called `name`. Its first save creates it. From then
    /// on, the records in `scope` that it has yet to read are kept from being trimmed or deleted.
    ///
    /// If `scope` has neither a topic nor a prefix, the consumer keeps those that it was saved
    /// with.
    pub async fn feed_consumer(&self, name: impl AsRef<str>, scope: FeedScope) -> Result<Consumer> {
        let consumer = ConsumerRef { stream: StreamRef::FEED, name: Name::new(name)? };
        Consumer::load(self.caller().clone(), consumer, Some(scope)).await
    }

    /// Lists the consumers of the feed, each with its lag.
    pub fn feed_consumers(&self) -> Listing<ConsumerInfo> {
        list(self.caller(), |backend, namespace, page| {
            backend.list_consumers(namespace, ListConsumers { stream: Some(StreamRef::FEED), page })
        })
    }
}
