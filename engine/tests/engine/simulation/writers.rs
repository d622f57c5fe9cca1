//! The actors that append, trim and delete.

use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::*;

use super::disk::NO_ROOM;
use super::world::*;

/// Two producers share the stream, and then one closes it.
pub async fn fill(world: &World, to: &str) {
    let (to, closer) = (stream(to), name("closer"));
    resend_unanswered(world, &to, &closer).await;
    if last_acknowledged(world, &to, &closer).is_none() {
        futures::join!(produce(world, &to, "p"), produce(world, &to, "q"));
        let close = Append::new(to, vec![Entry::Close(Outcome::Completed(None))]);
        send(world, vec![Append { producer: identity(&closer, 1, 0), ..close }]).await;
    }
}

/// Sends again what a producer had in flight before a migration.
async fn resend_unanswered(world: &World, to: &StreamRef, id: &Name) {
    let is_own = |it: &mut Append| it.stream == *to && it.producer.as_ref().unwrap().id == *id;
    let window: Vec<_> = world.told.borrow_mut().unanswered.extract_if(.., is_own).collect();
    if !window.is_empty() {
        send(world, window).await;
    }
}

/// Gives the attempt and the sequence of a producer's last batch.
fn last_acknowledged(world: &World, to: &StreamRef, id: &Name) -> Option<(u32, u64)> {
    let told = world.told.borrow();
    let sent = told.acknowledged.get(to)?.iter().filter_map(|(it, _)| it.producer.as_ref());
    sent.filter(|batch| batch.id == *id).map(|batch| (batch.attempt, batch.sequence)).max()
}

async fn produce(world: &World, to: &StreamRef, id: &str) {
    let id = name(id);
    resend_unanswered(world, to, &id).await;
    let last = last_acknowledged(world, to, &id);
    let (mut attempt, mut sequence) = last.map_or((1, 0), |(attempt, last)| (attempt, last + 1));
    for _ in 0..1 + world.dice.below(if last.is_some() { 2 } else { 5 }) {
        let mut window = Vec::new();
        for _ in 0..1 + world.dice.below(3) {
            let label = |index| format!("{to} {id} {attempt} {sequence} {index}");
            let entries = (0..1 + world.dice.below(3)).map(|index| entry(world, to, label(index)));
            let (producer, entries) =
                (identity(&id, attempt, sequence), entries.collect::<Vec<_>>());
            window.push(Append { producer, lane: 1, ..Append::new(to.clone(), entries) });
            sequence += 1;
        }
        send(world, window).await;
        match world.dice.below(4) {
            0 => (attempt, sequence) = (attempt + 1, 0),
            1 => resend_an_old_batch(world, to).await,
            _ => {}
        }
    }
}

fn entry(world: &World, to: &StreamRef, label: String) -> Entry {
    let (dice, is_linking) = (&world.dice, *to != stream(INBOX));
    let link = name(dice.pick(&["x", "y"]));
    match dice.below(10) {
        0 | 1 if is_linking => Entry::Open(StreamLink {
            patience: dice.pick(&[None, Some(Duration::from_secs(2))]),
            ..StreamLink::new(link, stream(dice.pick(&TREE)))
        }),
        2 if is_linking => Entry::Join(Join { name: link, until: dice.pick(&[None, Some(3)]) }),
        3 => Entry::Job(Box::new(NewJob {
            queue: name(QUEUE),
            payload: Data::text(label),
            link: (is_linking && dice.one_in(2)).then_some(link),
            options: JobOptions {
                priority: dice.pick(&[0, 1]),
                delay: Duration::from_secs(dice.pick(&[0, 0, 10])),
                key: dice.pick(&[None, Some(name("key"))]),
                max_attempts: Some(u32::MAX),
                max_backoff: Some(Duration::from_secs(20)),
                ..JobOptions::default()
            },
        })),
        _ => Entry::Data(Data::text(label)),
    }
}

