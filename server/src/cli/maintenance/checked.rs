//! Checks a data folder without changing it, whichever format it has.

use std::sync::Arc;

use anabranch_engine::maintenance::{self, Findings};
use anabranch_engine::{RocksStore, Store};
use anyhow::{Context, Result};
use indicatif::ProgressBar;
use tempfile::TempDir;

use crate::cli::progress::progress;

/// A store of an older format, migrated in a temporary folder that goes when this is dropped.
pub struct MigratedCopy {
    pub store: Arc<RocksStore>,
    /// What was wrong with the original. The copy lacks whatever that cost.
    pub findings: Findings,
    _folder: TempDir,
}

impl MigratedCopy {
    /// Gives `None` for a store that has the current format.
    pub fn of(original: &Arc<RocksStore>) -> Result<Option<MigratedCopy>> {
        if !maintenance::has_older_format(&**original)? {
            return Ok(None);
        }
        // Without these, the migration's own log would say that the folder has been changed.
        tracing::warn!("the folder has format 1 and keeps it; only a temporary copy is migrated");
        let _in_copy = tracing::warn_span!("temporary_copy").entered();
        let bar = one_pass("copying", original)?;
        let copy = || -> Result<MigratedCopy> {
            let folder = tempfile::tempdir()?;
            let store = Arc::new(RocksStore::open(folder.path())?);
            let findings = maintenance::repair(original.clone(), store.clone(), &|it| bar.inc(it))?;
            Ok(MigratedCopy { store, findings, _folder: folder })
        };
        copy().map(Some).context("the store has format 1, so it is read through a copy in TMPDIR")
    }
}

impl Drop for MigratedCopy {
    fn drop(&mut self) {
        self.store.close();
    }
}

pub fn verify(store: &Arc<RocksStore>) -> Result<Findings> {
    if let Some(mut copy) = MigratedCopy::of(store)? {
        return Ok(std::mem::take(&mut copy.findings));
    }
    let bar = one_pass("verifying", store)?;
    Ok(maintenance::verify(store.clone(), &|bytes| bar.inc(bytes))?)
}

/// The bar of a command that reads each row once.
pub fn one_pass(doing: &'static str, store: &RocksStore) -> Result<ProgressBar> {
    progress(doing, store.packed_bytes().unwrap_or(0))
}
