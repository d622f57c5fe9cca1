//! The Rust SDK in a program that has an OpenTelemetry tracer.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anabranch::{Client, Data, Job, JobError, JobSpec, Queue, TraceContext};
use opentelemetry::context::FutureExt;
use opentelemetry::trace::{SpanId, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use parking_lot::Mutex;

use crate::harness::*;

/// The test runs itself again in a process of its own, since a tracer provider is global and would put
/// the jobs of every other test in traces.
#[test]
fn attempts_steps_and_children_are_in_the_trace_of_the_enqueue() -> Test {
    const ALONE: &str = "ANABRANCH_TEST_IS_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return run(trace_a_job());
    }
    let name = "spans::attempts_steps_and_children_are_in_the_trace_of_the_enqueue";
    let mut alone = Command::new(std::env::current_exe()?);
    let said =
        succeed(alone.env(ALONE, "1").env_remove("OTEL_TRACES_SAMPLER").args([name, "--exact"]))?;
    assert!(said.contains("1 passed"), "{said}");
    Ok(())
}

#[derive(Clone, Debug, Default)]
struct Ended(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Ended {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().extend(batch);
        Ok(())
    }
}

async fn handle(job: Job) -> Result<(), JobError> {
    job.step("outer", async {
        job.step("in/ner", async { Ok(()) }).await?;
        job.spawn(JobSpec::new("children", "child")).await.map(drop)
    })
    .await?;
    let is_first = job.attempt() == 1;
    let refusal = JobError::retry_after(Duration::ZERO, "hidden");
    job.step("flaky", async { if is_first { Err(refusal) } else { Ok(()) } }).await?;
    job.sleep(HOUR).await
}

async fn trace_a_job() -> Test {
    let ended = Ended::default();
    global::set_tracer_provider(
        SdkTracerProvider::builder().with_simple_exporter(ended.clone()).build(),
    );
    let request = Context::new().with_span(global::tracer("test").start("request"));
    let client = Client::memory().await?;
    let (queue, children) = (client.queue("work")?, client.queue("children")?);
    queue.enqueue("hidden").with_context(request.clone()).await?;
    for _ in 0..2 {
        let job = queue.claim(1, MINUTE).await?.remove(0);
        queue.finish(&job, job.run(handle(job.clone())).await).await?;
    }
    // A job with a malformed trace begins its own, whatever span is active around its worker.
    children.enqueue(Data::text("").with_header("traceparent", "nonsense")).await?;
    let claimed = children.claim(10, MINUTE).await?;
    for job in &claimed {
        job.run(async { Ok(()) }).with_context(request.clone()).await;
    }
    request.span().end();

    let spans = ended.0.lock().clone();
    let name_of = |id| spans.iter().find(|it| it.span_context.span_id() == id).map(|it| &*it.name);
    let tree = spans.iter().map(|span| {
        let has_failed = matches!(span.status, Status::Error { .. });
        (&*span.name, name_of(span.parent_span_id), has_failed)
    });
    let expected = [
        ("step in/ner", Some("step outer"), false),
        ("step outer", Some("process work"), false),
        ("step flaky", Some("process work"), true),
        ("process work", Some("request"), true),
        ("step flaky", Some("process work"), false),
        ("process work", Some("request"), false),
        ("process children", Some("step outer"), false),
        ("process children", None, false),
        ("request", None, false),
    ];
    assert_eq!(Vec::from_iter(tree), expected);
    assert_eq!(spans[7].parent_span_id, SpanId::INVALID);
    assert_eq!(claimed[0].trace(), TraceContext::of_span(&spans[1].span_context));
    assert!(spans[5].attributes.contains(&KeyValue::new("anabranch.waiting", true)));
    assert!(!format!("{spans:?}").contains("hidden"));
    Ok(())
}
