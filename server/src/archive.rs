//! A backup as one run of bytes, the same in a file and on the wire: a line that names the format,
//! and then the engine's pages, each behind its length and that length inverted.

use std::io::{self, Read};

use anabranch_types::{Error, Result};
use bytes::Bytes;

const FIRST_LINE: &[u8] = b"anabranch backup 1\n";

/// Turns a taker of bytes into a taker of pages.
pub fn writer(mut write: impl FnMut(Bytes) -> Result<()>) -> impl FnMut(Bytes) -> Result<()> {
    let mut first_line = FIRST_LINE;
    move |page| {
        let length = u32::try_from(page.len())
            .map_err(|_| Error::invalid("a row is too large to be backed up"))?;
        let lengths = [length, !length].map(u32::to_le_bytes);
        write([std::mem::take(&mut first_line), lengths.as_flattened()].concat().into())?;
        write(page)
    }
}

/// Hands `take` each page. It is for `take` to notice that the last is missing.
pub fn read(mut bytes: impl Read, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    if next(&mut bytes, FIRST_LINE.len())? != FIRST_LINE {
        return Err(Error::invalid("this is not a backup, or it is from a newer release"));
    }
    while let head = next(&mut bytes, 2 * size_of::<u32>())?
        && let ([length, inverted], _) = head.as_chunks()
    {
        let length = u32::from_le_bytes(*length);
        if length != !u32::from_le_bytes(*inverted) {
            return Err(Error::corrupt("the backup is damaged: a page's length fails its check"));
        }
        let page = next(&mut bytes, length as usize)?;
        if page.len() == length as usize {
            take(&page)?;
        }
    }
    Ok(())
}

/// Fewer than `count` only at the end.
fn next(bytes: &mut impl Read, count: usize) -> Result<Vec<u8>> {
    let failed = |error: io::Error| Error::unavailable(format!("cannot read the backup: {error}"));
    let mut found = Vec::new();
    bytes.take(count as u64).read_to_end(&mut found).map_err(failed)?;
    Ok(found)
}
