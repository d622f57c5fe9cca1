//! `anabranch feed`.

use anabranch::{Client, Condition, FeedScope, Filter, FollowOptions, Name, Start, Timestamp};
use anyhow::Result;

use super::arguments::moment;
use super::follow::print_items;
use super::output::Output;
use super::tree::print_feed_item;

#[derive(clap::Args)]
pub struct Feed {
    /// Show only the streams on this topic
    #[arg(long)]
    topic: Option<Name>,
    /// Show only the workflows whose ids start with this
    #[arg(long)]
    prefix: Option<Name>,
    /// Show only the data whose JSON has this value, such as type=usage; may be repeated
    ///
    /// Dots in KEY go deeper. VALUE is JSON if it parses as JSON, and otherwise a string. Links,
    /// reports and closes still show.
    #[arg(long = "where", value_name = "KEY=VALUE")]
    conditions: Vec<Condition>,
    /// Resume after the item that had this position
    #[arg(long, value_name = "POSITION", group = "start", allow_hyphen_values = true)]
    after: Option<String>,
    /// Start at this time, such as 2030-01-31T09:30:00Z, or this long ago, such as 10m
    #[arg(long, value_name = "TIME", group = "start", value_parser = moment)]
    since: Option<Timestamp>,
    /// Skip what has been written so far
    #[arg(long, group = "start")]
    now: bool,
    /// Resume where this named consumer stopped, and save its place as items are printed
    ///
    /// It holds back trims, deletes and expiry of what it has yet to read. With it, --now and --since
    /// count only if the consumer is new. `anabranch consumer list /feed` shows its lag.
    #[arg(long, value_name = "NAME", conflicts_with = "after")]
    consumer: Option<Name>,
    /// Stop once caught up
    #[arg(long)]
    no_wait: bool,
}

impl Feed {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let Feed { topic, prefix, conditions, after, since, now, consumer, no_wait } = self;
        let start = match after {
            Some(position) => Start::After(position.trim().into()),
            None if now => Start::Now,
            None => since.map_or(Start::Oldest, Start::Since),
        };
        let filter = Filter { conditions, ..Filter::default() };
        let options = FollowOptions { start, no_wait, filter, ..FollowOptions::default() };
        let scope = FeedScope { topic, prefix, within: None };
        let Some(name) = consumer else {
            let follower = client.feed_with(FollowOptions { scope: Some(scope), ..options });
            return print_items(follower, None, output, print_feed_item).await;
        };
        let mut consumer = client.feed_consumer(name, scope).await?;
        let mut follower = consumer.follow_with(options);
        // The hold begins with the first save, so that comes before anything is read.
        consumer.save(&follower.started().await?).await?;
        print_items(follower, Some(consumer), output, print_feed_item).await
    }
}
