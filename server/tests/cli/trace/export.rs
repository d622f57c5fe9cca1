//! The server's own spans. A server that is stopped sends those that it has left, so no test waits for a batch.

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value::{IntValue, StringValue};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::collector::Collector;
use super::*;
use crate::harness::{Running, anabranch};
use crate::push::Target;

/// Only so that a hang ends. It is far less than the time-out that the exporter is given.
const PATIENCE: Duration = Duration::from_mins(1);
const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];

fn exporting_to(url: &str, variables: &[(&str, &str)]) -> Served {
    let mut command = anabranch("serve --listen 127.0.0.1:0");
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", url).env("NO_PROXY", "127.0.0.1");
    Served::by(command.envs(variables.iter().copied()), tempfile::tempdir().unwrap())
}

/// Gives the server's log, and fails if it does not stop by itself.
fn stop(mut server: Served) -> String {
    let (stopped, has_stopped) = mpsc::channel();
    let process = Pid::from_raw(server.process.id() as i32).unwrap();
    std::thread::spawn(move || {
        if has_stopped.recv_timeout(PATIENCE).is_err() {
            kill_process(process, Signal::KILL).unwrap();
        }
    });
    server.process.signal(Signal::TERM);
    let ran = server.process.finish();
    let _ = stopped.send(());
    let log = ran.stderr.clone();
    ran.ok();
    assert!(!log.contains("panicked"), "{log}");
    log
}

fn enqueue(server: &Served, headers: &[(&str, &str)]) {
    let answer =
        post(server, "/v1/enqueue", headers, &json!({"queue": "q", "jobs": [{"data": 1}]}));
    assert_eq!(answer["jobs"].as_array().map(Vec::len), Some(1), "{answer}");
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    match attributes.iter().find(|it| it.key == key)?.value.clone()?.value? {
        StringValue(text) => Some(text),
        IntValue(number) => Some(number.to_string()),
        other => panic!("{key} is {other:?}"),
    }
}

fn error_of(span: &Span) -> Option<String> {
    let error = attribute(&span.attributes, "error.type");
    let has_failed = span.status.as_ref().is_some_and(|it| it.code() == StatusCode::Error);
    assert_eq!(has_failed, error.is_some());
    error
}

#[test]
fn an_enqueue_and_each_delivery_are_spans_of_the_callers_trace() {
    for (protocol, content_type) in
        PROTOCOLS.into_iter().zip(["application/x-protobuf", "application/grpc"])
    {
        let collector = Collector::start();
        let variables = [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue"),
            ("OTEL_RESOURCE_ATTRIBUTES", "region=north"),
        ];
        let server = exporting_to(&collector.url, &variables);
        let target = Target::of(&server, "q", "--backoff 1ms");
        enqueue(&server, &[("traceparent", PARENT), ("tracestate", "a=1")]);
        let told = [503, 200].map(|status| {
            let delivery = target.next().answer(status, "", "");
            assert_eq!(delivery.header("tracestate"), Some("a=1"));
            delivery.header("traceparent").unwrap().to_owned()
        });
        stop(server);

        let mut spans = collector.spans();
        spans.retain(|span| hex(&span.trace_id) == TRACE_ID);
        let names: Vec<_> = spans.iter().map(|span| (span.name.as_str(), error_of(span))).collect();
        assert_eq!(
            names,
            [("enqueue", None), ("deliver q", Some("503".into())), ("deliver q", None)]
        );
        assert!(spans.iter().all(|span| hex(&span.parent_span_id) == SPAN_ID));
        assert_eq!(attribute(&spans[0].attributes, "anabranch.queue").unwrap(), "q");
        assert_eq!(attribute(&spans[2].attributes, "anabranch.attempt").unwrap(), "2");
        assert_eq!(told, [1, 2].map(|at| format!("00-{TRACE_ID}-{}-01", hex(&spans[at].span_id))));

        let (headers, request) = collector.requests().remove(0);
        assert_eq!([&headers["content-type"], &headers["x-team"]], [content_type, "blue"]);
        let resource = &request.resource_spans[0].resource.as_ref().unwrap().attributes;
        let said = ["service.name", "region"].map(|key| attribute(resource, key).unwrap());
        assert_eq!(said, ["anabranch", "north"]);
    }
}

#[test]
fn a_call_that_names_no_trace_joins_that_of_its_first_job_and_links_the_others() {
    let collector = Collector::start();
    let server = exporting_to(&collector.url, &[("OTEL_SERVICE_NAME", "log")]);
    let job =
        |parent| json!({"job": {"queue": "q", "data": 1, "headers": {"traceparent": parent}}});
    let append = json!({"stream": "run", "entries": [job(PARENT), job(OTHER_PARENT), job(PARENT)]});
    post(&server, "/v1/batch", &[], &json!({"calls": [{"call": "append", "body": append}]}));
    stop(server);

    let [span] = &collector.spans()[..] else { panic!("{:?}", collector.spans()) };
    assert_eq!((span.name.as_str(), hex(&span.parent_span_id).as_str()), ("append", SPAN_ID));
    let links: Vec<_> = span.links.iter().map(|link| hex(&link.trace_id)).collect();
    assert_eq!(links, [&OTHER_PARENT[3..35]]);
    let resource = collector.requests().remove(0).1.resource_spans.remove(0).resource.unwrap();
    assert_eq!(attribute(&resource.attributes, "service.name").unwrap(), "log");
}

