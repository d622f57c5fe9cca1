//! Dropping what an earlier attempt wrote from what a reader has kept.

use anabranch_types::{Body, Record, StreamRef};

use crate::FollowItem;

/// An item that [`apply_superseded`] can work on: a [`Record`], a [`FollowItem`], or a type of your
/// own that holds a record.
pub trait Kept {
    /// Gives the item's record, if it has one, and the stream that the record came from. A reader
    /// of only one stream may give `None` for the stream.
    fn source(&self) -> Option<(Option<&StreamRef>, &Record)>;
}

impl Kept for Record {
    fn source(&self) -> Option<(Option<&StreamRef>, &Record)> {
        Some((None, self))
    }
}

impl Kept for FollowItem {
    fn source(&self) -> Option<(Option<&StreamRef>, &Record)> {
        Some((Some(&self.place.stream), self.record()?))
    }
}

/// Removes from `kept` the data that `newest` supersedes. Call it with each new item that you read.
///
/// It does nothing unless `newest` is a `superseded` record. It then removes the data that the
/// record's producer wrote to that stream in earlier attempts, and leaves their links and jobs. For
/// a job, it also removes such data from the job's child streams, and from the streams of the dead
/// jobs that this job is a retry of.
pub fn apply_superseded<T: Kept>(kept: &mut Vec<T>, newest: &impl Kept) {
    let Some((stream, Record { body: Body::Superseded, author: Some(by), .. })) = newest.source()
    else {
        return;
    };
    kept.retain(|item| match item.source() {
        Some((from, Record { body: Body::Data(_), author: Some(author), .. })) => {
            match stream.zip(from) {
                Some((stream, from)) => !by.supersedes(stream, author, from),
                None => {
                    from != stream || author.producer != by.producer || author.attempt >= by.attempt
                }
            }
        }
        _ => true,
    });
}
