use std::thread;
use std::time::{Duration, SystemTime};

use anabranch::{Client, PushTarget, Queue};
use rustix::process::Signal;
use serde_json::json;

use super::target::Target;
use super::{enqueue, finished, job, restart};
use crate::harness::Served;

#[test]
fn a_payload_arrives_byte_for_byte_and_the_reply_is_the_result() {
    let server = Served::start("");
    let target = Target::of(&server, "mail --namespace shop", "--header X-Team:blue");
    let payload = r#"{"b": 1e400,  "a": "\u00e9é"}"#;
    let id = server.feed("enqueue mail --namespace shop", payload).ok();

    let delivery = target.next();
    assert_eq!(
        (&delivery.head[0][..], &delivery.body[..]),
        ("POST /hook HTTP/1.1", payload.as_bytes())
    );
    assert_eq!(delivery.job(), (id.trim(), 1));
    let headers = ["content-type", "x-team", "authorization"].map(|name| delivery.header(name));
    assert_eq!(headers, [Some("application/json"), Some("blue"), None]);
    delivery.answer(202, "content-type: application/json\r\n", r#"{"sent": 1}"#);
    let result = server.values(&format!("job result {id} --namespace shop"), "result");
    assert_eq!(result, [json!({"sent": 1})]);
}

#[tokio::test]
async fn the_sdk_sets_a_target_and_awaits_its_reply() {
    let (server, target) = (Served::start(""), Target::new());
    let client = Client::connect(&server.url).await.unwrap();
    let queue = client.queue("mail").unwrap();
    let id = queue.enqueue("before there was a target").await.unwrap();
    let given = PushTarget::new(&target.url).with_secret("shh").with_header("X-Team", "blue");
    assert_eq!(queue.push_to(given).await.unwrap().target.as_ref(), Some(&target.url));

    let delivery = target.next();
    assert_eq!(delivery.header("x-team"), Some("blue"));
    assert!(delivery.header("authorization").unwrap().starts_with("Bearer "));
    delivery.answer(200, "content-type: application/json\r\n", "7");
    assert_eq!(client.job(id).result::<u32>().await.unwrap(), 7);
}

#[test]
fn only_a_status_that_blames_the_job_is_final() {
    let (server, elsewhere) = (Served::start(""), Target::new());
    let target = Target::of(&server, "mail", "--backoff 1ms --max-backoff 1ms --max-attempts 20");
    let id = enqueue(&server, "mail");
    drop(target.next());
    for status in [302, 307, 401, 403, 404, 405, 408, 409, 425, 500, 503] {
        target.next().answer(status, &format!("location: {}\r\n", elsewhere.url), "");
    }
    target.next().answer(200, "content-length: 9\r\n", "cut");
    assert_eq!(target.next().answer(204, "", "").job(), (&id[..], 14));
    assert_eq!(finished(&server, &id)["state"], "succeeded");

    let mut dead = String::new();
    for status in [400, 410, 413, 415, 422] {
        dead = enqueue(&server, "mail");
        target.next().answer(status, "", "no");
        let job = finished(&server, &dead);
        assert_eq!((&job["state"], &job["attempts"]), (&json!("dead"), &json!(1)));
        let error = job["failures"][0]["error"].as_str().unwrap();
        assert!(error.contains(&status.to_string()) && error.ends_with(": no"), "{error}");
    }
    assert!(elsewhere.has_no_more());
    server.run(&format!("job retry {dead}")).ok();
    assert_eq!(target.next().header("anabranch-origin-id"), Some(&dead[..]));
}

#[test]
fn a_retry_comes_after_the_longer_of_the_backoff_and_a_capped_retry_after() {
    let server = Served::start("");
    let target = Target::of(&server, "mail", "--backoff 100s");
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(1_000));
    let cases = [
        (&date[..], 940..=1_000),
        ("300", 300..=300),
        ("1", 50..=100),
        ("soon", 50..=100),
        ("-5", 50..=100),
        ("0", 50..=100),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 50..=100),
        ("86400", 3_600..=3_600),
        ("99999999999999999999999", 3_600..=3_600),
    ];
    for (header, seconds) in cases {
        let id = enqueue(&server, "mail");
        target.next().answer(503, &format!("retry-after: {header}\r\n"), "");
        let mut follow = server.spawn(&format!("job follow {id} --json"));
        while follow.json()["headers"]["anabranch-event"] != "failed" {}
        let job = job(&server, &id);
        let [due, failed] = [&job["due"], &job["failures"][0]["time"]]
            .map(|time| humantime::parse_rfc3339(time.as_str().unwrap()).unwrap());
        let wait = due.duration_since(failed).unwrap().as_secs();
        assert!(seconds.contains(&wait), "{header} gave {wait} s");
    }
}

