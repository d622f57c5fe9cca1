//! What a reader gets back.

use crate::{
    Data, JOB_PREFIX, JobId, Join, Name, Offset, Outcome, StreamLink, StreamRef, Timestamp,
};

/// One stored element of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The record's number in its stream, from 0 and with no gaps.
    pub offset: Offset,
    /// When the record was committed. Use this only for display, since order never depends on the
    /// wall clock.
    pub time: Timestamp,
    /// Who wrote the record. It is `None` if the batch was sent without a producer id.
    pub author: Option<Author>,
    pub body: Body,
}

/// The producer and attempt that wrote a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Author {
    pub producer: Name,
    pub attempt: u32,
}

impl Author {
    /// Says whether this author's `superseded` record in `stream` takes back what `earlier` wrote
    /// in `source`.
    ///
    /// All the streams of one job count as one. A retry of a dead job cannot write to that job's
    /// closed streams, so it supersedes their data from its own stream, under the producer id
    /// `job:ID/PRODUCER`.
    pub fn supersedes(&self, stream: &StreamRef, earlier: &Author, source: &StreamRef) -> bool {
        let is_same_writer = || match (stream.owner(), source.owner()) {
            (Some(job), Some(other)) => self.writer_in(job) == earlier.writer_in(other),
            _ => stream == source && self.producer == earlier.producer,
        };
        earlier.attempt < self.attempt && is_same_writer()
    }

    /// Gives the job whose output is taken back by this author's `superseded` record in `stream`,
    /// or `None` if the stream is not a job's.
    pub fn superseded_job(&self, stream: &StreamRef) -> Option<JobId> {
        Some(self.writer_in(stream.owner()?).0)
    }

    fn writer_in(&self, own: JobId) -> (JobId, &str) {
        let named = self.producer.strip_prefix(JOB_PREFIX).and_then(|rest| rest.split_once('/'));
        let named = named.and_then(|(job, producer)| Some((job.parse().ok()?, producer)));
        named.unwrap_or((own, &self.producer))
    }
}

/// What a record holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// A payload that a producer wrote. In a job's stream, the header `anabranch-event` marks the
    /// job's own records, such as its log lines.
    Data(Data),
    /// A link to another stream.
    Open(StreamLink),
    /// A JOIN, which makes followers finish a linked stream before they go on.
    Join(Join),
    /// A job that was enqueued as part of this stream.
    Job(Box<JobRecord>),
    /// Tells readers to drop the data that this record's producer wrote to this stream in earlier
    /// attempts. The links and jobs of those attempts stay. In a job's stream, it also
    /// [covers the job's other streams](Author::supersedes).
    Superseded,
    /// The stream's last record, which gives its outcome.
    Close(Outcome),
}

/// The record of a job, in the stream that enqueued it.
#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    pub id: JobId,
    pub queue: Name,
    pub payload: Data,
    /// If this is set, the record also links the job's stream under this name.
    pub link: Option<Name>,
}
