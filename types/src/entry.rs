//! What a producer writes.

use std::time::Duration;

use crate::{Data, Name, NewJob, Offset, Outcome, StreamRef};

/// One element of a batch. Each entry becomes one record.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// A payload of your own.
    Data(Data),
    /// A link to another stream.
    Open(StreamLink),
    /// A JOIN, which makes followers finish a linked stream before they go on.
    Join(Join),
    /// A job to enqueue.
    Job(Box<NewJob>),
    /// A close, which gives the stream its outcome. It must be the last entry of its batch.
    Close(Outcome),
}

/// A link, also called an OPEN. It brings another stream into the view of whoever follows the
/// stream that holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct StreamLink {
    /// The link's name. A JOIN refers to the link by it, and it appears in the path of each linked
    /// item.
    pub name: Name,
    /// The stream to link, which must be a workflow's and not an activity's. If it does not exist,
    /// it is created empty.
    pub stream: StreamRef,
    /// The offset at which the linked stream enters the view. The default is the oldest record that
    /// it retains. In a stored record this is always set.
    pub from: Option<Offset>,
    /// How long the linked stream may be silent before followers stop waiting for it. Zero waits
    /// for ever. The default is a minute at a JOIN. Once the root has closed it is ten minutes, or
    /// one for a stream that has never written.
    pub patience: Option<Duration>,
}

impl StreamLink {
    /// Makes a link called `name`, which starts at the stream's oldest record and has the default
    /// patience.
    pub fn new(name: Name, stream: StreamRef) -> StreamLink {
        StreamLink { name, stream, from: None, patience: None }
    }

    /// Leaves the linked stream's records below `offset` out of the view.
    pub fn starting_at(self, offset: Offset) -> StreamLink {
        StreamLink { from: Some(offset), ..self }
    }

    /// Sets how long the linked stream may be silent before followers stop waiting for it. Zero
    /// waits for ever.
    pub fn with_patience(self, patience: Duration) -> StreamLink {
        StreamLink { patience: Some(patience), ..self }
    }
}

/// A JOIN, which makes followers finish a linked stream before they go on with the stream that
/// holds the JOIN.
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    /// The name of the link to wait for. If several links have that name, the JOIN means the
    /// newest.
    pub name: Name,
    /// If this is set, the JOIN waits only for the linked stream's records below this offset. By
    /// default it waits for that stream to close.
    pub until: Option<Offset>,
}
