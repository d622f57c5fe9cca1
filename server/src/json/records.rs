//! The forms of records, and of the lines of a follow.

use anabranch::FollowItem;
use anabranch_types::{
    Author, Body, Data, Event, FollowPosition, Item, JobRecord, Join, Name, Offset, Outcome, Place,
    Record, Report, StreamLink, StreamRef,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::reply::{Json, ToJson, objects, pick};
use super::values::{Id, Position, Time, milliseconds, time};

/// A record that was read from one stream.
pub struct Stored<'a>(pub &'a StreamRef, pub &'a Record);

/// An item of a follow, which may come with its position.
pub struct Followed<'a>(pub &'a Item, pub Option<&'a FollowPosition>);

/// The first line of a follow from `now` or from the `last` records, with that word.
pub struct Started<'a>(pub &'a str, pub &'a FollowPosition);

/// A line of a filtered follow that has only a newer position.
pub struct Moved<'a>(pub &'a FollowPosition);

/// The last line of a follow, with the word for how it ended.
pub struct Ended<'a>(pub &'a str, pub &'a FollowPosition);

/// A record, which has an `offset`, or in a follow also a `report` of what became of a link.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Item")]
pub struct ItemForm<'a> {
    stream: &'a StreamRef,
    #[schemars(with = "u32")]
    depth: usize,
    /// The names of the links that lead here from the root.
    path: &'a [Name],
    #[serde(flatten)]
    record: Option<Json<'a, Record>>,
    #[serde(flatten)]
    report: Option<Json<'a, Report>>,
    /// Resumes a follow after this item.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<Position<'a>>,
}

impl<'a> ItemForm<'a> {
    pub fn stored(stream: &'a StreamRef, record: &'a Record) -> ItemForm<'a> {
        let record = Some(Json(record));
        ItemForm { stream, depth: 0, path: &[], record, report: None, position: None }
    }

    fn followed(
        place: &'a Place,
        event: &'a Event,
        position: Option<&'a FollowPosition>,
    ) -> ItemForm<'a> {
        ItemForm {
            stream: &place.stream,
            depth: place.depth(),
            path: &place.path,
            record: pick!(event, Event::Record(record) => Json(record)),
            report: pick!(event, Event::Report(report) => Json(report)),
            position: position.map(Position),
        }
    }
}

impl ToJson for Stored<'_> {
    type Form<'a>
        = ItemForm<'a>
    where
        Self: 'a;

    fn form(&self) -> ItemForm<'_> {
        ItemForm::stored(self.0, self.1)
    }
}

impl ToJson for Followed<'_> {
    type Form<'a>
        = ItemForm<'a>
    where
        Self: 'a;

    fn form(&self) -> ItemForm<'_> {
        ItemForm::followed(&self.0.place, &self.0.event, self.1)
    }
}

impl ToJson for FollowItem {
    type Form<'a> = ItemForm<'a>;

    fn form(&self) -> ItemForm<'_> {
        ItemForm::followed(&self.place, &self.event, Some(&self.position))
    }
}

objects! {
    Record as "Record", |Record { offset, time: committed, author, body }| {
        offset: Offset = *offset,
        time: Time = time(*committed),
        producer?: &'a Name = author.as_ref().map(|author| &author.producer),
        attempt?: u32 = author.as_ref().map(|author| author.attempt),
        #[serde(flatten)]
        payload?: Json<'a, Data> = pick!(body, Body::Data(data) => Json(data)),
        open?: Json<'a, StreamLink> = pick!(body, Body::Open(link) => Json(link)),
        join?: Json<'a, Join> = pick!(body, Body::Join(join) => Json(join)),
        job?: Json<'a, JobRecord> = pick!(body, Body::Job(job) => Json(&**job)),
        superseded?: Json<'a, Option<Author>> = pick!(body, Body::Superseded => Json(author)),
        close?: Json<'a, Outcome> = pick!(body, Body::Close(outcome) => Json(outcome)),
    }

    Report as "Report", |report| {
        /// OPENED, DONE, UNAVAILABLE or SKIPPED.
        report: &'static str = report.word(),
        reason?: &'static str = report.reason(),
        until?: Offset = pick!(report, Report::Done { until, .. } => *until),
        outcome?: Json<'a, Outcome> =
            pick!(report, Report::Done { outcome: Some(outcome), .. } => Json(outcome)),
    }

    StreamLink as "Link", |link| {
        name: &'a Name = &link.name,
        stream: &'a StreamRef = &link.stream,
        #[schemars(with = "Offset", !skip_serializing_if)]
        from?: Offset = link.from,
        patience_ms?: u64 = link.patience.map(milliseconds),
    }

    Join as "Join", |join| {
        name: &'a Name = &join.name,
        until?: Offset = join.until,
    }

    JobRecord as "JobRecord", |job| {
        id: Id = Id(job.id),
        queue: &'a Name = &job.queue,
        link?: &'a Name = job.link.as_ref(),
        #[serde(flatten)]
        payload: Json<'a, Data> = Json(&job.payload),
    }

    Option<Author> as "Author", |author| {
        #[schemars(with = "Name", !skip_serializing_if)]
        producer?: &'a Name = author.as_ref().map(|author| &author.producer),
        #[schemars(with = "u32", !skip_serializing_if)]
        attempt?: u32 = author.as_ref().map(|author| author.attempt),
    }

    /// Where a follow begins. `start` is `now` or `last`.
    Started<'_> as "Start", |Started(start, position)| {
        position: Position<'a> = Position(position),
        start: &'a str = start,
    }

    /// A follow or a feed with a filter has moved on, past items that it does not show.
    #[serde(deny_unknown_fields)]
    Moved<'_> as "Moved", |Moved(position)| {
        position: Position<'a> = Position(position),
    }

    /// `end` is `finished`, or `caught_up` if the follow was told not to wait.
    Ended<'_> as "End", |Ended(ending, position)| {
        end: &'a str = ending,
        position: Position<'a> = Position(position),
    }
}
