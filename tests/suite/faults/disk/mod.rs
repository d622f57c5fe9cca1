//! Power cuts, damaged files, failed syncs and full disks, under the real binary on RocksDB.

mod damage;
mod machine;
mod model;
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

/// About `bytes`, that can be told from any other payload and found in a file.
fn payload(number: usize, bytes: usize) -> Data {
    Data::text(format!("<{number:06}>").repeat(bytes.div_ceil(8)))
}

/// Bytes that cannot be compressed, and so take their own size on the disk.
fn noise(random: &mut Rng, bytes: usize) -> Data {
    let mut noise = vec![0; bytes];
    random.fill(&mut noise);
    Data::binary(noise)
}

/// Appends, and notes what has been acknowledged.
async fn append(client: &Client, stored: &mut Contents, stream: &str, data: Data) -> Test {
    client.stream(stream)?.producer().append(data.clone()).await?;
    stored.entry(stream.into()).or_default().1.push(data);
    Ok(())
}
