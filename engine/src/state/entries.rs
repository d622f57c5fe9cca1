//! How entries are stored. They are encoded and hashed before they reach the writer, so these
//! bytes hold nothing that the writer decides.

use std::time::Duration;

use anabranch_types::{
    Body, Data, Entry, Error, JobId, JobOptions, JobRecord, Join, Name, Offset, Outcome, Result,
    StreamLink,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::{Target, codec};

/// A large batch is cut into frames of about this size, so reading one record never reads it all.
const FRAME_BYTES: usize = 32 * 1024;

/// A 128-bit XXH3 hash. It is compared only with that of one other batch under the same identity, so
/// forging a collision would fool no one but the forger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] [u8; 16]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(XxHash3_128::oneshot(bytes).to_le_bytes())
    }

    pub fn of_all<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Digest {
        let mut hasher = XxHash3_128::new();
        parts.for_each(|part| hasher.write(part));
        Digest(hasher.finish_128().to_le_bytes())
    }
}

/// A batch's entries, one after another.
pub struct Encoded {
    pub bytes: Bytes,
    pub count: u32,
    /// The records and bytes of each frame but the last.
    pub cuts: Vec<(u32, usize)>,
}

impl Encoded {
    pub fn new(entries: &[Entry]) -> Result<Encoded> {
        Encoded::from_stored(entries.iter().map(Stored::from))
    }

    pub fn superseded() -> Result<Encoded> {
        Encoded::from_stored([()].iter().map(|()| Stored::Superseded))
    }

    fn from_stored<'a>(entries: impl Iterator<Item = Stored<'a>> + Clone) -> Result<Encoded> {
        let size = entries.clone().map(|entry| codec::encoded_size(&entry)).sum::<Result<_>>()?;
        let (mut bytes, mut cuts) = (Vec::with_capacity(size), Vec::new());
        let (mut count, mut frame_start) = (0, (0, 0));
        for entry in entries {
            if bytes.len() - frame_start.1 >= FRAME_BYTES {
                cuts.push((count - frame_start.0, bytes.len() - frame_start.1));
                frame_start = (count, bytes.len());
            }
            codec::encode_into(&entry, &mut bytes)?;
            count += 1;
        }
        Ok(Encoded { bytes: bytes.into(), count, cuts })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Stored<'a> {
    Data(#[serde(borrow)] StoredData<'a>),
    Open {
        name: &'a str,
        stream: &'a str,
        from: Option<Offset>,
        patience: Option<Duration>,
    },
    Join {
        name: &'a str,
        until: Option<Offset>,
    },
    Job {
        queue: &'a str,
        link: Option<&'a str>,
        payload: StoredData<'a>,
        options: StoredOptions<'a>,
    },
    Superseded,
    Completed(Option<StoredData<'a>>),
    Failed(StoredData<'a>),
    Cancelled,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredData<'a> {
    #[serde(with = "serde_bytes")]
    bytes: &'a [u8],
    content_type: &'a str,
    headers: Vec<(&'a str, &'a str)>,
}

/// Kept for the digest's sake. The job's row is what the queue runs on.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredOptions<'a> {
    priority: i32,
    delay: Duration,
    key: Option<&'a str>,
    unique: Option<&'a str>,
    retries: (Option<u32>, Option<Duration>, Option<Duration>),
}

impl<'a> From<&'a Entry> for Stored<'a> {
    fn from(entry: &'a Entry) -> Stored<'a> {
        match entry {
            Entry::Data(data) => Stored::Data(data.into()),
            Entry::Open(StreamLink { name, stream, from, patience }) => {
                Stored::Open { name, stream: stream.as_str(), from: *from, patience: *patience }
            }
            Entry::Join(Join { name, until }) => Stored::Join { name, until: *until },
            Entry::Job(job) => Stored::Job {
                queue: &job.queue,
                link: job.link.as_deref(),
                payload: (&job.payload).into(),
                options: (&job.options).into(),
            },
            Entry::Close(Outcome::Completed(result)) => {
                Stored::Completed(result.as_ref().map(Into::into))
            }
            Entry::Close(Outcome::Failed(error)) => Stored::Failed(error.into()),
            Entry::Close(Outcome::Cancelled) => Stored::Cancelled,
        }
    }
}

impl<'a> From<&'a Data> for StoredData<'a> {
    fn from(data: &'a Data) -> StoredData<'a> {
        let headers =
            data.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        StoredData { bytes: &data.bytes, content_type: &data.content_type, headers }
    }
}

impl<'a> From<&'a JobOptions> for StoredOptions<'a> {
    fn from(options: &'a JobOptions) -> StoredOptions<'a> {
        StoredOptions {
            priority: options.priority,
            delay: options.delay,
            key: options.key.as_deref(),
            unique: options.unique.as_deref(),
            retries: (options.max_attempts, options.backoff, options.max_backoff),
        }
    }
}

impl Stored<'_> {
    /// Whether the writer resolves it to a [`Target`].
    pub fn has_target(&self) -> bool {
        matches!(self, Stored::Open { .. } | Stored::Job { .. })
    }

    /// `owner` is the buffer that it borrows from. Payloads share it and are not copied.
    #[inline]
    pub fn into_body(self, owner: &Bytes, target: Option<Target>) -> Result<Body> {
        let target = || target.ok_or_else(|| Error::corrupt("a stored link has no target"));
        Ok(match self {
            Stored::Data(data) => Body::Data(data.into_data(owner)),
            Stored::Open { name, stream, patience, .. } => Body::Open(StreamLink {
                name: name.parse()?,
                stream: stream.parse()?,
                from: Some(target()?.from),
                patience,
            }),
            Stored::Join { name, until } => Body::Join(Join { name: name.parse()?, until }),
            Stored::Job { queue, link, payload, .. } => Body::Job(Box::new(JobRecord {
                id: JobId(target()?.id.0),
                queue: queue.parse()?,
                payload: payload.into_data(owner),
                link: link.map(Name::new).transpose()?,
            })),
            Stored::Superseded => Body::Superseded,
            Stored::Completed(result) => {
                Body::Close(Outcome::Completed(result.map(|data| data.into_data(owner))))
            }
            Stored::Failed(error) => Body::Close(Outcome::Failed(error.into_data(owner))),
            Stored::Cancelled => Body::Close(Outcome::Cancelled),
        })
    }
}

impl StoredData<'_> {
    #[inline]
    fn into_data(self, owner: &Bytes) -> Data {
        let mut data = Data::typed(owner.slice_ref(self.bytes), self.content_type);
        data.headers.extend(self.headers.iter().map(|&(name, value)| (name.into(), value.into())));
        data
    }
}