#[test]
fn a_busy_target_costs_a_job_no_attempt() {
    let server = Served::start("");
    let target = Target::of(&server, "mail", "--max-attempts 1 --backoff 1h");
    let id = enqueue(&server, "mail");
    target.next().answer(429, "", "");
    target.next().answer(429, "retry-after: 1\r\n", "");
    assert_eq!(target.next().answer(200, "", "").job(), (&id[..], 3));
    let job = finished(&server, &id);
    assert_eq!((&job["state"], &job["failures"]), (&json!("succeeded"), &json!([])));
}

#[test]
fn a_busy_target_pauses_its_whole_queue_and_no_other_and_holds_up_no_shutdown() {
    for concurrency in [10, 0] {
        let mut server = Served::start("");
        let (busy, healthy) = (Target::of(&server, "busy", ""), Target::of(&server, "fine", ""));
        server.run(&format!("queue set busy --concurrency {concurrency}")).ok();
        let refused = enqueue(&server, "busy");
        busy.next().answer(429, "retry-after: 1000\r\n", "");
        let mut follow = server.spawn(&format!("job follow {refused} --json"));
        while follow.json()["headers"]["anabranch-event"] != "released" {}

        let waiting = enqueue(&server, "busy");
        enqueue(&server, "fine");
        healthy.next().answer(200, "", "");
        let states = [&refused, &waiting].map(|id| job(&server, id)["state"].take());
        assert_eq!(states, ["delayed", "ready"]);
        server.process.signal(Signal::TERM);
        let log = server.process.finish().stderr;
        assert!(busy.has_no_more() && log.contains("429") && !log.contains("WARN"), "{log}");
    }
}

#[test]
fn a_reply_that_is_cut_to_size_is_still_text() {
    let server = Served::start("");
    let target = Target::of(&server, "mail", "");
    let id = enqueue(&server, "mail");
    let long = format!("\"{}\"", "é".repeat(32 * 1024));
    target.next().answer(200, "content-type: application/json\r\n", &long);
    assert!(finished(&server, &id)["outcome"]["result"] == long[..64 * 1024 - 1]);
}

#[test]
fn targets_that_say_nothing_hold_ten_deliveries_and_delay_no_other_queue() {
    let server = Served::start("");
    let (silent, healthy) = (Target::of(&server, "silent", ""), Target::of(&server, "fine", ""));
    server.feed("enqueue silent", "{}\n".repeat(30)).ok();
    let mut held: Vec<_> = (0..10).map(|_| silent.next()).collect();

    let id = enqueue(&server, "fine");
    healthy.next().answer(200, "", "");
    assert_eq!(finished(&server, &id)["state"], "succeeded");
    assert!(silent.has_no_more());
    assert_eq!(server.values("queue show silent", "counts")[0]["running"], 10);

    server.run("queue set silent --concurrency 11").ok();
    held.push(silent.next());
    server.run("queue delete silent").ok();
    held.into_iter().for_each(|delivery| delivery.await_hang_up());
}

