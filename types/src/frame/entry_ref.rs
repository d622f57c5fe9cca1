//! The encoding of one entry: postcard, of [`EntryRef`].
//!
//! A batch's digest is a hash of these bytes, and a resend must have the digest that it had under
//! any earlier release. So no variant here ever changes. An entry that uses a new field gets a new
//! variant at the end, and an entry that leaves the field unset keeps its old one.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use bytes::Bytes;
use postcard::ser_flavors::Flavor;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    Data, Debounce, Entry, Error, JobId, JobOptions, Join, Name, NewJob, Offset, Outcome, Result,
    StreamLink, Timestamp,
};

/// An empty header is 2 bytes encoded and 32 decoded, so a list in an entry needs a bound of its
/// own. No record within the default limits has this many headers, or jobs to run after.
pub const MAX_LIST_LENGTH: usize = 500_000;

/// An entry that borrows its contents, from an [`Entry`] or from encoded bytes.
#[derive(Debug, Serialize, Deserialize)]
pub enum EntryRef<'a> {
    Data(#[serde(borrow)] DataRef<'a>),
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
        payload: DataRef<'a>,
        options: OptionsRef<'a>,
    },
    /// Only the engine writes this one.
    Superseded,
    Completed(Option<DataRef<'a>>),
    Failed(DataRef<'a>),
    Cancelled,
    /// A job that sets any of the options for which [`EntryRef::Job`] has no place.
    ExtendedJob {
        queue: &'a str,
        link: Option<&'a str>,
        payload: DataRef<'a>,
        options: OptionsRef<'a>,
        /// These are boxed so that they do not make every entry larger.
        extension: Box<ExtensionRef<'a>>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DataRef<'a> {
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
    pub content_type: &'a str,
    #[serde(deserialize_with = "bounded_list")]
    pub headers: Vec<(&'a str, &'a str)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OptionsRef<'a> {
    pub priority: i32,
    pub delay: Duration,
    pub key: Option<&'a str>,
    pub unique: Option<&'a str>,
    pub max_attempts: Option<u32>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ExtensionRef<'a> {
    pub group: Option<&'a str>,
    /// The key, the time and the maximum.
    pub debounce: Option<(&'a str, Duration, Option<Duration>)>,
    pub at: Option<Timestamp>,
    #[serde(deserialize_with = "bounded_list")]
    pub after: Vec<JobId>,
}

impl<'a> EntryRef<'a> {
    /// Decodes the entry at the front of `bytes`, and moves `bytes` past it.
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Result<EntryRef<'a>, postcard::Error> {
        let entry;
        (entry, *bytes) = postcard::take_from_bytes(bytes)?;
        Ok(entry)
    }

    /// Tells data from every other kind of entry by the first byte alone.
    #[inline]
    pub fn is_data(encoded: &[u8]) -> bool {
        encoded.first() == Some(&0)
    }

    /// If `encoded` begins with data, gives all that follows its payload.
    #[inline]
    pub fn after_payload(encoded: &[u8]) -> Option<&[u8]> {
        let data = encoded.get(1..).filter(|_| EntryRef::is_data(encoded))?;
        postcard::take_from_bytes::<&[u8]>(data).ok().map(|(_, rest)| rest)
    }

    #[inline]
    pub fn encoded_len(&self) -> usize {
        // Postcard refuses only a sequence of unknown length, and an entry has none.
        postcard::experimental::serialized_size(self).unwrap_or_default()
    }

    #[inline]
    pub fn encode_into(&self, bytes: &mut Vec<u8>) {
        // This cannot fail, for the same reason.
        let _ = postcard::serialize_with_flavor(self, Appender(bytes));
    }

    pub fn is_close(&self) -> bool {
        matches!(self, EntryRef::Completed(_) | EntryRef::Failed(_) | EntryRef::Cancelled)
    }

    pub fn extension(&self) -> Option<&ExtensionRef<'a>> {
        if let EntryRef::ExtendedJob { extension, .. } = self { Some(extension) } else { None }
    }

    /// Checks the entry's names. Its payload shares `owner`, the buffer that it borrows from.
    #[inline]
    pub fn to_entry(&self, owner: &Bytes) -> Result<Entry> {
        Ok(match *self {
            EntryRef::Data(ref data) => Entry::Data(data.to_data(owner)),
            EntryRef::Open { name, stream, from, patience } => Entry::Open(StreamLink {
                name: name.parse()?,
                stream: stream.parse()?,
                from,
                patience,
            }),
            EntryRef::Join { name, until } => Entry::Join(Join { name: name.parse()?, until }),
            EntryRef::Job { queue, link, ref payload, ref options }
            | EntryRef::ExtendedJob { queue, link, ref payload, ref options, .. } => {
                Entry::Job(Box::new(NewJob {
                    queue: queue.parse()?,
                    payload: payload.to_data(owner),
                    link: link.map(Name::new).transpose()?,
                    options: options.to_options(self.extension())?,
                }))
            }
            EntryRef::Superseded => {
                return Err(Error::invalid("only the engine writes a superseded record"));
            }
            EntryRef::Completed(ref result) => {
                Entry::Close(Outcome::Completed(result.as_ref().map(|data| data.to_data(owner))))
            }
            EntryRef::Failed(ref error) => Entry::Close(Outcome::Failed(error.to_data(owner))),
            EntryRef::Cancelled => Entry::Close(Outcome::Cancelled),
        })
    }
}

impl DataRef<'_> {
    #[inline]
    fn to_data(&self, owner: &Bytes) -> Data {
        let mut data = Data::typed(owner.slice_ref(self.bytes), self.content_type);
        data.headers.extend(self.headers.iter().map(|&(name, value)| (name.into(), value.into())));
        data
    }
}

impl OptionsRef<'_> {
    fn to_options(&self, extension: Option<&ExtensionRef>) -> Result<JobOptions> {
        let OptionsRef { priority, delay, key, unique, max_attempts, backoff, max_backoff } = *self;
        let (key, unique) = (key.map(Name::new).transpose()?, unique.map(Name::new).transpose()?);
        let rest = extension.map(ExtensionRef::to_options).transpose()?.unwrap_or_default();
        Ok(JobOptions { priority, delay, key, unique, max_attempts, backoff, max_backoff, ..rest })
    }
}

