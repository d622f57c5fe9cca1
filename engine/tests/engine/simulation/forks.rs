//! Families of streams are appended to, forked, followed, trimmed and deleted in any order, while the chores
//! that give back their space run in between. Each stream must hold what a copy of its records would.

use anabranch_types::*;
use futures::TryStreamExt;

use super::stage::{Stage, calmly};
use super::world::*;
use crate::shorthand::{link, text};

/// A stream, as it would be if a fork copied its source.
struct Copied {
    stream: StreamRef,
    id: StreamId,
    floor: Offset,
    records: Vec<Record>,
}

pub fn play(world: &World) {
    let families = std::cell::RefCell::new(Vec::new());
    let mut stage = Stage::stormy(world);
    for family in ["f", "g"] {
        let families = &families;
        stage.add(async move {
            let copies = change_family(world, family).await;
            families.borrow_mut().extend(copies);
        });
    }
    stage.run_to_end();
    calmly(world, world.settle());
    world.restart_with(1);
    for copy in families.take() {
        calmly(world, copy.check(world));
    }
}

async fn change_family(world: &World, family: &str) -> Vec<Copied> {
    let (dice, mut copies) = (&world.dice, Vec::<Copied>::new());
    for turn in 0..10 + dice.below(30) {
        let new = stream(&format!("{family}{turn}"));
        if copies.is_empty() {
            let id = append(world, &new, turn).await.stream_id;
            copies.push(Copied { records: read(world, &new, 0).await, stream: new, id, floor: 0 });
            continue;
        }
        let index = dice.below(copies.len());
        let copy = &mut copies[index];
        let (stream, stream_id) = (copy.stream.clone(), Some(copy.id));
        let kept = dice.below(copy.records.len() + 1).max(dice.below(copy.records.len() + 1));
        match dice.below(10) {
            0..3 => {
                let first = append(world, &stream, turn).await.first;
                copy.records.extend(read(world, &stream, first).await);
            }
            3..6 => {
                let fork = ForkStream::new(stream, new.clone(), Some(copy.floor + kept as u64));
                let created = world.call(async |it| it.fork_stream(NS, fork.clone()).await).await;
                let (floor, records) = (copy.floor, copy.records[..kept].to_vec());
                copies.push(Copied { stream: new, id: created.unwrap().info.id, floor, records });
            }
            6 | 7 => {
                copy.floor += copy.records.drain(..copy.records.len() - kept).len() as u64;
                let trim = Trim { stream, stream_id, before: copy.floor, force: true };
                world.call(async |it| it.trim(NS, trim.clone()).await).await.unwrap();
            }
            8 => {
                let delete = Delete { stream, stream_id, force: true };
                let deleted = world.call(async |it| it.delete(NS, delete.clone()).await).await;
                assert!(deleted.err().is_none_or(|error| *error.kind() == ErrorKind::Deleted));
                copies.swap_remove(index);
            }
            _ => copy.check(world).await,
        }
    }
    copies
}

/// The large records make a stream span several chunks.
async fn append(world: &World, to: &StreamRef, turn: usize) -> Ack {
    let dice = &world.dice;
    let entry = |index| match dice.below(6) {
        0 => link("child", &format!("child{}", dice.below(3))),
        1 => {
            let (queue, payload, options) = (name(QUEUE), Data::text("leaf"), <_>::default());
            Entry::Job(Box::new(NewJob { queue, payload, link: Some(name("job")), options }))
        }
        size => text(format!("{to} {turn} {index} ").repeat([1, 2_000][size % 2])),
    };
    let append = Append {
        producer: identity(&name(&turn.to_string()), 1, 0),
        ..Append::new(to.clone(), (0..1 + dice.below(6)).map(entry).collect::<Vec<_>>())
    };
    world.call(async |engine| engine.append(NS, append.clone()).await).await.unwrap()
}

async fn read(world: &World, stream: &StreamRef, mut from: Offset) -> Vec<Record> {
    let mut records = Vec::new();
    loop {
        let page = world.call(async |engine| engine.read(NS, page_of(stream, Some(from))).await);
        let page = page.await.unwrap().decode().unwrap();
        records.extend(page.records);
        if page.next >= page.info.next {
            return records;
        }
        from = page.next;
    }
}

impl Copied {
    async fn check(&self, world: &World) {
        let stream = &self.stream;
        assert!(read(world, stream, self.floor).await == self.records, "the records of {stream}");
        let follow = Follow { wait: false, ..Follow::new(stream.clone()) };
        let pages = world.call(async |engine| {
            engine.follow(NS, follow.clone()).await?.try_collect::<Vec<_>>().await
        });
        let items = pages.await.unwrap().into_iter().flat_map(|page| page.items.decode().unwrap());
        let own = items.filter_map(|item| match item.event {
            Event::Record(record) if item.place.path.is_empty() => Some(record),
            _ => None,
        });
        assert!(own.eq(self.records.iter().cloned()), "the view of {stream}");
    }
}
