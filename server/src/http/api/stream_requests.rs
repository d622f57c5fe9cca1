//! The requests that concern streams and consumers, as users write them.

use std::time::Duration;

use anabranch_types::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::{forms, requests};
use crate::json::{EntryForm, List};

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

    /// To carry on, a producer keeps its attempt and sends `next_sequence`.
    struct GetProducerForm {
        stream: StreamRef,
        producer: Name,
    }

    /// A stream that exists is left as it is, unless it is only the empty target of a link.
    struct CreateStreamForm<'a> {
        stream: StreamRef,
        content_type: Option<String>,
        /// When it is deleted, in RFC 3339 and UTC.
        expires: Option<String>,
        /// It is deleted after this long without an append or a read.
        idle_expiry_ms: Option<u64>,
        /// A first batch.
        #[serde(borrow)]
        entries: Option<List<'a, EntryForm<'a>>>,
    }

    /// One page of one stream, without following its links.
    struct ReadForm {
        stream: StreamRef,
        stream_id: Option<u64>,
        /// By default the oldest retained record.
        from: Option<Offset>,
        limit: Option<u32>,
        /// How long to wait for a record at `from`.
        #[serde(default)]
        wait_ms: u64,
    }

    /// A workflow's or a job's result. There is no outcome while the stream is open.
    struct AwaitForm {
        stream: StreamRef,
        stream_id: Option<u64>,
        /// How long to wait for the stream to close.
        #[serde(default)]
        wait_ms: u64,
    }

    struct StreamForm {
        stream: StreamRef,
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

    /// A stream that is closed already keeps its outcome.
    struct CancelForm {
        stream: StreamRef,
        /// Also cancels the streams and jobs that it links, at any depth.
        #[serde(default)]
        cascade: bool,
    }

    /// Drops the records below an offset. A close record always stays.
    struct TrimForm {
        stream: StreamRef,
        stream_id: Option<u64>,
        before: Offset,
        /// Goes past consumers, and cancels the jobs in the way.
        #[serde(default)]
        force: bool,
    }

    /// Deletes a stream, with its consumers and its jobs' streams.
    struct DeleteForm {
        stream: StreamRef,
        /// Fails if the name no longer means this stream, which makes a resend safe.
        stream_id: Option<u64>,
        /// Goes past consumers, and cancels the jobs in the way.
        #[serde(default)]
        force: bool,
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
        max_age_ms: Option<u64>,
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
    }

    struct ConsumerForm {
        stream: StreamRef,
        name: Name,
    }

    struct ListConsumersForm {
        /// By default, those of every stream.
        stream: Option<StreamRef>,
        /// The `next` of the page before.
        after: Option<String>,
        limit: Option<u32>,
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
    GetProducer = |form: GetProducerForm| {
        GetProducer { stream: form.stream, producer: form.producer }
    };
    CreateStream = |form: CreateStreamForm<'a>, limits| CreateStream {
        settings: StreamSettings {
            expiry: form.expiry()?,
            content_type: form.content_type.map(Into::into),
        },
        stream: form.stream,
        entries: match form.entries {
            Some(entries) => entries.read_payloads("entries", limits, EntryForm::entry)?,
            None => Vec::new(),
        },
    };
    Read = |form: ReadForm| Read {
        stream: form.stream,
        stream_id: form.stream_id.map(StreamId),
        from: form.from,
        limit: form.limit,
        wait: Duration::from_millis(form.wait_ms),
    };
    AwaitOutcome = |form: AwaitForm| AwaitOutcome {
        stream: form.stream,
        stream_id: form.stream_id.map(StreamId),
        wait: Duration::from_millis(form.wait_ms),
    };
    GetStream = |form: StreamForm| GetStream { stream: form.stream };
    ListStreams = |form: ListStreamsForm| ListStreams {
        prefix: form.prefix,
        page: PageRequest { after: form.after, limit: form.limit },
    };
    Cancel = |form: CancelForm| Cancel { stream: form.stream, cascade: form.cascade, within: None };
    Trim = |form: TrimForm| Trim {
        stream: form.stream,
        stream_id: form.stream_id.map(StreamId),
        before: form.before,
        force: form.force,
    };
    Delete = |form: DeleteForm| Delete {
        stream: form.stream,
        stream_id: form.stream_id.map(StreamId),
        force: form.force,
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
        max_age: form.max_age_ms.map(Duration::from_millis),
    };
    ListAgeLimits = |form: PageForm| ListAgeLimits { page: form.page() };
    SaveConsumer = |form: SaveForm| form.save();
    ConsumerRef = |form: ConsumerForm| ConsumerRef { stream: form.stream, name: form.name };
    ListConsumers = |form: ListConsumersForm| ListConsumers {
        stream: form.stream,
        page: PageRequest { after: form.after, limit: form.limit },
    };
}

pub fn exactly_one(fields: &str) -> Error {
    Error::invalid(format!("give exactly one of {fields}"))
}

/// A field that a program left undefined must not come to mean everything.
pub fn one_or_all<T>(one: Option<T>, all: bool, fields: &str) -> Result<Option<T>> {
    if one.is_some() == all { Err(exactly_one(fields)) } else { Ok(one) }
}

impl PageForm {
    pub fn page(self) -> PageRequest {
        PageRequest { after: self.after, limit: self.limit }
    }
}

impl SaveForm {
    fn save(self) -> SaveConsumer {
        let SaveForm { stream, name, position, version } = self;
        SaveConsumer { stream, name, position: position.as_str().into(), version }
    }
}

impl AppendOptionsForm {
    fn options(self) -> AppendOptions {
        AppendOptions {
            must_exist: self.must_exist,
            content_type: self.content_type.map(Into::into),
            order_key: self.order_key.map(Into::into),
            keep_earlier_attempts: self.keep_earlier_attempts,
        }
    }
}

impl CreateStreamForm<'_> {
    fn expiry(&self) -> Result<Option<Expiry>> {
        match (&self.expires, self.idle_expiry_ms) {
            (None, idle) => Ok(idle.map(|idle| Expiry::Idle(Duration::from_millis(idle)))),
            (Some(time), None) => match humantime::parse_rfc3339(time) {
                Ok(time) => Ok(Some(Expiry::At(time.into()))),
                Err(_) => Err(Error::invalid("expires is written like 2030-01-31T09:30:00Z")),
            },
            _ => Err(Error::invalid("give at most one of expires and idle_expiry_ms")),
        }
    }
}
