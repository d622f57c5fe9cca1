//! Payloads, and the outcome of a stream, which can carry one.

use bytes::Bytes;
use smol_str::SmolStr;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain";

/// A payload: bytes of your own, with a content type and headers. The bytes are stored as they are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    pub bytes: Bytes,
    /// The media type, such as `application/json`. It is empty for plain bytes.
    pub content_type: SmolStr,
    /// Names and values that are stored with the payload, in order.
    pub headers: Vec<(String, String)>,
}

impl Data {
    /// Makes a payload of plain bytes, with no content type.
    pub fn binary(bytes: impl Into<Bytes>) -> Data {
        Data { bytes: bytes.into(), ..Data::default() }
    }

    /// Makes a payload of the type `text/plain`.
    pub fn text(text: impl Into<String>) -> Data {
        Data { content_type: SmolStr::new_inline(TEXT), ..Data::binary(text.into()) }
    }

    /// Makes a payload with any content type.
    #[inline]
    pub fn typed(bytes: Bytes, content_type: &str) -> Data {
        let content_type = match content_type {
            "" => const { SmolStr::new_inline("") },
            JSON => const { SmolStr::new_inline(JSON) },
            TEXT => const { SmolStr::new_inline(TEXT) },
            other => other.into(),
        };
        Data { bytes, content_type, headers: Vec::new() }
    }

    /// Makes a payload of JSON that is already encoded. The bytes are not checked.
    pub fn raw_json(json: impl Into<Bytes>) -> Data {
        Data { content_type: SmolStr::new_inline(JSON), ..Data::binary(json) }
    }

    /// Adds a header after those that the payload has, even if one of them has the same name.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Data {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Gives the value of the first header with exactly this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Says whether the content type is `application/json`, whatever its case and parameters.
    pub fn is_json(&self) -> bool {
        same_media_type(&self.content_type, JSON)
    }
}

/// Compares content types, whatever their case and parameters.
pub fn same_media_type(one: &str, other: &str) -> bool {
    fn without_parameters(text: &str) -> &str {
        text[..text.bytes().position(|byte| byte == b';').unwrap_or(text.len())].trim()
    }
    one == other || without_parameters(one).eq_ignore_ascii_case(without_parameters(other))
}

/// How a stream ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The stream's work succeeded, with or without a result.
    Completed(Option<Data>),
    /// The stream's work failed, with this error.
    Failed(Data),
    /// The stream was cancelled.
    Cancelled,
}

impl Outcome {
    /// Gives the variant's name in lower case, as the JSON API writes it.
    pub fn word(&self) -> &'static str {
        match self {
            Outcome::Completed(_) => "completed",
            Outcome::Failed(_) => "failed",
            Outcome::Cancelled => "cancelled",
        }
    }

    /// Gives the result or the error, if the outcome has one.
    pub fn data(&self) -> Option<&Data> {
        match self {
            Outcome::Completed(result) => result.as_ref(),
            Outcome::Failed(error) => Some(error),
            Outcome::Cancelled => None,
        }
    }
}
