//! A consumer turns orders into invoices, stops midway, and starts again on the reopened store.
//! Each invoice is stored in the same commit as the consumer's position, so none is missed or made
//! twice, wherever it stops.
//!
//! `cargo run --features examples --example consumer`

use std::error::Error;
use std::path::Path;

use anabranch::{Batch, Body, Client, Decode};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Order {
    number: u32,
}

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let client = Client::open(folder.path()).await?;
    let orders: Vec<_> = (1..=6).map(|number| Order { number }).collect();
    let producer = client.stream("orders")?.producer();
    producer.append(Batch::from_iter(&orders)).await?;
    producer.close().await?;
    client.close().await;

    bill(folder.path(), Some(3)).await?;
    println!("stopped; starting again");
    bill(folder.path(), None).await?;

    let client = Client::open(folder.path()).await?;
    let invoices: Vec<_> = client.stream("invoices")?.read().try_collect().await?;
    let billed = invoices.iter().filter_map(|record| match &record.body {
        Body::Data(data) => data.decode::<u32>().ok(),
        _ => None,
    });
    assert!(billed.eq(1..=6));
    client.close().await;
    Ok(())
}

async fn bill(folder: &Path, stop_after: Option<u32>) -> anabranch::Result<()> {
    let client = Client::open(folder).await?;
    let invoices = client.stream("invoices")?.producer();
    let mut consumer = client.stream("orders")?.consumer("billing").await?;
    let mut orders = consumer.follow();
    while let Some(item) = orders.try_next().await? {
        let Some(data) = item.data() else { continue };
        let Order { number } = data.decode()?;
        consumer.save_with(&item.position, &invoices, &number).await?;
        println!("billed order {number}");
        if stop_after == Some(number) {
            break;
        }
    }
    client.close().await;
    Ok(())
}
