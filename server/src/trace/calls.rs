//! A [`Backend`] that gives each call a span, and puts the jobs of a request in that request's trace.

use std::sync::Arc;

use anabranch_types::{
    Append, AppendSession, Backend, Error, Follow, FollowPages, Limits, Name, PendingAcks, Result,
    TRACEPARENT_HEADER, TRACESTATE_HEADER, TraceContext, for_each_call,
};
use async_trait::async_trait;
use axum::http::HeaderMap;
use opentelemetry::trace::{Link, Span as _, SpanBuilder, SpanKind};
use opentelemetry_sdk::trace::{SdkTracer, Span};

use super::request::{About, FirstBatch, Request};
use super::span::{fail, named};
use crate::json::error_word;

/// OpenTelemetry's default limit on the links of one span.
const MAX_LINKS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Grpc,
    Http,
}

/// Gives the backend for one request's calls. If the request names no trace and the server exports
/// no spans, that is `backend` itself.
pub fn traced(
    backend: Arc<dyn Backend>,
    (protocol, headers): (Protocol, &HeaderMap),
    tracer: Option<&SdkTracer>,
    limits: &Limits,
) -> Arc<dyn Backend> {
    let trace = trace_of(headers);
    if trace.is_none() && tracer.is_none() {
        return backend;
    }
    let tracing = Tracing { trace, tracer: tracer.cloned(), limits: *limits };
    Arc::new(Traced { backend, protocol, tracing })
}

fn trace_of(headers: &HeaderMap) -> Option<TraceContext> {
    let parent = headers.get(TRACEPARENT_HEADER)?.to_str().ok()?;
    let lines = headers.get_all(TRACESTATE_HEADER).iter().map(|line| line.to_str().ok());
    let state = lines.collect::<Option<Vec<_>>>().map(|lines| lines.join(","));
    TraceContext::parse(parent, state.as_deref())
}

#[derive(Clone)]
struct Tracing {
    /// The one that the request's headers name.
    trace: Option<TraceContext>,
    tracer: Option<SdkTracer>,
    limits: Limits,
}

impl Tracing {
    /// An SDK sends the jobs of many callers in one call, and names no trace for the call itself.
    /// Its span then goes in the trace of the first job, and links those of the others.
    fn begin(&self, call: &'static str, namespace: &Name, request: &mut impl Request) -> CallSpan {
        if let Some(trace) = &self.trace {
            request.put_jobs_in(trace, &self.limits);
        }
        let Some(tracer) = &self.tracer else { return CallSpan(None) };
        let mut traces = Vec::from_iter(self.trace.clone());
        for trace in request.job_traces() {
            if traces.len() <= MAX_LINKS && !traces.contains(&trace) {
                traces.push(trace);
            }
        }
        let links = traces.iter().skip(1).map(|trace| Link::with_context(trace.to_span()));
        let attributes = [named("anabranch.namespace", namespace)].into_iter();
        let span = SpanBuilder::from_name(call)
            .with_kind(SpanKind::Server)
            .with_attributes(attributes.chain(request.subject()))
            .with_links(links.collect());
        let parent = traces.first().map(TraceContext::to_parent).unwrap_or_default();
        CallSpan(Some(Box::new(span.start_with_context(tracer, &parent))))
    }
}

struct CallSpan(Option<Box<Span>>);

impl CallSpan {
    fn end(self, error: Option<&Error>) {
        if let Some(mut span) = self.0 {
            if let Some(error) = error {
                fail(&mut span, error_word(error.kind()));
            }
            span.end();
        }
    }

    async fn around<T>(self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = call.await;
        self.end(answer.as_ref().err());
        answer
    }
}

struct Traced {
    backend: Arc<dyn Backend>,
    protocol: Protocol,
    tracing: Tracing,
}

/// Gives a call's request as a [`Request`]. For most calls, the subject is what their rights are on.
macro_rules! request {
    (append, $request:ident, $rights:tt) => {
        $request
    };
    (enqueue, $request:ident, $rights:tt) => {
        $request
    };
    (create_stream, $request:ident, $rights:tt) => {
        FirstBatch(&$request.stream, &mut $request.entries)
    };
    (fork_stream, $request:ident, $rights:tt) => {
        FirstBatch(&$request.stream, &mut $request.entries)
    };
    (claim, $request:ident, $rights:tt) => {
        About(Some(named("anabranch.queue", &$request.queue)))
    };
    ($call:ident, $request:ident, [$($right:ident)|+ on $field:ident]) => {
        About(Some(named(concat!("anabranch.", stringify!($field)), &$request.$field.to_string())))
    };
    ($call:ident, $request:ident, $rights:tt) => {
        About(None)
    };
}

macro_rules! traced_backend {
    ($($(#[$doc:meta])* $call:ident($request:ty) -> $reply:ty, $kind:ident, $rights:tt;)*) => {
        #[async_trait]
        impl Backend for Traced {
            $(#[allow(unused_mut, reason = "only a request with jobs is changed")]
            async fn $call(&self, namespace: &Name, mut request: $request) -> Result<$reply> {
                let name = stringify!($call);
                let span = self.tracing.begin(name, namespace, &mut request!($call, request, $rights));
                span.around(self.backend.$call(namespace, request)).await
            })*

            async fn append_session(&self, namespace: &Name) -> Result<Box<dyn AppendSession>> {
                let session = self.backend.append_session(namespace).await?;
                // A gRPC session outlives the work in which it was opened, and carries that of many callers.
                let trace = self.tracing.trace.clone().filter(|_| self.protocol == Protocol::Http);
                let tracing = Tracing { trace, ..self.tracing.clone() };
                Ok(Box::new(TracedSession { session, namespace: namespace.clone(), tracing }))
            }

            /// The span ends once the follow has opened, since its pages may go on for days.
            async fn follow(&self, namespace: &Name, request: Follow) -> Result<FollowPages> {
                let stream = named("anabranch.stream", request.stream.as_str());
                let span = self.tracing.begin("follow", namespace, &mut About(Some(stream)));
                span.around(self.backend.follow(namespace, request)).await
            }
        }
    };
}

for_each_call!(traced_backend);

struct TracedSession {
    session: Box<dyn AppendSession>,
    namespace: Name,
    tracing: Tracing,
}

#[async_trait]
impl AppendSession for TracedSession {
    async fn submit(&mut self, mut appends: Vec<Append>) -> Result<PendingAcks> {
        let span = self.tracing.begin("append", &self.namespace, &mut appends);
        match self.session.submit(appends).await {
            Ok(pending) => Ok(Box::pin(async move {
                let acks = pending.await;
                span.end(match &acks {
                    Ok(acks) => acks.iter().find_map(|ack| ack.as_ref().err()),
                    Err(error) => Some(error),
                });
                acks
            })),
            Err(error) => {
                span.end(Some(&error));
                Err(error)
            }
        }
    }
}
