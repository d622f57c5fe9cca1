//! How stored bytes appear in JSON.

use std::borrow::Cow;

use anabranch_types::{Data, JSON, TEXT};
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

/// What a payload really holds. Its content type is only its writer's claim.
pub enum Payload<'a> {
    /// On one line, and otherwise as it was stored.
    Json(Cow<'a, RawValue>),
    Text(&'a str),
    Binary(&'a [u8]),
}

impl<'a> Payload<'a> {
    pub fn of(data: &'a Data) -> Payload<'a> {
        match str::from_utf8(&data.bytes) {
            Ok(text) if data.is_json() => one_line(text).map_or(Payload::Text(text), Payload::Json),
            Ok(text) => Payload::Text(text),
            Err(_) => Payload::Binary(&data.bytes),
        }
    }
}

fn one_line(text: &str) -> Option<Cow<'_, RawValue>> {
    let json: &RawValue = serde_json::from_str(text).ok()?;
    let bytes = json.get().as_bytes();
    if !bytes.contains(&b'\n') && !bytes.contains(&b'\r') {
        return Some(Cow::Borrowed(json));
    }
    // In valid JSON a line break, and the indentation after it, can only lie between tokens.
    let joined = json.get().split(['\n', '\r']).map(str::trim_ascii_start).collect();
    RawValue::from_string(joined).ok().map(Cow::Owned)
}

impl Serialize for Payload<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Payload::Json(json) => json.serialize(serializer),
            Payload::Text(text) => text.serialize(serializer),
            Payload::Binary(bytes) => {
                serializer.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD))
            }
        }
    }
}

struct Headers<'a>(&'a [(String, String)]);

impl Serialize for Headers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// Writes `data`, `text` or `base64`, and whatever else that field does not imply.
pub fn write_data<M: SerializeMap>(map: &mut M, data: &Data) -> Result<(), M::Error> {
    let payload = Payload::of(data);
    let (key, implied_type) = match payload {
        Payload::Json(_) => ("data", JSON),
        Payload::Text(_) => ("text", TEXT),
        Payload::Binary(_) => ("base64", ""),
    };
    map.serialize_entry(key, &payload)?;
    fields!(map,
        "content_type"? => Some(&data.content_type).filter(|given| *given != implied_type),
        "headers"? => (!data.headers.is_empty()).then_some(Headers(&data.headers)),
    );
    Ok(())
}

/// Writes a result or an error under `key`. Text is a JSON string there.
pub fn write_ending<M: SerializeMap>(map: &mut M, key: &str, data: &Data) -> Result<(), M::Error> {
    let payload = Payload::of(data);
    map.serialize_entry(key, &payload)?;
    fields!(map, "encoding"? => matches!(payload, Payload::Binary(_)).then_some("base64"),);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_stored_as_json_prints_as_one_valid_line() {
        let cases: [(&[u8], &str); 7] = [
            (br#"{"b": 1e400, "a": 123456789012345678901234}"#, ""),
            (b" {\r\n  \"a b\": [1,\n\t2]\n}\n", r#"{"a b": [1,2]}"#),
            (b"1}\n{\"data\":2", r#""1}\n{\"data\":2""#),
            (b"\"a\nb\"", r#""\"a\nb\"""#),
            (b"1\n2", r#""1\n2""#),
            (b"", r#""""#),
            (b"\"\xff\"", r#""Iv8i""#),
        ];
        for (stored, expected) in cases {
            let printed = serde_json::to_vec(&Payload::of(&Data::raw_json(stored))).unwrap();
            assert_eq!(printed, if expected.is_empty() { stored } else { expected.as_bytes() });
        }
    }
}
