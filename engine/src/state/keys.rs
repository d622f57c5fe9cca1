//! The whole key schema. Numbers are big-endian and names end in a zero byte, so keys sort as
//! their parts do.
//!
//! | Tag | Parts | Value |
//! |---|---|---|
//! | `#` | `format`, `secret` or `checkpoint` | format version; key for positions; [`Progress`] |
//! | `R` | first stamp | [`Run`] |
//! | `h` | namespace, stream | [`Head`]; `H` for the streams of jobs |
//! | `s` | stream id, `c`, last offset | a chunk of [`Frame`]s |
//! | `s` | stream id, `o` | the last order key |
//! | `s` | stream id, `p`, producer | [`Producer`], unless the head has it |
//! | `s` | stream id, `s`, producer, attempt, last sequence | the offsets of a [`Span`](super::Span) |
//! | `l` | stream id, offset | [`Reference`]: an OPEN or a job record |
//! | `c` | namespace, stream, name | [`Consumer`] |
//! | `p` | stream id, the consumer's stream and name | [`Pin`] |
//! | `A` | namespace, stream or nothing | [`AgeLimit`] |
//! | `q` | namespace, name | [`Queue`] |
//! | `T` | target id | [`PushQueue`] |
//! | `j` | job id | [`Job`] |
//! | `e` | queue id, idempotency key | [`EnqueueReceipt`] |
//! | `t` | wall time, id | [`Timer`] |
//!
//! The rest are indexes that follow from a job's row, and their value is its id:
//!
//! | Tag | Parts | Jobs |
//! |---|---|---|
//! | `a` | queue id, state, due time, job id | all that the queue retains |
//! | `r` | queue id, priority (highest first), due time, job id | ready |
//! | `x` | the stamp at which the attempt ends, job id | running |
//! | `k` | queue id, key, job id | unfinished, with a key |
//! | `K` | queue id, key | the first of those |
//! | `u` | queue id, unique key | retained, with a unique key |
//! | `o` | stream id, offset | unfinished or dead, so that their record must stay |
//!
//! The journal has a key space to itself, keyed by commit group number.

use std::marker::PhantomData;
use std::ops::Range;

use anabranch_types::{
    JOB_PREFIX, JobId, JobState, Name, Offset, Result, StreamId, StreamRef, Timestamp,
};
use bytes::Bytes;
use serde::Serialize;

use super::{Address, Frame, Head, Producer, Progress, Run, Short, codec};
use crate::clock::Stamp;
use crate::jobs::push::PushQueue;
use crate::jobs::{EnqueueReceipt, Job, Queue, QueueId};
use crate::store::KeyRange;
use crate::streams::age::AgeLimit;
use crate::streams::{Consumer, Pin, Reference};
use crate::timers::Timer;

pub const TARGET_TAG: u8 = b'T';
const JOB_INDEX_TAGS: [u8; 7] = *b"arxkKuo";

/// A key, or a prefix of keys, whose value is a `V`.
pub struct Key<V> {
    bytes: Short,
    value: PhantomData<fn() -> V>,
}

/// A range of keys whose values are `V`s.
pub struct Keys<V> {
    pub range: KeyRange,
    value: PhantomData<fn() -> V>,
}

impl<V> Key<V> {
    fn tag(tag: u8) -> Key<V> {
        Key { bytes: Short::EMPTY, value: PhantomData }.raw(&[tag])
    }

    /// A key that a scan of `V`s gave.
    pub fn from_scan(bytes: &[u8]) -> Key<V> {
        Key { bytes: bytes.into(), value: PhantomData }
    }

    #[inline]
    fn raw(mut self, bytes: &[u8]) -> Key<V> {
        self.bytes.push(bytes);
        self
    }

    #[inline]
    pub fn number(self, number: u64) -> Key<V> {
        self.raw(&number.to_be_bytes())
    }

