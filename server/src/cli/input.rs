//! Reads a file or standard input a line at a time, and hands the lines on as they arrive.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::{mem, thread};

use anabranch_types::{Data, Entry, Error, Limits, Result};
use anyhow::{Context, anyhow};
use tokio::sync::mpsc;

use crate::json::{parse_entry, parse_value};

const BUFFER_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: char = '\u{feff}';
/// A byte-order mark, and a CR and LF.
const UNCOUNTED_BYTES: usize = 5;

/// What a line holds.
pub struct Format<T> {
    parse: fn(&str, &Limits) -> Result<T>,
    limits: Limits,
    /// In plain text a blank line is a line like any other. Between JSON values it is nothing.
    keeps_blank_lines: bool,
    /// In bytes, and the name of the setting that says so.
    longest_line: (usize, &'static str),
}

impl Format<Data> {
    /// A JSON value a line, or else plain text.
    pub fn payloads(text: bool, limits: Limits) -> Format<Data> {
        let parse: fn(&str, &Limits) -> Result<Data> = match text {
            true => |line, _| Ok(Data::text(line)),
            false => |line, _| {
                let hint = "a line must be one whole value, unless --text is given";
                parse_value(line).map_err(|error| Error::invalid(format!("{error} ({hint})")))
            },
        };
        let longest_line = (limits.record_bytes, "max-record-bytes");
        Format { parse, limits, keeps_blank_lines: text, longest_line }
    }
}

impl Format<Entry> {
    pub fn entries(limits: Limits) -> Format<Entry> {
        let longest_line = (limits.batch_bytes, "max-batch-bytes");
        Format { parse: parse_entry, limits, keeps_blank_lines: false, longest_line }
    }
}

pub struct Line<T> {
    /// From 1, as an editor counts.
    pub number: u64,
    pub value: T,
}

/// The refusal of a line, and of all that were on their way behind it.
pub fn refusal(number: u64, error: Error) -> anyhow::Error {
    let doubt =
        if error.may_have_written() { "; it and later lines may have been stored" } else { "" };
    anyhow!("line {number}: {error}{doubt}")
}

/// Runs of the lines that have arrived. An error names its line and comes last, after every line
/// before it.
pub type Lines<T> = mpsc::Receiver<anyhow::Result<Vec<Line<T>>>>;

/// No file, or `-`, is standard input.
pub fn read<T: Send + 'static>(file: Option<&Path>, format: Format<T>) -> anyhow::Result<Lines<T>> {
    let source: Box<dyn Read + Send> = match file.filter(|path| *path != Path::new("-")) {
        Some(path) => {
            Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
        }
        None => Box::new(io::stdin()),
    };
    let (sender, lines) = mpsc::channel(2);
    // A read cannot be interrupted. On a thread of its own, it does not hold up the exit.
    thread::Builder::new().spawn(move || {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, source);
        let (mut run, mut bytes) = (Vec::new(), Vec::new());
        for number in 1.. {
            let line = format.read_line(&mut reader, &mut bytes);
            let failure = line.map(|value| run.extend(value.map(|value| Line { number, value })));
            let is_last = failure.is_err() || bytes.is_empty();
            let may_block = !reader.buffer().contains(&b'\n');
            if (is_last || may_block) && sender.blocking_send(Ok(mem::take(&mut run))).is_err() {
                return;
            }
            if let Err(error) = failure {
                let _ = sender.blocking_send(Err(error.context(format!("line {number}"))));
            }
            if is_last {
                return;
            }
        }
    })?;
    Ok(lines)
}

impl<T> Format<T> {
    /// Leaves `bytes` empty at the end of the input.
    fn read_line(
        &self,
        reader: &mut impl BufRead,
        bytes: &mut Vec<u8>,
    ) -> anyhow::Result<Option<T>> {
        let (limit, setting) = self.longest_line;
        bytes.clear();
        let most = limit.saturating_add(UNCOUNTED_BYTES);
        reader.take(most as u64).read_until(b'\n', bytes).context("cannot read the input")?;
        if bytes.len() == most && !bytes.ends_with(b"\n") {
            return Err(anyhow!("it is longer than the limit ({setting}) of {limit} bytes"));
        }
        let text =
            str::from_utf8(bytes).map_err(|_| anyhow!("not UTF-8; save the input as UTF-8"))?;
        // Files that were joined with `cat` bring their marks along.
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        match text.lines().next() {
            Some(line) if self.keeps_blank_lines || !line.trim().is_empty() => {
                Ok(Some((self.parse)(line, &self.limits)?))
            }
            _ => Ok(None),
        }
    }
}
