//! An author grows a tree, and trims and deletes parts of it, while followers come and go and the
//! view's checkpoints are lost. Every follower is held to [the model](crate::model).

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anabranch_types::*;
use futures::future::join_all;
use futures::{FutureExt, TryStreamExt};

use super::checkpoints;
use super::stage::{Stage, calmly};
use super::trees::{self, Batch, ROOT, Shape};
use super::world::*;
use crate::model::{
    self, DEFAULT_LIMITS, Log, Shown, Stamp, Stream, ViewLimits, What, assert_same,
};
use crate::shorthand::link;

/// The links of the rare run that has a wide tree.
const MANY_LINKS: usize = 2_000;

struct Play<'a> {
    world: &'a World,
    shape: Shape,
    limits: ViewLimits,
    /// The streams as they are, and as they would be if nothing had been dropped.
    log: RefCell<Log>,
    uncut: RefCell<Log>,
    /// The author drops only what these two followers are past.
    leaders: [Reader; 2],
    /// These streams have been deleted, and their names are not used again.
    deleted: RefCell<BTreeSet<StreamRef>>,
    /// From now on, the straggler's position may be out of reach.
    has_dropped: Cell<bool>,
    /// From now on, a leader's position may be so too.
    has_lost_and_dropped: Cell<bool>,
}

/// What one follower has been given, over all its resumes.
#[derive(Default)]
struct Reader {
    items: RefCell<Vec<Shown>>,
    start: RefCell<Start>,
    is_refused: Cell<bool>,
    /// It reads slowly, and the author does not wait for it.
    is_straggler: bool,
}

pub fn play(world: &World) {
    let dice = &world.dice;
    let low = ViewLimits { max_depth: 2, max_open: 3 };
    let play = &Play {
        world,
        // A link that starts at an offset could ask for records again, after they have been dropped.
        shape: Shape { has_from: false, large_odds: 200, ..Shape::random(dice) },
        limits: dice.pick(&[DEFAULT_LIMITS, DEFAULT_LIMITS, low]),
        log: RefCell::default(),
        uncut: RefCell::default(),
        leaders: Default::default(),
        deleted: RefCell::default(),
        has_dropped: Cell::default(),
        has_lost_and_dropped: Cell::default(),
    };
    let straggler = &Reader { is_straggler: true, ..Reader::default() };
    let joiner = &Reader { start: Start::Last(2).into(), ..Reader::default() };
    calmly(world, play.append((stream(ROOT), vec![link("a", "w1")])));

    // While nothing has been dropped, no loss of checkpoints may cost anyone a place.
    let mut stage = play.stage_with_followers(straggler);
    stage.add(async {
        if dice.one_in(50) {
            play.append(trees::fan_out(dice, 100..100 + MANY_LINKS)).await;
        }
        for _ in 0..dice.below(25) {
            play.grow().await;
            if dice.one_in(8) {
                play.lose_checkpoints();
            }
        }
    });
    stage.add(async {
        for _ in 0..dice.below(20) {
            world.dawdle().await;
        }
        play.catch_up(joiner).await;
    });
    stage.run_to_end();
    // A storm can keep every checkpoint from being stored, and a trim protects only views that have one.
    for reader in play.leaders.iter().chain([straggler]) {
        calmly(world, play.read_a_while(reader, false));
    }
    calmly(world, play.catch_up(&Reader::default()));

    let mut stage = play.stage_with_followers(straggler);
    stage.add(async {
        let loses_checkpoints = dice.one_in(4);
        for _ in 0..dice.below(40) {
            if dice.one_in(3) {
                play.drop_some().await
            } else {
                play.grow().await
            }
            if loses_checkpoints && dice.one_in(8) {
                play.has_lost_and_dropped.set(true);
                play.lose_checkpoints();
            }
        }
        let closes = trees::closes(&play.log.borrow());
        for batch in closes.into_iter().take(play.shape.streams) {
            play.append(batch).await;
        }
    });
    stage.run_to_end();
    world.advance(Duration::from_hours(1_000));
    play.check_early_followers(straggler, joiner);
    play.check_late_followers();
}

