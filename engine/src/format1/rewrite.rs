//! Turns one packed row of format 1 into the rows that stand for it in format 2.

use std::sync::Arc;

use anabranch_types::{JobCounts, Result, StreamId, StreamSettings, Timestamp};
use bytes::Bytes;

use super::rows;
use crate::clock::{Stamp, SteadyTime};
use crate::schema::{
    Chore, Declared, DelayAlarm, Digest, Frame, Head, Job, Key, Lane, OldestReady, Origin, Phase,
    Queue, QueueName, Records, Reference, Sent, Starts, Terms, chunk, codec, keys, kinds,
};

pub struct Rewriter {
    /// The wall clock now. Steady time begins at the wall clock, so every stored time keeps its value.
    now: SteadyTime,
    /// The last stamp that format 1 gave out.
    watermark: Stamp,
    chunks: chunk::Encoder,
    pub rows: Vec<(Bytes, Option<Bytes>)>,
}

impl Rewriter {
    pub fn new(now: Timestamp, watermark: Stamp) -> Rewriter {
        Rewriter {
            now: steady(now),
            watermark,
            chunks: chunk::Encoder::default(),
            rows: Vec::new(),
        }
    }

    /// The rows that this adds under new keys all have tags that it leaves alone, so it does not
    /// matter if the migration comes to them again.
    pub fn rewrite(&mut self, key: &Bytes, encoded: &[u8]) -> Result<()> {
        match key.first() {
            Some(tag @ (b'h' | b'H')) => {
                let head = head(codec::decode(key, encoded)?);
                // A job's stream has a producer once a worker has written to it.
                let is_run = *tag == b'h' || head.producer.is_some();
                self.put(Key::from_scan(key), &Head { is_run, ..head })
            }
            Some(b'j') => self.job(key, codec::decode(key, encoded)?),
            Some(b'l') => self.reference(key, codec::decode(key, encoded)?),
            Some(b'q') => self.queue(key, codec::decode(key, encoded)?),
            Some(b't') => self.timer(key, codec::decode(key, encoded)?),
            Some(b's') if kinds::is_chunk(key) => self.chunk(key, codec::decode(key, encoded)?),
            _ => Ok(()),
        }
    }

    fn put<V: serde::Serialize>(&mut self, key: Key<V>, value: &V) -> Result<()> {
        key.row(value).map(|row| self.rows.push(row))
    }

    fn chunk(&mut self, key: &Bytes, frames: Vec<rows::Frame>) -> Result<()> {
        let frames: Vec<_> = frames.into_iter().map(frame).collect();
        // A chunk of format 2 has only its first offset, so it cannot stand for a run with a gap.
        if !frames.is_sorted_by(|before, after| before.next() == after.first) {
            return Err(codec::damaged(key, "has a gap between its records"));
        }
        let stored = codec::seal_encoded(key, &self.chunks.encode(&frames)?);
        self.rows.push((key.clone(), Some(stored)));
        Ok(())
    }

    /// References come in the order of their offsets, so the newest link to a target is put last.
    fn reference(&mut self, key: &Bytes, link: Reference) -> Result<()> {
        if !link.has_backlink() {
            return Ok(());
        }
        self.put(keys::backlink(link.id, StreamId(keys::first_number(key))), &link.offset)
    }

    fn job(&mut self, key: &Bytes, old: rows::Job) -> Result<()> {
        let rows::Job { priority, max_attempts, backoff, max_backoff, payload_bytes, .. } = old;
        let (line, unique) = (old.key, old.unique);
        let job = Job {
            id: old.id,
            namespace: old.namespace,
            queue: old.queue,
            queue_id: old.queue_id,
            source: old.source,
            terms: Terms {
                priority,
                key: line,
                unique,
                max_attempts,
                backoff,
                max_backoff,
                payload_bytes,
                group: None,
            },
            origin: old.origin,
            enqueued: old.enqueued,
            due: steady(old.due),
            phase: old.phase,
            attempt: old.attempt,
            failed: old.failed,
            failures: old.failures,
            reported: old.reported,
            dismissed: old.dismissed,
            expires: old.expires.map(steady),
            forced: old.forced,
            journal: None,
            successor: None,
            burst: None,
            predecessor: None,
            retries: 0,
        };
        if job.phase == Phase::Delayed {
            self.put(keys::delayed_job(job.queue_id, job.due, job.id), &job.id)?;
        }
        if let Some(expires) = job.expires {
            self.put(keys::chore(Lane::Jobs, expires, job.id.0), &Chore::ExpireJob(job.id))?;
        }
        self.put(Key::from_scan(key), &job)
    }

