//! The forms of the requests and replies that concern streams and consumers.

use std::time::Duration;

use anabranch_types::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::entries::EntryForm;
use super::object::List;
use super::records::ItemForm;
use super::reply::{Json, objects, pick};
use super::request::{exactly_one, forms, one_or_all, requests};
use super::times::{Span, Wait, parse_time};
use super::values::{Id, Position, StreamStateWord, Time, ids, milliseconds, time};

forms! {
    /// The batch lands whole or not at all, and is on disk when it is answered.
    struct AppendForm<'a> {
        stream: StreamRef,
        #[serde(borrow)]
        entries: List<'a, EntryForm<'a>>,
        /// With an identity, a resend is never stored twice.
        producer: Option<ProducerForm>,
        /// Refuses the batch if the name no longer means this stream.
        stream_id: Option<u64>,
        /// Refuses the batch unless this is the stream's next offset.
        expected_offset: Option<Offset>,
        /// Saves a consumer's position in the same commit, or refuses the batch.
        save: Option<Box<SaveForm>>,
        options: Option<Box<AppendOptionsForm>>,
    }

    struct ProducerForm {
        id: Name,
        /// A higher attempt fences the lower ones and supersedes their data.
        attempt: u32,
        /// Counts batches, from 0 in each attempt.
        sequence: u64,
        /// Stands in for the entries when a resend is compared with the batch that landed.
        digest: Option<String>,
    }

    struct AppendOptionsForm {
        /// Refuses the batch rather than create its stream.
        #[serde(default)]
        must_exist: bool,
        /// Refuses the batch if its stream was created with another media type.
        content_type: Option<String>,
        /// Refuses the batch unless this sorts after every order key that the stream has taken.
        order_key: Option<String>,
        /// A newer attempt fences the earlier ones, but does not supersede their data.
        #[serde(default)]
        keep_earlier_attempts: bool,
    }

    /// A stream that exists is left as it is, unless it is only the empty target of a link.
    struct CreateStreamForm<'a> {
        stream: StreamRef,
        content_type: Option<String>,
        /// When it is deleted, in RFC 3339.
        expires: Option<String>,
        /// It is deleted after this long without an append or a read.
        idle_expiry_ms: Option<Span>,
        /// A first batch.
        #[serde(borrow)]
        entries: Option<List<'a, EntryForm<'a>>>,
    }

    /// Creates `stream` with the records that `source` retains below an offset, and copies none.
    struct ForkStreamForm<'a> {
        source: StreamRef,
        /// Fails if the source's name no longer means this stream.
        source_id: Option<u64>,
        stream: StreamRef,
        /// By default the source's end. A close record is never inherited.
        before: Option<Offset>,
        /// When the fork is deleted, in RFC 3339.
        expires: Option<String>,
        /// The fork is deleted after this long without an append or a read.
        idle_expiry_ms: Option<Span>,
        /// A first batch of the fork's own.
        #[serde(borrow)]
        entries: Option<List<'a, EntryForm<'a>>>,
    }

    /// One page of one stream, without following its links.
    struct ReadForm {
        stream: StreamRef,
        stream_id: Option<u64>,
        /// By default the oldest retained record.
        from: Option<Offset>,
        /// In place of `from`, starts at the last so many data records.
        last: Option<u32>,
        /// In place of `from`, starts at the first record at or after this time, in RFC 3339.
        since: Option<String>,
        limit: Option<u32>,
        /// How long to wait for a record at `from`.
        #[serde(default)]
        wait_ms: Wait,
    }

    /// A workflow's or a job's result. There is no outcome while the stream is open.
    struct AwaitForm {
        stream: StreamRef,
        stream_id: Option<u64>,
        /// How long to wait for the stream to close.
        #[serde(default)]
        wait_ms: Wait,
    }

    /// In the order of their names.
    struct ListStreamsForm {
        /// Of the written name. The streams of jobs are left out, unless it starts with `job:`.
        #[serde(default)]
        prefix: String,
        /// The `next` of the page before.
        after: Option<String>,
        limit: Option<u32>,
    }

    /// Takes exactly one of `workflow`, `prefix` and `everything`. After a failure, repeat it.
    struct DeleteAllForm {
        workflow: Option<Name>,
        /// Of workflow ids.
        prefix: Option<Name>,
        /// Every workflow, plain job and queue of the namespace.
        #[serde(default)]
        everything: bool,
        /// Goes past consumers, and cancels the jobs in the way.
        #[serde(default)]
        force: bool,
    }

    /// Has records trimmed once they are older than the limit. Takes exactly one of `stream` and
    /// `all_streams`.
    struct AgeLimitForm {
        stream: Option<StreamRef>,
        /// Every workflow's stream in the namespace that has no limit of its own.
        #[serde(default)]
        all_streams: bool,
        /// Without it, the limit is removed.
        max_age_ms: Option<Span>,
    }

    struct PageForm {
        /// The `next` of the page before.
        after: Option<String>,
        limit: Option<u32>,
    }

    /// A compare-and-set of a consumer's position.
    struct SaveForm {
        stream: StreamRef,
        name: Name,
        position: String,
        /// The version being replaced, or 0 to create the consumer.
        version: u64,
        /// For a consumer of `/feed`, the topic that it holds back.
        topic: Option<Name>,
        /// For a consumer of `/feed`, how the ids of the workflows that it holds back start.
        prefix: Option<Name>,
    }

    struct ListConsumersForm {
        /// By default, those of every stream.
        stream: Option<StreamRef>,
        /// The `next` of the page before.
        after: Option<String>,
        limit: Option<u32>,
    }
}

