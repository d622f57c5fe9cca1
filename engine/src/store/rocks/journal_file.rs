//! One file of the journal.
//!
//! ```text
//! header   ordinal u64, salt u64, CRC32
//! frame    salt u64, key length u32, value length u32, CRC32, key, value
//! ...
//! end      a frame with no key, which the next frame overwrites
//! ```
//!
//! Files are reused, so stale bytes follow the end. The salt is drawn anew for each use, and no
//! client knows it, so neither those bytes nor a payload can pass for a frame.
//!
//! A frame, or the end mark, is written only once the frame before it has been synced. So a bad
//! frame with a good one after it is damage, and one with nothing after it was never acknowledged.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

const HEADER_BYTES: usize = 20;
const FRAME_HEADER_BYTES: usize = 20;
/// A sync that makes a file longer must also commit the file system's own journal. Frames of less
/// than a quarter of this write zeros this far ahead, so that few of them pay for that.
const PADDING_BYTES: usize = 1 << 20;
/// Copying this much of a value costs less than a second call to the kernel, which a small frame is spared.
const COPIED_BYTES: usize = 16 << 10;

pub struct JournalFile {
    pub path: PathBuf,
    pub ordinal: u64,
    /// Each key, with where its value lies.
    pub frames: Vec<(Bytes, Range<u64>)>,
    /// Where the next frame goes.
    pub end: u64,
    /// Acknowledged frames follow `end`, and cannot be reached.
    pub damaged: bool,
    file: File,
    salt: [u8; 8],
    length: u64,
}

impl JournalFile {
    /// Begins a new use of the file at `path`, which may or may not exist. The header has a sync of
    /// its own, so a header that is bad is always damage.
    pub fn begin(path: PathBuf, ordinal: u64) -> io::Result<JournalFile> {
        let salt =
            getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?.to_le_bytes();
        let is_new = !path.try_exists()?;
        let draft = if is_new { path.with_file_name("draft") } else { path.clone() };
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(is_new).open(&draft)?;
        file.write_all_at(&header(ordinal, salt), 0)?;
        file.sync_data()?;
        if is_new {
            fs::rename(&draft, &path)?;
            File::open(path.with_file_name("."))?.sync_all()?;
        }
        let length = file.metadata()?.len();
        Ok(JournalFile {
            path,
            ordinal,
            frames: Vec::new(),
            end: HEADER_BYTES as u64,
            damaged: false,
            file,
            salt,
            length,
        })
    }

    /// `None` if the header is damaged.
    pub fn load(path: &Path) -> io::Result<Option<JournalFile>> {
        let bytes = fs::read(path)?;
        let Some((ordinal, salt)) = parse_header(&bytes) else { return Ok(None) };
        let (mut frames, mut end) = (Vec::new(), HEADER_BYTES);
        while let Some((key, value)) =
            parse_frame(&bytes, end, salt).filter(|(key, _)| !key.is_empty())
        {
            frames.push((Bytes::copy_from_slice(key), value.start as u64..value.end as u64));
            end = value.end;
        }
        let rest = bytes.get(end + 1..).unwrap_or_default();
        let damaged =
            memchr::memmem::find_iter(rest, &salt).any(|at| parse_frame(rest, at, salt).is_some());
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        Ok(Some(JournalFile {
            path: path.into(),
            ordinal,
            frames,
            end: end as u64,
            damaged,
            file,
            salt,
            length: bytes.len() as u64,
        }))
    }

    pub fn append(&mut self, key: Bytes, value: &[u8]) -> io::Result<()> {
        let head = self.frame_head(&key, value)?;
        let start = self.end + head.len() as u64;
        let end = start + value.len() as u64;
        let (copied, rest) = value.split_at(value.len().min(COPIED_BYTES));
        self.file.write_all_at(&[&head, copied].concat(), self.end)?;
        self.file.write_all_at(rest, start + copied.len() as u64)?;
        if end + FRAME_HEADER_BYTES as u64 > self.length {
            let padding =
                if value.len() < PADDING_BYTES / 4 { PADDING_BYTES } else { FRAME_HEADER_BYTES };
            self.file.write_all_at(&vec![0; padding], end)?;
            self.length = end + padding as u64;
        }
        self.file.sync_data()?;
        self.file.write_all_at(&self.frame_head(&[], &[])?, end)?;
        self.frames.push((key, start..end));
        self.end = end;
        Ok(())
    }

    /// Writes the last frame again, or the header if there is none. It may have been read from the
    /// page cache and never synced, and after a failed sync the kernel no longer knows that it is
    /// dirty.
    pub fn settle(&mut self) -> io::Result<()> {
        let Some((key, place)) = self.frames.pop() else {
            self.file.write_all_at(&header(self.ordinal, self.salt), 0)?;
            return self.file.sync_data();
        };
        let value = self.read(&place)?;
        self.end = place.start - (FRAME_HEADER_BYTES + key.len()) as u64;
        self.append(key, &value)
    }

    pub fn read(&self, place: &Range<u64>) -> io::Result<Bytes> {
        let mut value = vec![0; (place.end - place.start) as usize];
        self.file.read_exact_at(&mut value, place.start)?;
        Ok(value.into())
    }

    /// All of a frame that comes before its value.
    fn frame_head(&self, key: &[u8], value: &[u8]) -> io::Result<Vec<u8>> {
        let length =
            |part: &[u8]| u32::try_from(part.len()).map(u32::to_le_bytes).map_err(io::Error::other);
        Ok([&self.salt[..], &length(key)?, &length(value)?, &checksum(key, value), key].concat())
    }
}

fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(key.len() as u32);
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}

fn header(ordinal: u64, salt: [u8; 8]) -> Vec<u8> {
    let mut header = [ordinal.to_le_bytes(), salt].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    header
}

fn parse_header(bytes: &[u8]) -> Option<(u64, [u8; 8])> {
    let (fields, sum) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
    let header = (u64::from_le_bytes(*fields.first_chunk()?), *fields.last_chunk()?);
    (crc32fast::hash(fields) == u32::from_le_bytes(*sum)).then_some(header)
}

/// The key of the frame that starts `at`, and where its value lies.
fn parse_frame(bytes: &[u8], at: usize, salt: [u8; 8]) -> Option<(&[u8], Range<usize>)> {
    let rest = bytes.get(at..)?.strip_prefix(&salt)?;
    let (key_length, rest) = rest.split_first_chunk()?;
    let (value_length, rest) = rest.split_first_chunk()?;
    let (sum, rest) = rest.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u32::from_le_bytes(*key_length) as usize)?;
    let value = rest.get(..u32::from_le_bytes(*value_length) as usize)?;
    let start = at + FRAME_HEADER_BYTES + key.len();
    (*sum == checksum(key, value)).then_some((key, start..start + value.len()))
}