/// Pipelines the batches, each in a message of its own, and resends all until all are answered.
async fn send(world: &World, window: Vec<Append>) {
    let pipelined = async |engine: &Engine| {
        let shortage = world.disk.shortage();
        let (mut session, mut pending) = (engine.append_session(NS).await?, Vec::new());
        for append in &window {
            pending.push(session.submit(vec![append.clone()]).await?);
            pause().await;
        }
        let mut acks = Vec::new();
        for answers in pending {
            acks.push(answers.await?.remove(0));
        }
        let was_full = shortage.is_some() && shortage == world.disk.shortage();
        assert!(!was_full, "an append was taken while the disk was full");
        Ok(acks)
    };
    let acks = world.call(pipelined).await.unwrap();
    for (append, ack) in window.into_iter().zip(acks) {
        world.told.borrow_mut().note_acknowledged(append, ack.unwrap());
    }
}

async fn resend_an_old_batch(world: &World, to: &StreamRef) {
    let (append, ack) = world.dice.pick(&world.told.borrow().acknowledged[to]);
    match world.call(async |engine| engine.append(NS, append.clone()).await).await {
        Ok(again) => assert_eq!(again, Ack { duplicate: true, ..ack }),
        Err(error) => {
            let is_forgotten = matches!(error.kind(), ErrorKind::TooOld | ErrorKind::Fenced { .. });
            assert!(is_forgotten && *to == stream(INBOX), "{error}");
        }
    }
}

/// Trims as far as every producer has been answered. The consumer and the jobs must hold it back.
pub async fn trim(world: &World) {
    for _ in 0..30 {
        world.dawdle().await;
        let before = answered_up_to(&world.told.borrow());
        if before > 0 && world.told.borrow().has_consumer {
            let trim = Trim { stream: stream(INBOX), stream_id: None, before, force: false };
            let trimmed = world.call(async |engine| engine.trim(NS, trim.clone()).await).await;
            let floor = trimmed.unwrap().floor;
            let last = std::mem::replace(&mut world.told.borrow_mut().inbox_floor, floor);
            assert!(floor >= last, "a trim was undone");
        }
    }
}

/// A producer could not learn the fate of an unanswered batch once that was trimmed.
fn answered_up_to(told: &Told) -> Offset {
    let begins = |(append, ack): &(Append, Ack)| ack.first - u64::from(starts_over(append));
    let batches = told.acknowledged.get(&stream(INBOX));
    let after = |next: &Offset| Some(batches?.iter().find(|batch| begins(batch) == *next)?.1.next);
    std::iter::successors(Some(0), after).last().unwrap()
}

/// Such a batch lies behind a `superseded` record.
fn starts_over(append: &Append) -> bool {
    append.producer.as_ref().is_some_and(|batch| batch.attempt > 1 && batch.sequence == 0)
}

/// Reuses one name, and one producer identity, for stream after stream.
pub async fn write_and_delete(world: &World) {
    let scratch = stream("reused");
    for life in 0..4 {
        let data = Data::text(life.to_string());
        let append = Append::new(scratch.clone(), vec![Entry::Data(data.clone())]);
        let append = Append { producer: identity(&name("p"), 1, 0), ..append };
        let ack = world.call(async |engine| engine.append(NS, append.clone()).await).await.unwrap();
        let read = async |engine: &Engine| engine.read(NS, page_of(&scratch, None)).await;
        let records = world.call(read).await.unwrap().records.decode().unwrap();
        assert_eq!(Vec::from_iter(records.into_iter().map(|it| it.body)), [Body::Data(data)]);

        let delete =
            Delete { stream: scratch.clone(), stream_id: Some(ack.stream_id), force: false };
        let delete = async |engine: &Engine| {
            engine.delete(NS, delete.clone()).await.inspect_err(|error| {
                assert!(!error.message().contains(NO_ROOM), "a delete was refused for want of room")
            })
        };
        if let Err(error) = world.call(delete).await {
            assert_eq!(*error.kind(), ErrorKind::Deleted);
        }
        assert_eq!(*world.call(read).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
}
