//! Building what a producer appends. A mistake is kept, and reported when the batch is appended.

use std::sync::Arc;

use anabranch_types::{
    Entry, JobId, JobOptions, Join, Name, NewJob, Offset, Outcome, Result, SaveConsumer,
    StreamLink, TraceContext,
};
use bytes::Bytes;
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use crate::{IntoData, trace};

/// Anything that can be an entry of a [`Batch`]: a value, a [`StreamLink`], a [`Join`], a
/// [`JobSpec`], or the [`Outcome`] that closes the stream.
pub trait IntoEntry {
    /// Makes the entry. It fails if a value cannot be encoded or a name is malformed.
    fn into_entry(self) -> Result<Entry>;
}

impl<T: IntoData> IntoEntry for T {
    fn into_entry(self) -> Result<Entry> {
        self.into_data().map(Entry::Data)
    }
}

macro_rules! entries {
    ($($source:ty => $convert:expr;)*) => {$(
        impl IntoEntry for $source {
            fn into_entry(self) -> Result<Entry> {
                Ok($convert(self))
            }
        }
    )*};
}

entries! {
    Entry => std::convert::identity;
    StreamLink => Entry::Open;
    Join => Entry::Join;
    Outcome => Entry::Close;
    NewJob => |job| Entry::Job(Box::new(job));
}

/// A job to enqueue in a [`Batch`], or to [spawn](crate::Job::spawn) from another job.
#[derive(Clone, Debug)]
#[must_use]
pub struct JobSpec(Result<NewJob>);

impl JobSpec {
    /// Describes a job for `queue`. A bad name or payload is reported when the job is enqueued.
    pub fn new(queue: impl AsRef<str>, payload: impl IntoData) -> JobSpec {
        JobSpec(Name::new(queue).and_then(|queue| {
            let payload = payload.into_data()?;
            Ok(NewJob { queue, payload, link: None, options: JobOptions::default() })
        }))
    }

    /// Links the job's stream under `name`, so that its output shows in the merged view and a JOIN
    /// can wait for it.
    pub fn linked(self, name: impl AsRef<str>) -> JobSpec {
        JobSpec(self.0.and_then(|job| Ok(NewJob { link: Some(Name::new(name)?), ..job })))
    }

    /// Sets the job's options, such as its priority or its delay.
    pub fn with_options(self, options: JobOptions) -> JobSpec {
        JobSpec(self.0.map(|job| NewJob { options, ..job }))
    }
}

impl IntoEntry for JobSpec {
    fn into_entry(self) -> Result<Entry> {
        self.0?.into_entry()
    }
}

/// Most batches have one entry, which then needs no allocation before it is encoded.
type EntryList = SmallVec<[Entry; 1]>;

/// A list of entries that are stored together or not at all. Any single entry converts into a
/// batch.
///
/// The methods that build a batch never fail. A mistake, such as a malformed name, is reported when
/// the batch is appended.
#[derive(Clone, Debug)]
#[must_use]
pub struct Batch {
    pub(crate) entries: Result<EntryList>,
    pub(crate) expected_offset: Option<Offset>,
    pub(crate) digest: Option<Bytes>,
    pub(crate) save: Option<Box<SaveConsumer>>,
    /// The key of the step that writes the batch, if it is a job's output.
    pub(crate) step: Option<Name>,
    pub(crate) enqueued: Option<EnqueuedJobs>,
}

/// A list to which a batch adds the ids of its jobs, whether or not anyone awaits its answer.
pub(crate) type EnqueuedJobs = Arc<Mutex<Vec<JobId>>>;

impl Batch {
    /// Makes an empty batch.
    pub fn new() -> Batch {
        Batch::of(Ok(EntryList::new()))
    }

    fn of(entries: Result<EntryList>) -> Batch {
        Batch {
            entries,
            expected_offset: None,
            digest: None,
            save: None,
            step: None,
            enqueued: None,
        }
    }

    /// Adds an entry at the end of the batch.
    pub fn with(self, entry: impl IntoEntry) -> Batch {
        self.push(entry.into_entry())
    }

    /// Adds a link to `stream` that is called `name`. To set the link's first offset or its
    /// patience, add a [`StreamLink`] instead.
    pub fn link(self, name: impl AsRef<str>, stream: impl AsRef<str>) -> Batch {
        let link =
            Name::new(name).and_then(|name| Ok(StreamLink::new(name, stream.as_ref().parse()?)));
        self.push(link.map(Entry::Open))
    }

    /// Adds a JOIN, which makes followers finish the stream that is linked as `name` before they go
    /// on.
    pub fn join(self, name: impl AsRef<str>) -> Batch {
        self.push(Name::new(name).map(|name| Entry::Join(Join { name, until: None })))
    }

    /// Adds a JOIN that waits only for the linked stream's records below the offset `until`.
    pub fn join_until(self, name: impl AsRef<str>, until: Offset) -> Batch {
        self.push(Name::new(name).map(|name| Entry::Join(Join { name, until: Some(until) })))
    }

    /// Adds a close that completes the stream with a result. It must be the last entry.
    pub fn complete(self, result: impl IntoData) -> Batch {
        self.push(result.into_data().map(|result| Entry::Close(Outcome::Completed(Some(result)))))
    }

    /// Adds a close that fails the stream with an error. It must be the last entry.
    pub fn fail(self, error: impl IntoData) -> Batch {
        self.push(error.into_data().map(|error| Entry::Close(Outcome::Failed(error))))
    }

    /// Makes the append fail as [`Moved`](crate::ErrorKind::Moved) unless `offset` is the stream's
    /// next offset.
    pub fn expect_offset(self, offset: Offset) -> Batch {
        Batch { expected_offset: Some(offset), ..self }
    }

    /// Makes the server recognise a resend of this batch by `digest`, and not by its bytes. Use it
    /// if the bytes differ each time, as they do under encryption with a fresh nonce.
    pub fn with_digest(self, digest: impl Into<Bytes>) -> Batch {
        Batch { digest: Some(digest.into()), ..self }
    }

    pub(crate) fn by_step(self, step: Option<&Name>) -> Batch {
        Batch { step: step.cloned(), ..self }
    }

    pub(crate) fn noting_jobs_in(self, list: EnqueuedJobs) -> Batch {
        Batch { enqueued: Some(list), ..self }
    }

    /// Puts the batch's jobs in the active span's trace, or else in that of the job which writes it.
    pub(crate) fn traced(mut self, writer: Option<&TraceContext>) -> Batch {
        for entry in self.entries.iter_mut().flatten() {
            if let Entry::Job(job) = entry {
                trace::join(&mut job.payload, writer);
            }
        }
        self
    }

    fn push(self, entry: Result<Entry>) -> Batch {
        let entries = self.entries.and_then(|mut entries| {
            entries.push(entry?);
            Ok(entries)
        });
        Batch { entries, ..self }
    }
}

impl Default for Batch {
    fn default() -> Batch {
        Batch::new()
    }
}

impl<T: IntoEntry> From<T> for Batch {
    fn from(entry: T) -> Batch {
        Batch::of(entry.into_entry().map(|entry| smallvec![entry]))
    }
}

impl From<Vec<Entry>> for Batch {
    fn from(entries: Vec<Entry>) -> Batch {
        Batch::of(Ok(entries.into()))
    }
}

impl<T: IntoEntry> FromIterator<T> for Batch {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Batch {
        Batch::of(entries.into_iter().map(T::into_entry).collect())
    }
}