impl<'a> ExtensionRef<'a> {
    /// Gives `None` if the job sets none of these options, and so keeps its first encoding.
    fn of(options: &'a JobOptions) -> Option<Box<ExtensionRef<'a>>> {
        let JobOptions { group, debounce, at, after, .. } = options;
        let is_used = group.is_some() || debounce.is_some() || at.is_some() || !after.is_empty();
        is_used.then(|| {
            let debounce = debounce.as_ref().map(|it| (it.key.as_str(), it.time, it.max));
            let (group, after) = (group.as_deref(), after.clone());
            Box::new(ExtensionRef { group, debounce, at: *at, after })
        })
    }

    fn to_options(&self) -> Result<JobOptions> {
        let debounce = |(key, time, max)| Name::new(key).map(|key| Debounce { key, time, max });
        Ok(JobOptions {
            group: self.group.map(Name::new).transpose()?,
            debounce: self.debounce.map(debounce).transpose()?,
            at: self.at,
            after: self.after.clone(),
            ..JobOptions::default()
        })
    }
}

impl<'a> From<&'a Entry> for EntryRef<'a> {
    #[inline]
    fn from(entry: &'a Entry) -> EntryRef<'a> {
        match entry {
            Entry::Data(data) => EntryRef::Data(data.into()),
            Entry::Open(StreamLink { name, stream, from, patience }) => {
                EntryRef::Open { name, stream: stream.as_str(), from: *from, patience: *patience }
            }
            Entry::Join(Join { name, until }) => EntryRef::Join { name, until: *until },
            Entry::Job(job) => {
                let (queue, link) = (job.queue.as_str(), job.link.as_deref());
                let (payload, options) = ((&job.payload).into(), (&job.options).into());
                match ExtensionRef::of(&job.options) {
                    None => EntryRef::Job { queue, link, payload, options },
                    Some(extension) => {
                        EntryRef::ExtendedJob { queue, link, payload, options, extension }
                    }
                }
            }
            Entry::Close(Outcome::Completed(result)) => {
                EntryRef::Completed(result.as_ref().map(Into::into))
            }
            Entry::Close(Outcome::Failed(error)) => EntryRef::Failed(error.into()),
            Entry::Close(Outcome::Cancelled) => EntryRef::Cancelled,
        }
    }
}

impl<'a> From<&'a Data> for DataRef<'a> {
    #[inline]
    fn from(data: &'a Data) -> DataRef<'a> {
        let headers =
            data.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        DataRef { bytes: &data.bytes, content_type: &data.content_type, headers }
    }
}

impl<'a> From<&'a JobOptions> for OptionsRef<'a> {
    fn from(options: &'a JobOptions) -> OptionsRef<'a> {
        let JobOptions {
            priority,
            delay,
            ref key,
            ref unique,
            max_attempts,
            backoff,
            max_backoff,
            ..
        } = *options;
        let (key, unique) = (key.as_deref(), unique.as_deref());
        OptionsRef { priority, delay, key, unique, max_attempts, backoff, max_backoff }
    }
}

fn bounded_list<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    struct List<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "a list of at most {MAX_LIST_LENGTH}")
        }

        #[inline]
        fn visit_seq<A: SeqAccess<'de>>(self, mut encoded: A) -> Result<Self::Value, A::Error> {
            let mut list = Vec::new();
            while let Some(element) = encoded.next_element()? {
                if list.len() == MAX_LIST_LENGTH {
                    return Err(de::Error::invalid_length(MAX_LIST_LENGTH + 1, &self));
                }
                list.push(element);
            }
            Ok(list)
        }
    }

    deserializer.deserialize_seq(List(PhantomData))
}

/// Lets postcard add to a vector. Its own ways either take the vector over or go through
/// `io::Write` for each byte.
pub struct Appender<'a>(pub &'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        const NUMBER_BYTES: usize = 10;
        // Every number comes here, and a call to copy its few bytes would cost more than encoding it.
        if bytes.len() <= NUMBER_BYTES {
            bytes.iter().for_each(|byte| self.0.push(*byte));
        } else {
            self.0.extend_from_slice(bytes);
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
