//! What a producer writes.

use std::time::Duration;

use crate::{Data, Name, NewJob, Offset, Outcome, StreamRef};

/// One element of a batch. Each becomes one record.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Data(Data),
    Open(StreamLink),
    Join(Join),
    Job(Box<NewJob>),
    /// Must come last.
    Close(Outcome),
}

/// An OPEN: brings another stream into the view of whoever follows this one.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamLink {
    /// What a JOIN, and the path of each linked item, calls this link.
    pub name: Name,
    /// A workflow's stream. It is created, empty, if it does not exist.
    pub stream: StreamRef,
    /// By default the oldest record that the target retains. In a record it is always set.
    pub from: Option<Offset>,
    /// How long the target may be silent before followers stop waiting for it. Zero is for ever.
    pub patience: Option<Duration>,
}

impl StreamLink {
    pub fn new(name: Name, stream: StreamRef) -> StreamLink {
        StreamLink { name, stream, from: None, patience: None }
    }

    pub fn starting_at(self, offset: Offset) -> StreamLink {
        StreamLink { from: Some(offset), ..self }
    }

    pub fn with_patience(self, patience: Duration) -> StreamLink {
        StreamLink { patience: Some(patience), ..self }
    }
}

/// A JOIN: holds back the rest of its stream until the newest link called `name` is done.
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub name: Name,
    /// The offset (exclusive) at which the link is done. By default, the linked stream's close.
    pub until: Option<Offset>,
}
