//! An agent hands work to two sub-agents, then asks one of them a second question. A follower sees
//! all of it as one view, and sees the same view on replay.
//!
//! `cargo run --features examples --example agents`

use anabranch::{Batch, Client, Decode, FollowItem, Result, StreamLink, StreamProducer};
use futures::{TryStreamExt, try_join};

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<()> {
    let client = Client::memory().await?;
    let trip = client.stream("trip")?;

    let watch = trip.follow().try_filter_map(async |item| Ok(line(&item)));
    let live = watch.inspect_ok(|line| println!("{line}")).try_collect::<Vec<_>>();
    let (live, ()) = try_join!(live, plan(&client))?;

    let replay = trip.follow().try_filter_map(async |item| Ok(line(&item)));
    assert_eq!(replay.try_collect::<Vec<_>>().await?, live);
    println!("result: {}", trip.result::<String>().await?);
    Ok(())
}

async fn plan(client: &Client) -> Result<()> {
    let agent = client.stream("trip")?.producer();
    let (trains, hotels) = (client.stream("trip-trains")?, client.stream("trip-hotels")?);
    let (train_agent, hotel_agent) = (trains.producer(), hotels.producer());

    let start = Batch::from("Planning a trip").link("trains", &trains).link("hotels", &hotels);
    agent.append(start).await?;
    try_join!(
        say(&train_agent, &["There is a night train", "It leaves at 22:10"]),
        say(&hotel_agent, &["Two hotels have rooms", "One is by the station"]),
    )?;
    train_agent.close().await?;
    agent.join("trains").await?;
    // The hotel agent's stream stays open for another turn.
    let first_turn_end = agent.join_at_end("hotels", &hotels).await?;

    let link = StreamLink::new("hotels".parse()?, hotels.name().clone());
    agent.append(Batch::from("Is there breakfast?").with(link.starting_at(first_turn_end))).await?;
    say(&hotel_agent, &["Yes, from 6:30"]).await?;
    hotel_agent.close().await?;
    agent
        .append(Batch::new().join("hotels").complete("the night train, then the station hotel"))
        .await?;
    Ok(())
}

/// Pipelined: no line waits for the one before it to reach the disk.
async fn say(agent: &StreamProducer, lines: &[&str]) -> Result<()> {
    for line in lines {
        agent.send(line).await?;
    }
    agent.flush().await
}

fn line(item: &FollowItem) -> Option<String> {
    let text: String = item.data()?.decode().ok()?;
    Some(format!("{}{}: {text}", "  ".repeat(item.place.depth()), item.place.stream))
}
