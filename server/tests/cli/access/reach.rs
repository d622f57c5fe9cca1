//! No link, job or position takes a token to a stream that it may not read.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};

use super::*;

const DENIED: Option<ErrorKind> = Some(ErrorKind::Denied);

fn link(target: StreamRef) -> Entry {
    Entry::Open(StreamLink::new(name("child"), target))
}

async fn enqueue(server: &Guarded, from: &str, job: NewJob) -> JobId {
    server.engine.append(SPACE, batch(from, Entry::Job(job.into()))).await.unwrap().jobs[0]
}

async fn position(server: &Guarded, namespace: &Name, root: &str) -> FollowPosition {
    let mut pages = server.engine.follow(namespace, Follow::new(stream(root))).await.unwrap();
    pages.next().await.unwrap().unwrap().position
}

#[tokio::test]
async fn each_entry_of_a_batch_is_authorised() {
    let server = Guarded::start().await;
    let unique = JobOptions { unique: Some(name("once")), ..JobOptions::default() };
    let twin = NewJob { link: Some(name("child")), options: unique, ..job("mail") };
    let theirs = enqueue(&server, "theirs", twin.clone()).await;
    let holder = |rights: &[&str], queue: &str| {
        server.narrowed(json!({"rights": rights, "workflows": ["mine", "kid"], "queues": [queue]}))
    };
    let (writer, owner) = (holder(&["write"], "mail"), holder(&["read", "write"], "sms"));
    for (remote, entry, answer) in [
        (&owner, link(stream("theirs")), DENIED),
        (&owner, link(StreamRef::of_job(theirs)), DENIED),
        (&owner, link(StreamRef::of_job(JobId(theirs.0 + 1_000))), Some(ErrorKind::NotFound)),
        (&owner, Entry::Job(job("mail").into()), DENIED),
        (&writer, link(stream("kid")), DENIED),
        (&writer, Entry::Job(twin.into()), DENIED),
        (&writer, Entry::Job(job("mail").into()), None),
        (&owner, link(stream("kid")), None),
    ] {
        let (stream, entries) = (stream("mine"), vec![data(), entry]);
        let append = Append::new(stream.clone(), entries.clone());
        assert_eq!(refusal(remote.append(SPACE, append).await), answer, "{entries:?}");
        let create = CreateStream { stream, settings: StreamSettings::default(), entries };
        assert_eq!(refusal(remote.create_stream(SPACE, create).await), answer);
    }
    let mine = server.engine.get_stream(SPACE, GetStream { stream: stream("mine") }).await;
    assert_eq!(mine.unwrap().next, 4);
}

#[tokio::test]
async fn a_fork_takes_the_right_to_read_its_source_and_opens_nothing_else() {
    let server = Guarded::start().await;
    server.engine.append(SPACE, batch("theirs", data())).await.unwrap();
    let holder = |rights: &[&str], workflows: &[&str]| {
        server.narrowed(json!({"rights": rights, "workflows": workflows}))
    };
    let both = holder(&["read", "write"], &["mine", "theirs"]);
    for (remote, entries, answer) in [
        (&holder(&["read", "write"], &["mine"]), vec![], DENIED),
        (&holder(&["read", "write"], &["theirs"]), vec![], DENIED),
        (&holder(&["write"], &["mine", "theirs"]), vec![], DENIED),
        (&both, vec![link(stream("secret"))], DENIED),
        (&both, vec![data()], None),
    ] {
        let fork =
            ForkStream { entries, ..ForkStream::new(stream("theirs"), stream("mine"), None) };
        assert_eq!(refusal(remote.fork_stream(SPACE, fork).await), answer);
    }
    let reader = holder(&["read"], &["mine"]);
    assert_eq!(reader.read(SPACE, Read::new(stream("mine"))).await.unwrap().next, 2);
    assert_eq!(refusal(reader.read(SPACE, Read::new(stream("theirs"))).await), DENIED);
}

#[tokio::test]
async fn a_follow_shows_what_its_root_links_and_a_position_opens_nothing_else() {
    let server = Guarded::start().await;
    for append in
        [batch("kid", data()), batch("mine", link(stream("kid"))), batch("theirs", data())]
    {
        server.engine.append(SPACE, append).await.unwrap();
    }
    let holder = server.narrowed(json!({"rights": ["read", "write"], "workflows": ["mine"]}));
    let follow = |root, start| {
        holder.follow(SPACE, Follow { start, wait: false, ..Follow::new(stream(root)) })
    };

    let pages: Vec<_> = follow("mine", Start::Oldest).await.unwrap().try_collect().await.unwrap();
    let mut items = pages.iter().flat_map(|page| page.items.decode().unwrap());
    assert!(
        items.any(|it| it.place.stream == stream("kid") && matches!(it.event, Event::Record(_)))
    );
    assert_eq!(refusal(follow("kid", Start::Oldest).await), DENIED);

    let theirs = position(&server, SPACE, "theirs").await;
    let foreign = position(&server, &name("other"), "mine").await;
    assert_eq!(refusal(follow("theirs", Start::After(theirs.clone())).await), DENIED);
    for position in [theirs.clone(), foreign] {
        let answer = follow("mine", Start::After(position)).await;
        assert_eq!(refusal(answer), Some(ErrorKind::BadPosition));
    }
    let save = SaveConsumer {
        stream: stream("theirs"),
        name: name("c"),
        position: theirs,
        version: 0,
        scope: None,
    };
    let saving = Append { save: Some(save.into()), ..batch("mine", data()) };
    assert_eq!(refusal(holder.append(SPACE, saving).await), DENIED);
}

