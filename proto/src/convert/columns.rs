//! What all frames have in common. A frame's columns hold the usual values, a row for each, and a
//! map holds the others under their index among them all.

use std::collections::BTreeMap;

use super::*;

#[cold]
pub fn malformed(cause: &str) -> Error {
    Error::invalid(format!("malformed frame: {cause}"))
}

/// Takes the length of each column.
pub fn count_rows<const N: usize>(lengths: [usize; N]) -> Result<usize> {
    if lengths.iter().any(|length| *length != lengths[0]) {
        return Err(malformed("its columns differ in length"));
    }
    Ok(lengths[0])
}

/// Checks that `bytes`, the field called `name`, is exactly its parts of these `lengths`.
pub fn check_parts<'a>(
    name: &str,
    bytes: &[u8],
    lengths: impl IntoIterator<Item = &'a u32>,
) -> Result<()> {
    let total: u64 = lengths.into_iter().map(|length| u64::from(*length)).sum();
    if total != bytes.len() as u64 {
        let found = bytes.len();
        return Err(malformed(&format!(
            "its {name} have {found} bytes, and their lengths {total}"
        )));
    }
    Ok(())
}

/// Takes the next part of bytes that have passed [`check_parts`].
#[inline]
pub fn take_part<'a>(bytes: &mut &'a [u8], length: u32) -> &'a [u8] {
    bytes.split_off(..length as usize).unwrap_or_default()
}

/// Checks that each of `others` has a place among `count` values.
pub fn check_indexes<W>(others: &BTreeMap<u32, W>, count: usize) -> Result<()> {
    match others.last_key_value() {
        Some((index, _)) if *index as usize >= count => {
            Err(malformed(&format!("it has {count} values, and one of them has index {index}")))
        }
        _ => Ok(()),
    }
}

/// Puts each of `others` at its index, and `rows` in the places that are left.
pub fn interleave<T, W>(
    mut rows: impl ExactSizeIterator<Item = T>,
    others: BTreeMap<u32, W>,
    mut decode: impl FnMut(W) -> Result<T>,
) -> Result<Vec<T>> {
    let count = rows.len() + others.len();
    check_indexes(&others, count)?;
    let mut all = Vec::with_capacity(count);
    for (index, other) in others {
        let rows_before = index as usize - all.len();
        all.extend(rows.by_ref().take(rows_before));
        all.push(decode(other)?);
    }
    all.extend(rows);
    Ok(all)
}
