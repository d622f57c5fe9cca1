//! One pass over a store's rows in key order, with no look-up, that names the streams and jobs which
//! may be wrong. It may suspect one that is sound, which only costs time. It must never clear one
//! that the audit would find fault with.

mod by_id;
mod contents;
mod journals;
mod row;
mod screened;
mod tally;

use std::sync::mpsc::{Receiver, SyncSender, TrySendError};

use anabranch_types::Result;
use bytes::Bytes;

use self::contents::Contents;
pub use self::contents::LOST_HEADER;
pub use self::journals::{JournalFaults, is_whole, may_have_home, note_wait};
pub use self::screened::{QueueCounts, Screened, Suspects};
use self::tally::Tally;
use super::closed;
use super::overlay::TakeRow;
use super::pipe::{pipe, send};
use crate::schema::kinds::{self, Kind};
use crate::store::Rows;

/// Rows go from one thread to the other in parcels of about this size.
const PARCEL_BYTES: usize = 256 << 10;
const PARCELS_IN_FLIGHT: usize = 4;

/// Runs `read`, which feeds in all of a store's rows, in key order and with their checksums checked.
/// Another thread screens each row and then hands it to `pass_on`. The rows of an older format are
/// only passed on, and give `None`.
pub fn screen<T>(
    read: impl FnOnce(&mut Feed) -> Result<T>,
    pass_on: impl TakeRow + Send,
) -> Result<(T, Option<Screened>)> {
    let feed = |parcels| {
        let mut feed = Feed { parcels, rows: Vec::new(), bytes: 0 };
        let result = read(&mut feed)?;
        feed.flush().map(|()| result)
    };
    pipe(PARCELS_IN_FLIGHT, feed, |parcels| tally(parcels, pass_on))
}

fn tally(parcels: Receiver<Parcel>, mut pass_on: impl TakeRow) -> Result<Option<Screened>> {
    let mut tally = Some(Tally::default());
    for Parcel { rows, chunks } in parcels {
        let mut chunks = chunks.into_iter();
        for (key, stored) in rows {
            match (kinds::kind(&key), &mut tally) {
                (_, None) => {}
                (Kind::Store, _) if closed::marks_older_format(&key, &stored) => tally = None,
                (Kind::Chunk, Some(tally)) => {
                    tally.add_chunk(
                        &key,
                        chunks.next().unwrap_or_else(|| Contents::of(&key, &stored)),
                    );
                }
                (kind, Some(tally)) => tally.add_row(kind, &key, &stored),
            }
            pass_on(key, stored)?;
        }
    }
    Ok(tally.map(Tally::finish))
}

struct Parcel {
    rows: Rows,
    /// What each chunk among the rows holds, if the reading thread has had the time to find out.
    chunks: Vec<Option<Contents>>,
}

pub struct Feed {
    parcels: SyncSender<Parcel>,
    rows: Rows,
    bytes: usize,
}

impl Feed {
    pub fn add(&mut self, key: Bytes, stored: Bytes) -> Result<()> {
        self.bytes += key.len() + stored.len() + size_of::<(Bytes, Bytes)>();
        self.rows.push((key, stored));
        if self.bytes >= PARCEL_BYTES { self.flush() } else { Ok(()) }
    }

    /// Decompressing and decoding chunks takes far longer than reading them. So where this thread
    /// would have to wait for the other, it does that work for the parcel in its hands.
    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        let parcel = Parcel { rows: std::mem::take(&mut self.rows), chunks: Vec::new() };
        let Err(TrySendError::Full(mut parcel) | TrySendError::Disconnected(mut parcel)) =
            self.parcels.try_send(parcel)
        else {
            return Ok(());
        };
        let chunks = parcel.rows.iter().filter(|(key, _)| kinds::is_chunk(key));
        parcel.chunks = chunks.map(|(key, stored)| Contents::of(key, stored)).collect();
        send(&self.parcels, parcel)
    }
}
