//! Records and merged views, as people read them.
//!
//! ```text
//! run #1  open research → child/events
//! ├─ research  OPENED child/events
//! │  research #0  {"found":3}
//! │  research #1  close completed
//! └─ research  DONE completed
//! run #2  join research
//! ```

use anabranch::{
    Body, Data, Event, FollowItem, JOB_EVENT_HEADER, Name, Outcome, Record, Report, StreamRef,
    job_event,
};
use anabranch_types::{JournalEvent, SIGNAL_HEADER, WAIT_HEADER};
use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use serde::Deserialize;

use super::output::Output;
use crate::json::{Json, Payload};

const COLOURS: [AnsiColor; 5] =
    [AnsiColor::Cyan, AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Magenta, AnsiColor::Blue];
const FAINT: Style = Style::new().dimmed();

pub fn print_item(output: &mut Output, item: &FollowItem) -> Result<()> {
    if output.json {
        return output.json_line(&Json(item));
    }
    let FollowItem { place, event, .. } = item;
    let (twig, offset, text) = match event {
        Event::Record(record) => ("│  ", format!(" #{}  ", record.offset), describe(record)),
        Event::Report(report) => {
            let leaves = matches!(report, Report::Done { .. } | Report::Unavailable(_));
            (if leaves { "└─ " } else { "├─ " }, "  ".into(), report_text(report, &place.stream))
        }
    };
    let (branches, label, style) = match place.path.split_last() {
        Some((link, above)) => {
            let colour = COLOURS[link.bytes().map(usize::from).sum::<usize>() % COLOURS.len()];
            // Siblings interleave, so indentation alone would not say whose child this is.
            let path: Vec<_> = place.path.iter().map(Name::as_str).collect();
            ("│  ".repeat(above.len()) + twig, path.join(" › ").into(), colour.on_default())
        }
        None => (String::new(), place.stream.workflow_id(), Style::new().bold()),
    };
    let is_data = matches!(event, Event::Record(Record { body: Body::Data(_), .. }));
    let text_style = if is_data { Style::new() } else { FAINT };
    output.say_styled(&[(FAINT, &branches), (style, &label), (FAINT, &offset), (text_style, &text)])
}

/// The feed has no tree, so each line names its stream in full.
pub fn print_feed_item(output: &mut Output, item: &FollowItem) -> Result<()> {
    if output.json {
        return output.json_line(&Json(item));
    }
    let stream = &item.place.stream;
    match &item.event {
        Event::Report(report) => output.say(&report_text(report, stream)),
        Event::Record(record) => output.say_styled(&[
            (Style::new().bold(), stream.as_str()),
            (FAINT, &format!(" #{}  ", record.offset)),
            (Style::new(), &describe(record)),
        ]),
    }
}

fn report_text(report: &Report, stream: &StreamRef) -> String {
    match (report, report.reason()) {
        (Report::Done { outcome: Some(outcome), .. }, _) => format!("DONE {}", outcome.word()),
        (Report::Done { until, .. }, _) => format!("DONE until #{until}"),
        (_, Some(reason)) => format!("{} {stream} ({reason})", report.word()),
        (_, None) => format!("{} {stream}", report.word()),
    }
}

pub fn describe(record: &Record) -> String {
    match &record.body {
        Body::Data(data) => match data.header(JOB_EVENT_HEADER) {
            Some(event) => {
                attempt_text(event, data).unwrap_or_else(|| event_text(event, data, record))
            }
            None => payload_text(data),
        },
        Body::Open(link) => match link.from {
            None | Some(0) => format!("open {} → {}", link.name, link.stream),
            Some(from) => format!("open {} → {} from #{from}", link.name, link.stream),
        },
        Body::Join(join) => match join.until {
            None => format!("join {}", join.name),
            Some(until) => format!("join {} until #{until}", join.name),
        },
        Body::Job(job) => {
            format!("job {} on {}: {}", job.id, job.queue, payload_text(&job.payload))
        }
        Body::Superseded => match &record.author {
            Some(author) => {
                format!(
                    "superseded: what {} wrote before attempt {}",
                    author.producer, author.attempt
                )
            }
            None => "superseded".into(),
        },
        Body::Close(outcome) => format!("close {}", outcome_text(outcome)),
    }
}

/// A job's event, after the step, wait or signal that it concerns.
fn event_text(event: &str, data: &Data, record: &Record) -> String {
    let author = record.author.as_ref().map(|author| author.producer.as_str());
    let step = author
        .and_then(|it| it.strip_prefix("worker/"))
        .filter(|_| JournalEvent::of_worker(event).is_some());
    let subject = step.or(data.header(WAIT_HEADER)).or(data.header(SIGNAL_HEADER));
    let subject = subject.map(|subject| format!(" {subject}")).unwrap_or_default();
    match data.bytes.is_empty() {
        true => format!("{event}{subject}"),
        false => format!("{event}{subject}: {}", payload_text(data)),
    }
}

/// What the engine writes to a job's stream about an attempt.
fn attempt_text(event: &str, data: &Data) -> Option<String> {
    #[derive(Deserialize)]
    struct Attempt {
        attempt: u32,
        error: Option<String>,
    }
    if ![job_event::STARTED, job_event::FAILED, job_event::RELEASED, job_event::SUSPENDED]
        .contains(&event)
    {
        return None;
    }
    let Attempt { attempt, error } = serde_json::from_slice(&data.bytes).ok()?;
    let error = error.map(|error| format!(": {error}")).unwrap_or_default();
    Some(format!("attempt {attempt} {event}{error}"))
}

pub fn outcome_text(outcome: &Outcome) -> String {
    match outcome.data() {
        Some(data) => format!("{}: {}", outcome.word(), payload_text(data)),
        None => outcome.word().into(),
    }
}

pub fn payload_text(data: &Data) -> String {
    match Payload::of(data) {
        Payload::Json(json) => json.get().into(),
        Payload::Text(text) => text.into(),
        Payload::Binary(bytes) => format!("({} bytes that are not text)", bytes.len()),
    }
}