    fn queue(&mut self, key: &Bytes, old: rows::Queue) -> Result<()> {
        let [delayed, ready, running, succeeded, dead, cancelled] = old.counts;
        let counts = JobCounts { delayed, ready, running, succeeded, dead, cancelled, waiting: 0 };
        // Format 1 did not keep when in the period each attempt started, so they count as just now.
        let is_in_period = self.watermark < old.period_began.after(old.settings.rate_period);
        let starts = Starts { latest: self.now, count: old.started_in_period };
        let start = (steady(old.oldest_ready.0), old.oldest_ready.1);
        let queue = Queue {
            id: old.id,
            name: old.name,
            // Today's settings begin with these, and any that have been added since read as unset.
            settings: codec::decode(key, &codec::encode(&old.settings)?)?,
            counts,
            oldest_ready: OldestReady { start, priority: old.shared_priority },
            target: old.target,
            starts: Vec::from_iter((is_in_period && starts.count > 0).then_some(starts)),
            alarm: (delayed > 0).then(|| DelayAlarm::from_scratch(old.id)),
            groups: Default::default(),
            minute: Default::default(),
        };
        if let Some(alarm) = &queue.alarm {
            let name = QueueName::new(&keys::namespace_of(key)?, &queue.name);
            self.put(keys::delay_alarm(alarm), &name)?;
        }
        self.put(Key::from_scan(key), &queue)
    }

    fn timer(&mut self, key: &Bytes, timer: rows::Timer) -> Result<()> {
        self.rows.push((key.clone(), None));
        let chore = match timer {
            rows::Timer::Job => return Ok(()),
            rows::Timer::ForgetReceipt(queue, name) => Chore::ForgetReceipt(queue, name),
            rows::Timer::Sweep(stream, offsets, forced) => {
                Chore::Release { stream, offsets, forced, records: Records::Deleted }
            }
            rows::Timer::Age(id) => Chore::EnforceAgeLimit(id),
            rows::Timer::Prune(pass) => Chore::Prune(pass),
            rows::Timer::Expire(address, id) => Chore::ExpireStream(address, id),
        };
        let (due, id) = (SteadyTime(keys::first_number(key)), keys::second_number(key));
        self.put(keys::chore(chore.lane(), due, id), &chore)
    }
}

fn steady(wall: Timestamp) -> SteadyTime {
    SteadyTime(wall.0)
}

fn frame(
    rows::Frame { first, count, stamp, time, origin, targets, entries }: rows::Frame,
) -> Frame {
    let sent = |rows::Sent { sequence, digest, count }| Sent {
        sequence,
        count,
        digest: Some(digest).filter(|digest| *digest != Digest::of(&entries)),
    };
    let origin =
        origin.map(|(producer, attempt, old)| Origin { producer, attempt, sent: old.map(sent) });
    Frame { first, count, stamp, time, origin, targets, entries }
}

fn head(old: rows::Head) -> Head {
    let declared = |rows::Declared { content_type, expiry, renewed }| {
        let settings =
            StreamSettings { content_type: content_type.map(Into::into), expiry, tag: 0 };
        Arc::new(Declared { settings, renewed })
    };
    Head {
        floor: old.floor,
        next: old.next,
        state: old.state,
        oldest: old.oldest,
        bytes: old.bytes,
        producer: old.producer,
        has_other_producers: old.has_other_producers,
        has_references: old.has_references,
        has_age_limit: old.has_age_limit,
        // Format 1 did not keep these two, and these values only cost a search.
        has_consumers: true,
        links: Head::MANY_LINKS,
        prune_pending: old.prune_pending,
        declared: old.declared.map(declared),
        ..Head::new(old.id, old.updated)
    }
}
