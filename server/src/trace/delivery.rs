//! The span of one delivery to a push target. It leaves out the target's URL, which can be a secret.

use anabranch::Job;
use anabranch_engine::PushQueue;
use anabranch_types::TraceContext;
use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind};
use opentelemetry_sdk::trace::{SdkTracer, Span};
use reqwest::StatusCode;

use super::span::{fail, named};

/// It ends when it is dropped, and as an error unless the delivery has [succeeded](Self::succeed).
pub struct DeliverySpan {
    span: Option<Box<Span>>,
    status: Option<StatusCode>,
}

impl DeliverySpan {
    pub fn start(tracer: Option<&SdkTracer>, queue: &PushQueue, job: &Job) -> DeliverySpan {
        let span = tracer.map(|tracer| {
            let attributes = [
                KeyValue::new("messaging.system", "anabranch"),
                KeyValue::new("messaging.message.id", job.id().to_string()),
                named("messaging.destination.name", &queue.queue),
                named("anabranch.namespace", &queue.namespace),
                KeyValue::new("anabranch.attempt", i64::from(job.attempt())),
            ];
            let span = SpanBuilder::from_name(format!("deliver {}", queue.queue));
            let span = span.with_kind(SpanKind::Client).with_attributes(attributes);
            let parent = job.trace().as_ref().map(TraceContext::to_parent).unwrap_or_default();
            Box::new(span.start_with_context(tracer, &parent))
        });
        DeliverySpan { span: span.filter(|span| span.is_recording()), status: None }
    }

    /// What the target is told. A span that is never exported would leave a hole in the trace, so
    /// then the target gets the job's own context.
    pub fn trace_for_target(&self, job: &Job) -> Option<TraceContext> {
        match &self.span {
            Some(span) => TraceContext::of_span(span.span_context()),
            None => job.trace(),
        }
    }

    pub fn note_status(&mut self, status: StatusCode) {
        self.status = Some(status);
        if let Some(span) = &mut self.span {
            let code = i64::from(status.as_u16());
            span.set_attribute(KeyValue::new("http.response.status_code", code));
        }
    }

    pub fn succeed(mut self) {
        if let Some(mut span) = self.span.take() {
            span.end();
        }
    }
}

impl Drop for DeliverySpan {
    fn drop(&mut self) {
        if let Some(span) = &mut self.span {
            let refusal = self.status.filter(|status| !status.is_success());
            fail(span, refusal.as_ref().map_or("no_reply", StatusCode::as_str).to_owned());
        }
    }
}
