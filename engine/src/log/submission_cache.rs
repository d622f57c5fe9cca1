//! What the appends of one submission have had to look up. Without it, a short message of resends
//! or of appends to closed streams could make the writer read gigabytes.

use anabranch_types::{
    Data, Error, ErrorKind, Name, Outcome, Result, StreamId, StreamRef, StreamState,
};
use foldhash::HashMap;

use super::dedupe::Identity;
use super::read;
use crate::schema::{Frame, Head, Receipt};
use crate::state::View;

const MAX_RECEIPTS: usize = 100_000;
/// Each refusal for a closed stream holds its result, until together they come to this.
const MAX_OUTCOME_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct SubmissionCache {
    receipts: HashMap<(StreamId, Name, u32, u64), Receipt>,
    outcomes: HashMap<StreamId, Outcome>,
    outcome_bytes: usize,
}

impl SubmissionCache {
    pub fn receipt(&self, stream: StreamId, batch: &Identity) -> Option<Receipt> {
        self.receipts.get(&(stream, batch.producer.clone(), batch.attempt, batch.sequence)).cloned()
    }

    /// Notes the batch that `frame` is, unless it takes more than the frame to answer for it. A stream
    /// with a `sole_producer` has had every batch from that one, whatever name the frame bears.
    pub fn note(&mut self, stream: StreamId, frame: &Frame, sole_producer: Option<&Name>) {
        if let Some(origin) = &frame.origin
            && let Some(sent) = origin.sent.filter(|sent| sent.count == frame.count)
            && frame.targets.is_empty()
        {
            if self.receipts.len() == MAX_RECEIPTS {
                self.receipts.clear();
            }
            let (first, next) = (frame.first, frame.next());
            let producer = sole_producer.unwrap_or(&origin.producer).clone();
            let batch = (stream, producer, origin.attempt, sent.sequence);
            self.receipts.insert(
                batch,
                Receipt { digest: frame.digest(&sent), first, next, jobs: Vec::new() },
            );
        }
    }

    /// Refuses a stream that is closed, with its outcome.
    pub fn check_open(&mut self, view: View, stream: &StreamRef, head: &Head) -> Result<()> {
        let bare = match head.state {
            StreamState::Open => return Ok(()),
            StreamState::Completed => Outcome::Completed(None),
            StreamState::Failed => Outcome::Failed(Data::default()),
            StreamState::Cancelled => Outcome::Cancelled,
        };
        let message = format!("stream {stream} is closed: {}", bare.word());
        if self.outcome_bytes > MAX_OUTCOME_BYTES {
            let message = format!("{message} (await the outcome for its result)");
            return Err(Error::new(ErrorKind::Closed { outcome: bare }, message));
        }
        let outcome = match self.outcomes.get(&head.id) {
            Some(outcome) => outcome.clone(),
            None => read::outcome(view, head)?.unwrap_or(bare),
        };
        self.outcomes.insert(head.id, outcome.clone());
        self.outcome_bytes += outcome.data().map_or(0, Data::size);
        Err(Error::new(ErrorKind::Closed { outcome }, message))
    }
}
