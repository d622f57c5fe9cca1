//! Adds a batch to one stream, in three parts: whether it is a resend, whether the stream takes it,
//! and the write. A caller puts its own refusals between them, so that all come before any change.

use anabranch_types::{
    Ack, AppendOptions, Entry, Error, ErrorKind, JobId, Offset, Result, StreamId, StreamState,
};

use super::dedupe::{self, Identity, Landed, Verdict};
use super::submission_cache::SubmissionCache;
use super::{options, producers};
use crate::schema::{Address, Batch, Head, Origin, Producer, Receipt, Sent, Target, keys};
use crate::state::{Transaction, View};

/// All of an append that concerns its own stream.
pub struct StreamBatch {
    pub address: Address,
    pub pinned: Option<StreamId>,
    pub identity: Option<Identity>,
    pub expected_offset: Option<Offset>,
    pub options: Option<Box<AppendOptions>>,
    pub entries: Batch,
    pub closes: Option<StreamState>,
}

pub enum Admission {
    /// The batch has landed before, and this is its answer.
    Duplicate(Ack),
    /// The batch is no resend. It is still refused if `in_sequence` is an error.
    New { producer: Option<Producer>, in_sequence: Result<()> },
}

/// Looks for the batch among those that have landed. `head` is that of the batch's stream.
pub fn admit(
    view: View,
    head: Option<&Head>,
    batch: &StreamBatch,
    cache: &mut SubmissionCache,
) -> Result<Admission> {
    batch.address.check_pin(head, batch.pinned)?;
    if batch.options.as_ref().is_some_and(|wanted| options::is_missing(head, wanted)) {
        return Err(batch.address.not_found());
    }
    let Some(identity) = &batch.identity else {
        return Ok(Admission::New { producer: None, in_sequence: Ok(()) });
    };
    let producer = head.map(|head| producers::find(view, head, &identity.producer));
    let producer = producer.transpose()?.flatten();
    let landed = match head.zip(producer.as_ref()) {
        Some((head, producer)) => producers::landed(view, head, producer, identity, cache)?,
        None => Landed::Nothing,
    };
    Ok(match (dedupe::judge(identity, producer.as_ref(), landed), head) {
        (Ok(Verdict::Duplicate(Receipt { first, next, jobs, .. })), Some(head)) => {
            Admission::Duplicate(Ack { stream_id: head.id, first, next, duplicate: true, jobs })
        }
        (verdict, _) => Admission::New { producer, in_sequence: verdict.map(drop) },
    })
}

impl StreamBatch {
    /// Refuses a new batch that its stream does not take.
    pub fn check(
        &self,
        view: View,
        head: Option<&Head>,
        cache: &mut SubmissionCache,
    ) -> Result<()> {
        let stream = &self.address.stream;
        if let Some(head) = head {
            cache.check_open(view, stream, head)?;
            if head.is_being_deleted {
                let message = format!("stream {stream} is being deleted");
                return Err(Error::new(ErrorKind::Deleted, message));
            }
        }
        let next = head.map_or(0, |head| head.next);
        if let Some(expected) = self.expected_offset.filter(|expected| *expected != next) {
            let message =
                format!("stream {stream} is at offset {next}, and the batch expected {expected}");
            return Err(Error::new(ErrorKind::Moved { next }, message));
        }
        match head.zip(self.options.as_deref()) {
            Some((head, asked)) => options::check(view, stream, head, asked),
            None => Ok(()),
        }
    }

    /// Writes a batch that has passed. `resolve` is given the head once the batch's offsets are
    /// known, and gives the targets of its links and jobs, by the index of their entries, and the
    /// ids of its jobs.
    pub fn write(
        self,
        transaction: &mut Transaction,
        head: Option<Head>,
        mut producer: Option<Producer>,
        resolve: impl FnOnce(
            &mut Transaction,
            &Address,
            &mut Head,
        ) -> Result<(Vec<(u32, Target)>, Vec<JobId>)>,
    ) -> Result<Ack> {
        let StreamBatch { address, identity, options, entries, closes, .. } = self;
        let mut head = head.unwrap_or_else(|| transaction.new_head(&address));
        if let Some(key) = options.as_ref().and_then(|options| options.order_key.as_ref()) {
            transaction.put(keys::order_key(head.id), &key.to_vec())?;
        }
        if let (Some(producer), Some(identity)) = (&mut producer, &identity)
            && !options.is_some_and(|options| options.keep_earlier_attempts)
        {
            producers::supersede(transaction, &mut head, producer, identity.attempt);
        }
        let (targets, jobs) = resolve(transaction, &address, &mut head)?;
        head.has_references |= !targets.is_empty();

        let origin = identity.as_ref().map(|identity| origin(identity, &entries));
        let bytes_before = head.bytes;
        let offsets = transaction.append(&mut head, origin, entries, &targets);
        let (first, next) = (offsets.start, offsets.end);
        if let Some(identity) = identity {
            let receipt =
                Receipt { digest: identity.digests.stored, first, next, jobs: jobs.clone() };
            producers::remember(transaction, &mut head, producer, identity, receipt, bytes_before)?;
        }
        let ack = Ack { stream_id: head.id, first, next, duplicate: false, jobs };
        head.state = closes.unwrap_or(head.state);
        transaction.put_head(address, head);
        Ok(ack)
    }
}

fn origin(identity: &Identity, entries: &Batch) -> Origin {
    let follows_from_frame = identity.is_digest_of_entries && entries.cuts.is_empty();
    let digest = (!follows_from_frame).then_some(identity.digests.stored);
    let sent = Sent { sequence: identity.sequence, count: entries.count, digest };
    let producer = identity.author.as_ref().unwrap_or(&identity.producer).clone();
    Origin { producer, attempt: identity.attempt, sent: Some(sent) }
}

/// Appends a record of the engine's own, and gives its offset. The caller puts the head.
pub fn record(transaction: &mut Transaction, head: &mut Head, entry: &Entry) -> Offset {
    if let Entry::Close(outcome) = entry {
        head.state = outcome.into();
    }
    transaction.append(head, None, Batch::of_one(entry), &[]).start
}
