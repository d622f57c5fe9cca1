//! What the generators share.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anabranch::{Client, Data, PendingAck, StreamHandle};
use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;

/// Payloads are windows on random bytes, so that none costs an allocation. This many differ; it is
/// prime, so any stride reaches them all.
const DISTINCT_PAYLOADS: u64 = 4_194_301;
/// How many streams are checked, or deleted, at once.
pub const STREAMS_AT_ONCE: usize = 16;

/// One run's name and payloads.
pub struct Load {
    pub name: String,
    noise: Bytes,
    size: usize,
}

impl Load {
    pub fn new(size: u32) -> Load {
        let mut noise = vec![0; DISTINCT_PAYLOADS as usize + size as usize];
        fastrand::fill(&mut noise);
        let name = format!("bench-{:08x}", fastrand::u32(..));
        Load { name, noise: noise.into(), size: size as usize }
    }

    pub fn payload(&self, number: u64) -> Data {
        Data::binary(self.noise.slice_ref(self.bytes(number)))
    }

    pub fn bytes(&self, number: u64) -> &[u8] {
        let start = number.wrapping_mul(self.size as u64) % DISTINCT_PAYLOADS;
        &self.noise[start as usize..][..self.size]
    }

    pub fn streams(&self, client: &Client, count: usize) -> Result<Vec<StreamHandle>> {
        (0..count).map(|index| Ok(client.stream(format!("{}-{index}", self.name))?)).collect()
    }

    /// Appends payloads 0, 1, 2 and so on to the streams in turn, for as long as `more` says, given
    /// how many have been sent and the time. Gives how many were, once all are acknowledged.
    pub async fn append(
        &self,
        streams: &[StreamHandle],
        window: usize,
        more: impl Fn(u64, Instant) -> bool,
    ) -> Result<(u64, Latencies)> {
        let producers: Vec<_> = streams.iter().map(StreamHandle::producer).collect();
        let mut in_flight = VecDeque::<(Instant, PendingAck)>::new();
        let (mut sent, mut now, mut latencies) = (0, Instant::now(), Latencies::new()?);
        loop {
            while in_flight.len() < window && more(sent, now) {
                let producer = &producers[sent as usize % producers.len()];
                in_flight.push_back((now, producer.append(self.payload(sent))));
                sent += 1;
            }
            let Some((since, ack)) = in_flight.pop_front() else { return Ok((sent, latencies)) };
            // Tokio would otherwise make this yield every 128 answers, and so send small messages.
            tokio::task::unconstrained(ack).await?;
            now = Instant::now();
            latencies.record(now - since);
        }
    }
}

pub async fn delete(streams: Vec<StreamHandle>) -> Result<()> {
    let deletes = stream::iter(streams).map(|stream| async move { stream.delete().await });
    Ok(deletes.buffer_unordered(STREAMS_AT_ONCE).try_collect().await?)
}

#[derive(Clone)]
pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Result<Latencies> {
        const HOUR_IN_MICROSECONDS: u64 = 3_600_000_000;
        Ok(Latencies(Histogram::new_with_max(HOUR_IN_MICROSECONDS, 3)?))
    }

    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros() as u64);
    }

    pub fn milliseconds_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1_000.0
    }
}