    pub fn name(self, name: &str) -> Key<V> {
        self.raw(name.as_bytes()).raw(&[0])
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn as_short(&self) -> &Short {
        &self.bytes
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes.to_bytes()
    }

    /// This key and a value, as the store holds them.
    pub fn row(self, value: &V) -> Result<(Bytes, Option<Bytes>)>
    where
        V: Serialize,
    {
        let sealed = codec::seal(&self.bytes, value)?;
        Ok((self.into_bytes(), Some(sealed)))
    }

    /// Every key that starts with this one.
    pub fn all(&self) -> Keys<V> {
        let mut end = self.bytes.to_vec();
        while end.pop_if(|last| *last == u8::MAX).is_some() {}
        if let Some(last) = end.last_mut() {
            *last += 1;
        }
        Keys { range: self.bytes.to_bytes()..end.into(), value: PhantomData }
    }

    /// The keys whose next part is one of `numbers`.
    pub fn numbers(&self, numbers: Range<u64>) -> Keys<V> {
        let bound = |number| self.clone().number(number).into_bytes();
        Keys { range: bound(numbers.start)..bound(numbers.end), value: PhantomData }
    }
}

impl<V> AsRef<[u8]> for Key<V> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<V> Clone for Key<V> {
    fn clone(&self) -> Key<V> {
        Key { bytes: self.bytes.clone(), value: PhantomData }
    }
}

impl<V> Keys<V> {
    /// Leaves out `key` and all before it.
    pub fn after(self, key: &[u8]) -> Keys<V> {
        self.from(&successor(key))
    }

