//! Carries a job's trace to its handler, its steps and its children.
//!
//! With the feature `opentelemetry`, each attempt and each step has a span. Without it, a job's trace
//! context is only passed on to its children.

#[cfg(not(feature = "opentelemetry"))]
mod no_spans;
#[cfg(feature = "opentelemetry")]
mod spans;

use anabranch_types::{Data, TraceContext};

#[cfg(not(feature = "opentelemetry"))]
pub use self::no_spans::{Span, active_trace};
#[cfg(feature = "opentelemetry")]
pub use self::spans::{Span, active_trace};

/// Puts a new job in the trace of the active span or, if there is none, in that of its parent job.
pub fn join(payload: &mut Data, parent: Option<&TraceContext>) {
    if let Some(trace) = active_trace().as_ref().or(parent) {
        payload.join_trace(trace);
    }
}
