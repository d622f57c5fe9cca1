//! A survey of queues, schedules, consumers and age limits for an operator. It is made only when it
//! is asked for.

use anabranch_types::{AgeLimitInfo, ConsumerInfo, Name, QueueInfo, Result, ScheduleInfo};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::engine::Engine;
use crate::jobs::inspect;
use crate::schema::{Key, keys};
use crate::state::View;

/// How many rows a survey reads for each of its parts.
pub const SURVEYED_ROWS: usize = 2_000;
/// A consumer's row can be large.
const ROWS_PER_SCAN: usize = 50;
/// A survey counts the lag of a consumer of the feed in this many chunks at most, and takes that
/// for as much work as this many rows.
const FEED_LAG_CHUNKS: usize = 10_000;
const FEED_CONSUMER_ROWS: usize = 10;
/// A schedule counts as one row for each piece of this size in its payload.
const SCHEDULE_BYTES_PER_ROW: usize = 4 << 10;

/// Each item comes with its namespace.
#[derive(Default)]
pub struct Survey {
    pub queues: Vec<(Name, QueueInfo)>,
    pub schedules: Vec<(Name, ScheduleInfo)>,
    pub consumers: Vec<(Name, ConsumerInfo)>,
    pub age_limits: Vec<(Name, AgeLimitInfo)>,
    pub packed_bytes: Option<u64>,
    /// This is false if some part stopped at [`SURVEYED_ROWS`].
    pub is_complete: bool,
}

impl Engine {
    /// Looks over every namespace, off the writer and at a bounded cost.
    pub async fn survey(&self) -> Result<Survey> {
        let (now, store) = (self.runner().time.now(), self.runner().state.store.clone());
        self.runner()
            .query(move |view| {
                let mut is_complete = true;
                let queues =
                    first_rows(view, keys::all_queues(), &mut is_complete, |space, queue| {
                        Ok((1, inspect::queue(view, space, queue, &now)?))
                    })?;
                let schedules =
                    first_rows(view, keys::all_schedules(), &mut is_complete, |_, schedule| {
                        Ok((schedule.plan.job.len() / SCHEDULE_BYTES_PER_ROW, schedule.info(&now)?))
                    })?;
                let mut consumers = first_rows(
                    view,
                    keys::all_consumers(),
                    &mut is_complete,
                    |space, consumer| consumer.info(view, space),
                )?;
                consumers.extend(first_rows(
                    view,
                    keys::all_feed_consumers(),
                    &mut is_complete,
                    |space, consumer| {
                        Ok((FEED_CONSUMER_ROWS, consumer.info(view, space, FEED_LAG_CHUNKS)?))
                    },
                )?);
                let age_limits =
                    first_rows(view, keys::all_age_limits(), &mut is_complete, |_, limit| {
                        Ok((1, limit.info()))
                    })?;
                let packed_bytes = store.packed_bytes();
                Ok(Survey { queues, schedules, consumers, age_limits, packed_bytes, is_complete })
            })
            .await
    }
}

/// `describe` also says how many rows it stands for.
fn first_rows<V: DeserializeOwned, T>(
    view: View,
    index: Key<V>,
    is_complete: &mut bool,
    describe: impl Fn(&Name, V) -> Result<(usize, T)>,
) -> Result<Vec<(Name, T)>> {
    let (mut found, mut after, mut spent) = (Vec::new(), Bytes::new(), 0);
    while let rows = view.scan(index.all().after(&after), ROWS_PER_SCAN)?
        && !rows.is_empty()
    {
        for (key, row) in rows {
            if spent >= SURVEYED_ROWS {
                *is_complete = false;
                return Ok(found);
            }
            let namespace = keys::namespace_of(&key)?;
            let (cost, item) = describe(&namespace, row)?;
            found.push((namespace, item));
            (after, spent) = (key, spent + cost.max(1));
        }
    }
    Ok(found)
}
