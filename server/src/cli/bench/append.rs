use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anabranch::{Body, Client, Offset, StreamHandle};
use anyhow::{Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use super::load::{Appender, Common, Load, STREAMS_AT_ONCE, delete};
use super::measured::Measured;
use crate::cli::arguments::positive;

/// With `--retain`, the most appends between two checks.
const MAX_LAP: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct AppendBench {
    /// How many streams take the appends in turn
    #[arg(long, value_name = "N", default_value_t = 1_000, value_parser = positive::<usize>)]
    streams: usize,
    /// How many appends are unanswered at a time
    #[arg(long, value_name = "N", default_value_t = 4_096, value_parser = positive::<usize>)]
    in_flight: usize,
    /// Stop after this many appends, however long they take
    #[arg(long, value_name = "N", conflicts_with = "seconds", value_parser = positive::<u64>)]
    count: Option<u64>,
    /// Check while appending, and trim all but the newest N records that were checked
    #[arg(long, value_name = "N", value_parser = positive::<u64>)]
    retain: Option<u64>,
    /// Append this file's lines in turn, each a JSON value, in place of random bytes
    #[arg(long, value_name = "FILE", conflicts_with = "size")]
    payloads: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl AppendBench {
    pub(super) async fn run(self, client: &Client) -> Result<Measured> {
        let mut load = Load::new(&self.common);
        if let Some(path) = &self.payloads {
            load = load.with_json_lines(path)?;
        }
        let mut streams = load.streams(client, self.streams)?;
        let mut appender = Appender::new(&load, &streams, self.in_flight)?;
        let lap = self.retain.map_or(u64::MAX, |retain| retain.min(MAX_LAP));
        // Each lap is checked during the next, so the checks are never more than a lap behind.
        let mut unchecked = 0..0;
        loop {
            let first = appender.sent;
            let more = |sent, elapsed| sent - first < lap && self.goes_on(sent, elapsed);
            tokio::try_join!(appender.run(more), self.check(&streams, unchecked, false, &load))?;
            unchecked = first..appender.sent;
            if appender.sent - first < lap {
                break;
            }
        }
        self.check(&streams, unchecked, true, &load).await?;

        streams.truncate(appender.sent as usize);
        if !self.common.keep {
            delete(streams).await?;
        }
        Ok(appender.measured())
    }

    fn goes_on(&self, sent: u64, elapsed: Duration) -> bool {
        self.count.map_or(elapsed < self.common.seconds, |count| sent < count)
    }

    /// How many of the first `appends` went to the stream with this index.
    fn share(&self, index: u64, appends: u64) -> Offset {
        appends.saturating_sub(index).div_ceil(self.streams as u64)
    }

    /// Reads back the appends with these numbers, and trims behind them if that was asked for.
    async fn check(
        &self,
        streams: &[StreamHandle],
        lap: Range<u64>,
        is_last: bool,
        load: &Load,
    ) -> Result<()> {
        let (Range { start, end }, stride) = (lap, self.streams as u64);
        let check = |index: u64| async move {
            let stream = &streams[index as usize];
            let offsets = self.share(index, start)..self.share(index, end);
            read_back(stream, offsets, is_last, |offset| load.bytes(offset * stride + index))
                .await?;
            let expired = self.retain.map_or(0, |retain| end.saturating_sub(retain));
            if let before @ 1.. = self.share(index, expired) {
                stream.trim(before).await?;
            }
            Ok(())
        };
        let written = (start..end).take(self.streams).map(|number| number % stride);
        stream::iter(written).map(check).buffer_unordered(STREAMS_AT_ONCE).try_collect().await
    }
}

/// The stream must hold what was `sent` at these offsets, and if they are the last, nothing more.
async fn read_back<'a>(
    stream: &StreamHandle,
    offsets: Range<Offset>,
    is_last: bool,
    sent: impl Fn(Offset) -> &'a [u8],
) -> Result<()> {
    let (name, mut records) = (stream.name(), stream.read_from(offsets.start));
    for offset in offsets {
        let Some(record) = records.try_next().await? else {
            bail!("{name} lacks records that were acknowledged");
        };
        let is_sent = matches!(&record.body, Body::Data(data) if data.bytes == sent(offset));
        ensure!(is_sent, "record {offset} of {name} is not what was sent");
    }
    ensure!(!is_last || records.try_next().await?.is_none(), "{name} has more than was sent");
    Ok(())
}