#[test]
fn the_time_limit_cuts_off_silence_and_a_drip_and_an_endless_reply_is_cut_to_size() {
    let server = Served::start("");
    let [silent, dripping] =
        ["silent", "drip"].map(|queue| Target::of(&server, queue, "--timeout 2s --max-attempts 1"));
    let [endless, healthy] = ["endless", "fine"].map(|queue| Target::of(&server, queue, ""));
    let ids = ["silent", "drip", "endless", "fine"].map(|queue| enqueue(&server, queue));
    let (silent, dripping) = (silent.next(), dripping.next().answer(200, "", ""));
    let endless = endless.next().answer(200, "", "");
    thread::scope(|scope| {
        scope.spawn(|| dripping.repeat_until_cut_off(b"x", Duration::from_millis(20), 1_000));
        scope.spawn(|| endless.repeat_until_cut_off(&[b'x'; 1 << 16], Duration::ZERO, 2_000));
        healthy.next().answer(200, "", "fine");
        silent.await_hang_up();
    });

    let [silent, dripping, endless, healthy] = ids.map(|id| finished(&server, &id));
    assert_eq!([&silent, &dripping].map(|job| &job["failures"][0]["cause"]), ["timeout"; 2]);
    assert!(endless["outcome"]["result"] == "x".repeat(64 * 1024));
    assert_eq!((&healthy["outcome"]["result"], &healthy["attempts"]), (&json!("fine"), &json!(1)));
}

#[test]
fn a_delivery_cut_by_a_kill_is_made_again_with_the_same_id() {
    let mut server = Served::start("");
    let target = Target::of(&server, "mail", "--backoff 1ms");
    let id = enqueue(&server, "mail");
    let first = target.next();
    server.crash();
    let second = target.next().answer(204, "", "");
    assert_eq!([first.job(), second.job()], [(&id[..], 1), (&id[..], 2)]);
    let job = finished(&server, &id);
    assert_eq!([&job["state"], &job["failures"][0]["cause"]], ["succeeded", "restart"]);
}

#[test]
fn a_delivery_cut_by_a_clean_stop_spends_none_of_its_budget() {
    let mut server = Served::start("");
    let target = Target::of(&server, "mail", "--max-attempts 1");
    let id = enqueue(&server, "mail");
    let _unanswered = target.next();
    server.process.signal(Signal::TERM);
    server.process.finish().ok();
    restart(&mut server, &[]);
    target.next().answer(200, "", "");
    let job = finished(&server, &id);
    assert_eq!((&job["state"], &job["failures"]), (&json!("succeeded"), &json!([])));
}

#[test]
fn a_new_target_gets_the_next_job_and_without_one_a_worker_does() {
    let server = Served::start("");
    let old = Target::of(&server, "mail", "--header X-Key:for-the-old-one");
    let running = enqueue(&server, "mail");
    let delivery = old.next();

    let new = Target::of(&server, "mail", "");
    let next = enqueue(&server, "mail");
    assert_eq!(new.next().answer(200, "", "").header("x-key"), None);
    delivery.answer(200, "", "");
    assert_eq!([running, next].map(|id| finished(&server, &id)["attempts"].take()), [1, 1]);

    assert!(server.values("queue set mail --no-target", "target").is_empty());
    let left = enqueue(&server, "mail");
    server.run("work mail --until-empty -- true").ok();
    assert_eq!(job(&server, &left)["attempts"], 1);
    assert!(old.has_no_more() && new.has_no_more());
}

#[test]
fn proxy_variables_are_ignored() {
    let (mut server, proxy) = (Served::start(""), Target::new());
    let url = &proxy.url[..];
    let variables = [("HTTP_PROXY", url), ("ALL_PROXY", url), ("NO_PROXY", ""), ("no_proxy", "")];
    restart(&mut server, &variables);
    let target = Target::of(&server, "mail", "");
    enqueue(&server, "mail");
    target.next();
    assert!(proxy.has_no_more());
}
