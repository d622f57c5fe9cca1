//! Finds a place in one stream by its time, or by counting back from the end.

use anabranch_types::{Filter, Offset, Result, Timestamp};

use crate::schema::Head;
use crate::state::View;
use crate::state::paging::PAGE_BYTES;

/// The most records that one step back from the end takes in.
const MAX_STEP_RECORDS: u64 = 4_096;

/// The offset and time of the first record that is not old, or else the stream's end. The search
/// takes times to rise with offsets, which they do unless the wall clock has been set back.
pub fn first_young(
    view: View,
    head: &Head,
    is_old: impl Fn(Timestamp) -> bool,
) -> Result<(Offset, Timestamp)> {
    let (mut low, mut young) = (head.floor, (head.next, head.updated));
    while low < young.0 && !is_old(head.updated) {
        let middle = low.midpoint(young.0);
        match view.record_of(head, middle)?.time {
            time if is_old(time) => low = middle + 1,
            time => young = (middle, time),
        }
    }
    Ok(young)
}

/// The offset of the first of the last `count` data records, or the floor if there are fewer.
///
/// Records can only be read forwards, so this goes back in steps that double. It reads at most
/// about twice the records that lie after the answer, and none before those.
pub fn first_of_last(view: View, head: &Head, count: u32) -> Result<Offset> {
    if u64::from(count) > head.next - head.floor {
        return Ok(head.floor);
    }
    let (mut end, mut missing, mut step) = (head.next, count as usize, u64::from(count));
    while missing > 0 && end > head.floor {
        let start = end.saturating_sub(step.min(MAX_STEP_RECORDS)).max(head.floor);
        let offsets = data_offsets(view, head, start, end)?;
        if let Some(index) = offsets.len().checked_sub(missing) {
            return Ok(offsets[index]);
        }
        (end, missing, step) = (start, missing - offsets.len(), step.saturating_mul(2));
    }
    Ok(end)
}

fn data_offsets(view: View, head: &Head, mut start: Offset, end: Offset) -> Result<Vec<Offset>> {
    let (all_data, mut offsets) = (Filter::default(), Vec::new());
    while start < end {
        let records = view.records_of(head, start..end, PAGE_BYTES)?;
        start += records.len() as u64;
        let data = records.iter().filter(|record| all_data.counts_entry(&record.entry));
        offsets.extend(data.map(|record| record.offset));
    }
    Ok(offsets)
}