#[tokio::test]
async fn a_job_is_read_through_its_queue_or_workflow_and_written_only_by_its_workers() {
    let server = Guarded::start().await;
    let id = enqueue(&server, "run", job("mail")).await;
    for (mut claim, answer) in [
        (json!({"workflows": ["run"]}), None),
        (json!({"queues": ["mail"]}), None),
        (json!({"workflows": [format!("job:{id}")]}), None),
        (json!({"workflow_prefixes": ["j", "job:"], "queues": ["sms"]}), DENIED),
    ] {
        claim["rights"] = json!(["read"]);
        let holder = server.narrowed(claim.clone());
        let follow = holder.follow(SPACE, Follow::new(StreamRef::of_job(id))).await;
        assert_eq!(refusal(follow), answer, "{claim}");
        let list = ListStreams { prefix: "job:".into(), ..ListStreams::default() };
        assert_eq!(refusal(holder.list_streams(SPACE, list).await), DENIED, "{claim}");
    }

    let claim =
        Claim { queue: name("mail"), max_jobs: 1, wait: Duration::ZERO, lease: None, id: None };
    server.engine.claim(SPACE, claim).await.unwrap();
    let producer = Some(BatchIdentity { id: Name::WORKER, attempt: 1, sequence: 0, digest: None });
    let output = Append { producer, ..Append::new(StreamRef::of_job(id), vec![data()]) };
    for (claim, answer) in [
        (json!({"rights": ["read", "write"], "all_workflows": true, "all_queues": true}), DENIED),
        (json!({"rights": ["work"], "all_workflows": true, "queues": ["sms"]}), DENIED),
        (json!({"rights": ["work"], "queues": ["mail"]}), None),
    ] {
        assert_eq!(refusal(server.narrowed(claim).append(SPACE, output.clone()).await), answer);
    }
}

#[tokio::test]
async fn a_denied_batch_stops_its_lane_and_no_other() {
    let server = Guarded::start().await;
    let holder = server.narrowed(json!({"rights": ["write"], "workflows": ["mine"]}));
    let mut session = holder.append_session(SPACE).await.unwrap();
    let on = |lane, entry| Append { lane, ..batch("mine", entry) };
    let first = vec![on(1, data()), on(1, link(stream("theirs"))), on(1, data()), on(2, data())];
    let first = session.submit(first).await.unwrap();
    let second = session.submit(vec![on(1, data()), on(2, data())]).await.unwrap();
    let answers = [first.await.unwrap(), second.await.unwrap()].concat();
    let stopped = || Some(ErrorKind::Stopped);
    assert_eq!(answers[5].as_ref().unwrap().next, 3);
    let answers: Vec<_> = answers.into_iter().map(refusal).collect();
    assert_eq!(answers, [None, DENIED, stopped(), None, stopped(), None]);
}

#[tokio::test]
async fn a_cascade_cancels_nothing_unless_the_token_covers_all_that_it_reaches() {
    let server = Guarded::start().await;
    let append =
        async |to: &str, entry| server.engine.append(SPACE, batch(to, entry)).await.unwrap();
    let own = NewJob { link: Some(name("child")), ..job("sms") };
    enqueue(&server, "mine", own).await;
    let theirs = enqueue(&server, "theirs", job("mail")).await;
    append("mine", link(stream("kid-1"))).await;
    append("kid-1", link(stream("over"))).await;
    append("over", link(stream("shared"))).await;
    append("over", link(StreamRef::of_job(theirs))).await;
    append("over", Entry::Close(Outcome::Completed(None))).await;

    let cascade = async |mut claim: Value| {
        claim["rights"] = json!(["cancel"]);
        let asked = Reach { all_workflows: true, all_queues: true, ..Reach::default() };
        let cancel = Cancel { stream: stream("mine"), cascade: true, within: Some(asked) };
        server.narrowed(claim).cancel(SPACE, cancel).await
    };
    for claim in [
        json!({"workflows": ["mine"], "workflow_prefixes": ["kid-"], "queues": ["mail"]}),
        json!({"workflows": ["mine", "shared"], "workflow_prefixes": ["kid-", "j"]}),
        json!({"workflows": ["mine", "shared"], "all_queues": true}),
    ] {
        assert_eq!(refusal(cascade(claim.clone()).await), DENIED, "{claim}");
    }
    let all =
        json!({"workflows": ["mine", "shared"], "workflow_prefixes": ["kid-"], "queues": ["mail"]});
    assert_eq!(cascade(all).await.unwrap().streams, 5);
}

#[tokio::test]
async fn a_refused_write_gives_a_result_only_to_a_token_that_may_read() {
    let server = Guarded::start().await;
    let result = Outcome::Completed(Some(Data::text("private")));
    server.engine.append(SPACE, batch("run", Entry::Close(result.clone()))).await.unwrap();
    for (rights, outcome) in
        [(json!(["write"]), Outcome::Completed(None)), (json!(["write", "read"]), result)]
    {
        let holder = server.narrowed(json!({"rights": rights, "all_workflows": true}));
        let closed = Some(ErrorKind::Closed { outcome });
        assert_eq!(refusal(holder.append(SPACE, batch("run", data())).await), closed);
        let mut session = holder.append_session(SPACE).await.unwrap();
        let pending = session.submit(vec![batch("run", data())]).await.unwrap();
        assert_eq!(refusal(pending.await.unwrap().remove(0)), closed);
    }
}

#[tokio::test]
async fn a_list_of_all_consumers_needs_the_queues_too() {
    let server = Guarded::start().await;
    for (all_queues, answer) in [(false, DENIED), (true, None)] {
        let claim = json!({"rights": ["read"], "all_workflows": true, "all_queues": all_queues});
        let listed = server.narrowed(claim).list_consumers(SPACE, ListConsumers::default()).await;
        assert_eq!(refusal(listed), answer);
    }
}
