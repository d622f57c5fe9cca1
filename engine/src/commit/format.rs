//! The rows that say what a store is.

use anabranch_types::{Error, ErrorKind, Result};

use crate::schema::{FORMAT_VERSION, Progress, keys};
use crate::store::{Space, Store, WriteBatch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// The store is empty.
    None,
    /// The store has format 1, or a migration from that has not finished.
    Older,
    Current,
}

/// Only reads, and refuses a store from a newer release.
pub fn format_of(store: &dyn Store) -> Result<Format> {
    match keys::format().read(store)? {
        None => Ok(Format::None),
        Some(FORMAT_VERSION) if keys::migration().read(store)?.is_none() => Ok(Format::Current),
        Some(1..=FORMAT_VERSION) => Ok(Format::Older),
        Some(version) => Err(Error::new(
            ErrorKind::Unusable,
            format!(
                "the store has format version {version}, and this release reads version \
                 {FORMAT_VERSION} and earlier: open it with a newer release"
            ),
        )),
    }
}

/// Checks that a store has the current format, or sets up an empty one. Gives its secret and its
/// checkpoint.
pub fn open_store(store: &dyn Store) -> Result<([u8; 32], Progress)> {
    match format_of(store)? {
        Format::None => create(store)?,
        Format::Current => {}
        Format::Older => {
            let message = "the store has format version 1, and has to be migrated first";
            return Err(Error::new(ErrorKind::Unusable, message));
        }
    }
    let rows = keys::secret().read(store)?.zip(keys::checkpoint().read(store)?);
    rows.ok_or_else(|| Error::corrupt("the store is damaged: its checkpoint or secret is missing"))
}

fn create(store: &dyn Store) -> Result<()> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)
        .map_err(|error| Error::unavailable(format!("no random numbers: {error}")))?;
    let rows = vec![
        keys::checkpoint().row(&Progress::default())?,
        keys::format().row(&FORMAT_VERSION)?,
        keys::secret().row(&secret)?,
    ];
    store.write(Space::Packed, WriteBatch { rows, ..WriteBatch::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryStore;

    #[test]
    fn a_store_of_a_newer_format_is_refused() {
        let store = MemoryStore::default();
        open_store(&store).unwrap();
        let rows = vec![keys::format().row(&(FORMAT_VERSION + 1)).unwrap()];
        store.write(Space::Packed, WriteBatch { rows, ..WriteBatch::default() }).unwrap();
        let error = open_store(&store).unwrap_err();
        assert_eq!(*error.kind(), ErrorKind::Unusable);
        assert!(error.message().contains("newer release"), "{error}");
    }
}