    pub fn from(mut self, key: &[u8]) -> Keys<V> {
        self.range.start = self.range.start.max(Bytes::copy_from_slice(key));
        self
    }
}

/// The first key after `key`.
pub fn successor(key: &[u8]) -> Bytes {
    [key, &[0]].concat().into()
}

pub fn journal() -> Key<super::Layer> {
    Key::tag(b'g')
}

/// Its key and encoding never change, so any release can tell a store that is too new for it.
pub fn format() -> Key<u32> {
    Key::tag(b'#').name("format")
}

pub fn secret() -> Key<[u8; 32]> {
    Key::tag(b'#').name("secret")
}

pub fn checkpoint() -> Key<Progress> {
    Key::tag(b'#').name("checkpoint")
}

pub fn runs() -> Key<Run> {
    Key::tag(b'R')
}

/// The streams of jobs lie apart, so that a listing does not step over them.
fn head_tag(stream: &str) -> u8 {
    if stream.starts_with(JOB_PREFIX) { b'H' } else { b'h' }
}

pub fn heads(namespace: &Name, prefix: &str) -> Key<Head> {
    Key::tag(head_tag(prefix)).name(namespace).raw(prefix.as_bytes())
}

/// Sorts as the key of the head does.
pub fn head_order(address: &Address) -> (u8, &str, &str) {
    (head_tag(address.stream.as_str()), &address.namespace, address.stream.as_str())
}

/// Makes the key of a head in a buffer, for a pass over very many.
pub fn write_head(key: &mut Vec<u8>, address: &Address) {
    let (tag, namespace, stream) = head_order(address);
    key.clear();
    [&[tag], namespace.as_bytes(), &[0], stream.as_bytes()]
        .iter()
        .for_each(|part| key.extend_from_slice(part));
}

pub fn head(address: &Address) -> Key<Head> {
    heads(&address.namespace, address.stream.as_str())
}

pub fn all_heads() -> [Key<Head>; 2] {
    [b'h', b'H'].map(Key::tag)
}

pub fn address_of_head(key: &[u8]) -> Option<Address> {
    let (namespace, stream) = str::from_utf8(key.get(1..)?).ok()?.split_once('\0')?;
    Some(Address { namespace: namespace.parse().ok()?, stream: stream.parse().ok()? })
}

/// All that goes when a stream is deleted.
pub fn contents<V>(stream: StreamId) -> Key<V> {
    Key::tag(b's').number(stream.0)
}

/// By last offset, so that a forward seek finds the chunk that holds an offset.
pub fn chunks(stream: StreamId) -> Key<Vec<Frame>> {
    contents(stream).raw(b"c")
}

pub fn order_key(stream: StreamId) -> Key<Vec<u8>> {
    contents(stream).raw(b"o")
}

pub fn producers(stream: StreamId) -> Key<Producer> {
    contents(stream).raw(b"p")
}

pub fn all_spans(stream: StreamId) -> Key<Range<Offset>> {
    contents(stream).raw(b"s")
}

pub fn spans(stream: StreamId, producer: &Name, attempt: u32) -> Key<Range<Offset>> {
    all_spans(stream).name(producer).raw(&attempt.to_be_bytes())
}

pub fn references(stream: StreamId) -> Key<Reference> {
    Key::tag(b'l').number(stream.0)
}

/// The first part of the key of a queue, a consumer or an age limit.
pub fn namespace_of(key: &[u8]) -> Result<Name> {
    let parts = key.get(1..).unwrap_or_default();
    Name::new(String::from_utf8_lossy(parts.split(|byte| *byte == 0).next().unwrap_or_default()))
}

pub fn all_consumers() -> Key<Consumer> {
    Key::tag(b'c')
}

pub fn consumers(namespace: &Name) -> Key<Consumer> {
    all_consumers().name(namespace)
}

pub fn consumer(namespace: &Name, stream: &StreamRef, name: &Name) -> Key<Consumer> {
    consumers(namespace).name(stream.as_str()).name(name)
}

pub fn pins(stream: StreamId) -> Key<Pin> {
    Key::tag(b'p').number(stream.0)
}

pub fn all_age_limits() -> Key<AgeLimit> {
    Key::tag(b'A')
}

pub fn age_limits(namespace: &Name) -> Key<AgeLimit> {
    all_age_limits().name(namespace)
}

pub fn age_limit(namespace: &Name, stream: Option<&StreamRef>) -> Key<AgeLimit> {
    age_limits(namespace).name(stream.map_or("", StreamRef::as_str))
}

pub fn all_queues() -> Key<Queue> {
    Key::tag(b'q')
}

pub fn queues(namespace: &Name) -> Key<Queue> {
    all_queues().name(namespace)
}

pub fn all_jobs() -> Key<Job> {
    Key::tag(b'j')
}

pub fn targets() -> Key<PushQueue> {
    Key::tag(TARGET_TAG)
}

pub fn job(job: JobId) -> Key<Job> {
    all_jobs().number(job.0)
}

pub fn enqueue_receipt(queue: QueueId, key: &Name) -> Key<EnqueueReceipt> {
    Key::tag(b'e').number(queue.0).name(key)
}

pub fn timers() -> Key<Timer> {
    Key::tag(b't')
}

pub fn all_job_indexes() -> [Key<JobId>; 7] {
    JOB_INDEX_TAGS.map(Key::tag)
}

pub fn retained(queue: QueueId, state: JobState) -> Key<JobId> {
    Key::tag(b'a').number(queue.0).raw(&[state as u8])
}

pub fn ready(queue: QueueId) -> Key<JobId> {
    Key::tag(b'r').number(queue.0)
}

pub fn ready_job(queue: QueueId, priority: i32, due: Timestamp, job: JobId) -> Key<JobId> {
    ready(queue).raw(&i32::MAX.abs_diff(priority).to_be_bytes()).number(due.0).number(job.0)
}

pub fn leases() -> Key<JobId> {
    Key::tag(b'x')
}

pub fn lease(ends: Stamp, job: JobId) -> Key<JobId> {
    leases().number(ends.0).number(job.0)
}

pub fn line(queue: QueueId, key: &Name) -> Key<JobId> {
    Key::tag(b'k').number(queue.0).name(key)
}

pub fn first_in_line(queue: QueueId, key: &Name) -> Key<JobId> {
    Key::tag(b'K').number(queue.0).name(key)
}

pub fn unique(queue: QueueId, key: &Name) -> Key<JobId> {
    Key::tag(b'u').number(queue.0).name(key)
}

pub fn holds(stream: StreamId) -> Key<JobId> {
    Key::tag(b'o').number(stream.0)
}

/// The number that follows the tag: the time of a timer or a lease, or an id.
pub fn first_number(key: &[u8]) -> u64 {
    key.get(1..).and_then(<[u8]>::first_chunk).map_or(0, |number| u64::from_be_bytes(*number))
}

/// How to tell which namespace a packed row belongs to.
pub enum Belonging {
    WholeStore,
    /// By the key's first part.
    Namespace,
    /// By the key's first part, which is the id of a stream, a job or a queue.
    Id,
    /// This and the rest by their value.
    Reference,
    Target,
    Timer,
    JobIndex,
}

pub fn belonging(key: &[u8]) -> Option<Belonging> {
    Some(match key.first()? {
        b'#' | b'R' => Belonging::WholeStore,
        b'h' | b'H' | b'c' | b'A' | b'q' => Belonging::Namespace,
        b's' | b'p' | b'j' | b'e' => Belonging::Id,
        b'l' => Belonging::Reference,
        &TARGET_TAG => Belonging::Target,
        b't' => Belonging::Timer,
        tag => JOB_INDEX_TAGS.contains(tag).then_some(Belonging::JobIndex)?,
    })
}

/// How long the prefix is under which `key` sits in an index that is consumed from its front.
pub fn front_prefix_len(key: &[u8]) -> Option<usize> {
    match key.first() {
        Some(b't' | b'x') => Some(1),
        Some(b'r') => Some(1 + size_of::<u64>()),
        _ => None,
    }
}
