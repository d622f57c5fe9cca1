//! How the server decodes requests. An empty field is two bytes on the wire and can be hundreds in
//! memory, so a request is bounded in fields as well as in bytes.

use std::marker::PhantomData;

use anabranch_types::{Error, ErrorKind};
use bytes::{Buf, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

use crate::to_status;

/// Room for the most records that a batch may have by default, each with 10 headers.
const MAX_FIELDS: usize = 500_000;
/// A field is a key and then a length or a number, and neither is shorter than a byte.
const NUMBERS_PER_FIELD: usize = 2;

pub struct ServerCodec<Reply, Request>(PhantomData<(Reply, Request)>);

impl<Reply, Request> Default for ServerCodec<Reply, Request> {
    fn default() -> Self {
        ServerCodec(PhantomData)
    }
}

impl<Reply: Message + 'static, Request: Message + Default + 'static> Codec
    for ServerCodec<Reply, Request>
{
    type Encode = Reply;
    type Decode = Request;
    type Encoder = ProstEncoder<Reply>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Reply, Request: Message + Default> Decoder for ServerCodec<Reply, Request> {
    type Item = Request;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Request>, Status> {
        let bytes = message.copy_to_bytes(message.remaining());
        FieldBudget::default().decode(bytes).map(Some).map_err(to_status)
    }
}

/// What one request may still have, over all the parts that it is decoded in.
pub struct FieldBudget {
    numbers_left: usize,
}

impl Default for FieldBudget {
    fn default() -> FieldBudget {
        FieldBudget { numbers_left: NUMBERS_PER_FIELD * MAX_FIELDS }
    }
}

impl FieldBudget {
    pub fn decode<M: Message + Default>(&mut self, bytes: Bytes) -> Result<M, Error> {
        let mut counted = Counted { bytes, numbers_left: self.numbers_left };
        let message = M::decode(&mut counted);
        self.numbers_left = counted.numbers_left;
        if self.numbers_left == 0 {
            let message = format!(
                "a request has too many fields, and the limit is about {MAX_FIELDS}: send fewer \
                 records (max-batch-records) or headers at once"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        message.map_err(|error| Error::invalid(format!("malformed request: {error}")))
    }
}

/// Seems to end once too many numbers have been read from it. Prost steps over each with `advance`.
struct Counted {
    bytes: Bytes,
    numbers_left: usize,
}

impl Buf for Counted {
    #[inline]
    fn remaining(&self) -> usize {
        self.chunk().len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        if self.numbers_left == 0 { &[] } else { &self.bytes }
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.numbers_left = self.numbers_left.saturating_sub(1);
        self.bytes.advance(count);
    }

    /// Not counted, since the caller has already checked how many it may take.
    fn get_u8(&mut self) -> u8 {
        self.bytes.get_u8()
    }

    #[inline]
    fn copy_to_bytes(&mut self, length: usize) -> Bytes {
        self.bytes.split_to(length)
    }
}