impl<'a> Play<'a> {
    fn stage_with_followers(&'a self, straggler: &'a Reader) -> Stage<'a> {
        let mut stage = Stage::stormy(self.world);
        for reader in self.leaders.iter().chain([straggler]) {
            stage.add_endless(async move { while !self.read_a_while(reader, true).await {} });
        }
        stage
    }

    async fn grow(&self) {
        let batch = self.shape.batch(&self.world.dice, &self.log.borrow());
        let is_deleted = |stream: &StreamRef| self.deleted.borrow().contains(stream);
        let links_deleted =
            |it: &Entry| matches!(it, Entry::Open(link) if is_deleted(&link.stream));
        if let Some(batch) =
            batch.filter(|(to, it)| !is_deleted(to) && !it.iter().any(links_deleted))
        {
            self.append(batch).await;
        }
    }

    async fn append(&self, (to, mut entries): Batch) {
        let next = self.log.borrow().get(&to).map_or(0, |stream| stream.next());
        let producer = identity(&name(&format!("at {next}")), 1, 0);
        let append = Append { producer, ..Append::new(to.clone(), entries.clone()) };
        self.world.call(async |engine| engine.append(NS, append.clone()).await).await.unwrap();
        let stamp = self.world.stamps(&to).pop().unwrap();
        // A link starts at its target's floor, which the uncut log does not know.
        for entry in &mut entries {
            if let Entry::Open(link) = entry {
                link.from = self.log.borrow().get(&link.stream).map(|target| target.floor);
            }
        }
        for log in [&self.log, &self.uncut] {
            log.borrow_mut().append(&to, stamp, &entries);
        }
    }

    /// Trims or deletes a stream, as far as that cannot change what the leaders are given.
    async fn drop_some(&self) {
        let (world, log) = (self.world, self.log.borrow().clone());
        let chosen = world.dice.pick(&Vec::from_iter(log.streams().take(self.shape.streams)));
        let name = &chosen.name;
        self.has_dropped.set(true);
        let passed = self.leaders.iter().map(|leader| leader.next_in(name)).min().unwrap();
        if self.can_be_deleted(name) && world.dice.one_in(2) {
            let delete = Delete { stream: name.clone(), stream_id: None, force: false };
            if let Err(error) = world.call(async |it| it.delete(NS, delete.clone()).await).await {
                assert_eq!(*error.kind(), ErrorKind::NotFound, "{error}");
            }
            self.log.borrow_mut().delete(name);
            self.deleted.borrow_mut().insert(name.clone());
        } else {
            let before = passed.saturating_sub(world.dice.below(3) as Offset);
            let trim = Trim { stream: name.clone(), stream_id: None, before, force: false };
            let trimmed = world.call(async |engine| engine.trim(NS, trim.clone()).await).await;
            self.log.borrow_mut().trim(name, trimmed.unwrap().floor);
        }
        // A resend must not leave a second removal to meet a later state of the tree.
        world.settle().await;
    }

    /// Whether both leaders have seen a child close, and have been given every link to it.
    fn can_be_deleted(&self, child: &StreamRef) -> bool {
        let is_link = |body: &Body| matches!(body, Body::Open(link) if link.stream == *child);
        let links =
            self.uncut.borrow().streams().flat_map(Stream::bodies).filter(|it| is_link(it)).count();
        *child != stream(ROOT)
            && self.leaders.iter().all(|leader| {
                let items = leader.items.borrow();
                let links_it =
                    |it: &&Shown| matches!(&it.what, What::Record(_, body) if is_link(body));
                let last = items.iter().rfind(|it| it.place.stream == *child || links_it(it));
                items.iter().filter(links_it).count() == links
                    && last.is_some_and(|it| {
                        matches!(it.what, What::Report(Report::Done { outcome: Some(_), .. }))
                    })
            })
    }

    /// It takes a crash to get at the store's rows.
    fn lose_checkpoints(&self) {
        let World { disk, time, .. } = self.world;
        disk.crash();
        checkpoints::lose(&disk.rows, checkpoints::keys(&disk.rows, &time.clock));
        self.world.restart();
    }

    /// Follows until the dice or a fault break that off. Gives true if the follow has ended, or its
    /// position has been refused.
    async fn read_a_while(&self, reader: &Reader, wait: bool) -> bool {
        pause().await;
        match unless_passing(self.take_pages(reader, wait).await) {
            Some(Ok(has_ended)) => has_ended,
            Some(Err(error)) => {
                let is_named =
                    matches!(error.kind(), ErrorKind::BadPosition | ErrorKind::Trimmed { .. });
                let may_be_refused = self.has_lost_and_dropped.get()
                    || reader.is_straggler && self.has_dropped.get();
                assert!(is_named && may_be_refused, "a position was refused: {error}");
                reader.is_refused.set(true);
                true
            }
            None => false,
        }
    }

    async fn catch_up(&self, reader: &Reader) {
        while !self.read_a_while(reader, false).await {}
    }

    async fn take_pages(&self, reader: &Reader, wait: bool) -> Result<bool> {
        let (max_depth, max_open) = (Some(self.limits.max_depth), Some(self.limits.max_open));
        let start = reader.start.borrow().clone();
        let request = Follow { start, max_depth, max_open, wait, ..Follow::new(stream(ROOT)) };
        let mut pages = self.world.engine().follow(NS, request).await?;
        let mut before = pages.try_next().await?.unwrap().position;
        reader.start.replace(Start::After(before.clone()));
        loop {
            for _ in 0..if reader.is_straggler { 25 } else { 0 } {
                self.world.dawdle().await;
            }
            let page = pages.try_next().await?.unwrap();
            let items = page.items.decode().unwrap();
            let breaks_off = !items.is_empty() && self.world.dice.one_in(4);
            let count =
                if breaks_off { 1 + self.world.dice.below(items.len()) } else { items.len() };
            let taken = items[..count].iter().map(|item| Shown::of(&item.place, &item.event));
            reader.items.borrow_mut().extend(taken);
            before = if breaks_off { before.at(items[count - 1].mark) } else { page.position };
            reader.start.replace(Start::After(before.clone()));
            if breaks_off || page.end.is_some() {
                return Ok(!breaks_off);
            }
        }
    }

    /// The view of those who began before anything was dropped. Every deadline must have passed.
    fn uncut_view(&self) -> Vec<Shown> {
        model::replay(&self.uncut.borrow(), &stream(ROOT), self.limits, Stamp::MAX)
    }

    fn check_early_followers(&self, straggler: &Reader, joiner: &Reader) {
        let view = self.uncut_view();
        for reader in self.leaders.iter().chain([straggler]) {
            calmly(self.world, self.catch_up(reader));
            let items = reader.items.borrow();
            let is_loss = |item: &Shown| {
                use UnavailableReason::{Deleted, Trimmed};
                matches!(item.what, What::Report(Report::Unavailable(Trimmed | Deleted)))
            };
            match items.iter().position(is_loss).filter(|_| reader.is_straggler) {
                Some(loss) => assert_same(&items[..loss], &view[..loss], "a view up to a loss"),
                None if reader.is_refused.get() => {
                    assert_same(&items, &view[..items.len()], "a view that was cut off");
                }
                None => assert_same(&items, &view, "a view that began before the trims"),
            }
            check_gaps_are_reported(&items);
        }
        let items = joiner.items.borrow();
        let first = view.iter().position(|item| Some(item) == items.first()).unwrap();
        assert_same(&items, &view[first..][..items.len()], "the view of a late joiner");
    }

    /// Nothing more is dropped, so a replay leads to every place of a follower who begins now.
    fn check_late_followers(&self) {
        self.has_lost_and_dropped.set(false);
        let readers: [Reader; 2] = Default::default();
        let mut stage = Stage::stormy(self.world);
        stage.add(join_all(readers.iter().map(|reader| self.catch_up(reader))).map(drop));
        stage.add(async {
            self.world.dawdle().await;
            self.lose_checkpoints();
        });
        stage.run_to_end();
        let view = model::replay(&self.log.borrow(), &stream(ROOT), self.limits, Stamp::MAX);
        for reader in readers {
            assert_same(&reader.items.borrow(), &view, "a view that began after the trims");
        }
    }
}

impl Reader {
    /// The offset after the last record that it has been given of a stream.
    fn next_in(&self, stream: &StreamRef) -> Offset {
        let next = |item: &Shown| match item.what {
            What::Record(offset, _) if item.place.stream == *stream => Some(offset + 1),
            _ => None,
        };
        self.items.borrow().iter().rev().find_map(next).unwrap_or(0)
    }
}

/// No record comes twice, and a stream skips records only where it is OPENED.
fn check_gaps_are_reported(items: &[Shown]) {
    let mut streams = BTreeMap::<_, (Offset, bool)>::new();
    for Shown { place, what } in items {
        let (next, may_skip) = streams.entry(&place.stream).or_default();
        match *what {
            What::Report(Report::Opened { .. }) => *may_skip = true,
            What::Report(_) => {}
            What::Record(offset, _) => {
                let fits = offset == *next || offset > *next && *may_skip;
                assert!(fits, "offset {offset} of {} came in place of {next}", place.stream);
                (*next, *may_skip) = (offset + 1, false);
            }
        }
    }
}
