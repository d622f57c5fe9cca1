//! What a reader gets back.

use crate::{Data, JobId, Join, Name, Offset, Outcome, StreamLink, Timestamp};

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

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Data(Data),
    Open(StreamLink),
    Join(Join),
    Job(Box<JobRecord>),
    /// The data that this record's producer wrote to this stream in earlier attempts no longer
    /// counts. Its links and jobs stay.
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
