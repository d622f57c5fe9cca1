//! The replies that only the JSON API shows whole.

use anabranch_types::{
    AgeLimitInfo, Answers, Awaited, Claimed, ClaimedJob, ConsumerInfo, Created, DeletedAll,
    Enqueued, FinishedAndClaimed, JobInfo, Page, ProducerInfo, QueueInfo, RecordPage, StreamInfo,
};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::payload::write_data;
use super::{Json, Stored, Text, milliseconds};

macro_rules! pages {
    ($($item:ty),*) => {$(
        object!(Page<$item>, |page| "items" => list(&page.items), "next"? => &page.next,);
    )*};
}

fn list<T>(items: &[T]) -> Vec<Json<'_, T>> {
    items.iter().map(Json).collect()
}

pages!(StreamInfo, AgeLimitInfo, ConsumerInfo, JobInfo, QueueInfo);

object!((), |(), _map| {});

object!(ProducerInfo, |info|
    "stream_id"? => info.stream_id,
    "attempt"? => info.attempt,
    "next_sequence" => info.next_sequence,
);

object!(Created, |created| "info" => Json(&created.info), "existed" => created.existed,);

object!(RecordPage, |page, map| {
    let records = page.records.decode().map_err(serde::ser::Error::custom)?;
    let records: Vec<_> = records.iter().map(|it| Stored(&page.info.stream, it)).collect();
    fields!(map, "records" => list(&records), "next" => page.next, "info" => Json(&page.info),);
});

object!(Awaited, |awaited|
    "stream_id" => awaited.stream_id,
    "outcome"? => awaited.outcome.as_ref().map(Json),
);

object!(Enqueued, |enqueued|
    "jobs" => enqueued.jobs.iter().map(Text).collect::<Vec<_>>(),
    "duplicate" => enqueued.duplicate,
);

object!(Claimed, |claimed| "jobs" => list(&claimed.jobs),);

object!(ClaimedJob, |job, map| {
    fields!(map, "id" => Text(job.lease.job), "attempt" => job.lease.attempt,);
    write_data(map, &job.payload)?;
    fields!(map,
        "lease_ms" => milliseconds(job.lease_time),
        "timeout_ms"? => job.timeout.map(milliseconds),
        "origin"? => job.origin.map(Text),
    );
});

object!(Answers, |answers| "answers" => list(&answers.answers),);
object!(FinishedAndClaimed, |reply| "answers" => list(&reply.answers), "jobs" => list(&reply.jobs),);
object!(anabranch_types::Result<()>, |answer| "error"? => answer.as_ref().err().map(Json),);

object!(DeletedAll, |deleted|
    "streams" => deleted.streams,
    "kept" => deleted.kept,
    "stopped_by" => deleted.stopped_by,
);

object!(AgeLimitInfo, |info|
    "stream"? => &info.stream,
    "max_age_ms" => milliseconds(info.max_age),
    "blocked" => info.blocked,
    "stopped_by"? => &info.stopped_by,
);
