use anabranch::{Client, Consumer, FollowOptions, Follower, Name, Start, StreamRef};
use anyhow::Result;

use super::output::Output;
use super::tree::print_item;

#[derive(clap::Args)]
pub struct Follow {
    stream: StreamRef,
    /// Resume after the item that had this position
    #[arg(long, value_name = "POSITION", group = "start", allow_hyphen_values = true)]
    after: Option<String>,
    /// Resume where this named consumer stopped, and save its place as items are printed
    #[arg(long, value_name = "NAME", group = "start")]
    consumer: Option<Name>,
    /// Skip what has been written so far
    #[arg(long, group = "start")]
    now: bool,
    /// How deep links are followed; the stream itself is 0 [default: 4]
    #[arg(long, value_name = "N")]
    max_depth: Option<u32>,
    /// How many linked streams may be open at once [default: 16]
    #[arg(long, value_name = "N")]
    max_open: Option<u32>,
    /// Stop once caught up
    #[arg(long)]
    no_wait: bool,
}

impl Follow {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let Follow { stream, after, consumer, now, max_depth, max_open, no_wait } = self;
        let stream = client.stream(stream)?;
        let start = match after {
            Some(position) => Start::After(position.trim().into()),
            None if now => Start::Now,
            None => Start::Oldest,
        };
        let options = FollowOptions { start, max_depth, max_open, no_wait };
        match consumer {
            Some(name) => {
                let consumer = stream.consumer(name).await?;
                print_view(consumer.follow_with(options), Some(consumer), output).await
            }
            None => print_view(stream.follow_with(options), None, output).await,
        }
    }
}

pub async fn print_view(
    mut follower: Follower,
    mut consumer: Option<Consumer>,
    output: &mut Output,
) -> Result<()> {
    while let Some(items) = follower.next_page().await? {
        items.iter().try_for_each(|item| print_item(output, item))?;
        output.flush()?;
        // A consumer must not get past items that were never written.
        if output.is_closed() {
            break;
        }
        if let (Some(consumer), Some(last)) = (&mut consumer, items.last()) {
            consumer.save(&last.position).await?;
        }
    }
    Ok(())
}
