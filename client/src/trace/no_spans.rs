//! What stands in for `spans.rs` in a program without OpenTelemetry. It compiles to nothing.

use anabranch_types::{Data, Lease, Name, TraceContext, Verdict};

pub fn active_trace() -> Option<TraceContext> {
    None
}

pub struct Span;

impl Span {
    pub fn of_attempt(_: Option<&Name>, _: Lease, _: &Data) -> Span {
        Span
    }

    pub fn of_step(_: &Name, _: Option<&TraceContext>) -> Span {
        Span
    }

    pub fn around<Work: Future>(&self, work: Work) -> Work {
        work
    }

    pub fn end_attempt(self, _: &Verdict) {}

    pub fn end_step(self, _: bool) {}
}
