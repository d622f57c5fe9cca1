//! Standard output, for people or as JSON Lines.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::pin::pin;
use std::task::Poll;

use anabranch::{Listing, Timestamp};
use anyhow::{Context, Result};
use clap::builder::styling::Style;
use futures::TryStreamExt;
use serde::Serialize;

use crate::json::{Json, ToJson, printable, write_on_one_line};

pub struct Output {
    pub json: bool,
    colours: bool,
    /// Each line of JSON is made in here, to spare it an allocation.
    line: Vec<u8>,
    /// `None` once the reader has gone. That is no error: a command that only shows things stops,
    /// and one that stores things carries on.
    writer: Option<BufWriter<Stdout>>,
}

impl Output {
    pub fn new(json: bool) -> Output {
        let stdout = io::stdout();
        let colours = stdout.is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let writer = Some(BufWriter::with_capacity(64 << 10, stdout));
        Output { json, colours, line: Vec::new(), writer }
    }

    pub fn is_closed(&self) -> bool {
        self.writer.is_none()
    }

    /// Prints a value in its JSON form, or else the line for people.
    pub fn show<T: ToJson>(&mut self, value: &T, line: impl FnOnce() -> String) -> Result<()> {
        if self.json { self.json_line(&Json(value)) } else { self.say(&line()) }
    }

    /// Prints a line that is for programs alone.
    pub fn json_line(&mut self, value: &impl Serialize) -> Result<()> {
        if !self.json {
            return Ok(());
        }
        let mut line = std::mem::take(&mut self.line);
        line.clear();
        write_on_one_line(&mut line, value).context("cannot write the output")?;
        line.push(b'\n');
        let written = self.write(|writer| writer.write_all(&line));
        self.line = line;
        written
    }

    /// Prints a line that is for people alone.
    pub fn say(&mut self, line: &str) -> Result<()> {
        self.say_styled(&[(Style::new(), line)])
    }

    pub fn say_styled(&mut self, parts: &[(Style, &str)]) -> Result<()> {
        if self.json {
            return Ok(());
        }
        let colours = self.colours;
        self.write(|writer| {
            for &(style, text) in parts {
                let style = if colours { style } else { Style::new() };
                write!(writer, "{style}{}{style:#}", harmless(text))?;
            }
            writer.write_all(b"\n")
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.write(Write::flush)
    }

    /// Awaits `work`. If that means waiting, what has been printed goes out first.
    pub async fn flushed_while<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        if let Poll::Ready(value) = futures::poll!(&mut work) {
            return Ok(value);
        }
        self.flush()?;
        Ok(work.await)
    }

    /// Prints a row for each item, as it is fetched. People get a heading, or else `none`.
    pub async fn table<T: ToJson>(
        &mut self,
        mut items: Listing<T>,
        (heading, none): (&str, &str),
        row: impl Fn(&T) -> String,
    ) -> Result<()> {
        let mut next = items.try_next().await?;
        self.say(if next.is_some() { heading } else { none })?;
        while let Some(item) = next.filter(|_| !self.is_closed()) {
            self.show(&item, || row(&item))?;
            next = items.try_next().await?;
        }
        Ok(())
    }

    /// Prints a value in its JSON form, or else a line for each of its fields.
    pub fn details<T: ToJson>(&mut self, value: &T, fields: &[(&str, String)]) -> Result<()> {
        self.json_line(&Json(value))?;
        let width = fields.iter().map(|(name, _)| name.len()).fold(14, usize::max);
        fields.iter().try_for_each(|(name, value)| self.say(&format!("{name:<width$} {value}")))
    }

    fn write(
        &mut self,
        write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>,
    ) -> Result<()> {
        match self.writer.as_mut().map_or(Ok(()), write) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.writer = None;
                Ok(())
            }
            result => result.context("cannot write the output"),
        }
    }
}

/// Writes as escapes the characters that would move a terminal's cursor, give it a command, or
/// reorder the text around them.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_harmful(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// "1 job", "2 jobs".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn time_text(time: Timestamp) -> String {
    humantime::format_rfc3339_seconds(printable(time)).to_string()
}
