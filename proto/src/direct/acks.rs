//! `AppendSessionReply`.

use anabranch_types::{Ack, Result, StreamId};

use super::Encoded;
use super::fields::{Reader, Writer, generated, split};
use crate::{Wire, v1};

const ANSWERS: u8 = 1;
const ACK_BYTES: usize = 32;

pub fn encode_acks(answers: Vec<Result<Ack>>) -> Encoded {
    let mut message = Writer::with_capacity(answers.len() * ACK_BYTES);
    for answer in answers {
        match answer {
            Ok(Ack { stream_id, first, next, duplicate: false, jobs }) if jobs.is_empty() => {
                let ack = |ack: &mut Writer| {
                    ack.number(1, stream_id.0);
                    ack.number(2, first);
                    ack.number(3, next);
                };
                message.message(ANSWERS, |answer| answer.message(1, ack));
            }
            answer => message.generated(ANSWERS, &Wire::<v1::AppendAnswer>::encode(answer)),
        }
    }
    message.finish()
}

pub fn decode_acks(Encoded(message): Encoded) -> Result<Vec<Result<Ack>>> {
    let (elements, _) = split(&message, ANSWERS, usize::MAX)?;
    let mut answers = Vec::with_capacity(elements.len());
    for element in elements {
        answers.push(match Reader(element).whole(|answer| answer.message(1, read_plain)) {
            Some(ack) => Ok(ack),
            None => Wire::<v1::AppendAnswer>::decode(generated(message.slice_ref(element))?)?,
        });
    }
    Ok(answers)
}

fn read_plain(ack: &mut Reader) -> Option<Ack> {
    let (stream_id, first, next) = (StreamId(ack.number(1)?), ack.number(2)?, ack.number(3)?);
    Some(Ack { stream_id, first, next, duplicate: false, jobs: Vec::new() })
}
