//! The rows that say what a store is.

use anabranch_types::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;

use crate::Store;
use crate::state::keys::{self, Key};
use crate::state::{Progress, codec};
use crate::store::{Space, WriteBatch};

const FORMAT_VERSION: u32 = 1;

/// Checks a store's format, or sets up an empty one. Returns its secret and its checkpoint.
pub fn open_store(store: &dyn Store) -> Result<([u8; 32], Progress)> {
    match read(store, keys::format())? {
        None => create(store)?,
        Some(FORMAT_VERSION) => {}
        Some(version) => {
            let message = format!(
                "the store has format version {version}, and this release reads version \
                 {FORMAT_VERSION}: open it with a newer release"
            );
            return Err(Error::new(ErrorKind::Unusable, message));
        }
    }
    let rows = read(store, keys::secret())?.zip(read(store, keys::checkpoint())?);
    rows.ok_or_else(|| Error::corrupt("the store is damaged: its checkpoint or secret is missing"))
}

fn read<V: DeserializeOwned>(store: &dyn Store, key: Key<V>) -> Result<Option<V>> {
    let key = key.into_bytes();
    let stored = store.get(Space::Packed, std::slice::from_ref(&key))?.pop().flatten();
    stored.map(|stored| codec::decode(codec::unseal(&key, &stored)?)).transpose()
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
    use crate::MemoryStore;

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
