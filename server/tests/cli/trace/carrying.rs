//! A server that exports nothing passes a trace on as it was given.

use anabranch_proto::v1::anabranch_client::AnabranchClient;
use anabranch_proto::{Request as _, v1};
use anabranch_types::{Append, Data, Enqueue, Entry, Name, NewJob, PlainJob};
use serde_json::json;

use super::*;
use crate::push::Target;

const TRACED: &[(&str, &str)] =
    &[("traceparent", PARENT), ("tracestate", "a=1"), ("tracestate", "b=2")];

/// The headers of each ready job of the queue `q`.
fn claim_headers(server: &Served) -> Vec<Value> {
    let claimed = post(server, "/v1/claim", &[], &json!({"queue": "q", "max_jobs": 100}));
    claimed["jobs"].as_array().unwrap().iter().map(|job| job["headers"].clone()).collect()
}

fn enqueue_of(jobs: Value) -> Value {
    json!({"queue": "q", "jobs": jobs})
}

#[test]
fn every_http_route_puts_its_jobs_in_the_trace_of_the_request() {
    let server = Served::start("");
    let enqueue = enqueue_of(json!([{"data": 1}]));
    let append =
        json!({"stream": "run", "entries": [{"data": 0}, {"job": {"queue": "q", "data": 2}}]});
    let calls = json!([{"call": "enqueue", "body": enqueue}, {"call": "append", "body": append}]);
    post(&server, "/v1/enqueue", TRACED, &enqueue);
    post(&server, "/v1/append", TRACED, &append);
    post(&server, "/v1/batch", TRACED, &json!({"calls": calls}));
    post(&server, "/queue/q", TRACED, &json!(3));
    let entries = json!([{"job": {"queue": "q", "data": 4}}]);
    post(&server, "/v1/create_stream", TRACED, &json!({"stream": "new", "entries": entries}));
    let fork = json!({"source": "run", "stream": "again", "entries": entries});
    post(&server, "/v1/fork_stream", TRACED, &fork);
    assert_eq!(
        claim_headers(&server),
        vec![json!({"traceparent": PARENT, "tracestate": "a=1,b=2"}); 7]
    );
    let records = server.run("read run --json").json();
    assert_eq!((&records[0]["data"], &records[0]["headers"]), (&json!(0), &Value::Null));
}

#[test]
fn a_grpc_call_puts_its_jobs_in_its_trace_and_a_session_does_not() {
    fn traced<T>(message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        request.metadata_mut().insert("traceparent", PARENT.parse().unwrap());
        request
    }
    let (server, space) = (Served::start(""), &Name::DEFAULT_NAMESPACE);
    let (queue, payload) = (Name::new("q").unwrap(), Data::text("work"));
    let job = NewJob {
        queue: queue.clone(),
        payload: payload.clone(),
        link: None,
        options: <_>::default(),
    };
    let append = Append::new("run".parse().unwrap(), vec![Entry::Job(Box::new(job))]);
    let jobs = vec![PlainJob { payload, options: <_>::default() }];
    let enqueue = Enqueue { queue, jobs, idempotency_key: None };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let channel = tonic::transport::Channel::from_shared(server.url.clone()).unwrap();
        let mut client = AnabranchClient::new(channel.connect_lazy());
        client.enqueue(traced(enqueue.into_message(space))).await.unwrap();
        client.append(traced(append.clone().into_message(space))).await.unwrap();
        let message = v1::AppendSessionRequest {
            appends: vec![anabranch_proto::Wire::encode(append)],
            ..Default::default()
        };
        let session = client.append_session(traced(futures::stream::iter([message]))).await;
        session.unwrap().into_inner().message().await.unwrap().unwrap();
    });
    let traced = json!({"traceparent": PARENT});
    assert_eq!(claim_headers(&server), [traced.clone(), traced, Value::Null]);
}

