//! Acks, records and the items of a follow.

use anabranch::{
    Ack, Author, Body, Event, FollowItem, JobRecord, Join, Name, Outcome, Record, Report,
    StreamLink, StreamRef,
};
use anabranch_types::{FollowPosition, Item, Place};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::payload::{write_data, write_ending};
use super::{Json, Text};

/// A record that was read from one stream.
pub struct Stored<'a>(pub &'a StreamRef, pub &'a Record);

/// An item of a follow, which may come with its position.
pub struct Followed<'a>(pub &'a Item, pub Option<&'a FollowPosition>);

object!(Ack, |ack|
    "first" => ack.first,
    "next" => ack.next,
    "duplicate" => ack.duplicate,
    "jobs" => ack.jobs.iter().map(Text).collect::<Vec<_>>(),
);

object!(Stored<'_>, |Stored(stream, record), map| {
    write_place(map, stream, &[])?;
    write_record(map, record)?;
});

object!(FollowItem, |item, map| {
    write_item(map, &item.place, &item.event, Some(&item.position))?;
});

object!(Followed<'_>, |Followed(item, position), map| {
    write_item(map, &item.place, &item.event, *position)?;
});

object!(StreamLink, |link|
    "name" => link.name,
    "stream" => link.stream,
    "from"? => link.from,
    "patience_ms"? => link.patience.map(super::milliseconds),
);

object!(Join, |join| "name" => join.name, "until"? => join.until,);

object!(JobRecord, |job, map| {
    fields!(map, "id" => Text(job.id), "queue" => job.queue, "link"? => &job.link,);
    write_data(map, &job.payload)?;
});

object!(Option<Author>, |author|
    "producer"? => author.as_ref().map(|author| &author.producer),
    "attempt"? => author.as_ref().map(|author| author.attempt),
);

object!(Outcome, |outcome, map| {
    match outcome {
        Outcome::Completed(None) => {}
        Outcome::Completed(Some(result)) => write_ending(map, "result", result)?,
        Outcome::Failed(error) => write_ending(map, "error", error)?,
        Outcome::Cancelled => map.serialize_entry("cancelled", &true)?,
    }
});

fn write_item<M: SerializeMap>(
    map: &mut M,
    place: &Place,
    event: &Event,
    position: Option<&FollowPosition>,
) -> Result<(), M::Error> {
    write_place(map, &place.stream, &place.path)?;
    match event {
        Event::Record(record) => write_record(map, record)?,
        Event::Report(report) => write_report(map, report)?,
    }
    fields!(map, "position"? => position.map(Text),);
    Ok(())
}

fn write_place<M: SerializeMap>(
    map: &mut M,
    stream: &StreamRef,
    path: &[Name],
) -> Result<(), M::Error> {
    fields!(map, "stream" => stream, "depth" => path.len(), "path" => path,);
    Ok(())
}

fn write_record<M: SerializeMap>(map: &mut M, record: &Record) -> Result<(), M::Error> {
    fields!(map, "offset" => record.offset, "time" => Json(&record.time),);
    if let Some(Author { producer, attempt }) = &record.author {
        fields!(map, "producer" => producer, "attempt" => attempt,);
    }
    match &record.body {
        Body::Data(data) => write_data(map, data),
        Body::Open(link) => map.serialize_entry("open", &Json(link)),
        Body::Join(join) => map.serialize_entry("join", &Json(join)),
        Body::Job(job) => map.serialize_entry("job", &Json(job.as_ref())),
        Body::Superseded => map.serialize_entry("superseded", &Json(&record.author)),
        Body::Close(outcome) => map.serialize_entry("close", &Json(outcome)),
    }
}

fn write_report<M: SerializeMap>(map: &mut M, report: &Report) -> Result<(), M::Error> {
    fields!(map, "report" => report.word(), "reason"? => report.reason(),);
    if let Report::Done { until, outcome } = report {
        fields!(map, "until" => until, "outcome"? => outcome.as_ref().map(Json),);
    }
    Ok(())
}
