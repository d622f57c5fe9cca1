//! Named consumers: follow positions that the engine keeps. A consumer's name belongs to the
//! stream that it follows, or to [the feed](StreamRef::FEED).

use serde::Deserialize;

use crate::{FeedScope, FollowPosition, Name, PageRequest, StreamRef, Timestamp};

/// A compare-and-set of a consumer's position.
#[derive(Clone, Debug, PartialEq)]
pub struct SaveConsumer {
    pub stream: StreamRef,
    pub name: Name,
    pub position: FollowPosition,
    /// The version being replaced, or 0 to create the consumer. The save makes it one higher.
    pub version: u64,
    /// For the feed, which streams it holds back. With neither a topic nor a prefix, a consumer
    /// keeps those that it has.
    pub scope: Option<FeedScope>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ConsumerRef {
    pub stream: StreamRef,
    pub name: Name,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListConsumers {
    /// By default, those of every stream, and not those of the feed.
    pub stream: Option<StreamRef>,
    pub page: PageRequest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConsumerInfo {
    pub stream: StreamRef,
    pub name: Name,
    /// The place that was saved, though not always in the same text.
    pub position: FollowPosition,
    pub version: u64,
    /// Records not yet consumed, with those of the children that it has yet to open.
    pub lag: u64,
    pub saved: Timestamp,
    /// Only a consumer of the feed has this.
    pub scope: Option<FeedScope>,
    /// Whether its place was trimmed by force. Its lag is then 0.
    pub trimmed: bool,
}
