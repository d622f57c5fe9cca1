use anabranch_types::{
    Author, Body, Data, Debounce, Entry, JobOptions, JobRecord, Join, NewJob, Outcome, Record,
    StreamLink,
};

use super::values::at_least_zero;
use super::*;
use crate::v1::{self, entry, outcome, record};

structs! {
    Data => Data { bytes, content_type, headers }
    StreamLink => StreamLink { name, stream, from as from_offset, patience }
    Join => Join { name, until }
    NewJob => NewJob { queue, payload, link, options }
    Debounce => Debounce { key, time, max }
    Record => Record { offset, time, author, body }
    Author => Author { producer, attempt }
    JobRecord => JobRecord { id, queue, payload, link }
}

impl Wire<v1::JobOptions> for JobOptions {
    fn encode(self) -> v1::JobOptions {
        v1::JobOptions {
            priority: self.priority,
            delay: self.delay.encode(),
            key: self.key.encode(),
            unique: self.unique.encode(),
            max_attempts: self.max_attempts,
            backoff: self.backoff.encode(),
            max_backoff: self.max_backoff.encode(),
            group: self.group.encode(),
            debounce: self.debounce.map(Wire::encode),
            at: self.at.map(Wire::encode),
            after: self.after.encode(),
        }
    }

    fn decode(wire: v1::JobOptions) -> Result<Self> {
        Ok(JobOptions {
            priority: wire.priority,
            delay: field("delay", wire.delay.map(at_least_zero))?,
            key: field("key", wire.key)?,
            unique: field("unique", wire.unique)?,
            max_attempts: wire.max_attempts,
            backoff: field("backoff", wire.backoff)?,
            max_backoff: field("max_backoff", wire.max_backoff)?,
            group: field("group", wire.group)?,
            debounce: field("debounce", wire.debounce)?,
            at: field("at", wire.at)?,
            after: field("after", wire.after)?,
        })
    }
}

required!(JobOptions => v1::JobOptions);

impl Wire<v1::Header> for (String, String) {
    fn encode(self) -> v1::Header {
        v1::Header { name: self.0, value: self.1 }
    }

    fn decode(wire: v1::Header) -> Result<Self> {
        Ok((wire.name, wire.value))
    }
}

impl Wire<v1::Outcome> for Outcome {
    fn encode(self) -> v1::Outcome {
        let kind = match self {
            Outcome::Completed(result) => {
                outcome::Kind::Completed(v1::Completed { result: result.encode() })
            }
            Outcome::Failed(error) => outcome::Kind::Failed(error.encode()),
            Outcome::Cancelled => outcome::Kind::Cancelled(()),
        };
        v1::Outcome { kind: Some(kind) }
    }

    fn decode(wire: v1::Outcome) -> Result<Self> {
        match chosen(wire.kind, "an outcome")? {
            outcome::Kind::Completed(done) => Wire::decode(done.result).map(Outcome::Completed),
            outcome::Kind::Failed(error) => Wire::decode(error).map(Outcome::Failed),
            outcome::Kind::Cancelled(()) => Ok(Outcome::Cancelled),
        }
    }
}

impl Wire<v1::Entry> for Entry {
    fn encode(self) -> v1::Entry {
        let kind = match self {
            Entry::Data(data) => entry::Kind::Data(data.encode()),
            Entry::Open(link) => entry::Kind::Open(link.encode()),
            Entry::Join(join) => entry::Kind::Join(join.encode()),
            Entry::Job(job) => entry::Kind::Job(job.encode()),
            Entry::Close(outcome) => entry::Kind::Close(outcome.encode()),
        };
        v1::Entry { kind: Some(kind) }
    }

    fn decode(wire: v1::Entry) -> Result<Self> {
        match chosen(wire.kind, "an entry")? {
            entry::Kind::Data(data) => Wire::decode(data).map(Entry::Data),
            entry::Kind::Open(link) => field("open", link).map(Entry::Open),
            entry::Kind::Join(join) => field("join", join).map(Entry::Join),
            entry::Kind::Job(job) => field("job", job).map(Entry::Job),
            entry::Kind::Close(outcome) => field("close", outcome).map(Entry::Close),
            entry::Kind::Encoded(_) => {
                Err(Error::invalid("encoded entries must be the only element of their batch"))
            }
        }
    }
}

impl Wire<Option<record::Body>> for Body {
    fn encode(self) -> Option<record::Body> {
        Some(match self {
            Body::Data(data) => record::Body::Data(data.encode()),
            Body::Open(link) => record::Body::Open(link.encode()),
            Body::Join(join) => record::Body::Join(join.encode()),
            Body::Job(job) => record::Body::Job(job.encode()),
            Body::Superseded => record::Body::Superseded(()),
            Body::Close(outcome) => record::Body::Close(outcome.encode()),
        })
    }

    fn decode(wire: Option<record::Body>) -> Result<Self> {
        match chosen(wire, "a record")? {
            record::Body::Data(data) => Wire::decode(data).map(Body::Data),
            record::Body::Open(link) => Wire::decode(link).map(Body::Open),
            record::Body::Join(join) => Wire::decode(join).map(Body::Join),
            record::Body::Job(job) => Wire::decode(job).map(Body::Job),
            record::Body::Superseded(()) => Ok(Body::Superseded),
            record::Body::Close(outcome) => Wire::decode(outcome).map(Body::Close),
        }
    }
}
