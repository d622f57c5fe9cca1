//! The actors that follow.

use anabranch_engine::Engine;
use anabranch_types::*;
use futures::TryStreamExt;

use super::dump::Follower;
use super::flaw::Flaw;
use super::world::*;

/// Follows the tree to its end, and often breaks off after some item and resumes from there. It goes
/// on from where an `earlier` follower was before a migration, if there was one.
pub async fn follow(world: &World, earlier: Option<&Follower>) {
    let (mut view, mut seen) = (View::new(), earlier.map_or(Vec::new(), |it| it.seen.clone()));
    let mut start = earlier.map_or(Start::Oldest, |it| Start::After(it.position.as_str().into()));
    if world.flaw == Some(Flaw::FollowerMissesAnItem) {
        seen.pop();
    }
    loop {
        pause().await;
        let followed = follow_a_while(world, &mut view, &mut start).await;
        if unless_passing(followed).transpose().unwrap() == Some(true) {
            return world.told.borrow_mut().views.push((seen, view));
        }
    }
}

/// Whether the follow is over.
async fn follow_a_while(world: &World, view: &mut View, start: &mut Start) -> Result<bool> {
    let request = Follow { start: start.clone(), ..Follow::new(stream(TREE[0])) };
    let mut pages = world.engine().follow(NS, request).await?;
    let mut before = pages.try_next().await?.unwrap().position;
    while let Some(page) = pages.try_next().await? {
        for item in page.items.decode().unwrap() {
            view.push((item.place, item.event));
            if world.dice.one_in(12) {
                *start = Start::After(before.at(item.mark));
                return Ok(false);
            }
        }
        (*start, before) = (Start::After(page.position.clone()), page.position);
        if page.end.is_some() {
            return Ok(true);
        }
        pause().await;
    }
    panic!("a follow stopped with neither an end nor an error");
}

/// Copies the inbox. It remembers nothing, and relies on its save being part of its append.
pub async fn consume(world: &World) {
    loop {
        match world.call(async |engine| copy_a_page(world, engine).await).await {
            Ok(true) => return,
            Ok(false) => {}
            // The other copy has saved since, and the inbox may have been trimmed behind it.
            Err(error) => assert!(
                matches!(
                    error.kind(),
                    ErrorKind::Conflict | ErrorKind::Trimmed { .. } | ErrorKind::BadPosition
                ),
                "{error}"
            ),
        }
    }
}

/// Whether the inbox has been copied to its end.
async fn copy_a_page(world: &World, engine: &Engine) -> Result<bool> {
    let consumer = ConsumerRef { stream: stream(INBOX), name: name("copier") };
    let (start, version) = match engine.get_consumer(NS, consumer.clone()).await {
        Err(error) if *error.kind() == ErrorKind::NotFound => (Start::Oldest, 0),
        saved => saved.map(|saved| (Start::After(saved.position), saved.version))?,
    };
    world.told.borrow_mut().has_consumer |= version > 0;
    let mut pages = engine.follow(NS, Follow { start, ..Follow::new(stream(INBOX)) }).await?;
    let (mut before, mut page) = (None, pages.try_next().await?.unwrap());
    // A page may move the position and have no items.
    while page.items.is_empty() && page.end.is_none() {
        (before, page) = (Some(page.position), pages.try_next().await?.unwrap());
    }
    let items = page.items.decode()?;
    let items = &items[..items.len().min(1 + world.dice.below(4))];
    let Some(last) = items.last() else { return Ok(true) };

    let copy = |item: &Item| match &item.event {
        Event::Record(record) => Entry::Data(Data::text(format!("{:?}", record.body))),
        Event::Report(report) => panic!("{report:?} in a stream without links"),
    };
    let ConsumerRef { stream: inbox, name } = consumer;
    let position = before.unwrap().at(last.mark);
    let save = SaveConsumer { stream: inbox, name, position, version, scope: None };
    let append = Append::new(stream(COPIES), items.iter().map(copy).collect::<Vec<_>>());
    engine.append(NS, Append { save: Some(Box::new(save)), ..append }).await?;
    Ok(false)
}
