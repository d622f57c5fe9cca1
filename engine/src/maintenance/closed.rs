//! A store that no engine has open, in this format or the one before.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};

use crate::clock::{Clock, SystemClock};
use crate::commit::{self, Format};
use crate::format1;
use crate::schema::{FORMAT_VERSION, codec, keys, lost_after};
use crate::state::State;
use crate::store::{Store, WriteBatch};

/// Whether opening the store would migrate it. Such a store can be backed up or repaired as it is.
/// To verify or split it and leave it unchanged, repair it into a scratch store, and use that.
pub fn has_older_format(store: &dyn Store) -> Result<bool> {
    Ok(commit::format_of(store)? == Format::Older)
}

/// Whether this row by itself says that its store has an older format.
pub fn marks_older_format(key: &[u8], stored: &[u8]) -> bool {
    key == keys::migration().as_bytes()
        || key == keys::format().as_bytes() && codec::open(key, stored).ok() != Some(FORMAT_VERSION)
}

pub fn migrate_if_older(store: &dyn Store) -> Result<()> {
    if !has_older_format(store)? {
        return Ok(());
    }
    format1::migrate(store, SystemClock.wall(), usize::MAX)
}

/// Gives the state of a store in the current format. If its journal is damaged, the state has what
/// comes before the damage, and the error comes with it.
pub fn replay(store: Arc<dyn Store>) -> Result<(State, Result<()>)> {
    let state = State::new(store.clone(), commit::open_store(&*store)?.1);
    match commit::replay(&state) {
        // A failure of the disk or the system says nothing about the data, so none is given up.
        Err(error) if error.is_retryable() => Err(error),
        replayed => {
            let last = state.progress().group;
            Ok((state, replayed.map_err(|error| lost_after(last, error))))
        }
    }
}

/// Gives the write that would pack the journal, in the store's own format. Damage is as above.
pub fn unpacked(store: &Arc<dyn Store>) -> Result<(WriteBatch, Result<()>)> {
    if !has_older_format(&**store)? {
        let (state, replayed) = replay(store.clone())?;
        return Ok((commit::pack(&state.seal().0, &**store)?, replayed));
    }
    match keys::format().read(&**store)? {
        // A migration begins by packing the journal.
        Some(FORMAT_VERSION) => Ok((WriteBatch::default(), Ok(()))),
        _ => format1::unpacked(&**store),
    }
}

/// Adds advice to an error of [`replay`] or [`unpacked`].
pub fn without_checkpoint(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Corrupt => Error::corrupt(format!(
            "{error}; without its checkpoint it can only be restored from a backup"
        )),
        _ => error,
    }
}
