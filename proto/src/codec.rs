//! How the server decodes requests. An empty field is two bytes on the wire and can be hundreds in
//! memory, so a request is bounded in fields as well as in bytes.

use std::marker::PhantomData;

use anabranch_types::Error;
use bytes::{Buf, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

use crate::bounds::{MAX_FIELDS, too_many_fields};
use crate::to_status;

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
        decode_bounded(bytes).map(Some).map_err(to_status)
    }
}

fn decode_bounded<M: Message + Default>(bytes: Bytes) -> Result<M, Error> {
    let mut counted = Counted { bytes, numbers_left: NUMBERS_PER_FIELD * MAX_FIELDS };
    let message = M::decode(&mut counted);
    if counted.numbers_left == 0 {
        return Err(too_many_fields());
    }
    message.map_err(|error| Error::invalid(format!("malformed request: {error}")))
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
