//! One writer appends to many streams in an order that it knows, while they are trimmed and deleted.
//! Readers of the feed must see that order, and a consumer must miss nothing.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anabranch_engine::Engine;
use anabranch_types::*;
use futures::TryStreamExt;

use super::stage::{Stage, calmly};
use super::world::*;
use crate::shorthand::text;

/// The consumer covers the streams whose names begin so, and no removal of those is forced.
const HELD: &str = "held";
const SHARED_STREAMS: [&str; 4] = ["held-a", "held-b", "loose-a", "loose-b"];
const LAST: &str = "held-last";

/// Every acknowledged record, in commit order. A record's text is its index here.
type Written = RefCell<Vec<(StreamRef, Offset)>>;

pub fn play(world: &World) {
    let start = &calmly(world, prepare(world));
    let (written, seen) = (&Written::default(), [(); 2].map(|()| RefCell::default()));
    let mut stage = Stage::stormy(world);
    stage.add(write(world, written));
    stage.add(consume(world));
    stage.add_endless(remove(world, written));
    seen.iter().for_each(|seen| stage.add(read(world, start.clone(), seen)));
    stage.run_to_end();

    let written = written.borrow();
    for seen in seen {
        check_reader(&written, &seen.borrow());
        world.told.borrow_mut().views.push((Vec::new(), seen.take()));
    }
    let copies = calmly(world, async { read_all(&world.engine(), &stream(COPIES)).await });
    let held = (0..).zip(&*written).filter(|(_, (stream, _))| stream.as_str().starts_with(HELD));
    let held: Vec<usize> = held.map(|(index, _)| index).collect();
    assert_eq!(Vec::from_iter(copies.iter().map(index_of)), held, "the feed's consumer went wrong");
}

/// Saves the consumer, and gives the position of the empty feed.
async fn prepare(world: &World) -> FollowPosition {
    let mut pages = world.engine().follow(NS, Follow::new(StreamRef::FEED)).await.unwrap();
    let position = pages.try_next().await.unwrap().unwrap().position;
    let save = save_at(position.clone(), 0);
    world.call(async |engine| engine.save_consumer(NS, save.clone()).await).await.unwrap();
    position
}

fn held_scope() -> Option<FeedScope> {
    Some(FeedScope { prefix: Some(name(HELD)), ..FeedScope::default() })
}

fn save_at(position: FollowPosition, version: u64) -> SaveConsumer {
    let (stream, name) = (StreamRef::FEED, name("copier"));
    SaveConsumer { stream, name, position, version, scope: held_scope() }
}

fn index_of(record: &Record) -> usize {
    let Body::Data(data) = &record.body else { panic!("{record:?} is not data") };
    str::from_utf8(&data.bytes).unwrap().parse().unwrap()
}

/// Pipelines each window in one lane, so its batches land in its order, whatever is resent.
async fn write(world: &World, written: &Written) {
    let (dice, mut index) = (&world.dice, 0);
    for rounds_left in (0..5 + dice.below(25)).rev() {
        let mut window = Vec::new();
        for batches_left in (0..1 + dice.below(4)).rev() {
            let own = format!("{}-once-{index}", dice.pick(&[HELD, "loose"]));
            let (to, count) = match dice.below(40) {
                _ if rounds_left + batches_left == 0 => (LAST, 1),
                0 => (dice.pick(&SHARED_STREAMS[2..]), 1_100),
                1..10 => (own.as_str(), 2),
                _ => (dice.pick(&SHARED_STREAMS), 1 + dice.below(3)),
            };
            let append = Append::new(stream(to), Vec::from_iter((index..index + count).map(text)));
            let producer = identity(&name(&index.to_string()), 1, 0);
            window.push(Append { producer, lane: 1, ..append });
            index += count;
        }
        let send =
            async |it: &Engine| it.append_session(NS).await?.submit(window.clone()).await?.await;
        for (append, ack) in window.iter().zip(world.call(send).await.unwrap()) {
            let Ack { first, next, .. } = ack.unwrap();
            written.borrow_mut().extend((first..next).map(|it| (append.stream.clone(), it)));
        }
        let noise = Append::new(stream(LAST), vec![text("another namespace")]);
        let _ = world.engine().append(&name(super::aging::NAMESPACE), noise).await;
    }
}

async fn remove(world: &World, written: &Written) {
    for _ in 0..30 {
        world.dawdle().await;
        world.settle().await;
        let count = written.borrow().len();
        let newest = count.checked_sub(1 + world.dice.below(12));
        let Some((stream, offset)) = newest.map(|it| written.borrow()[it].clone()) else {
            continue;
        };
        let force = !stream.as_str().starts_with(HELD);
        // Whatever the answer, readers must miss nothing in silence.
        if stream.as_str().contains("once") {
            let _ = world.engine().delete(NS, Delete { stream, stream_id: None, force }).await;
        } else {
            let trim = Trim { stream, stream_id: None, before: offset, force };
            let _ = world.engine().trim(NS, trim).await;
        }
    }
}

