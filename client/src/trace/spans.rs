//! The spans of attempts and steps, from the program's global tracer provider.

use anabranch_types::{Data, Lease, Name, TraceContext, Verdict, unescape_part};
use opentelemetry::context::{FutureExt, WithContext};
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue, global};

pub fn active_trace() -> Option<TraceContext> {
    Context::map_current(|context| TraceContext::of_span(context.span().span_context()))
}

/// It ends when it is dropped, even if a task that the handler started still has its context.
pub struct Span(Context);

impl Span {
    /// The parent is the span that enqueued the job, and never one that is active around the pool.
    pub fn of_attempt(queue: Option<&Name>, lease: Lease, payload: &Data) -> Span {
        let mut attributes = vec![
            KeyValue::new("messaging.system", "anabranch"),
            KeyValue::new("messaging.operation.type", "process"),
            KeyValue::new("messaging.message.id", lease.job.to_string()),
            KeyValue::new("anabranch.attempt", i64::from(lease.attempt)),
        ];
        attributes
            .extend(queue.map(|it| KeyValue::new("messaging.destination.name", it.to_string())));
        let name = queue.map_or("process".into(), |queue| format!("process {queue}"));
        let span = SpanBuilder::from_name(name).with_kind(SpanKind::Consumer);
        let parent = payload.trace().as_ref().map(TraceContext::to_parent).unwrap_or_default();
        Span::start(span.with_attributes(attributes), &parent)
    }

    /// A step in a task of its own has no active span, and is then put under the job's `trace`.
    pub fn of_step(key: &Name, trace: Option<&TraceContext>) -> Span {
        let own = key.rsplit_once("/step:").map(|(_, own)| own).or(key.strip_prefix("step:"));
        let name = own.and_then(|own| own.rsplit_once('#')).map_or("", |(name, _)| name);
        let name = unescape_part("a step's name", name).unwrap_or_default();
        let span = SpanBuilder::from_name(format!("step {name}"))
            .with_attributes([KeyValue::new("anabranch.step", key.to_string())]);
        let active = Some(Context::current()).filter(Context::has_active_span);
        Span::start(span, &active.or(trace.map(TraceContext::to_parent)).unwrap_or_default())
    }

    fn start(span: SpanBuilder, parent: &Context) -> Span {
        Span(parent.with_span(span.start_with_context(&global::tracer("anabranch"), parent)))
    }

    /// Makes this the active span whenever `work` is polled.
    pub fn around<Work: Future>(&self, work: Work) -> WithContext<Work> {
        work.with_context(self.0.clone())
    }

    pub fn end_attempt(self, verdict: &Verdict) {
        match verdict {
            Verdict::Retry { .. } | Verdict::Fail { .. } => self.fail("JobError"),
            Verdict::Wait { .. } => {
                self.0.span().set_attribute(KeyValue::new("anabranch.waiting", true));
            }
            Verdict::Complete(_) | Verdict::Release => {}
        }
    }

    pub fn end_step(self, has_failed: bool) {
        if has_failed {
            self.fail("JobError");
        }
    }

    /// An error's text may quote a payload or a secret, so the span gets only its type.
    fn fail(&self, error_type: &'static str) {
        self.0.span().set_attribute(KeyValue::new("error.type", error_type));
        self.0.span().set_status(Status::error(""));
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fail("panic");
        }
        self.0.span().end();
    }
}
