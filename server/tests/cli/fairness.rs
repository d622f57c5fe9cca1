use serde_json::json;

use crate::harness::Served;

#[test]
fn groups_take_turns_and_a_debounced_job_replaces_the_one_before() {
    let server = Served::start("");
    let limits = server.run("queue set mail --group-concurrency 1 --group-rate 90 --json").json();
    assert_eq!(limits[0]["settings"]["group_rate"], 90);
    server.feed("enqueue mail --text --group a", "a1\na2\na3\n").ok();
    let debounce = "--debounce doc --debounce-time 1ms --debounce-max 1ms";
    server.feed(&format!("enqueue mail --text --group b {debounce}"), "old\nnew\n").ok();
    assert_eq!(server.values("job list mail --state cancelled", "text"), ["old"]);
    // The command fails if the variable is not set.
    server.run("work mail --until-empty -- printenv ANABRANCH_JOB_GROUP").ok();
    assert_eq!(server.values("job list mail --state succeeded", "group"), ["a", "a", "a", "b"]);

    server.feed("enqueue mail --debounce doc", "1").fails_with(&["--debounce-time"]);
    server.feed("enqueue mail --at noon", "1").fails_with(&["2030-01-31T09:30:00Z"]);
}

#[test]
fn a_job_is_found_by_its_unique_key_and_a_second_enqueue_says_that_it_existed() {
    let server = Served::start("");
    let enqueue = "enqueue mail --unique once --at 2090-01-01T01:00:00+01:00 --json";
    let first = server.feed(enqueue, "1").json().remove(0);
    assert_eq!(first.get("existed"), None);
    assert_eq!(server.feed(enqueue, "2").json(), [json!({"id": first["id"], "existed": true})]);

    let job = server.run("job find mail once --json").json().remove(0);
    assert_eq!((&job["id"], &job["unique"]), (&first["id"], &json!("once")));
    assert_eq!(job["due"], "2090-01-01T00:00:00.000000Z");
    server.run("job find mail twice").fails_with(&["no job with the unique key twice"]);
}
