//! Between bodies and records. A JSON stream has a record for each value, and any other a record
//! for each append.

use anabranch_types::{
    Body, Data, Entry, Error, JOB_EVENT_HEADER, JSON, Limits, Record, Result, StreamInfo,
    same_media_type,
};
use bytes::Bytes;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::json::Payload;

pub const BINARY: &str = "application/octet-stream";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Json,
    Text,
    Binary,
}

impl Format {
    pub fn of(content_type: &str) -> Format {
        match content_type.split_once('/') {
            _ if same_media_type(content_type, JSON) => Format::Json,
            Some((kind, _)) if kind.eq_ignore_ascii_case("text") => Format::Text,
            _ => Format::Binary,
        }
    }
}

/// A stream that was given no type can hold any mix of payloads, and only JSON keeps them apart.
pub fn type_of(info: &StreamInfo) -> &str {
    info.settings.content_type.as_deref().unwrap_or(JSON)
}

pub fn entries(limits: &Limits, content_type: &str, body: Bytes) -> Result<Vec<Entry>> {
    if body.is_empty() {
        return Ok(Vec::new());
    }
    if Format::of(content_type) == Format::Json {
        let entry = |value: &RawValue| Data::raw_json(body.slice_ref(value.get().as_bytes()));
        return Ok(json_values(limits, &body)?.into_iter().map(entry).map(Entry::Data).collect());
    }
    let content_type = if same_media_type(content_type, BINARY) { "" } else { content_type };
    Ok(vec![Entry::Data(Data { content_type: content_type.into(), ..Data::binary(body) })])
}

/// An array is a batch of its elements.
fn json_values<'a>(limits: &Limits, body: &'a [u8]) -> Result<Vec<&'a RawValue>> {
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let malformed = |error| Error::invalid(format!("the body is not JSON: {error}"));
    if !json.trim_ascii_start().starts_with(b"[") {
        return Ok(vec![serde_json::from_slice(json).map_err(malformed)?]);
    }
    if json.len() > limits.batch_records {
        // Counting takes no memory, and millions of tiny values would.
        let counted: Vec<IgnoredAny> = serde_json::from_slice(json).map_err(malformed)?;
        limits.check_batch_records(counted.len())?;
    }
    serde_json::from_slice(json).map_err(malformed)
}

/// All that the protocol's readers see of these records. They get no headers, and so could not tell
/// a job's own records from its data.
pub fn payloads(records: Vec<Record>) -> Vec<Data> {
    records.into_iter().filter_map(payload).collect()
}

pub fn payload(record: Record) -> Option<Data> {
    let Body::Data(data) = record.body else { return None };
    data.header(JOB_EVENT_HEADER).is_none().then_some(data)
}

/// Other interfaces can put anything in a JSON stream, and the array must stay valid.
#[derive(Serialize)]
#[serde(untagged)]
enum Element<'a> {
    JsonOrText(Payload<'a>),
    Binary { base64: Payload<'a> },
}

pub fn render(format: Format, payloads: &[Data]) -> Result<Vec<u8>> {
    if format != Format::Json {
        return Ok(payloads.iter().map(|data| &data.bytes[..]).collect::<Vec<_>>().concat());
    }
    let element = |data| match Payload::of(data) {
        base64 @ Payload::Binary(_) => Element::Binary { base64 },
        payload => Element::JsonOrText(payload),
    };
    serde_json::to_vec(&payloads.iter().map(element).collect::<Vec<_>>())
        .map_err(|error| Error::corrupt(format!("a record cannot be written as JSON: {error}")))
}
