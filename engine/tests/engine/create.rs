//! Streams that are created with settings, their expiry, and the options of an append.

use std::time::Duration;

use anabranch_types::*;
use futures::StreamExt;

use crate::rig::*;

const SECOND: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_secs(100);

async fn create(rig: &Rig, expiry: Option<Expiry>, entries: Vec<Entry>) -> Created {
    let settings = StreamSettings { content_type: Some(TEXT.into()), expiry, tag: 0 };
    let request = CreateStream { stream: stream("s"), settings, entries };
    rig.engine.create_stream(NS, request).await.unwrap()
}

async fn exists_after(rig: &Rig, wait: Duration) -> bool {
    rig.pass(wait).await;
    rig.engine.get_stream(NS, GetStream { stream: stream("s") }).await.is_ok()
}

async fn read(rig: &Rig) -> Vec<Record> {
    rig.engine.read(NS, page_of(&stream("s"), None)).await.unwrap().records.decode().unwrap()
}

fn with_options(options: AppendOptions) -> Append {
    Append { options: Some(options.into()), ..Append::new(stream("s"), vec![text("")]) }
}

#[tokio::test]
async fn a_create_takes_over_the_empty_target_of_a_link_but_only_once() {
    let rig = Rig::in_memory(1 << 20);
    rig.append("parent", vec![link("child", "s")]).await;
    let first = create(&rig, None, vec![text("first")]).await;
    let second = create(&rig, Some(Expiry::Idle(IDLE)), vec![text("second")]).await;
    assert!(!first.existed);
    assert_eq!(second, Created { existed: true, ..first });

    let seen = rig.view(Follow::new(stream("parent"))).await.unwrap();
    assert_eq!(seen.items.last().unwrap().1, Event::Record(read(&rig).await.remove(0)));
}

#[tokio::test]
async fn appends_reads_and_followers_put_off_an_idle_expiry_even_across_a_restart() {
    let mut rig = Rig::in_memory(1);
    create(&rig, Some(Expiry::Idle(IDLE)), vec![]).await;
    assert!(exists_after(&rig, IDLE).await);
    rig.append("s", vec![text("")]).await;
    assert!(exists_after(&rig, IDLE).await);
    read(&rig).await;
    rig.reopen().await;
    assert!(exists_after(&rig, IDLE).await);

    let mut follow = rig.engine.follow(NS, Follow::new(stream("s"))).await.unwrap();
    while follow.next().await.unwrap().unwrap().items.is_empty() {}
    assert!(exists_after(&rig, 5 * IDLE).await);
    drop(follow);
    assert!(exists_after(&rig, IDLE).await);
    assert!(!exists_after(&rig, IDLE / 10).await);
}

#[tokio::test]
async fn a_follow_that_does_not_wait_puts_off_the_expiry_of_what_it_reads() {
    for root in ["s", "parent"] {
        let rig = Rig::in_memory(1 << 20);
        create(&rig, Some(Expiry::Idle(IDLE)), vec![text("")]).await;
        rig.append("parent", vec![link("child", "s")]).await;
        let position = rig.view(Follow::new(stream(root))).await.unwrap().last.unwrap();
        for _ in 0..3 {
            assert!(exists_after(&rig, IDLE).await, "{root}");
            rig.view(after(root, &position)).await.unwrap();
        }
        assert!(!exists_after(&rig, 2 * IDLE).await);
    }
}

#[tokio::test]
async fn a_live_follower_puts_off_an_expiry_once_and_does_not_wake_itself() {
    let rig = Rig::in_memory(1 << 20);
    create(&rig, Some(Expiry::Idle(IDLE)), vec![text("")]).await;
    let mut follow = rig.engine.follow(NS, Follow::new(stream("s"))).await.unwrap();
    while follow.next().await.unwrap().unwrap().items.is_empty() {}
    rig.append("s", vec![text("")]).await;
    let info = || rig.engine.get_stream(NS, GetStream { stream: stream("s") });
    let before = info().await.unwrap();
    rig.clock.advance(IDLE / 2);
    follow.next().await.unwrap().unwrap();
    assert_eq!(info().await.unwrap(), before);
}