/// The entries of one batch.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct EntriesForm<'a>(#[serde(borrow)] List<'a, EntryForm<'a>>);

impl EntriesForm<'_> {
    pub fn read(self, limits: &Limits) -> Result<Vec<Entry>> {
        self.0.read_payloads("entries", limits, EntryForm::entry)
    }
}

requests! {
    Append = |form: AppendForm<'a>, limits| Append {
        stream: form.stream,
        stream_id: form.stream_id.map(StreamId),
        entries: form.entries.read_payloads("entries", limits, EntryForm::entry)?.into(),
        producer: form.producer.map(|ProducerForm { id, attempt, sequence, digest }| {
            BatchIdentity { id, attempt, sequence, digest: digest.map(Into::into) }
        }),
        expected_offset: form.expected_offset,
        save: form.save.map(|save| Box::new(save.save())),
        lane: 0,
        options: form.options.map(|options| Box::new(options.options())),
    };
    CreateStream = |form: CreateStreamForm<'a>, limits| CreateStream {
        settings: StreamSettings {
            expiry: expiry(form.expires, form.idle_expiry_ms)?,
            content_type: form.content_type.map(Into::into),
            tag: 0,
        },
        stream: form.stream,
        entries: first_batch(form.entries, limits)?,
    };
    ForkStream = |form: ForkStreamForm<'a>, limits| ForkStream {
        source: form.source,
        source_id: form.source_id.map(StreamId),
        stream: form.stream,
        before: form.before,
        settings: StreamSettings {
            expiry: expiry(form.expires, form.idle_expiry_ms)?,
            ..StreamSettings::default()
        },
        entries: first_batch(form.entries, limits)?,
    };
    Read = |form: ReadForm| Read {
        stream: form.stream,
        stream_id: form.stream_id.map(StreamId),
        from: form.from,
        last: form.last,
        since: form.since.map(|time| parse_time("since", &time)).transpose()?,
        limit: form.limit,
        wait: Duration::from(form.wait_ms),
    };
    AwaitOutcome = |form: AwaitForm| AwaitOutcome {
        stream: form.stream,
        stream_id: form.stream_id.map(StreamId),
        wait: Duration::from(form.wait_ms),
    };
    ListStreams = |form: ListStreamsForm| ListStreams {
        prefix: form.prefix,
        page: PageRequest { after: form.after, limit: form.limit },
    };
    DeleteAll = |form: DeleteAllForm| DeleteAll {
        scope: match (form.workflow, form.prefix, form.everything) {
            (Some(workflow), None, false) => Scope::Workflow(workflow),
            (None, Some(prefix), false) => Scope::Prefix(prefix),
            (None, None, true) => Scope::Namespace,
            _ => return Err(exactly_one("workflow, prefix and everything")),
        },
        force: form.force,
    };
    SetAgeLimit = |form: AgeLimitForm| SetAgeLimit {
        stream: one_or_all(form.stream, form.all_streams, "stream and all_streams")?,
        max_age: form.max_age_ms.map(Duration::from),
    };
    ListAgeLimits = |form: PageForm| ListAgeLimits { page: form.page() };
    SaveConsumer = |form: SaveForm| form.save();
    ListConsumers = |form: ListConsumersForm| ListConsumers {
        stream: form.stream,
        page: PageRequest { after: form.after, limit: form.limit },
    };
}

impl PageForm {
    pub fn page(self) -> PageRequest {
        PageRequest { after: self.after, limit: self.limit }
    }
}

impl SaveForm {
    fn save(self) -> SaveConsumer {
        let SaveForm { stream, name, position, version, topic, prefix } = self;
        let is_scoped = topic.is_some() || prefix.is_some();
        let scope = is_scoped.then_some(FeedScope { topic, prefix, within: None });
        SaveConsumer { stream, name, position: position.as_str().into(), version, scope }
    }
}

impl AppendOptionsForm {
    fn options(self) -> AppendOptions {
        AppendOptions {
            must_exist: self.must_exist,
            content_type: self.content_type.map(Into::into),
            order_key: self.order_key.map(Into::into),
            keep_earlier_attempts: self.keep_earlier_attempts,
            tag: 0,
        }
    }
}

fn first_batch<'a>(
    entries: Option<List<'a, EntryForm<'a>>>,
    limits: &Limits,
) -> Result<Vec<Entry>> {
    entries.map_or(Ok(Vec::new()), |entries| EntriesForm(entries).read(limits))
}

