//! Dropping what an earlier attempt wrote from what a reader has kept.

use anabranch_types::{Body, Record, StreamRef};

use crate::FollowItem;

/// Something that a reader keeps: a [`Record`] of one stream, a [`FollowItem`], or its own type.
pub trait Kept {
    /// The record that it holds, if any, with its stream if the reader reads several.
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

/// Call it with each new item. If that is a `superseded` record, this removes the data that its
/// producer wrote to its stream in earlier attempts. Their links and jobs stay. In a job's stream, it also
/// reaches the job's child streams, and those of the dead jobs that it took the place of.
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
