//! What forks cost in the store, when their space comes back, and how they survive maintenance.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::store::Space;
use anabranch_engine::{MemoryStore, Store, maintenance};
use anabranch_types::*;

use crate::rig::*;

/// Every commit begins a pack.
const TINY_PACKS: usize = 1;

impl Rig {
    async fn try_fork(&self, source: &str, new: &str, before: Option<Offset>) -> Result<Created> {
        self.engine.fork_stream(NS, ForkStream::new(stream(source), stream(new), before)).await
    }

    async fn fork(&self, source: &str, new: &str, before: Offset) {
        self.try_fork(source, new, Some(before)).await.unwrap();
    }

    /// Each of these records fills a chunk.
    async fn append_large(&self, to: &str, numbers: Range<u64>) {
        self.append(to, numbers.map(|number| text(number.to_string().repeat(50_000))).collect())
            .await;
    }

    async fn trim_to(&self, of: &str, before: Offset) {
        let trim = Trim { stream: stream(of), stream_id: None, before, force: true };
        self.engine.trim(NS, trim).await.unwrap();
    }

    async fn delete_now(&self, name: &str) {
        let delete = Delete { stream: stream(name), stream_id: None, force: true };
        self.engine.delete(NS, delete).await.unwrap();
    }

    /// Lets the chores run, and has all that they did packed.
    async fn pack_all(&mut self) {
        self.pass(Duration::ZERO).await;
        self.reopen().await;
        self.engine.cleaned().await.unwrap();
        self.reopen().await;
    }

    async fn all_records(&self, of: &str) -> Vec<(Place, Event)> {
        self.view(Follow::new(stream(of))).await.unwrap().items
    }
}

/// The last offset of each chunk in the store.
fn chunks(store: &MemoryStore) -> Vec<Offset> {
    let keys = rows(store, Space::Packed).into_iter().map(|(key, _)| key);
    let keys = keys.filter(|key| key[0] == b's' && key[9] == b'c');
    keys.map(|key| u64::from_be_bytes(*key.last_chunk().unwrap())).collect()
}

fn problems(store: &Arc<MemoryStore>) -> Vec<String> {
    let found = maintenance::verify(store.clone(), &|_| {}).unwrap();
    assert_eq!(found, maintenance::verify_by_look_ups(store.clone()).unwrap());
    found.problems
}

#[tokio::test]
async fn a_fork_of_a_long_stream_stores_no_more_than_one_of_a_short_stream() {
    let added_by_fork = async |count: u64| {
        let store = Arc::new(MemoryStore::default());
        let mut rig = Rig::on(store.clone(), TINY_PACKS);
        let pair = |number| [text(number), link("child", "child")];
        rig.append("chat", (0..count).flat_map(pair).collect()).await;
        rig.pack_all().await;
        let count_rows = || rows(&store, Space::Packed).iter().filter(|it| it.0[0] != b'R').count();
        let before = count_rows();
        rig.fork("chat", "again", 2 * count - 1).await;
        rig.pack_all().await;
        count_rows() - before
    };
    assert_eq!([added_by_fork(1).await, added_by_fork(2_000).await], [5, 5]);
}

#[tokio::test]
async fn the_store_keeps_just_the_chunks_that_some_fork_needs() {
    let store = Arc::new(MemoryStore::default());
    let mut rig = Rig::on(store.clone(), TINY_PACKS);
    rig.append_large("chat", 0..10).await;
    rig.fork("chat", "early", 2).await;
    rig.trim_to("chat", 4).await;
    rig.fork("chat", "late", 7).await;
    rig.append_large("late", 7..9).await;
    rig.fork("late", "last", 8).await;
    let mut expect = async |change: &str, expected: &[Offset]| {
        match change.split_once(" to ") {
            Some((name, floor)) => rig.trim_to(name, floor.parse().unwrap()).await,
            None => rig.delete_now(change).await,
        }
        rig.pack_all().await;
        assert_eq!(chunks(&store), expected, "after {change}");
    };
    expect("chat to 9", &[0, 1, 4, 5, 6, 9, 7, 8]).await;
    expect("chat", &[0, 1, 4, 5, 6, 7, 8]).await;
    expect("late", &[0, 1, 4, 5, 6, 7]).await;
    expect("last to 6", &[0, 1, 6, 7]).await;
    expect("early", &[6, 7]).await;
    expect("last to 7", &[7]).await;
    expect("last", &[]).await;
}

#[tokio::test]
async fn many_forks_that_go_together_cost_their_source_one_pass() {
    let store = Arc::new(MemoryStore::default());
    let mut rig = Rig::on(store.clone(), TINY_PACKS);
    rig.append_large("chat", 0..6).await;
    let name = |number| format!("fork-{number}");
    for number in 0..100 {
        rig.fork("chat", &name(number), 2 + number % 4).await;
    }
    rig.delete_now("chat").await;
    for number in 1..100 {
        rig.delete_now(&name(number)).await;
    }
    rig.pack_all().await;
    let passes = rows(&store, Space::Packed).iter().filter(|(key, _)| key[0] == b'W').count();
    assert_eq!((passes, chunks(&store).len()), (1, 6));
    rig.pass(Duration::from_secs(1)).await;
    rig.pack_all().await;
    assert_eq!(chunks(&store), [0, 1]);
}