fn expiry(expires: Option<String>, idle: Option<Span>) -> Result<Option<Expiry>> {
    match (&expires, idle) {
        (None, idle) => Ok(idle.map(|idle| Expiry::Idle(Duration::from(idle)))),
        (Some(time), None) => Ok(Some(Expiry::At(parse_time("expires", time)?))),
        _ => Err(Error::invalid("give at most one of expires and idle_expiry_ms")),
    }
}

objects! {
    /// The batch is on disk, from offset `first` up to `next`.
    Ack as "Ack", |ack| {
        first: Offset = ack.first,
        next: Offset = ack.next,
        duplicate: bool = ack.duplicate,
        jobs: Vec<Id> = ids(&ack.jobs),
    }

    ProducerInfo as "Producer", |info| {
        stream_id?: StreamId = info.stream_id,
        attempt?: u32 = info.attempt,
        next_sequence: u64 = info.next_sequence,
    }

    StreamInfo as "Stream", |info| {
        stream: &'a StreamRef = &info.stream,
        /// Tells it from any earlier or later stream of the same name.
        stream_id: StreamId = info.id,
        state: StreamStateWord = StreamStateWord(info.state.word()),
        /// The oldest retained offset.
        floor: Offset = info.floor,
        next: Offset = info.next,
        updated: Time = time(info.updated),
        content_type?: &'a str = info.settings.content_type.as_deref(),
        idle_expiry_ms?: u64 =
            pick!(info.settings.expiry, Some(Expiry::Idle(idle)) => milliseconds(idle)),
        expires?: Time = info.expires.map(time),
        forked_from?: Json<'a, ForkOrigin> = info.forked_from.as_ref().map(Json),
    }

    /// The stream that a fork was made from, which may have been deleted since.
    ForkOrigin as "ForkOrigin", |origin| {
        stream: &'a StreamRef = &origin.stream,
        stream_id: StreamId = origin.stream_id,
        /// The offset of the fork's first record of its own.
        before: Offset = origin.before,
    }

    Ancestry as "Ancestry", |ancestry| {
        info: Json<'a, StreamInfo> = Json(&ancestry.info),
        /// The stream is gone, though forks of it remain. Its info is then what it last was.
        deleted: bool = ancestry.deleted,
        ancestors: Vec<Json<'a, Ancestor>> = ancestry.ancestors.iter().map(Json).collect(),
    }

    /// The stream that wrote a fork's records from the end of the ancestor before it, up to `before`.
    Ancestor as "Ancestor", |ancestor| {
        stream_id: StreamId = ancestor.stream_id,
        before: Offset = ancestor.before,
    }

    Created as "Created", |created| {
        info: Json<'a, StreamInfo> = Json(&created.info),
        existed: bool = created.existed,
    }

    ReadPage as "ReadPage", |ReadPage { records, next, info }| {
        records: Vec<ItemForm<'a>> =
            records.iter().map(|record| ItemForm::stored(&info.stream, record)).collect(),
        next: Offset = *next,
        info: Json<'a, StreamInfo> = Json(info),
    }

    Awaited as "Awaited", |awaited| {
        stream_id: StreamId = awaited.stream_id,
        outcome?: Json<'a, Outcome> = awaited.outcome.as_ref().map(Json),
    }

    Cancelled as "Cancelled", |cancelled| {
        streams: u64 = cancelled.streams,
        state: StreamStateWord = StreamStateWord(cancelled.state.word()),
        left?: u64 = Some(cancelled.left).filter(|left| *left > 0),
    }

    Trimmed as "Trimmed", |trimmed| {
        floor: Offset = trimmed.floor,
        stopped_by?: &'a str = trimmed.stopped_by.as_deref(),
    }

    DeletedAll as "DeletedAll", |deleted| {
        streams: u64 = deleted.streams,
        kept: u64 = deleted.kept,
        stopped_by: &'a [String] = &deleted.stopped_by,
    }

    AgeLimitInfo as "AgeLimit", |info| {
        stream?: &'a StreamRef = info.stream.as_ref(),
        max_age_ms: u64 = milliseconds(info.max_age),
        blocked: u64 = info.blocked,
        stopped_by?: &'a str = info.stopped_by.as_deref(),
    }

    ConsumerInfo as "Consumer", |info| {
        stream: &'a StreamRef = &info.stream,
        name: &'a Name = &info.name,
        lag: u64 = info.lag,
        /// Whether its place was trimmed by force. Its lag is then 0.
        trimmed: bool = info.trimmed,
        version: u64 = info.version,
        saved: Time = time(info.saved),
        position: Position<'a> = Position(&info.position),
        /// For a consumer of the feed, the topic that it covers.
        topic?: &'a Name = info.scope.as_ref().and_then(|scope| scope.topic.as_ref()),
        /// For a consumer of the feed, how the ids of the workflows that it covers start.
        prefix?: &'a Name = info.scope.as_ref().and_then(|scope| scope.prefix.as_ref()),
    }
}
