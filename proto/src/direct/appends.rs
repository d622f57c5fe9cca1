//! `AppendSessionRequest`.

use anabranch_types::{
    Append, BatchIdentity, Data, Entry, Error, ErrorKind, Name, Refused, Result, StreamId,
};
use bytes::Bytes;

use super::Encoded;
use super::fields::{Reader, SMALL_BYTES, Writer, split};
use crate::codec::FieldBudget;
use crate::{Wire, decode_namespace, v1};

const APPENDS: u8 = 2;
/// Each gets an answer, which can be far larger than an empty append.
const MAX_APPENDS: usize = 50_000;
const FRAMING_BYTES: usize = 128;

pub fn encode_appends(namespace: &Name, appends: Vec<Append>) -> Encoded {
    let entries = appends.iter().flat_map(|append| append.entries.iter());
    let mut message =
        Writer::with_capacity(entries.map(|entry| entry.size() + FRAMING_BYTES).sum());
    message.bytes(1, namespace.as_bytes());
    for append in appends {
        match as_plain(&append) {
            Some((data, producer)) => write_plain(&mut message, &append, &data, producer),
            None => message.generated(APPENDS, &Wire::<v1::Append>::encode(append)),
        }
    }
    message.finish()
}

/// One small value from a producer, and nothing else.
fn as_plain(append: &Append) -> Option<(Data, &BatchIdentity)> {
    let Append {
        stream,
        stream_id: _,
        entries,
        producer: Some(producer @ BatchIdentity { id, attempt: _, sequence: _, digest: None }),
        expected_offset: None,
        save: None,
        lane: _,
        options: None,
    } = append
    else {
        return None;
    };
    let (1, Some(Entry::Data(data))) = (entries.len(), entries.decode().next()) else {
        return None;
    };
    let is_small = data.size() + stream.as_str().len() + id.len() <= SMALL_BYTES;
    (is_small && data.headers.is_empty()).then_some((data, producer))
}

fn write_plain(message: &mut Writer, append: &Append, data: &Data, producer: &BatchIdentity) {
    message.message(APPENDS, |fields| {
        fields.bytes(1, append.stream.as_str().as_bytes());
        append.stream_id.into_iter().for_each(|id| fields.number(2, id.0));
        fields.message(3, |entry| entry.data(1, data));
        fields.message(4, |identity| {
            identity.bytes(1, producer.id.as_bytes());
            identity.number(2, producer.attempt.into());
            identity.number(3, producer.sequence);
        });
        fields.number(7, append.lane);
    });
}

/// An append that makes no sense is refused in its place, and the others go on.
pub fn decode_appends(Encoded(message): Encoded) -> Result<(Name, Vec<Result<Append, Refused>>)> {
    let (elements, others) = split(&message, APPENDS, MAX_APPENDS)?;
    if elements.len() > MAX_APPENDS {
        let refusal = format!("there are more than {MAX_APPENDS} appends in a message");
        return Err(Error::new(ErrorKind::TooLarge, refusal));
    }
    let mut budget = FieldBudget::default();
    let request: v1::AppendSessionRequest = budget.decode(others)?;
    let mut appends = Vec::with_capacity(elements.len());
    for element in elements {
        if let Some(append) = Reader(element).whole(|fields| read_plain(fields, &message)) {
            appends.push(Ok(append));
            continue;
        }
        let append @ v1::Append { lane, .. } = budget.decode(message.slice_ref(element))?;
        appends.push(Append::decode(append).map_err(|error| Refused { lane, error }));
    }
    Ok((decode_namespace(&request.namespace)?, appends))
}

fn read_plain(fields: &mut Reader, owner: &Bytes) -> Option<Append> {
    let stream = fields.text(1)?.parse().ok()?;
    let stream_id = fields.optional_number(2)?.map(StreamId);
    let data = fields.message(3, |entry| entry.data(1, owner))?;
    let producer = fields.message(4, |identity| {
        let id = Name::new(identity.text(1)?).ok()?;
        let (attempt, sequence) = (identity.number(2)?, identity.number(3)?);
        Some(BatchIdentity { id, attempt, sequence, digest: None })
    })?;
    let (producer, lane) = (Some(producer), fields.number(7)?);
    Some(Append { stream_id, producer, lane, ..Append::new(stream, vec![Entry::Data(data)]) })
}
