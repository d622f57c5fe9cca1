//! What all of the server's spans share. None of them gets a token, a payload or an error's text.

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, Status};
use opentelemetry_sdk::trace::Span;

/// A span is made before its call is held to the limits, and waits in memory until it is exported.
const MAX_NAME_BYTES: usize = 256;

/// An attribute whose value is a name that a client chose.
pub fn named(key: &'static str, name: &str) -> KeyValue {
    KeyValue::new(key, name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned())
}

pub fn fail(span: &mut Span, error_type: impl Into<opentelemetry::Value>) {
    span.set_attribute(KeyValue::new("error.type", error_type));
    span.set_status(Status::error(""));
}
