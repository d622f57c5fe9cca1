//! A token sees, and holds back, only the part of the feed that it covers.

use futures::TryStreamExt;

use super::*;

const DENIED: Option<ErrorKind> = Some(ErrorKind::Denied);

/// The workflow of each item, and the position at the end.
async fn fed(remote: &Remote, start: Start) -> Result<(Vec<String>, FollowPosition)> {
    // A reach that the caller states gives it nothing.
    let within = Some(Reach { all_workflows: true, all_queues: true, ..Reach::default() });
    let scope = Some(FeedScope { within, ..FeedScope::default() });
    let request = Follow { start, wait: false, scope, ..Follow::new(StreamRef::FEED) };
    let pages: Vec<_> = remote.follow(SPACE, request).await?.try_collect().await?;
    let items = pages.iter().flat_map(|page| page.items.decode().unwrap());
    let workflows = items.map(|item| item.place.stream.workflow_id().into()).collect();
    Ok((workflows, pages.last().unwrap().position.clone()))
}

#[tokio::test]
async fn a_token_sees_in_the_feed_only_the_records_and_removals_of_what_it_covers() {
    let server = Guarded::start().await;
    let holder = server.narrowed(json!({"rights": ["read"], "workflow_prefixes": ["mine"]}));
    let (_, start) = fed(&holder, Start::Oldest).await.unwrap();
    let mut streams = Vec::new();
    for workflow in ["theirs", "mine-1"] {
        let append = batch(workflow, Entry::Job(job("mail").into()));
        let job = server.engine.append(SPACE, append).await.unwrap().jobs[0];
        server.engine.cancel_job(SPACE, JobRef { job }).await.unwrap();
        streams.extend([stream(workflow), StreamRef::of_job(job)]);
    }
    let mine = Vec::from_iter(streams[2..].iter().map(|it| it.workflow_id().to_string()));
    assert_eq!(fed(&holder, Start::Oldest).await.unwrap().0, mine);

    for stream in streams.into_iter().rev() {
        server.engine.delete(SPACE, Delete { stream, stream_id: None, force: true }).await.unwrap();
    }
    assert_eq!(fed(&holder, Start::After(start)).await.unwrap().0, [&*mine[1], &*mine[0]]);
    let writer = server.narrowed(json!({"rights": ["write", "consume"], "all_workflows": true}));
    assert_eq!(refusal(fed(&writer, Start::Oldest).await), DENIED);
}

#[tokio::test]
async fn a_consumer_of_the_feed_holds_only_what_its_token_covers_and_no_narrower_one_touches_it() {
    let server = Guarded::start().await;
    let holder = |workflows: &[&str]| {
        server.narrowed(json!({"rights": ["read", "write", "consume"], "workflows": workflows}))
    };
    let (owner, wider, stranger) =
        (holder(&["mine"]), holder(&["mine", "more"]), holder(&["theirs"]));
    let (_, position) = fed(&owner, Start::Oldest).await.unwrap();
    let consumer = || ConsumerRef { stream: StreamRef::FEED, name: name("c") };
    let save = |version| {
        let ConsumerRef { stream, name } = consumer();
        SaveConsumer { stream, name, position: position.clone(), version, scope: None }
    };
    let saving = |to, version| Append { save: Some(save(version).into()), ..batch(to, data()) };
    owner.append(SPACE, saving("mine", 0)).await.unwrap();
    stranger.append(SPACE, batch("theirs", data())).await.unwrap();

    let reader = server.narrowed(json!({"rights": ["read"], "workflows": ["mine"]}));
    let list = ListConsumers { stream: Some(StreamRef::FEED), ..ListConsumers::default() };
    assert_eq!(refusal(reader.save_consumer(SPACE, save(1)).await), DENIED);
    assert_eq!(refusal(stranger.save_consumer(SPACE, save(1)).await), DENIED);
    assert_eq!(refusal(stranger.append(SPACE, saving("theirs", 1)).await), DENIED);
    assert_eq!(refusal(stranger.get_consumer(SPACE, consumer()).await), DENIED);
    assert_eq!(refusal(stranger.delete_consumer(SPACE, consumer()).await), DENIED);
    assert_eq!(refusal(wider.list_consumers(SPACE, list).await), DENIED);

    assert_eq!(reader.get_consumer(SPACE, consumer()).await.unwrap().lag, 1);
    let delete = |of| Delete { stream: stream(of), stream_id: None, force: false };
    assert_eq!(
        refusal(server.engine.delete(SPACE, delete("mine")).await),
        Some(ErrorKind::Blocked)
    );
    server.engine.delete(SPACE, delete("theirs")).await.unwrap();
    wider.delete_consumer(SPACE, consumer()).await.unwrap();
}
