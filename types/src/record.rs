//! What a reader gets back.

use crate::{
    Data, JOB_PREFIX, JobId, Join, Name, Offset, Outcome, StreamLink, StreamRef, Timestamp,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub offset: Offset,
    /// When it was committed. For display only: order never depends on the wall clock.
    pub time: Timestamp,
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
    /// Whether this author's `superseded` record in `stream` takes back what `earlier` wrote in `source`.
    ///
    /// All the streams of one job count as one. A successor names a producer of the dead job as
    /// `job:ID/PRODUCER`, since that job's streams are closed.
    pub fn supersedes(&self, stream: &StreamRef, earlier: &Author, source: &StreamRef) -> bool {
        let is_same_writer = || match (stream.owner(), source.owner()) {
            (Some(job), Some(other)) => self.writer_in(job) == earlier.writer_in(other),
            _ => stream == source && self.producer == earlier.producer,
        };
        earlier.attempt < self.attempt && is_same_writer()
    }

    /// The job whose output this author's `superseded` record in `stream` is about, if it is a job's.
    pub fn superseded_job(&self, stream: &StreamRef) -> Option<JobId> {
        Some(self.writer_in(stream.owner()?).0)
    }

    fn writer_in(&self, own: JobId) -> (JobId, &str) {
        let named = self.producer.strip_prefix(JOB_PREFIX).and_then(|rest| rest.split_once('/'));
        let named = named.and_then(|(job, producer)| Some((job.parse().ok()?, producer)));
        named.unwrap_or((own, &self.producer))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Data(Data),
    Open(StreamLink),
    Join(Join),
    Job(Box<JobRecord>),
    /// The data that this record's producer wrote to this stream in earlier attempts no longer
    /// counts. Its links and jobs stay. In a job's stream it [reaches further](Author::supersedes).
    Superseded,
    Close(Outcome),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    pub id: JobId,
    pub queue: Name,
    pub payload: Data,
    /// When set, the record is also an OPEN of the job's stream under this name.
    pub link: Option<Name>,
}
