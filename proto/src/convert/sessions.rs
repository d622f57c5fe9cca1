//! The messages of an append session, plain and framed.

use std::collections::BTreeMap;

use anabranch_types::{Ack, Append, BatchIdentity, Refused, StreamId};

use super::batches::copy_entries;
use super::columns::{check_parts, count_rows, interleave, take_part};
use super::*;
use crate::bounds::check_append_count;
use crate::v1;

/// Enough for most streams' and producers' names together.
const USUAL_NAME_BYTES: usize = 64;
/// To copy more entries than this into their column costs more than a message of their own does.
const COLUMN_ENTRY_BYTES: usize = 4 << 10;

/// The server's end of a session's request.
pub trait SessionRequest: Send + 'static {
    type Reply: Send + 'static;

    /// An append that makes no sense is refused in its place, and the others go on.
    fn into_appends(self) -> Result<(Name, Vec<Result<Append, Refused>>)>;
    fn reply(answers: Vec<Result<Ack>>) -> Self::Reply;
}

impl SessionRequest for v1::AppendSessionRequest {
    type Reply = v1::AppendSessionReply;

    fn into_appends(self) -> Result<(Name, Vec<Result<Append, Refused>>)> {
        let v1::AppendSessionRequest { namespace, appends } = self;
        check_append_count(appends.len())?;
        Ok((decode_namespace(&namespace)?, appends.into_iter().map(decode_append).collect()))
    }

    fn reply(answers: Vec<Result<Ack>>) -> v1::AppendSessionReply {
        v1::AppendSessionReply { answers: answers.encode() }
    }
}

fn decode_append(append: v1::Append) -> Result<Append, Refused> {
    let lane = append.lane;
    Append::decode(append).map_err(|error| Refused { lane, error })
}

impl SessionRequest for v1::AppendFrame {
    type Reply = v1::AckFrame;

    fn into_appends(mut self) -> Result<(Name, Vec<Result<Append, Refused>>)> {
        let count = count_rows([
            self.stream_lengths.len(),
            self.producer_lengths.len(),
            self.stream_ids.len(),
            self.attempts.len(),
            self.sequences.len(),
            self.lanes.len(),
            self.entry_lengths.len(),
        ])?;
        check_append_count(count + self.others.len())?;
        check_parts(
            "names",
            &self.names,
            self.stream_lengths.iter().chain(&self.producer_lengths),
        )?;
        check_parts("entries", &self.entries, &self.entry_lengths)?;

        let others = std::mem::take(&mut self.others);
        let (mut names, mut entries) = (&self.names[..], &self.entries[..]);
        let (mut streams, mut producers) = (NameParser::new("stream"), NameParser::new("producer"));
        let rows = (0..count).map(|row| {
            let stream = streams.parse(take_part(&mut names, self.stream_lengths[row]));
            let id = producers.parse(take_part(&mut names, self.producer_lengths[row]));
            let entries = copy_entries(take_part(&mut entries, self.entry_lengths[row]));
            let (attempt, sequence, lane) =
                (self.attempts[row], self.sequences[row], self.lanes[row]);
            let refuse = |error| Refused { lane, error };
            let (stream, id) = (stream.map_err(refuse)?, id.map_err(refuse)?);
            let entries = entries.map_err(|error| refuse(in_field("entries", error)))?;
            Ok(Append {
                stream_id: Some(self.stream_ids[row]).filter(|id| *id != 0).map(StreamId),
                producer: Some(BatchIdentity { id, attempt, sequence, digest: None }),
                lane,
                ..Append::new(stream, entries)
            })
        });
        let appends = interleave(rows, others, |append| Ok(decode_append(append)))?;
        Ok((decode_namespace(&self.namespace)?, appends))
    }

    fn reply(answers: Vec<Result<Ack>>) -> v1::AckFrame {
        let column = || Vec::with_capacity(answers.len());
        let (mut stream_ids, mut firsts, mut nexts) = (column(), column(), column());
        let mut others = BTreeMap::new();
        for (index, answer) in (0..).zip(answers) {
            match answer {
                Ok(Ack { stream_id, first, next, duplicate: false, jobs }) if jobs.is_empty() => {
                    stream_ids.push(stream_id.0);
                    firsts.push(first);
                    nexts.push(next);
                }
                other => drop(others.insert(index, other.encode())),
            }
        }
        v1::AckFrame { stream_ids, firsts, nexts, others }
    }
}