/// Reads to the last record, and often breaks off after some item and resumes from there.
async fn read(world: &World, mut position: FollowPosition, seen: &RefCell<View>) {
    let mut read_a_while = async || {
        let start = Start::After(position.clone());
        let request = Follow { start, ..Follow::new(StreamRef::FEED) };
        let (mut pages, odds) =
            (world.engine().follow(NS, request).await?, world.dice.pick(&[4, 900]));
        position = pages.try_next().await?.unwrap().position;
        loop {
            world.dawdle().await;
            let (page, before) = (pages.try_next().await?.unwrap(), position.clone());
            for Item { place, event, mark } in page.items.decode().unwrap() {
                let is_last = place.stream == stream(LAST);
                if place.stream != stream(COPIES) {
                    seen.borrow_mut().push((place, event));
                }
                position = before.at(mark);
                if is_last || world.dice.one_in(odds) {
                    return Ok(is_last);
                }
            }
            position = page.position;
        }
    };
    while unless_passing(read_a_while().await).transpose().unwrap() != Some(true) {
        pause().await;
    }
}

fn check_reader(written: &[(StreamRef, Offset)], seen: &View) {
    let (mut next, mut reported) = (0, Vec::new());
    for (place, event) in seen {
        let Event::Record(record) = event else {
            assert!(!place.stream.as_str().starts_with(LAST), "a report on what was not removed");
            reported.push(&place.stream);
            continue;
        };
        let index = index_of(record);
        assert!(index >= next, "the feed left the commit order");
        assert_eq!(written[index], (place.stream.clone(), record.offset));
        for (stream, _) in &written[next..index] {
            let is_told = reported.iter().any(|it| *it == stream || it.is_feed());
            assert!(is_told, "the feed missed a record in silence");
        }
        next = index + 1;
    }
    assert_eq!(next, written.len());
}

/// Copies the held streams. It remembers nothing, and relies on its save being part of its append.
async fn consume(world: &World) {
    loop {
        match world.call(async |engine| copy_a_page(world, engine).await).await {
            Ok(true) => return,
            Ok(false) => {}
            // A save whose answer was lost has landed since.
            Err(error) => assert_eq!(*error.kind(), ErrorKind::Conflict, "{error}"),
        }
    }
}

/// Whether the last record has been copied.
async fn copy_a_page(world: &World, engine: &Engine) -> Result<bool> {
    let consumer = ConsumerRef { stream: StreamRef::FEED, name: name("copier") };
    let has_last = match engine.get_stream(NS, GetStream { stream: stream(LAST) }).await {
        Err(error) if error.is_retryable() => return Err(error),
        found => found.is_ok(),
    };
    let ConsumerInfo { position, version, lag, .. } = engine.get_consumer(NS, consumer).await?;
    if has_last && lag == 0 {
        return Ok(true);
    }
    let (start, scope) = (Start::After(position), held_scope());
    let mut pages =
        engine.follow(NS, Follow { start, scope, ..Follow::new(StreamRef::FEED) }).await?;
    let (mut before, mut page) = (None, pages.try_next().await?.unwrap());
    while page.items.is_empty() {
        (before, page) = (Some(page.position), pages.try_next().await?.unwrap());
    }
    let items = page.items.decode()?;
    let items = &items[..items.len().min(1 + world.dice.below(6))];
    let copy = |item: &Item| match &item.event {
        Event::Record(record) => Some(text(index_of(record))),
        // An earlier try's save has landed since, and so this one will be refused.
        Event::Report(_) => None,
    };
    let copies: Vec<_> = items.iter().map(|item| copy(item).unwrap_or(text("missed"))).collect();
    let save = save_at(before.unwrap().at(items[items.len() - 1].mark), version);
    let append = Append { save: Some(Box::new(save)), ..Append::new(stream(COPIES), copies) };
    engine.append(NS, append).await.map(|_| false)
}

/// Whatever the run was, and even if it began with a migration, the feed has each retained record once.
pub fn check_has_every_record(world: &World) {
    calmly(world, async {
        let engine = world.engine();
        engine.cleaned().await.unwrap();
        let request = Follow { wait: false, ..Follow::new(StreamRef::FEED) };
        let (mut pages, mut fed) = (engine.follow(NS, request).await.unwrap(), BTreeMap::new());
        while let Some(page) = pages.try_next().await.unwrap() {
            for Item { place, event, .. } in page.items.decode().unwrap() {
                let Event::Record(record) = event else { panic!("a new reader got {event:?}") };
                fed.entry(place.stream.clone()).or_insert_with(Vec::new).push(record);
            }
        }
        for prefix in ["", JOB_PREFIX] {
            for StreamInfo { stream, forked_from, .. } in all_streams(&engine, prefix).await {
                let mut records = read_all(&engine, &stream).await;
                records
                    .retain(|it| forked_from.as_ref().is_none_or(|fork| it.offset >= fork.before));
                assert!(fed.remove(&stream).unwrap_or_default() == records, "the feed of {stream}");
            }
        }
        assert!(fed.is_empty(), "the feed has records that are gone");
    });
}

async fn all_streams(engine: &Engine, prefix: &str) -> Vec<StreamInfo> {
    let (mut streams, mut after) = (Vec::new(), None);
    loop {
        let page = PageRequest { after, limit: Some(1_000) };
        let listed = engine.list_streams(NS, ListStreams { prefix: prefix.into(), page }).await;
        let Page { items, next } = listed.unwrap();
        streams.extend(items);
        if next.is_none() {
            return streams;
        }
        after = next;
    }
}
