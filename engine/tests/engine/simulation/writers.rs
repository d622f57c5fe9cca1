//! The actors that append, trim and delete.

use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::*;

use super::world::*;

/// Two producers share the stream, and then one closes it.
pub async fn fill(world: &World, to: &str) {
    let to = stream(to);
    futures::join!(produce(world, &to, "p"), produce(world, &to, "q"));
    let close = vec![Entry::Close(Outcome::Completed(None))];
    let producer = identity(&name("closer"), 1, 0);
    send(world, vec![Append { producer, ..Append::new(to, close) }]).await;
}

async fn produce(world: &World, to: &StreamRef, id: &str) {
    let (id, mut attempt, mut sequence) = (name(id), 1, 0);
    for _ in 0..1 + world.dice.below(5) {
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
            queue: name("work"),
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
        let (mut session, mut pending) = (engine.append_session(NS).await?, Vec::new());
        for append in &window {
            pending.push(session.submit(vec![append.clone()]).await?);
            pause().await;
        }
        let mut acks = Vec::new();
        for answers in pending {
            acks.push(answers.await?.remove(0));
        }
        Ok(acks)
    };
    let acks = world.call(pipelined).await.unwrap();
    let acknowledged = &mut world.told.borrow_mut().acknowledged;
    for (append, ack) in window.into_iter().zip(acks) {
        acknowledged.entry(append.stream.clone()).or_default().push((append, ack.unwrap()));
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
        for _ in 0..world.dice.below(6) {
            pause().await;
        }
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
    let scratch = stream("scratch");
    for life in 0..4 {
        let data = Data::text(life.to_string());
        let append = Append::new(scratch.clone(), vec![Entry::Data(data.clone())]);
        let append = Append { producer: identity(&name("p"), 1, 0), ..append };
        let ack = world.call(async |engine| engine.append(NS, append.clone()).await).await.unwrap();
        let read = async |engine: &Engine| engine.read(NS, page_of(&scratch, None)).await;
        let bodies = world
            .call(read)
            .await
            .unwrap()
            .records
            .decode()
            .unwrap()
            .into_iter()
            .map(|record| record.body);
        assert_eq!(bodies.collect::<Vec<_>>(), [Body::Data(data)]);

        let delete =
            Delete { stream: scratch.clone(), stream_id: Some(ack.stream_id), force: false };
        if let Err(error) = world.call(async |engine| engine.delete(NS, delete.clone()).await).await
        {
            assert_eq!(*error.kind(), ErrorKind::Deleted);
        }
        assert_eq!(*world.call(read).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
}
