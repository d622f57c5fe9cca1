//! The record of how far the journal reaches, which tells a lost end from one never written.
//!
//! It is a lower bound: it names only bytes that were synced before it was written. So it stays
//! true wherever a crash falls, and also when a release that does not know it writes on.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::journal_file::JournalFile;

const FILE_NAME: &str = "END";

#[derive(Serialize, Deserialize)]
pub struct EndRecord {
    pub ordinal: u64,
    end: u64,
    /// Files are reused, so the name of a file does not follow from its ordinal.
    file_name: String,
}

impl EndRecord {
    /// The caller must have synced `file` up to its end.
    pub fn of(file: &JournalFile) -> EndRecord {
        let file_name = file.path.file_name().unwrap_or_default().to_string_lossy().into();
        EndRecord { ordinal: file.ordinal, end: file.end, file_name }
    }

    /// A record that fails its checksum counts as none, since a crash can tear the first one.
    pub fn read(folder: &Path) -> io::Result<Option<EndRecord>> {
        let bytes = match fs::read(folder.join(FILE_NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let parsed = postcard::from_bytes::<(u32, &[u8])>(&bytes).ok();
        let checked = parsed.filter(|(checksum, fields)| *checksum == crc32fast::hash(fields));
        Ok(checked.and_then(|(_, fields)| postcard::from_bytes(fields).ok()))
    }

    /// Overwrites the last record in place. It fits in one sector, so that is atomic.
    pub fn write(&self, folder: &Path, is_first: bool) -> io::Result<()> {
        let fields = postcard::to_stdvec(self).map_err(io::Error::other)?;
        let bytes = postcard::to_stdvec(&(crc32fast::hash(&fields), fields));
        let path = folder.join(FILE_NAME);
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        file.write_all_at(&bytes.map_err(io::Error::other)?, 0)?;
        file.sync_data()?;
        if is_first { File::open(folder)?.sync_all() } else { Ok(()) }
    }

    /// Says what has been lost, if the `newest` file that was found falls short of this record.
    pub fn loss(&self, folder: &Path, newest: &JournalFile) -> Option<String> {
        let path = folder.join(&self.file_name);
        let (path, found, recorded) = (path.display(), newest.end, self.end);
        if newest.ordinal < self.ordinal {
            Some(self.missing(folder))
        } else if newest.ordinal == self.ordinal && found < recorded {
            Some(format!("the commits in {path} end at byte {found}, but reached byte {recorded}"))
        } else {
            None
        }
    }

    pub fn missing(&self, folder: &Path) -> String {
        let path = folder.join(&self.file_name);
        format!(
            "the newest file of its journal, {}, is missing or is an older copy",
            path.display()
        )
    }
}
