//! Positions from views that the first release ordered otherwise: see `fixtures/make_old_order.py`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anabranch::{Client, FollowOptions, Offset};
use serde::Deserialize;

use super::fixture::unpack;
use crate::harness::*;

#[derive(Deserialize)]
struct OldItem {
    stream: String,
    /// A report has none.
    offset: Option<Offset>,
    position: String,
}

type RecordId = (String, Offset);

fn records_among(items: &[OldItem]) -> BTreeSet<RecordId> {
    items.iter().filter_map(|item| Some((item.stream.clone(), item.offset?))).collect()
}

#[tokio::test]
async fn a_position_from_the_old_order_resumes_after_its_item_and_misses_nothing() -> Test {
    let folder = unpack("old_order")?;
    let (backup, data) = (folder.path().join("backup"), folder.path().join("data"));
    succeed(anabranch("restore").arg(backup).arg("--data").arg(&data).as_std_mut())?;
    let views: BTreeMap<String, Vec<OldItem>> =
        serde_json::from_slice(&fs::read(folder.path().join("views.json"))?)?;
    let client = Client::open(data).await?;

    for (root, old) in &views {
        for index in (0..old.len()).step_by(3) {
            let after = FollowOptions::after(old[index].position.as_str().into());
            let rest = items(&client.stream(root)?, after).await?;
            let records = rest
                .iter()
                .filter_map(|it| Some((it.place.stream.to_string(), it.record()?.offset)));
            let records: Vec<RecordId> = records.collect();
            let distinct = BTreeSet::from_iter(records.iter().cloned());
            assert_eq!(distinct.len(), records.len(), "{root} repeats a record after item {index}");

            let (had, to_come) = (records_among(&old[..=index]), records_among(&old[index + 1..]));
            assert!(
                to_come.difference(&had).all(|it| distinct.contains(it)),
                "{root} after {index}"
            );
            // Only a stream that the position had forgotten can give a record that came before it.
            assert!(
                distinct.intersection(&had).all(|it| to_come.contains(it)),
                "{root} after {index}"
            );
        }
    }
    // The position holds the old defaults, so the links that it has yet to come to take the new ones.
    let early = FollowOptions::after(views["wide"][3].position.as_str().into());
    let rest = items(&client.stream("wide")?, early).await?;
    assert_eq!(rest.iter().filter(|item| item.data().is_some()).count(), 20);
    Ok(())
}
