//! A backup as one run of bytes, the same in a file and on the wire: a line that names the format,
//! and then the engine's pages, each behind its length and that length inverted.

use std::io::{self, Read};

use anabranch_types::{Error, Result};
use bytes::Bytes;

const FIRST_LINE: &[u8] = b"anabranch backup 1\n";
/// A length is trusted this far before its bytes have been read.
const USUAL_PAGE_BYTES: usize = 4 << 20;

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

/// Gives each whole page. It is for the caller to notice that the last is missing.
pub fn pages(mut bytes: impl Read) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
    if next(&mut bytes, FIRST_LINE.len())? != FIRST_LINE {
        return Err(Error::invalid("this is not a backup, or it is from a newer release"));
    }
    Ok(std::iter::from_fn(move || next_page(&mut bytes).transpose()))
}

fn next_page(bytes: &mut impl Read) -> Result<Option<Vec<u8>>> {
    let head = next(bytes, 2 * size_of::<u32>())?;
    let ([length, inverted], _) = head.as_chunks() else { return Ok(None) };
    let length = u32::from_le_bytes(*length);
    if length != !u32::from_le_bytes(*inverted) {
        return Err(Error::corrupt("the backup is damaged: a page's length fails its check"));
    }
    Ok(Some(next(bytes, length as usize)?).filter(|page| page.len() == length as usize))
}

/// Fewer than `count` only at the end.
fn next(bytes: &mut impl Read, count: usize) -> Result<Vec<u8>> {
    let failed = |error: io::Error| Error::unavailable(format!("cannot read the backup: {error}"));
    let mut found = Vec::with_capacity(count.min(USUAL_PAGE_BYTES));
    bytes.take(count as u64).read_to_end(&mut found).map_err(failed)?;
    Ok(found)
}
