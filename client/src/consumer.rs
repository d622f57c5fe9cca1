//! Follow positions that the engine keeps under a name.

use anabranch_types::{
    Ack, ConsumerInfo, ConsumerRef, FeedScope, FollowPosition, Result, SaveConsumer, Start,
};

use crate::retry::{Caller, found};
use crate::{Batch, FollowOptions, Follower, StreamProducer};

/// A position in a merged view or in the feed, which the server keeps under a name. This value
/// holds the position that it last loaded or saved.
///
/// A save is refused as a [conflict](crate::ErrorKind::Conflict) if someone else has saved the
/// consumer since then. In that case, load the consumer again and follow from there.
pub struct Consumer {
    caller: Caller,
    consumer: ConsumerRef,
    position: Option<FollowPosition>,
    version: u64,
    /// For the feed, the streams that it reads and holds back.
    scope: Option<FeedScope>,
}

impl Consumer {
    pub(crate) async fn load(
        caller: Caller,
        consumer: ConsumerRef,
        scope: Option<FeedScope>,
    ) -> Result<Consumer> {
        let new = Consumer { caller, consumer, position: None, version: 0, scope };
        let Some(info) = found(new.info().await)? else { return Ok(new) };
        let scope = info.scope.map(|saved| new.scope.unwrap_or_default().or_names_of(&saved));
        Ok(Consumer { position: Some(info.position), version: info.version, scope, ..new })
    }

    /// Gives the position that was last loaded or saved here, or `None` for a new consumer.
    pub fn position(&self) -> Option<&FollowPosition> {
        self.position.as_ref()
    }

    /// Fetches the consumer as the server has it now, with its lag.
    pub async fn info(&self) -> Result<ConsumerInfo> {
        self.caller.query(|backend, space| backend.get_consumer(space, self.consumer.clone())).await
    }

    /// Follows from the saved position, or from the oldest record if there is none.
    pub fn follow(&self) -> Follower {
        self.follow_with(FollowOptions::default())
    }

    /// Follows from the saved position, with these options. Their `start` is used only if no
    /// position has been saved. A consumer of the feed uses its own topic and prefix, and not those
    /// of the options.
    pub fn follow_with(&self, options: FollowOptions) -> Follower {
        let start = self.position.clone().map_or(options.start, Start::After);
        let options =
            FollowOptions { start, scope: self.scope.clone().or(options.scope), ..options };
        Follower::new(self.caller.clone(), self.consumer.stream.clone(), options)
    }

    /// Saves `position`, and creates the consumer if this is its first save. The records after the
    /// position are kept from being trimmed or deleted.
    pub async fn save(&mut self, position: &FollowPosition) -> Result<()> {
        let request = self.request(position);
        self.caller.write(|backend, space| backend.save_consumer(space, request.clone())).await?;
        self.saved(position);
        Ok(())
    }

    /// Saves `position` and appends `batch` in one commit, so that both are stored or neither is. A
    /// loop that reads, processes and writes in this way stores the result for each item exactly
    /// once.
    pub async fn save_with(
        &mut self,
        position: &FollowPosition,
        producer: &StreamProducer,
        batch: impl Into<Batch>,
    ) -> Result<Ack> {
        let save = Some(Box::new(self.request(position)));
        let ack = producer.append(Batch { save, ..batch.into() }).await?;
        self.saved(position);
        Ok(ack)
    }

    /// Deletes the consumer, so that it no longer keeps records from being trimmed or deleted.
    pub async fn delete(self) -> Result<()> {
        let consumer = &self.consumer;
        self.caller
            .remove(
                |backend, space| backend.delete_consumer(space, consumer.clone()),
                |backend, space| backend.get_consumer(space, consumer.clone()),
            )
            .await
    }

    fn request(&self, position: &FollowPosition) -> SaveConsumer {
        let ConsumerRef { stream, name } = self.consumer.clone();
        SaveConsumer {
            stream,
            name,
            position: position.clone(),
            version: self.version,
            scope: self.scope.clone(),
        }
    }

    fn saved(&mut self, position: &FollowPosition) {
        self.position = Some(position.clone());
        self.version += 1;
    }
}
