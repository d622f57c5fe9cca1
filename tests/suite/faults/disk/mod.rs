//! Power cuts, damaged files, failed syncs and full disks, under the real binary on RocksDB.

mod damage;
mod full;
pub mod machine;
pub mod model;
mod outages;
mod power;

use std::collections::BTreeMap;
use std::path::Path;

use anabranch::{Body, Client, Data, Offset};
use fastrand::Rng;

use crate::harness::*;

/// Each stream's floor, and the payloads that it retains.
type Contents = BTreeMap<String, (Offset, Vec<Data>)>;

async fn contents(client: &Client) -> anabranch::Result<Contents> {
    let mut contents = Contents::new();
    for info in client.streams("").try_collect::<Vec<_>>().await? {
        let payloads = client.stream(&info.stream)?.read().map_ok(|record| match record.body {
            Body::Data(data) => data,
            other => panic!("{other:?} was never written"),
        });
        let stream = (info.floor, payloads.try_collect().await?);
        contents.insert(info.stream.workflow_id().into(), stream);
    }
    Ok(contents)
}

/// Recovers a data folder in this process, and reads all of it.
async fn recovered(data: &Path) -> anabranch::Result<Contents> {
    let client = Client::open(data).await?;
    let contents = contents(&client).await;
    client.close().await;
    contents
}

/// A `<` and then noise, which cannot be compressed. So a payload takes its own size on the disk,
/// and can be found in a file by its first bytes.
fn payload(number: usize, bytes: usize) -> Data {
    let mut noise = vec![b'<'; bytes];
    Rng::with_seed(number as u64).fill(&mut noise[1..]);
    Data::binary(noise)
}

/// Appends, and notes what has been acknowledged.
async fn append(client: &Client, stored: &mut Contents, stream: &str, data: Data) -> Test {
    client.stream(stream)?.producer().append(data.clone()).await?;
    stored.entry(stream.into()).or_default().1.push(data);
    Ok(())
}
