use anabranch::{Client, ConsumerInfo, Name, StreamRef};
use anyhow::Result;
use serde_json::json;

use super::output::{Output, counted, time_text};

#[derive(clap::Subcommand)]
pub enum ConsumerCommand {
    /// List consumers, with their lag; give /feed as the stream for those of the feed
    List {
        /// The stream that the consumer follows, or /feed for the feed
        stream: Option<StreamRef>,
    },
    /// Show a consumer, with its position
    Show {
        /// The stream that the consumer follows, or /feed for the feed
        stream: StreamRef,
        /// The consumer's name
        name: Name,
    },
    /// Move a consumer to a position, creating it if it is new
    Save {
        /// The stream that the consumer follows, or /feed for the feed
        stream: StreamRef,
        /// The consumer's name
        name: Name,
        /// A position that follow or feed printed with --json
        #[arg(allow_hyphen_values = true)]
        position: String,
    },
    /// Delete a consumer, so that the records that it has not read can be trimmed
    Delete {
        /// The stream that the consumer follows, or /feed for the feed
        stream: StreamRef,
        /// The consumer's name
        name: Name,
    },
}

impl ConsumerCommand {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        match self {
            Self::List { stream } => {
                let consumers = match stream {
                    Some(stream) => client.stream(stream)?.consumers(),
                    None => client.consumers(),
                };
                let heading = "       LAG  SAVED                 STREAM  NAME";
                let row =
                    |ConsumerInfo { stream, name, lag, saved, trimmed, .. }: &ConsumerInfo| {
                        let lag = if *trimmed { "trimmed".into() } else { lag.to_string() };
                        format!("{lag:>10}  {}  {stream}  {name}", time_text(*saved))
                    };
                output.table(consumers, (heading, "no consumers"), row).await
            }
            Self::Show { stream, name } => {
                show(&client.stream(stream)?.consumer(name).await?.info().await?, output)
            }
            Self::Save { stream, name, position } => {
                let mut consumer = client.stream(stream)?.consumer(name).await?;
                consumer.save(&position.trim().into()).await?;
                show(&consumer.info().await?, output)
            }
            Self::Delete { stream, name } => {
                client.stream(&stream)?.consumer(&name).await?.delete().await?;
                output.json_line(&json!({ "deleted": name }))?;
                output.say(&format!("deleted the consumer {name} of {stream}"))
            }
        }
    }
}

fn show(info: &ConsumerInfo, output: &mut Output) -> Result<()> {
    let standing = match info.trimmed {
        true => ("trimmed", "its place was trimmed by force: save another, or delete it".into()),
        false => ("lag", counted(info.lag, "record")),
    };
    let fields = [
        ("consumer", info.name.to_string()),
        ("stream", info.stream.to_string()),
        standing,
        ("saved", time_text(info.saved)),
        ("position", info.position.to_string()),
    ];
    let scope = info.scope.clone().unwrap_or_default();
    let scope = [("topic", scope.topic), ("prefix", scope.prefix)].into_iter();
    let scope = scope.filter_map(|(label, name)| Some((label, name?.to_string())));
    output.details(info, &Vec::from_iter(fields.into_iter().chain(scope)))
}