#[test]
fn no_token_secret_or_payload_goes_into_a_span() {
    const SECRET: &str = "hidden, and long enough to be a secret";
    let collector = Collector::start();
    let server = exporting_to(&collector.url, &[("ANABRANCH_SECRET", SECRET)]);
    let token = |flags| {
        let mut command = anabranch(&format!("token {flags}"));
        Running::start(command.env("ANABRANCH_SECRET", SECRET)).finish().ok().trim().to_owned()
    };
    let (admin, reader) = (token(""), token("--rights read"));
    let call = |token: &str, path, body| {
        post(&server, path, &[("authorization", &format!("Bearer {token}"))], &body)
    };
    let target = Target::new();
    let url = format!("{}/hidden?key=hidden", target.url);
    let set = json!({"url": url, "secret": "hidden", "headers": {"x-key": "hidden"}});
    call(&admin, "/v1/configure_queue", json!({"queue": "q", "target": set}));
    let job = json!({"text": "hidden", "headers": {"note": "hidden"}});
    let enqueue = json!({"queue": "q", "jobs": [job], "idempotency_key": "hidden"});
    call(&admin, "/v1/enqueue", enqueue.clone());
    drop(target.next().answer(400, "", "hidden"));
    call(&reader, "/v1/enqueue", enqueue);
    let close = json!({"stream": "run", "entries": [{"close": {"result": "hidden"}}]});
    for _ in 0..2 {
        call(&admin, "/v1/append", close.clone());
    }
    stop(server);

    let errors: Vec<_> = collector.spans().iter().filter_map(error_of).collect();
    assert_eq!(errors, ["400", "denied", "closed"]);
    for (_, request) in collector.requests() {
        let sent = String::from_utf8_lossy(&request.encode_to_vec()).into_owned();
        assert!(!["hidden", &admin, &reader].iter().any(|it| sent.contains(it)), "{sent}");
    }
}

#[test]
fn a_server_that_is_told_not_to_export_or_sample_sends_nothing_and_passes_the_trace_on() {
    for variable in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "udp"),
    ] {
        let collector = Collector::start();
        let server = exporting_to(&collector.url, &[variable]);
        let target = Target::of(&server, "q", "");
        enqueue(&server, &[("traceparent", PARENT)]);
        assert_eq!(target.next().answer(200, "", "").header("traceparent"), Some(PARENT));
        let log = stop(server);
        assert_eq!(collector.requests().len(), 0, "{variable:?}");
        assert_eq!(
            log.contains("OTEL_EXPORTER_OTLP_PROTOCOL is udp"),
            variable.1 == "udp",
            "{log}"
        );
    }
}

#[test]
fn a_parent_based_sampler_keeps_only_the_traces_that_callers_sample() {
    let collector = Collector::start();
    let sampler =
        [("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0")];
    let server = exporting_to(&collector.url, &sampler);
    enqueue(&server, &[]);
    enqueue(&server, &[("traceparent", &OTHER_PARENT.replace("-01", "-00"))]);
    enqueue(&server, &[("traceparent", PARENT)]);
    stop(server);
    assert_eq!(
        Vec::from_iter(collector.spans().iter().map(|span| hex(&span.trace_id))),
        [TRACE_ID]
    );
}

/// One export may take an hour, and the queue of spans is full after a few calls.
fn with_a_patient_exporter(url: &str, protocol: &str) -> Served {
    let variables = [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "4"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1"),
    ];
    exporting_to(url, &variables)
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_writes_nor_a_shutdown() {
    for protocol in PROTOCOLS {
        let collector = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = with_a_patient_exporter(
            &format!("http://{}", collector.local_addr().unwrap()),
            protocol,
        );
        enqueue(&server, &[]);
        let _unanswered = collector.accept().unwrap();
        (0..50).for_each(|_| enqueue(&server, &[("traceparent", PARENT)]));
        let log = stop(server);
        assert!(log.contains("SpansDropped") && log.contains("Shutdown.Timeout"), "{log}");
    }
}

#[test]
fn a_collector_that_is_down_holds_up_neither_writes_nor_a_shutdown() {
    for protocol in PROTOCOLS {
        // The port is this test's own, and refuses connections because it never listens.
        let collector = tokio::net::TcpSocket::new_v4().unwrap();
        collector.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let server = with_a_patient_exporter(
            &format!("http://{}", collector.local_addr().unwrap()),
            protocol,
        );
        (0..50).for_each(|_| enqueue(&server, &[("traceparent", PARENT)]));
        let log = stop(server);
        assert!(log.contains("ExportError") || log.contains("Shutdown.Timeout"), "{log}");
    }
}
