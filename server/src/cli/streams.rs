//! The short commands on streams.

use anabranch::{
    Client, Data, Entry, Join, Listing, Name, Offset, Outcome, Record, StreamHandle, StreamInfo,
    StreamLink, StreamRef, Timestamp,
};
use anyhow::{Result, bail};
use futures::TryStreamExt;

use super::append::show_ack;
use super::arguments::moment;
use super::output::{Output, counted, time_text};
use super::tree::describe;
use crate::json::{Stored, parse_value};

#[derive(clap::Subcommand)]
pub enum StreamCommand {
    /// Bring CHILD into the merged view of PARENT
    Link {
        /// The stream that holds the link
        parent: StreamRef,
        /// The stream that the link shows
        child: StreamRef,
        /// The link's name, which a join refers to and the view shows
        #[arg(long)]
        name: Name,
        /// The child's first offset to show [default: its oldest]
        #[arg(long, value_name = "N")]
        from: Option<Offset>,
        /// How long the child may be silent before followers stop waiting; 0s is for ever
        #[arg(long, value_name = "TIME")]
        patience: Option<humantime::Duration>,
    },
    /// Hold back the rest of PARENT, in the view, until a linked stream has closed
    Join {
        /// The stream that holds the link
        parent: StreamRef,
        /// The name that the link was given
        name: Name,
        /// The child's offset (exclusive) at which the link is done [default: its close]
        #[arg(long, value_name = "N")]
        until: Option<Offset>,
    },
    /// Create NEW with the records of SOURCE, without copying them
    Fork {
        /// The stream to fork, written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY
        source: StreamRef,
        /// The name of the fork, written in the same way
        new: StreamRef,
        /// The offset of the first record to leave out [default: the end of SOURCE]
        #[arg(long, value_name = "OFFSET")]
        before: Option<Offset>,
    },
    /// End a stream, as completed or as failed
    Close {
        /// The stream, written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY
        stream: StreamRef,
        /// Close it as completed, with this result
        #[arg(long, value_name = "JSON", value_parser = parse_value, allow_hyphen_values = true)]
        result: Option<Data>,
        /// Close it as failed, with this text
        #[arg(long, value_name = "TEXT", conflicts_with = "result")]
        error: Option<String>,
    },
    /// End a stream as cancelled
    Cancel {
        /// The stream, written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY
        stream: StreamRef,
        /// Also cancel the streams and jobs that it links, at any depth
        #[arg(long)]
        cascade: bool,
    },
    /// Show one stream, up to its present end
    Read {
        /// The stream, written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY
        stream: StreamRef,
        /// The first offset [default: the oldest retained]
        #[arg(long, value_name = "N", group = "start")]
        from: Option<Offset>,
        /// Start at the last N data records
        #[arg(long, value_name = "N", group = "start")]
        last: Option<u32>,
        /// Start at this time, such as 2030-01-31T09:30:00Z, or this long ago, such as 10m
        #[arg(long, value_name = "TIME", group = "start", value_parser = moment)]
        since: Option<Timestamp>,
    },
    /// List streams
    List {
        /// List only the streams whose names start with this. For the streams of jobs, give job:
        prefix: Option<String>,
    },
    /// Drop a stream's records below an offset
    Trim {
        /// The stream, written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY
        stream: StreamRef,
        /// The first offset to keep
        #[arg(long, value_name = "N")]
        before: Offset,
        /// Go ahead even if a consumer has not read those records, and cancel the jobs among them
        #[arg(long)]
        force: bool,
    },
}

impl StreamCommand {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let (stream, entry) = match self {
            Self::Link { parent, child, name, from, patience } => {
                let patience = patience.map(Into::into);
                (parent, Entry::Open(StreamLink { name, stream: child, from, patience }))
            }
            Self::Join { parent, name, until } => (parent, Entry::Join(Join { name, until })),
            Self::Close { stream, result, error } => {
                let failed = error.map(Data::text).map(Outcome::Failed);
                (stream, Entry::Close(failed.unwrap_or(Outcome::Completed(result))))
            }
            Self::Fork { source, new, before } => {
                return fork(client.stream(source)?, new, before, output).await;
            }
            Self::Cancel { stream, cascade } => {
                return cancel(client.stream(stream)?, cascade, output).await;
            }
            Self::Read { stream, from, last, since } => {
                let stream = client.stream(stream)?;
                let records = match (from, last, since) {
                    (Some(offset), _, _) => stream.read_from(offset),
                    (_, Some(count), _) => stream.read_last(count),
                    (_, _, Some(time)) => stream.read_since(time),
                    _ => stream.read(),
                };
                return read(&stream, records, output).await;
            }
            Self::List { prefix } => {
                return list(client, &prefix.unwrap_or_default(), output).await;
            }
            Self::Trim { stream, before, force } => {
                return trim(client.stream(stream)?, before, force, output).await;
            }
        };
        let ack = client.stream(&stream)?.producer().append(entry).await?;
        show_ack(output, &stream, &ack)
    }
}

async fn fork(
    source: StreamHandle,
    new: StreamRef,
    before: Option<Offset>,
    output: &mut Output,
) -> Result<()> {
    let info = source.fork(new, before).await?.info().await?;
    let before = info.forked_from.as_ref().map_or(info.next, |origin| origin.before);
    output.show(&info, || {
        format!("{} is a fork of {} at offset {before}", info.stream, source.name())
    })
}

async fn cancel(stream: StreamHandle, cascade: bool, output: &mut Output) -> Result<()> {
    let done = if cascade { stream.cancel_cascade().await? } else { stream.cancel().await? };
    let streams = counted(done.streams, "stream");
    let left = match done.left {
        0 => String::new(),
        left => format!(", and left {} beyond the token's rights", counted(left, "stream")),
    };
    let (name, state) = (stream.name(), done.state.word());
    output.show(&done, || format!("cancelled {streams}{left}; {name} is {state}"))
}

async fn read(
    stream: &StreamHandle,
    mut records: Listing<Record>,
    output: &mut Output,
) -> Result<()> {
    while !output.is_closed()
        && let Some(record) = records.try_next().await?
    {
        let line = || format!("#{}  {}", record.offset, describe(&record));
        output.show(&Stored(stream.name(), &record), line)?;
    }
    Ok(())
}

async fn list(client: &Client, prefix: &str, output: &mut Output) -> Result<()> {
    let heading = "STATE          FLOOR       NEXT  UPDATED               STREAM";
    let row = |StreamInfo { stream, floor, next, state, updated, .. }: &StreamInfo| {
        format!("{:<9} {floor:>10} {next:>10}  {}  {stream}", state.word(), time_text(*updated))
    };
    output.table(client.streams(prefix), (heading, "no streams"), row).await
}

async fn trim(
    stream: StreamHandle,
    before: Offset,
    force: bool,
    output: &mut Output,
) -> Result<()> {
    let trimmed =
        if force { stream.force_trim(before).await? } else { stream.trim(before).await? };
    output.show(&trimmed, || format!("{} starts at offset {}", stream.name(), trimmed.floor))?;
    match trimmed.stopped_by {
        Some(cause) => bail!("the trim stopped at offset {}: {cause}", trimmed.floor),
        None => Ok(()),
    }
}
