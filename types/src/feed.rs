//! The feed: every record of a namespace, in commit order. It is followed, and has consumers, under
//! the name [`StreamRef::FEED`].

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, JOB_PREFIX, Limits, Name, Reach, Result, StreamRef};

/// A consumer's reach is stored, and every trim and delete reads it.
const MAX_REACH_BYTES: usize = 16 << 10;

/// Selects the streams that a reader of the feed sees, or that a consumer of the feed keeps from
/// being trimmed or deleted. By default it selects every stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeedScope {
    /// Selects only the streams on this topic.
    pub topic: Option<Name>,
    /// Selects only the workflows whose ids start with this. The streams of jobs match only a
    /// prefix that starts with `job:`.
    pub prefix: Option<Name>,
    /// Selects only the streams of these workflows and queues. If the caller's token covers only
    /// part of the namespace, the server sets this to that part.
    pub within: Option<Reach>,
}

impl FeedScope {
    /// Refuses a scope whose names are past the size limits.
    pub fn check(&self, limits: &Limits) -> Result<()> {
        self.topic.iter().chain(&self.prefix).try_for_each(|name| limits.check_name(name))?;
        let reach = self.within.iter();
        let names =
            reach.flat_map(|it| [&it.workflows, &it.workflow_prefixes, &it.queues]).flatten();
        let bytes: usize = names.map(|name| name.len()).sum();
        if bytes > MAX_REACH_BYTES {
            let message = format!(
                "the names that the token covers have {bytes} bytes, and the feed takes \
                 {MAX_REACH_BYTES}"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }

    /// Refuses a caller whose `reach` covers less than the consumer with this scope does. A `reach`
    /// of `None` covers everything.
    pub fn check_within(&self, reach: Option<&Reach>, consumer: &Name) -> Result<()> {
        let is_within = |reach: &Reach| self.within.as_ref().is_some_and(|it| reach.includes(it));
        if reach.is_none_or(is_within) {
            return Ok(());
        }
        let message = format!("consumer {consumer} of the feed covers more than the token does");
        Err(Error::new(ErrorKind::Denied, message))
    }

    /// Takes the topic and the prefix of `other`, if this scope has neither.
    pub fn or_names_of(self, other: &FeedScope) -> FeedScope {
        if self.topic.is_some() || self.prefix.is_some() {
            return self;
        }
        FeedScope { topic: other.topic.clone(), prefix: other.prefix.clone(), ..self }
    }

    /// Says whether a stream has the scope's topic and prefix. The caller must check `within`
    /// separately.
    pub fn selects(&self, stream: &StreamRef) -> bool {
        let has_prefix = |prefix: &Name| {
            stream.is_reserved() == prefix.starts_with(JOB_PREFIX)
                && stream.workflow_id().starts_with(prefix.as_str())
        };
        self.topic.as_ref().is_none_or(|topic| stream.topic() == topic.as_str())
            && self.prefix.as_ref().is_none_or(has_prefix)
    }
}
