use anabranch::{
    Client, Condition, Consumer, ErrorKind, Filter, FollowItem, FollowOptions, Follower, Name,
    Start, StreamRef,
};
use anyhow::Result;

use super::output::Output;
use super::tree::print_item;

/// Clap would take a plain `Vec` for a flag that is repeated.
type LinkPath = Vec<Name>;

#[derive(clap::Args)]
pub struct Follow {
    /// The root of the view, written WORKFLOW or WORKFLOW/TOPIC
    stream: StreamRef,
    /// Resume after the item that had this position
    #[arg(long, value_name = "POSITION", group = "start", allow_hyphen_values = true)]
    after: Option<String>,
    /// Resume where this named consumer stopped, and save its place as items are printed
    ///
    /// With it, --now and --last count only if the consumer is new.
    #[arg(long, value_name = "NAME", conflicts_with = "after")]
    consumer: Option<Name>,
    /// Skip what has been written so far
    #[arg(long, group = "start")]
    now: bool,
    /// Start at the last N data records, of those that --where and --under let through
    #[arg(long, value_name = "N", group = "start")]
    last: Option<u32>,
    /// Show only the data whose JSON has this value, such as type=tool_call; may be repeated
    ///
    /// Dots in KEY go deeper. VALUE is JSON if it parses as JSON, and otherwise a string. Links,
    /// reports and closes still show.
    #[arg(long = "where", value_name = "KEY=VALUE")]
    conditions: Vec<Condition>,
    /// Show one branch, named by its links, such as research/web; a / inside a name is %2F
    #[arg(long, value_name = "PATH", value_parser = Filter::parse_under)]
    under: Option<LinkPath>,
    /// How deep links are followed; the stream itself is 0 [default: 32]
    #[arg(long, value_name = "N")]
    max_depth: Option<u32>,
    /// How many linked streams may be open at once [default: 10000]
    #[arg(long, value_name = "N")]
    max_open: Option<u32>,
    /// Stop once caught up
    #[arg(long)]
    no_wait: bool,
}

impl Follow {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let Follow {
            stream,
            after,
            consumer,
            now,
            last,
            conditions,
            under,
            max_depth,
            max_open,
            no_wait,
        } = self;
        let stream = client.stream(stream)?;
        let start = match after {
            Some(position) => Start::After(position.trim().into()),
            None if now => Start::Now,
            None => last.map_or(Start::Oldest, Start::Last),
        };
        let skips_past = matches!(start, Start::Now | Start::Last(_));
        let filter = Filter { conditions, under: under.unwrap_or_default() };
        let options = FollowOptions { start, max_depth, max_open, no_wait, filter, scope: None };
        match consumer {
            Some(name) => {
                let mut consumer = stream.consumer(name).await?;
                let mut follower = consumer.follow_with(options);
                let start = follower.started().await?;
                // Otherwise the next run would skip what is written between the two.
                if skips_past && consumer.position().is_none() {
                    match consumer.save(&start).await {
                        // A stream that does not exist yet can have no consumer.
                        Err(error) if *error.kind() == ErrorKind::NotFound => {}
                        saved => saved?,
                    }
                }
                print_view(follower, Some(consumer), output).await
            }
            None => print_view(stream.follow_with(options), None, output).await,
        }
    }
}

pub async fn print_view(
    follower: Follower,
    consumer: Option<Consumer>,
    output: &mut Output,
) -> Result<()> {
    print_items(follower, consumer, output, print_item).await
}

pub async fn print_items(
    mut follower: Follower,
    mut consumer: Option<Consumer>,
    output: &mut Output,
    print: fn(&mut Output, &FollowItem) -> Result<()>,
) -> Result<()> {
    let mut reached = follower.started().await?;
    while let Some(items) = follower.advance().await? {
        items.iter().try_for_each(|item| print(output, item))?;
        output.flush()?;
        // A consumer must not get past items that were never written.
        if output.is_closed() {
            break;
        }
        // The position also moves past the items that a filter drops.
        if let (Some(consumer), Some(position)) = (&mut consumer, follower.position())
            && *position != reached
        {
            consumer.save(position).await?;
            reached = position.clone();
        }
    }
    Ok(())
}
