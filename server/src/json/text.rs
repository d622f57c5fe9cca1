//! Strings that may hold half a character, as one does that JavaScript cut inside an emoji. JSON
//! can spell such a lone surrogate, and UTF-8 cannot.

use std::fmt;

use anabranch_types::{Data, Error, Result, TEXT, same_media_type};
use serde::Deserializer;
use serde::de::Visitor;
use serde_json::value::RawValue;

/// The payload for a `text` field. Plain text with half a character is stored as a JSON string,
/// which is read back as the same string and is whole again once it is joined with the next.
pub fn text_payload(json: &RawValue, content_type: Option<&str>) -> Result<Data> {
    match serde_json::from_str::<String>(json.get()) {
        Ok(text) => Ok(Data::typed(text.into(), content_type.unwrap_or(TEXT))),
        Err(_) if !json.get().starts_with('"') => Err(Error::invalid("text: expected a string")),
        Err(_) if content_type.is_none_or(|given| same_media_type(given, TEXT)) => {
            Ok(Data::raw_json(json.get().to_owned()))
        }
        Err(_) => Err(Error::invalid(
            "text: it has half a character (a lone surrogate), which only plain text can hold",
        )),
    }
}

/// Reads a string with its half characters replaced. The reason for a failure is often cut to
/// length, and must be recorded all the same.
pub fn lossy<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    struct Lossy;

    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into())
        }
    }

    // Asked for bytes, `serde_json` lets a lone surrogate through.
    input.deserialize_bytes(Lossy)
}