#[tokio::test]
async fn a_fork_outlives_the_expiry_of_its_source_and_ages_by_its_records() {
    let (rig, hour) = (Rig::in_memory(2_000), Duration::from_hours(1));
    let settings = StreamSettings { expiry: Some(Expiry::Idle(hour)), ..<_>::default() };
    let create = CreateStream { stream: stream("chat"), settings, entries: vec![text(0), text(1)] };
    rig.engine.create_stream(NS, create).await.unwrap();
    rig.fork("chat", "again", 2).await;
    rig.pass(5 * hour).await;
    rig.append("again", vec![text(2)]).await;
    let source = async || rig.engine.get_ancestry(NS, GetStream { stream: stream("chat") }).await;
    assert!(source().await.unwrap().deleted);
    assert_eq!(rig.all_records("again").await.len(), 3);

    let limit = SetAgeLimit { stream: Some(stream("again")), max_age: Some(2 * hour) };
    rig.engine.set_age_limit(NS, limit).await.unwrap();
    rig.pass(hour).await;
    assert_eq!(rig.all_records("again").await.len(), 1);
    assert_eq!(*source().await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_page_runs_through_a_chain_of_forks_up_to_the_limit_on_its_length() {
    let rig = Rig::in_memory(1 << 20);
    let fork = async |from: usize| {
        let fork =
            ForkStream::new(stream(&from.to_string()), stream(&(from + 1).to_string()), None);
        rig.engine.fork_stream(NS, ForkStream { entries: vec![text(from + 1)], ..fork }).await
    };
    rig.append("0", vec![text(0)]).await;
    for from in 0..MAX_FORK_ANCESTORS {
        fork(from).await.unwrap();
    }
    let refusal = fork(MAX_FORK_ANCESTORS).await.unwrap_err();
    assert_eq!(*refusal.kind(), ErrorKind::TooLarge, "{refusal}");

    let last = MAX_FORK_ANCESTORS.to_string();
    let page = rig.engine.read(NS, page_of(&stream(&last), Some(50))).await.unwrap();
    let bodies = page.decode().unwrap().records.into_iter().map(|record| record.body);
    assert!(bodies.eq((50..1_050).map(|number| Body::Data(Data::text(number.to_string())))));
    rig.trim_to(&last, 10).await;
    rig.try_fork(&last, "shorter", None).await.unwrap();
}

/// The fork `last` has records from two streams that have been deleted, and `early` from a trimmed one.
async fn family() -> (Arc<MemoryStore>, Vec<(Place, Event)>) {
    let store = Arc::new(MemoryStore::default());
    let mut rig = Rig::on(store.clone(), TINY_PACKS);
    rig.append("child", vec![text("below")]).await;
    rig.append("chat", vec![text(0), link("child", "child"), text(2), text(3)]).await;
    rig.fork("chat", "middle", 3).await;
    rig.append("middle", vec![text("x"), text("y")]).await;
    rig.fork("middle", "last", 4).await;
    rig.append("last", vec![text("z")]).await;
    rig.fork("last", "early", 1).await;
    rig.trim_to("chat", 4).await;
    rig.delete_now("middle").await;
    let view = rig.all_records("last").await;
    rig.pack_all().await;
    rig.engine.close().await;
    (store, view)
}

#[tokio::test]
async fn forks_survive_a_backup_and_a_split() {
    let (store, view) = family().await;
    let (restored, mut pages) = (Arc::new(MemoryStore::default()), Vec::new());
    maintenance::backup_closed(store.clone(), |page| {
        pages.push(Ok(page));
        Ok(())
    })
    .unwrap();
    assert_eq!(maintenance::restore(restored.clone(), pages).unwrap().problems, [""; 0]);
    let part = Arc::new(MemoryStore::default());
    let parts: [Arc<dyn Store>; 2] = [Arc::new(MemoryStore::default()), part.clone()];
    maintenance::split(store, &parts, &|_| 1, &|_| {}).unwrap();
    for copy in [restored, part] {
        assert_eq!(problems(&copy), [""; 0]);
        assert_eq!(Rig::on(copy, TINY_PACKS).all_records("last").await, view);
    }
}

#[tokio::test]
async fn the_loss_of_any_row_that_a_fork_needs_is_noticed_and_repaired() {
    let (store, view) = family().await;
    let mut seen = BTreeSet::new();
    for (key, _) in rows(&store, Space::Packed).into_iter().filter(|(key, _)| key[0] != b'#') {
        let damaged = Arc::new(store_of(all_rows(&store)));
        set_row(&damaged, Space::Packed, key.clone(), None);
        let found = problems(&damaged);
        let is_part = |part: u8| key[0] == b's' && key[9] == part;
        let is_of_forks = b"BE".contains(&key[0]) || is_part(b'a');
        assert!(!found.is_empty() || !is_of_forks && !is_part(b'c'), "without {key:?}");
        seen.extend(is_of_forks.then_some(key[0]));

        let repaired = Arc::new(MemoryStore::default());
        maintenance::repair(damaged, repaired.clone(), &|_| {}).unwrap();
        assert_eq!(problems(&repaired), [""; 0], "after {found:?}");
        if is_of_forks {
            assert_eq!(Rig::on(repaired, TINY_PACKS).all_records("last").await, view);
        }
    }
    assert_eq!(seen, BTreeSet::from(*b"BEs"));
}
