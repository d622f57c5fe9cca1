//! Protobuf fields with tags below 16, in rising order.

use anabranch_types::{Data, Error, Result};
use bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, encode_varint, skip_field};
use prost::{DecodeError, Message};

use super::Encoded;

/// An element with no more content than this has every length fit in two bytes.
pub const SMALL_BYTES: usize = 15_000;
/// tonic copies a message in behind a header of this size. With the same offset here that copy is
/// aligned, and some processors are many times slower at one that is a few bytes off.
const GRPC_HEADER_BYTES: usize = 5;

const fn key(tag: u8, wire_type: WireType) -> u8 {
    tag << 3 | wire_type as u8
}

pub struct Writer(Vec<u8>);

impl Writer {
    pub fn with_capacity(bytes: usize) -> Writer {
        let mut buffer = Vec::with_capacity(GRPC_HEADER_BYTES + bytes);
        buffer.extend([0; GRPC_HEADER_BYTES]);
        Writer(buffer)
    }

    pub fn finish(self) -> Encoded {
        Encoded(Bytes::from(self.0).slice(GRPC_HEADER_BYTES..))
    }

    #[inline]
    pub fn number(&mut self, tag: u8, number: u64) {
        self.0.push(key(tag, WireType::Varint));
        self.varint(number);
    }

    #[inline]
    pub fn bytes(&mut self, tag: u8, bytes: &[u8]) {
        self.0.push(key(tag, WireType::LengthDelimited));
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    /// A small message. Its length is filled in afterwards, padded to two bytes as protobuf allows.
    #[inline]
    pub fn message(&mut self, tag: u8, fields: impl FnOnce(&mut Writer)) {
        self.0.extend([key(tag, WireType::LengthDelimited), 0, 0]);
        let start = self.0.len();
        fields(self);
        let length = self.0.len() - start;
        self.0[start - 2..start].copy_from_slice(&[length as u8 | 0x80, (length >> 7) as u8]);
    }

    /// Data without headers.
    #[inline]
    pub fn data(&mut self, tag: u8, data: &Data) {
        self.message(tag, |fields| {
            fields.bytes(1, &data.bytes);
            fields.bytes(2, data.content_type.as_bytes());
        });
    }

    pub fn generated(&mut self, tag: u8, message: &impl Message) {
        self.0.push(key(tag, WireType::LengthDelimited));
        encode_varint(message.encoded_len() as u64, &mut self.0);
        self.generated_fields(message);
    }

    pub fn generated_fields(&mut self, message: &impl Message) {
        message.encode_raw(&mut self.0);
    }

    #[inline]
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
}

/// `None` from any call means only that the short cut does not apply.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn optional_number(&mut self, tag: u8) -> Option<Option<u64>> {
        if self.takes(key(tag, WireType::Varint)) { self.varint().map(Some) } else { Some(None) }
    }

    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self, tag: u8) -> Option<T> {
        self.optional_number(tag)?.unwrap_or(0).try_into().ok()
    }

    #[inline]
    pub fn has(&self, tag: u8) -> bool {
        self.0.first() == Some(&key(tag, WireType::LengthDelimited))
    }

    #[inline]
    pub fn bytes(&mut self, tag: u8) -> Option<&'a [u8]> {
        if !self.takes(key(tag, WireType::LengthDelimited)) {
            return Some(&[]);
        }
        let length = self.varint()?.try_into().ok()?;
        self.0.split_off(..length)
    }

    #[inline]
    pub fn text(&mut self, tag: u8) -> Option<&'a str> {
        match self.bytes(tag)? {
            [] => Some(""),
            bytes => str::from_utf8(bytes).ok(),
        }
    }

    /// A message that is present, and has no more than `fields` takes.
    #[inline]
    pub fn message<T>(
        &mut self,
        tag: u8,
        fields: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        self.has(tag).then_some(())?;
        Reader(self.bytes(tag)?).whole(fields)
    }

    #[inline]
    pub fn whole<T>(mut self, fields: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        fields(&mut self).filter(|_| self.0.is_empty())
    }

    /// Data without headers, which goes on sharing the message that `owner` is.
    #[inline]
    pub fn data(&mut self, tag: u8, owner: &Bytes) -> Option<Data> {
        self.message(tag, |fields| {
            Some(Data::typed(owner.slice_ref(fields.bytes(1)?), fields.text(2)?))
        })
    }

    #[inline]
    fn takes(&mut self, key: u8) -> bool {
        self.0.strip_prefix(&[key]).map(|rest| self.0 = rest).is_some()
    }

    #[inline]
    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return (index < 9 || *byte < 2).then_some(number);
            }
        }
        None
    }
}

/// Parts a message into the elements of one repeated field, at most `limit`, and its other fields.
pub fn split(message: &[u8], tag: u8, limit: usize) -> Result<(Vec<&[u8]>, Bytes)> {
    let (mut reader, mut elements, mut others) = (Reader(message), Vec::new(), Vec::new());
    while !reader.0.is_empty() && elements.len() <= limit {
        if reader.has(tag) {
            elements
                .push(reader.bytes(tag).ok_or_else(|| Error::invalid("a message is cut short"))?);
            continue;
        }
        let field = reader.0;
        let (found, wire_type) = decode_key(&mut reader.0).map_err(malformed)?;
        if found == u32::from(tag) {
            return Err(Error::invalid(format!("a message is malformed at field {tag}")));
        }
        skip_field(wire_type, found, &mut reader.0, DecodeContext::default()).map_err(malformed)?;
        others.extend_from_slice(&field[..field.len() - reader.0.len()]);
    }
    Ok((elements, others.into()))
}

pub fn generated<M: Message + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(malformed)
}

fn malformed(error: DecodeError) -> Error {
    Error::invalid(format!("a message is malformed: {error}"))
}
