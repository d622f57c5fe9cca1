//! What an operator watches: meters that move once for each commit group, and a survey of queues,
//! consumers and age limits that is made only when it is asked for.

use std::time::Instant;

use anabranch_types::{AgeLimitInfo, ConsumerInfo, Name, QueueInfo, Result};
use bytes::Bytes;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use serde::de::DeserializeOwned;

use crate::Engine;
use crate::jobs::inspect;
use crate::state::View;
use crate::state::keys::{self, Key};

/// How many rows a survey reads for each of its three parts.
pub const SURVEYED_ROWS: usize = 2_000;
/// A consumer's row can be large.
const ROWS_PER_SCAN: usize = 50;
const BUCKET_SECONDS: [f64; 16] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 10.0,
];

#[derive(Default)]
pub struct Meters {
    /// From when the writer takes a group of requests until it can answer them.
    pub commits: Stopwatch,
    /// One write of the journal, with its sync.
    pub syncs: Stopwatch,
    pub packs: Stopwatch,
    pub journal_bytes: Counter,
    pub outages: Counter,
}

/// It reads the real clock, and no rule ever reads it.
#[derive(Clone)]
pub struct Stopwatch(pub Histogram);

impl Default for Stopwatch {
    fn default() -> Stopwatch {
        Stopwatch(Histogram::new(BUCKET_SECONDS))
    }
}

impl Stopwatch {
    pub(crate) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let (began, result) = (Instant::now(), work());
        self.stop(began);
        result
    }

    pub(crate) fn stop(&self, began: Instant) {
        self.0.observe(began.elapsed().as_secs_f64());
    }
}

/// Each item comes with its namespace.
#[derive(Default)]
pub struct Survey {
    pub queues: Vec<(Name, QueueInfo)>,
    pub consumers: Vec<(Name, ConsumerInfo)>,
    pub age_limits: Vec<(Name, AgeLimitInfo)>,
    pub packed_bytes: Option<u64>,
    /// False if some part stopped at [`SURVEYED_ROWS`].
    pub is_complete: bool,
}

impl Engine {
    pub fn meters(&self) -> &Meters {
        &self.state().meters
    }

    /// Looks over every namespace, off the writer and at a bounded cost.
    pub async fn survey(&self) -> Result<Survey> {
        let (now, store) = (self.time().wall(), self.state().store.clone());
        self.query(move |view| {
            let mut is_complete = true;
            let queues = first_rows(view, keys::all_queues(), &mut is_complete, |space, queue| {
                Ok((1, inspect::queue(view, space, queue, now)?))
            })?;
            let consumers =
                first_rows(view, keys::all_consumers(), &mut is_complete, |space, consumer| {
                    Ok((consumer.open_streams().max(1), consumer.info(view, space)?))
                })?;
            let age_limits =
                first_rows(view, keys::all_age_limits(), &mut is_complete, |_, limit| {
                    Ok((1, limit.info()))
                })?;
            let packed_bytes = store.packed_bytes();
            Ok(Survey { queues, consumers, age_limits, packed_bytes, is_complete })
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
            (after, spent) = (key, spent + cost);
        }
    }
    Ok(found)
}
