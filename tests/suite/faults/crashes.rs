//! SIGKILL of a server that is taking appends and serving a follower.

use anabranch::{Batch, Client, Data, StreamHandle};
use futures::future::try_join_all;
use futures::stream;
use tokio::sync::watch;

use super::server_process::ServerProcess;
use crate::harness::*;

const CHILDREN: usize = 12;
const RECORDS: u64 = 3_000;
const CRASHES: usize = 5;
/// With this much in each record, the load fills more than one pack of the default size.
const PADDING_BYTES: usize = 1_200;

/// Checks each ack: a lost write would move the later ones down, and a doubled one up.
async fn write_child(child: StreamHandle, acked: watch::Sender<u64>) -> Test {
    let (producer, padding) = (child.producer(), "x".repeat(PADDING_BYTES));
    let append = |number: u64| {
        producer.append(Data::text(number.to_string()).with_header("padding", &padding))
    };
    let mut acks = stream::iter(0..RECORDS).map(append).buffered(64).enumerate();
    while let Some((offset, ack)) = acks.next().await {
        assert_eq!(ack?.first, offset as u64);
        acked.send_modify(|count| *count += 1);
    }
    producer.close().await?;
    Ok(())
}

#[test]
fn a_server_killed_under_load_loses_and_repeats_nothing() -> Test {
    run(async {
        let mut server = ServerProcess::start().await?;
        let client = Client::connect(&server.url()).await?;
        let names: Vec<_> = (0..CHILDREN).map(|child| format!("child-{child}")).collect();
        let links = names.iter().fold(Batch::new(), |batch, name| batch.link(name, name));
        let root = client.stream("root")?;
        root.producer().append(names.iter().fold(links, Batch::join).complete("done")).await?;
        let (acked, mut progress) = watch::channel(0);
        let writer = |name| Ok(tokio::spawn(write_child(client.stream(name)?, acked.clone())));
        let writers = names.iter().map(writer).collect::<Test<Vec<_>>>()?;
        drop(acked);
        let mut follower = root.follow();
        let live = tokio::spawn(async move { rest(&mut follower).await });

        let (mut random, mut due) = (fastrand::Rng::with_seed(2), 0);
        for _ in 0..CRASHES {
            due += random.u64(4_000..7_000);
            progress.wait_for(|acked| *acked >= due).await?;
            server.crash().await?;
        }
        let live = live.await??;
        try_join_all(writers).await?.into_iter().collect::<Test>()?;

        let stored = server.autopsy().await?;
        assert!(
            view(&stored.stream("root")?).await? == live,
            "the replay differs from the live view"
        );
        let expected = [numbers(0..RECORDS), vec!["close completed".into()]].concat();
        for name in &names {
            assert!(records(&stored.stream(name)?).await? == expected, "{name} differs");
        }
        Ok(())
    })
}

#[test]
fn a_join_that_gave_up_before_a_crash_gives_up_at_the_same_item_after_it() -> Test {
    run(async {
        let mut server = ServerProcess::start().await?;
        let client = Client::connect(&server.url()).await?;
        let (root, child) = (client.stream("root")?, client.stream("child")?.producer());
        child.append("a").await?;
        let link = anabranch::StreamLink::new("kid".parse()?, child.stream().clone());
        root.producer().append(Batch::from(link.with_patience(SECOND / 10)).join("kid")).await?;
        let mut live = take(&mut root.follow(), 5).await?;
        assert_eq!(live[3..], ["kid: UNAVAILABLE stalled", "join kid"]);

        server.crash().await?;
        child.append("back").await?;
        live.extend(["kid: OPENED resumed".into(), "kid: back".into()]);
        assert_eq!(view(&root).await?, live);
        Ok(())
    })
}
