use std::collections::VecDeque;
use std::path::PathBuf;

use anabranch::{Ack, Client, Data, FIRST_ATTEMPT, Name, PendingAck, StreamProducer, StreamRef};
use anabranch_types::{Entries, Entry, Limits, check_limit};
use anyhow::{Context, Result, anyhow, ensure};

use super::input::{self, Format, Lines};
use super::limits::SizeFlags;
use super::output::{Output, counted};
use crate::json::Json;

/// Reading pauses while this many lines are unanswered.
const LINES_IN_FLIGHT: usize = 8_192;

#[derive(clap::Args)]
pub struct Append {
    /// The stream, written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY
    stream: StreamRef,
    /// A file with one JSON value on each line [default: standard input]
    file: Option<PathBuf>,
    /// Take each line as plain text
    #[arg(long)]
    text: bool,
    /// Take each line as an entry (data, open, join, job or close), and all of them as one batch
    #[arg(long, conflicts_with = "text")]
    entries: bool,
    /// Write under this identity, so that running the command again stores nothing twice
    #[arg(long, value_name = "ID")]
    producer: Option<Name>,
    /// This producer's attempt. A higher one shuts out the lower ones, and marks their data as superseded
    #[arg(long, value_name = "N", requires = "producer", default_value_t = FIRST_ATTEMPT)]
    attempt: u32,
    /// The sequence of the first batch. Without --entries, each line is a batch
    #[arg(long, value_name = "N", requires = "producer", default_value_t = 0)]
    sequence: u64,
    #[command(flatten)]
    sizes: SizeFlags,
}

impl Append {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let stream = client.stream(&self.stream)?;
        let producer = match &self.producer {
            Some(id) => stream.producer_at(id, self.attempt, self.sequence),
            None => stream.producer(),
        };
        let (file, limits) = (self.file.as_deref(), self.sizes.over(Limits::default()));
        if self.entries {
            let batch = gather(input::read(file, Format::entries(limits))?, &limits).await;
            let batch = batch.map_err(|error| anyhow!("{error:#}; nothing was stored"))?;
            return show_ack(output, &self.stream, &producer.append(batch).await?);
        }
        let lines = input::read(file, Format::payloads(self.text, limits))?;
        let mut tally = Tally::default();
        match pipe(lines, &producer, &mut tally, output).await {
            Ok(()) => output.say(&tally.summary(&self.stream)),
            Err(error) => Err(anyhow!("{error:#}; before it, {}", tally.summary(&self.stream))),
        }
    }
}

pub fn show_ack(output: &mut Output, stream: &StreamRef, ack: &Ack) -> Result<()> {
    let mut tally = Tally::default();
    tally.add(ack, ack.next - ack.first);
    output.show(ack, || tally.summary(stream))?;
    ack.jobs.iter().try_for_each(|job| output.say(&format!("job {job}")))
}

async fn gather(mut lines: Lines<Entry>, limits: &Limits) -> Result<Vec<Entry>> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    while let Some(run) = lines.recv().await {
        for line in run? {
            bytes += line.value.size();
            limits
                .check_entries(&Entries::new(std::slice::from_ref(&line.value)))
                .and(limits.check_batch_records(entries.len() + 1))
                .and(check_limit(
                    "the batch's size in bytes",
                    bytes,
                    "max-batch-bytes",
                    limits.batch_bytes,
                ))
                .with_context(|| format!("line {}", line.number))?;
            entries.push(line.value);
        }
    }
    ensure!(!entries.is_empty(), "the input has no entries");
    Ok(entries)
}

/// Each line is a batch, so that its sequence does not depend on how the input happened to arrive.
/// Whatever the error, every line before the one that it names has been acknowledged.
async fn pipe(
    mut lines: Lines<Data>,
    producer: &StreamProducer,
    tally: &mut Tally,
    output: &mut Output,
) -> Result<()> {
    enum Next {
        Answer(u64, anabranch::Result<Ack>),
        Input(Option<Result<Vec<input::Line<Data>>>>),
    }
    let mut in_flight = VecDeque::<(u64, PendingAck)>::new();
    let mut ending = None;
    while ending.is_none() || !in_flight.is_empty() {
        let wants_input = ending.is_none() && in_flight.len() < LINES_IN_FLIGHT;
        let answer = async {
            let (number, pending) = in_flight.front_mut()?;
            Some(Next::Answer(*number, pending.await))
        };
        let next = async {
            tokio::select! {
                biased;
                Some(answer) = answer => answer,
                run = lines.recv(), if wants_input => Next::Input(run),
            }
        };
        match output.flushed_while(next).await? {
            Next::Answer(number, answer) => {
                in_flight.pop_front();
                let ack = answer.map_err(|error| input::refusal(number, error))?;
                tally.add(&ack, 1);
                output.json_line(&Json(&ack))?;
            }
            Next::Input(Some(Ok(run))) => {
                for line in run {
                    match producer.send(line.value).await {
                        Ok(pending) => in_flight.push_back((line.number, pending)),
                        Err(error) => ending = Some(Err(input::refusal(line.number, error))),
                    }
                }
            }
            Next::Input(Some(Err(error))) => ending = Some(Err(error)),
            Next::Input(None) => ending = Some(Ok(())),
        }
    }
    ending.unwrap_or(Ok(()))
}

/// What has been acknowledged.
#[derive(Default)]
struct Tally {
    records: u64,
    duplicates: u64,
    first: Option<u64>,
    last: u64,
}

impl Tally {
    fn add(&mut self, ack: &Ack, records: u64) {
        self.records += records;
        self.duplicates += if ack.duplicate { records } else { 0 };
        self.first.get_or_insert(ack.first);
        self.last = ack.next.saturating_sub(1);
    }

    fn summary(&self, stream: &StreamRef) -> String {
        let offsets = match self.first {
            None => return "nothing was stored".into(),
            Some(first) if first == self.last => format!("offset {first}"),
            Some(first) => format!("offsets {first} to {}", self.last),
        };
        let duplicates = match self.duplicates {
            0 => String::new(),
            count => format!(" ({count} had been stored already)"),
        };
        format!("stored {} in {stream}, at {offsets}{duplicates}", counted(self.records, "record"))
    }
}
