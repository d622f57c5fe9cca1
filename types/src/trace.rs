//! A job's place in a distributed trace, which travels in its payload's headers.

use crate::Data;

pub const TRACEPARENT_HEADER: &str = "traceparent";
pub const TRACESTATE_HEADER: &str = "tracestate";

/// W3C Trace Context asks that this much of a `tracestate` be passed on.
const MAX_STATE_BYTES: usize = 512;

/// A W3C trace context, which places a job in a distributed trace. Both its values are well formed,
/// so they are safe in an HTTP header or an environment variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceContext {
    parent: String,
    state: Option<String>,
}

impl TraceContext {
    /// Reads the values of the two W3C headers, and gives `None` if `traceparent` is malformed. A
    /// `tracestate` that is not printable ASCII is left out, and one over 512 bytes loses its last
    /// members.
    pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<TraceContext> {
        let mut fields = traceparent.splitn(5, '-');
        let mut hex = |digits: usize| {
            let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            fields.next().filter(|field| field.len() == digits && field.bytes().all(is_digit))
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        let is_zero = |id: &str| id.bytes().all(|digit| digit == b'0');
        // A later version may have more fields, and is passed on as the one that is known.
        let has_more = fields.next().is_some();
        if version == "ff" || (version == "00" && has_more) || is_zero(trace) || is_zero(span) {
            return None;
        }
        let state = tracestate.and_then(usable_state).map(Into::into);
        Some(TraceContext { parent: format!("00-{trace}-{span}-{flags}"), state })
    }

    /// Gives the value of the `traceparent` header.
    pub fn traceparent(&self) -> &str {
        &self.parent
    }

    /// Gives the value of the `tracestate` header, if there is one.
    pub fn tracestate(&self) -> Option<&str> {
        self.state.as_deref()
    }

    /// Gives the names and values of the headers that pass this context on.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let state = self.tracestate().map(|state| (TRACESTATE_HEADER, state));
        std::iter::once((TRACEPARENT_HEADER, self.traceparent())).chain(state)
    }
}

fn usable_state(state: &str) -> Option<&str> {
    let end = match state.as_bytes().get(..=MAX_STATE_BYTES) {
        Some(start) => start.iter().rposition(|byte| *byte == b',')?,
        None => state.len(),
    };
    let is_printable = |byte| matches!(byte, b'\t' | b' '..=b'~');
    Some(&state[..end]).filter(|state| !state.is_empty() && state.bytes().all(is_printable))
}

pub fn is_trace_header(name: &str) -> bool {
    name == TRACEPARENT_HEADER || name == TRACESTATE_HEADER
}

impl Data {
    /// Gives the trace context in the payload's headers, if there is a well-formed one.
    pub fn trace(&self) -> Option<TraceContext> {
        TraceContext::parse(self.header(TRACEPARENT_HEADER)?, self.header(TRACESTATE_HEADER))
    }

    /// Says whether the payload has a `traceparent` or `tracestate` header, well formed or not.
    pub fn has_trace_headers(&self) -> bool {
        self.headers.iter().any(|(name, _)| is_trace_header(name))
    }

    /// Adds the headers that put a job with this payload in `trace`. A payload that has trace
    /// headers keeps its own, so an empty `traceparent` keeps a job out of every trace.
    pub fn join_trace(&mut self, trace: &TraceContext) {
        if !self.has_trace_headers() {
            self.headers.extend(trace.headers().map(|(name, value)| (name.into(), value.into())));
        }
    }
}

#[cfg(feature = "opentelemetry")]
mod open_telemetry {
    use opentelemetry::Context;
    use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId};

    use super::TraceContext;

    impl TraceContext {
        /// Gives an OpenTelemetry span's context, or `None` if the span is in no trace.
        pub fn of_span(span: &SpanContext) -> Option<TraceContext> {
            let (trace, id, flags) = (span.trace_id(), span.span_id(), span.trace_flags());
            let parent = span.is_valid().then(|| format!("00-{trace}-{id}-{flags:02x}"))?;
            TraceContext::parse(&parent, Some(&span.trace_state().header()))
        }

        /// Gives this context as that of a remote OpenTelemetry span.
        pub fn to_span(&self) -> SpanContext {
            let field = |index| self.parent.split('-').nth(index).unwrap_or_default();
            SpanContext::new(
                TraceId::from_hex(field(1)).unwrap_or(TraceId::INVALID),
                SpanId::from_hex(field(2)).unwrap_or(SpanId::INVALID),
                TraceFlags::new(u8::from_str_radix(field(3), 16).unwrap_or_default()),
                true,
                self.tracestate().and_then(|state| state.parse().ok()).unwrap_or_default(),
            )
        }

        /// Gives the OpenTelemetry context in which to start a span that continues this trace.
        pub fn to_parent(&self) -> Context {
            Context::new().with_remote_span_context(self.to_span())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The Python and TypeScript SDKs are held to the same cases.
    #[test]
    fn a_trace_context_is_read_as_the_shared_cases_say() {
        type Headers = (String, Option<String>);
        for line in include_str!("../../tests/trace-contexts.jsonl").lines() {
            let ((parent, state), expected): (Headers, Option<Headers>) =
                serde_json::from_str(line).unwrap();
            let read = TraceContext::parse(&parent, state.as_deref());
            assert_eq!(read.map(|read| (read.parent, read.state)), expected, "{line}");
        }
    }
}