#[tokio::test]
async fn a_read_too_soon_to_be_written_down_still_gets_its_whole_idle_time() {
    let rig = Rig::in_memory(1 << 20);
    create(&rig, Some(Expiry::Idle(IDLE)), vec![]).await;
    rig.clock.advance(9 * SECOND);
    read(&rig).await;
    assert!(exists_after(&rig, IDLE).await);
    assert!(!exists_after(&rig, SECOND).await);
}

#[tokio::test]
async fn an_expiry_waits_for_an_unfinished_job() {
    let rig = Rig::in_memory(1 << 20);
    let options = JobOptions::default();
    let job = NewJob { queue: name("q"), payload: Data::default(), link: None, options };
    create(&rig, Some(Expiry::At(Timestamp(0))), vec![Entry::Job(job.into())]).await;
    assert!(exists_after(&rig, IDLE).await);
    rig.engine.delete_queue(NS, QueueRef { queue: name("q") }).await.unwrap();
    assert!(!exists_after(&rig, IDLE).await);
}

#[tokio::test]
async fn a_new_stream_of_the_same_name_inherits_neither_expiry_nor_order_key() {
    let rig = Rig::in_memory(1 << 20);
    let keyed =
        || with_options(AppendOptions { order_key: Some("a".into()), ..Default::default() });
    create(&rig, Some(Expiry::Idle(SECOND)), vec![]).await;
    rig.engine.append(NS, keyed()).await.unwrap();
    let delete = Delete { stream: stream("s"), stream_id: None, force: false };
    rig.engine.delete(NS, delete).await.unwrap();
    rig.engine.append(NS, keyed()).await.unwrap();
    assert!(exists_after(&rig, IDLE).await);
}

#[tokio::test]
async fn options_refuse_a_missing_stream_another_type_and_an_old_order_key() {
    let mut rig = Rig::in_memory(1);
    let refusal = async |rig: &Rig, content_type: &str, key: &'static str| {
        let (content_type, order_key) = (Some(content_type.into()), Some(key.into()));
        let options =
            AppendOptions { must_exist: true, content_type, order_key, ..Default::default() };
        rig.engine.append(NS, with_options(options)).await.err().map(|error| error.kind().clone())
    };
    assert_eq!(refusal(&rig, TEXT, "z").await, Some(ErrorKind::NotFound));
    create(&rig, None, vec![]).await;
    assert_eq!(refusal(&rig, JSON, "z").await, Some(ErrorKind::Conflict));
    assert_eq!(refusal(&rig, "Text/Plain; charset=utf-8", "2").await, None);
    rig.reopen().await;
    assert_eq!(refusal(&rig, TEXT, "10").await, Some(ErrorKind::Conflict));
    assert_eq!(refusal(&rig, TEXT, "2").await, Some(ErrorKind::Conflict));
    assert_eq!(refusal(&rig, TEXT, "3").await, None);
    assert_eq!(rig.view(Follow::new(stream("s"))).await.unwrap().items.len(), 2);
}

#[tokio::test]
async fn an_attempt_that_keeps_the_earlier_ones_fences_them_and_supersedes_nothing() {
    let rig = Rig::in_memory(1 << 20);
    let send = |attempt, sequence| {
        let producer = Some(BatchIdentity { id: name("p"), attempt, sequence, digest: None });
        let options = AppendOptions { keep_earlier_attempts: true, ..Default::default() };
        rig.engine.append(NS, Append { producer, ..with_options(options) })
    };
    send(0, 0).await.unwrap();
    send(1, 0).await.unwrap();
    assert_eq!(*send(0, 1).await.unwrap_err().kind(), ErrorKind::Fenced { attempt: 1 });
    assert!(send(0, 0).await.unwrap().duplicate);
    assert_eq!(read(&rig).await.len(), 2);
}