/// Parses the names of one column. A producer that pipelines repeats its names, and then they are
/// parsed twice in all. A name is kept only once it has been repeated, to spare the others a clone.
struct NameParser<'a, T> {
    field: &'static str,
    last: &'a [u8],
    repeated: Option<T>,
}

impl<'a, T: Clone + std::str::FromStr<Err = Error>> NameParser<'a, T> {
    fn new(field: &'static str) -> Self {
        NameParser { field, last: &[], repeated: None }
    }

    #[inline]
    fn parse(&mut self, bytes: &'a [u8]) -> Result<T> {
        let is_repeat = std::mem::replace(&mut self.last, bytes) == bytes;
        if let Some(name) = self.repeated.as_ref().filter(|_| is_repeat) {
            return Ok(name.clone());
        }
        let text = str::from_utf8(bytes).map_err(|_| Error::invalid("a name must be UTF-8"));
        let name = text.and_then(T::from_str).map_err(|error| in_field(self.field, error));
        self.repeated = name.as_ref().ok().filter(|_| is_repeat).cloned();
        name
    }
}

pub fn encode_appends(namespace: &Name, appends: Vec<Append>) -> v1::AppendFrame {
    let count = appends.len();
    let mut frame = v1::AppendFrame {
        namespace: namespace.to_string(),
        stream_lengths: Vec::with_capacity(count),
        producer_lengths: Vec::with_capacity(count),
        stream_ids: Vec::with_capacity(count),
        attempts: Vec::with_capacity(count),
        sequences: Vec::with_capacity(count),
        lanes: Vec::with_capacity(count),
        entry_lengths: Vec::with_capacity(count),
        ..v1::AppendFrame::default()
    };
    let mut names = Vec::with_capacity(count * USUAL_NAME_BYTES);
    let sizes = appends.iter().map(|append| append.entries.bytes().len());
    let mut encoded = Vec::with_capacity(sizes.filter(|size| *size <= COLUMN_ENTRY_BYTES).sum());
    for (index, append) in (0..).zip(appends) {
        match append {
            Append {
                stream,
                stream_id: stream_id @ (None | Some(StreamId(1..))),
                entries,
                producer: Some(BatchIdentity { id, attempt, sequence, digest: None }),
                expected_offset: None,
                save: None,
                lane,
                options: None,
            } if entries.bytes().len() <= COLUMN_ENTRY_BYTES => {
                frame.stream_lengths.push(add_part(&mut names, stream.as_str().as_bytes()));
                frame.producer_lengths.push(add_part(&mut names, id.as_bytes()));
                frame.stream_ids.push(stream_id.map_or(0, |id| id.0));
                frame.attempts.push(attempt);
                frame.sequences.push(sequence);
                frame.lanes.push(lane);
                frame.entry_lengths.push(add_part(&mut encoded, entries.bytes()));
            }
            other => drop(frame.others.insert(index, other.encode())),
        }
    }
    v1::AppendFrame { names: names.into(), entries: encoded.into(), ..frame }
}

/// Gives the part's length. gRPC refuses to send a message in which that has overflowed.
#[inline]
fn add_part(bytes: &mut Vec<u8>, part: &[u8]) -> u32 {
    bytes.extend_from_slice(part);
    part.len() as u32
}

pub fn decode_acks(frame: v1::AckFrame) -> Result<Vec<Result<Ack>>> {
    let v1::AckFrame { stream_ids, firsts, nexts, others } = frame;
    let rows = (0..count_rows([stream_ids.len(), firsts.len(), nexts.len()])?).map(|row| {
        let (stream_id, first, next) = (StreamId(stream_ids[row]), firsts[row], nexts[row]);
        Ok(Ack { stream_id, first, next, duplicate: false, jobs: Vec::new() })
    });
    interleave(rows, others, <Result<Ack>>::decode)
}