#[test]
fn a_job_keeps_its_own_trace_and_a_header_never_has_a_request_refused() {
    let server = Served::start("--max-record-bytes 1000");
    let (own, none) = (json!({"traceparent": OTHER_PARENT}), json!({"traceparent": ""}));
    let jobs = json!([{"data": 1, "headers": own}, {"data": 2, "headers": none}, {"text": "x".repeat(980)}]);
    post(&server, "/v1/enqueue", TRACED, &enqueue_of(jobs));
    post(&server, "/v1/enqueue", &[("traceparent", "00-é")], &enqueue_of(json!([{"data": 4}])));
    assert_eq!(claim_headers(&server), [own, none, Value::Null, Value::Null]);
}

#[test]
fn a_request_that_is_resent_under_another_trace_or_none_is_a_duplicate() {
    let mut server = Served::start("");
    let enqueue = json!({"queue": "q", "jobs": [{"data": 1}], "idempotency_key": "once"});
    let producer = json!({"id": "p", "attempt": 1, "sequence": 0});
    let append = json!({"stream": "run", "producer": producer, "entries": [{"job": {"queue": "q", "data": 2}}]});
    let requests = [("/v1/enqueue", enqueue), ("/v1/append", append)];
    let first = requests.each_ref().map(|(path, body)| post(&server, path, &TRACED[..1], body));
    server.crash();
    for ((path, body), first) in requests.iter().zip(first) {
        for headers in [&[("traceparent", OTHER_PARENT)][..], &[]] {
            let again = post(&server, path, headers, body);
            assert_eq!((&again["duplicate"], &again["jobs"]), (&json!(true), &first["jobs"]));
        }
    }
    assert_eq!(claim_headers(&server), vec![json!({"traceparent": PARENT}); 2]);
}

#[test]
fn a_push_target_gets_the_trace_on_every_attempt_and_no_malformed_one() {
    let mut server = Served::start("");
    let target = Target::of(&server, "q", "--backoff 1ms");
    post(&server, "/queue/q", TRACED, &json!(1));
    for attempt in 1..=3 {
        let delivery = target.next();
        let trace = (delivery.header("traceparent"), delivery.header("tracestate"));
        assert_eq!((delivery.job().1, trace), (attempt, (Some(PARENT), Some("a=1,b=2"))));
        match attempt {
            1 => drop(delivery.answer(500, "", "")),
            2 => server.crash(),
            _ => drop(delivery.answer(200, "", "")),
        }
    }
    for (parent, passed_on) in [("00\r\nx-other: 1", None), (PARENT, Some(PARENT))] {
        let headers = json!({"traceparent": parent, "tracestate": "a=1\r\nx-other: 1"});
        post(&server, "/v1/enqueue", &[], &enqueue_of(json!([{"data": 1, "headers": headers}])));
        let delivery = target.next().answer(200, "", "");
        let headers = ["traceparent", "tracestate", "x-other"].map(|name| delivery.header(name));
        assert_eq!(headers, [passed_on, None, None]);
    }
}

#[test]
fn a_command_gets_the_trace_of_its_own_job_and_passes_it_to_the_jobs_that_it_enqueues() {
    let server = Served::start("");
    server.feed(&format!("enqueue first --traceparent {PARENT} --tracestate a=1"), "1").ok();
    let warned = server.feed("enqueue first --traceparent nonsense", "2");
    assert!(warned.stderr.contains("the traceparent is malformed"), "{}", warned.stderr);
    let unfit = json!([{"data": 3, "headers": {"traceparent": "\0"}}]);
    post(&server, "/v1/enqueue", &[], &json!({"queue": "first", "jobs": unfit}));

    let mut work = server.command("work first --until-empty --");
    work.args([env!("CARGO_BIN_EXE_anabranch"), "enqueue", "q"]).env("TRACEPARENT", OTHER_PARENT);
    crate::harness::Running::start(&mut work).finish().ok();
    let traced = json!({"traceparent": PARENT, "tracestate": "a=1"});
    assert_eq!(claim_headers(&server), [traced, Value::Null, Value::Null]);
}
