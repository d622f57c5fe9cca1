//! Payloads, and the outcome of a stream, which can carry one.

use bytes::Bytes;
use smol_str::SmolStr;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain";

/// A payload. The engine never looks inside.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    pub bytes: Bytes,
    /// Empty for plain bytes.
    pub content_type: SmolStr,
    pub headers: Vec<(String, String)>,
}

impl Data {
    pub fn binary(bytes: impl Into<Bytes>) -> Data {
        Data { bytes: bytes.into(), ..Data::default() }
    }

    pub fn text(text: impl Into<String>) -> Data {
        Data { content_type: SmolStr::new_inline(TEXT), ..Data::binary(text.into()) }
    }

    /// For decoders: the usual content types are not copied byte by byte.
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

    /// Takes JSON that is already encoded.
    pub fn raw_json(json: impl Into<Bytes>) -> Data {
        Data { content_type: SmolStr::new_inline(JSON), ..Data::binary(json) }
    }

    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Data {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Whether the content type says JSON, whatever its case and parameters.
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
    Completed(Option<Data>),
    Failed(Data),
    Cancelled,
}

impl Outcome {
    pub fn word(&self) -> &'static str {
        match self {
            Outcome::Completed(_) => "completed",
            Outcome::Failed(_) => "failed",
            Outcome::Cancelled => "cancelled",
        }
    }

    /// The result or the error.
    pub fn data(&self) -> Option<&Data> {
        match self {
            Outcome::Completed(result) => result.as_ref(),
            Outcome::Failed(error) => Some(error),
            Outcome::Cancelled => None,
        }
    }
}
