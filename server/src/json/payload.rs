//! How stored bytes appear in JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anabranch_types::{Data, JSON, Outcome, TEXT};
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::reply::ToJson;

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
    if memchr::memchr2(b'\n', b'\r', bytes).is_none() {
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

/// One of `data`, `text` and `base64`, and whatever else that field does not imply.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(description = "")]
pub struct DataForm<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Cow<'a, RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    base64: Option<Payload<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    headers: Option<Headers<'a>>,
}

impl ToJson for Data {
    type Form<'a> = DataForm<'a>;

    fn form(&self) -> DataForm<'_> {
        let mut form = DataForm::default();
        let implied_type = match Payload::of(self) {
            Payload::Json(json) => {
                form.data = Some(json);
                JSON
            }
            Payload::Text(text) => {
                form.text = Some(text);
                TEXT
            }
            binary @ Payload::Binary(_) => {
                form.base64 = Some(binary);
                ""
            }
        };
        form.content_type = Some(&*self.content_type).filter(|given| *given != implied_type);
        form.headers = (!self.headers.is_empty()).then_some(Headers(&self.headers));
        form
    }
}

/// Empty for a stream that completed with no result.
#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "Outcome")]
pub struct OutcomeForm<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<&RawValue>")]
    result: Option<Payload<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<&RawValue>")]
    error: Option<Payload<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cancelled: Option<bool>,
    /// `base64` if the result or error is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    encoding: Option<&'static str>,
}

impl ToJson for Outcome {
    type Form<'a> = OutcomeForm<'a>;

    fn form(&self) -> OutcomeForm<'_> {
        let payload = self.data().map(Payload::of);
        let encoding = matches!(payload, Some(Payload::Binary(_))).then_some("base64");
        let form = OutcomeForm { encoding, ..OutcomeForm::default() };
        match self {
            Outcome::Completed(_) => OutcomeForm { result: payload, ..form },
            Outcome::Failed(_) => OutcomeForm { error: payload, ..form },
            Outcome::Cancelled => OutcomeForm { cancelled: Some(true), ..form },
        }
    }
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
