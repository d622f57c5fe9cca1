//! The dead letters of a broker's queue.

use std::time::Duration;

use anabranch_types::{Data, Result};
use futures::{StreamExt, TryStreamExt};

use super::broker::{Broker, DeadLetter};
use super::calls::patiently;
use super::envelope::Envelope;
use super::queue::BrokerQueue;
use crate::pages::paged;
use crate::{DeadJob, DeadLetters, Listing};

const REMOVALS_AT_ONCE: usize = 64;

impl<B: Broker> DeadLetters for BrokerQueue<B> {
    fn dead_jobs(&self) -> Listing<DeadJob> {
        self.letters().map_ok(dead_job).boxed()
    }

    /// A job keeps its id, and its attempts count from 1 again. A message that is not a job stays.
    async fn retry_dead(&self) -> Result<u64> {
        self.count_removed(|letter| async move {
            let Some(Envelope { id, payload, retries, .. }) = Envelope::decode(&letter.body) else {
                return Ok(false);
            };
            let successor = Envelope::new(id, payload, retries).to_message(Duration::ZERO)?;
            patiently(|| self.broker.remove_dead(letter.number, Some(&successor))).await
        })
        .await
    }

    async fn discard_dead(&self) -> Result<u64> {
        self.count_removed(|letter| patiently(move || self.broker.remove_dead(letter.number, None)))
            .await
    }
}

impl<B: Broker> BrokerQueue<B> {
    fn letters(&self) -> Listing<DeadLetter> {
        let broker = self.broker.clone();
        paged(0, move |after| {
            let broker = broker.clone();
            async move {
                let letters = patiently(|| broker.dead_letters(after)).await?;
                let last = letters.last().map(|letter| letter.number);
                Ok((letters.into_iter().map(Ok), last))
            }
        })
    }

    /// Goes through only as many letters as there are now, since a retried job may die again at once.
    async fn count_removed<Removal: Future<Output = Result<bool>>>(
        &self,
        remove: impl FnMut(DeadLetter) -> Removal,
    ) -> Result<u64> {
        let present = patiently(|| self.broker.count_dead()).await?;
        let removals = self.letters().take(present as usize).map_ok(remove);
        let count = |count, removed| std::future::ready(Ok(count + u64::from(removed)));
        removals.try_buffered(REMOVALS_AT_ONCE).try_fold(0, count).await
    }
}

fn dead_job(DeadLetter { body, .. }: DeadLetter) -> DeadJob {
    match Envelope::decode(&body) {
        Some(Envelope { id, payload, attempts, error, .. }) => {
            DeadJob { id: Some(id), payload, attempts, error }
        }
        None => {
            let error = "the message is not an Anabranch job".into();
            DeadJob { id: None, payload: Data::binary(body), attempts: 0, error }
        }
    }
}
