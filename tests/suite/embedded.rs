//! Opening and closing a data folder through the SDK.

use anabranch::Client;

use crate::harness::*;

#[tokio::test]
async fn a_folder_in_use_is_refused_and_its_owner_goes_on() -> Test {
    let folder = tempfile::tempdir()?;
    let owner = Client::open(folder.path()).await?;
    refused!(Client::open(folder.path()).await, Unusable, "in use");
    assert_eq!(owner.stream("run")?.producer().append("a").await?.first, 0);
    Ok(())
}

#[tokio::test]
async fn a_close_stores_what_was_queued_and_frees_the_folder_though_handles_remain() -> Test {
    let folder = tempfile::tempdir()?;
    let client = Client::open(folder.path()).await?;
    let stream = client.stream("run")?;
    let producer = stream.producer();
    for number in 0..100 {
        producer.append(&number);
    }
    client.close().await;
    refused!(producer.append("late").await, Unusable, "closed");
    refused!(stream.info().await, Unusable, "closed");

    let reopened = Client::open(folder.path()).await?;
    assert_eq!(records(&reopened.stream("run")?).await?, numbers(0..100));
    Ok(())
}
