//! The three messages that carry records in bulk, written and read straight from the shared types.
//!
//! Generated code builds a tree of messages for each record and measures it again at every level.
//! So the usual elements, plain data and its acks, take a short cut to the same protobuf. Every other
//! element, and one whose fields come in an unusual order, goes through the generated code.

mod acks;
mod appends;
mod fields;
mod pages;
pub(crate) mod reframe;
#[cfg(test)]
mod tests;

use bytes::{Buf, BufMut, Bytes};
use prost::encoding::{DecodeContext, WireType, skip_field};
use prost::{DecodeError, Message};

pub use self::acks::{decode_acks, encode_acks};
pub use self::appends::{decode_appends, encode_appends};
pub use self::pages::{decode_page, encode_page};

/// A message as its bytes. The generated client and server carry it in place of those three.
#[derive(Debug, Default)]
pub struct Encoded(pub Bytes);

impl Message for Encoded {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        buffer.put_slice(&self.0);
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn merge(&mut self, mut buffer: impl Buf) -> Result<(), DecodeError> {
        self.0 = buffer.copy_to_bytes(buffer.remaining());
        Ok(())
    }

    /// Only a message inside another is merged field by field, and this never is.
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        skip_field(wire_type, tag, buffer, context)
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}
