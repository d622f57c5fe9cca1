use anabranch_types::{
    Ack, Append, AppendOptions, BatchIdentity, GetProducer, ProducerInfo, SaveConsumer,
};

use super::*;
use crate::to_status;
use crate::v1::{self, append_answer::Answer};

structs! {
    Append => Append { stream, stream_id, entries, producer, expected_offset, save, lane, options }
    AppendOptions => AppendOptions { must_exist, content_type, order_key, keep_earlier_attempts, tag }
    BatchIdentity => BatchIdentity { id, attempt, sequence, digest }
    SaveConsumer => SaveConsumer { stream, name, position, version, scope }
    Ack => Ack { stream_id, first, next, duplicate, jobs }
    ProducerInfo => ProducerInfo { stream_id, attempt, next_sequence }
}

requests! {
    Append => AppendRequest = append;
    SaveConsumer => SaveConsumerRequest = save;
}
requests!(GetProducer => GetProducerRequest { stream, producer });
replies!(ProducerInfo => v1::ProducerInfo);

impl Reply for Ack {
    type Message = v1::AppendAnswer;

    fn into_message(result: Result<Ack>) -> Result<v1::AppendAnswer, Status> {
        match result {
            Err(error) if error.is_retryable() => Err(to_status(error)),
            answer => Ok(answer.encode()),
        }
    }

    fn from_message(message: v1::AppendAnswer) -> Result<Ack> {
        <Result<Ack>>::decode(message)?
    }
}

impl Wire<v1::AppendAnswer> for Result<Ack> {
    fn encode(self) -> v1::AppendAnswer {
        let answer = match self {
            Ok(ack) => Answer::Ack(ack.encode()),
            Err(error) => Answer::Error(Box::new(error.encode())),
        };
        v1::AppendAnswer { answer: Some(answer) }
    }

    fn decode(wire: v1::AppendAnswer) -> Result<Self> {
        match chosen(wire.answer, "an answer")? {
            Answer::Ack(ack) => Wire::decode(ack).map(Ok),
            Answer::Error(error) => Wire::decode(*error).map(Err),
        }
    }
}
