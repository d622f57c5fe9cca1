//! What is known of streams, consumers, queues and jobs, and what became of a change to them.

use anabranch_types::{
    Cancelled, ConsumerInfo, Discarded, Expiry, Failure, JobId, JobInfo, QueueInfo, QueueSettings,
    Retried, StreamInfo, Trimmed,
};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::payload::write_data;
use super::{Json, Text, milliseconds};

object!(StreamInfo, |info|
    "stream" => info.stream,
    "stream_id" => info.id,
    "state" => info.state.word(),
    "floor" => info.floor,
    "next" => info.next,
    "updated" => Json(&info.updated),
    "content_type"? => &info.settings.content_type,
    "idle_expiry_ms"? => pick!(info.settings.expiry, Some(Expiry::Idle(idle)) => milliseconds(idle)),
    "expires"? => info.expires.as_ref().map(Json),
);

object!(Cancelled, |cancelled| "streams" => cancelled.streams, "state" => cancelled.state.word(),);
object!(Trimmed, |trimmed| "floor" => trimmed.floor, "stopped_by"? => &trimmed.stopped_by,);

object!(ConsumerInfo, |info|
    "stream" => info.stream,
    "name" => info.name,
    "lag" => info.lag,
    "version" => info.version,
    "saved" => Json(&info.saved),
    "position" => Text(&info.position),
);

object!(QueueInfo, |info|
    "name" => info.name,
    "target"? => &info.target,
    "counts" => info.counts,
    "oldest_ready_ms"? => info.oldest_ready.map(milliseconds),
    "settings" => Json(&info.settings),
);

object!(QueueSettings, |settings|
    "lease_ms" => milliseconds(settings.lease),
    "timeout_ms" => milliseconds(settings.timeout),
    "max_attempts" => settings.max_attempts,
    "backoff_ms" => milliseconds(settings.backoff),
    "max_backoff_ms" => milliseconds(settings.max_backoff),
    "concurrency" => settings.concurrency,
    "rate" => settings.rate,
    "rate_period_ms" => milliseconds(settings.rate_period),
    "keep_finished_ms" => milliseconds(settings.keep_finished),
    "paused" => settings.paused,
);

object!(JobId, |id| "id" => Text(id),);

object!(JobInfo, |job, map| {
    fields!(map, "id" => Text(job.id), "queue" => job.queue, "state" => job.state.word(),);
    write_data(map, &job.payload)?;
    fields!(map,
        "source"? => &job.source,
        "origin"? => job.origin.map(Text),
        "priority" => job.priority,
        "key"? => &job.key,
        "attempts" => job.attempts,
        "enqueued" => Json(&job.enqueued),
        "due" => Json(&job.due),
        "failures" => job.failures.iter().map(Json).collect::<Vec<_>>(),
        "outcome"? => job.outcome.as_ref().map(Json),
    );
});

object!(Failure, |failure|
    "attempt" => failure.attempt,
    "cause" => failure.cause.word(),
    "error" => failure.error,
    "time" => Json(&failure.time),
);

object!(Retried, |retried| "count" => retried.count, "id"? => retried.job.map(Text),);
object!(Discarded, |discarded| "count" => discarded.count,);
