//! A place in the feed, and the marks that give the place after each item of a page.
//!
//! A mark says how far its item is from the position before the page. So a resume replays nothing,
//! and no trim can spoil it. Its bits are, from the highest:
//!
//! | Bits | Hold |
//! |---|---|
//! | 37 | How much later the item's stamp is, which is up to about two minutes |
//! | 10 | The low bits of the offset after a record |
//! | 1 | Whether the item is a report |
//! | 16 | A checksum over these and the sealed position |

use anabranch_types::{FollowPosition, Name, Offset, Result, Timestamp};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::clock::Stamp;
use crate::schema::{FeedPoint, Nonce, Passed, Sealer, bad_position, position_kind};

const CHECKSUM_BITS: u32 = 16;
const STEP_BITS: u32 = u64::BITS - CHECKSUM_BITS - 1 - Passed::LOW_BITS;
const LOW_MASK: u64 = (1 << Passed::LOW_BITS) - 1;
/// The low bits of an offset tell it from all others that are closer than this.
pub const MARKED_OFFSETS: u64 = 1 << (Passed::LOW_BITS - 1);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub records: FeedPoint,
    /// How far the reader has come in the log of removals.
    pub removals: FeedPoint,
    /// The reader skips records until the first at or after this time.
    pub since: Option<Timestamp>,
}

impl Position {
    /// The position of a reader that begins at `records`. Earlier removals are not its concern.
    pub fn new(records: FeedPoint, watermark: Stamp) -> Position {
        Position { records, removals: FeedPoint::after(watermark), since: None }
    }

    pub fn seal(&self, sealer: &Sealer, namespace: &Name) -> Result<FollowPosition> {
        let body = (self, sealer.run_at(self.removals.stamp));
        sealer.seal(namespace, position_kind::FEED, self.records.stamp, &body)
    }

    pub fn open(
        sealer: &Sealer,
        namespace: &Name,
        text: &FollowPosition,
        watermark: Stamp,
    ) -> Result<Position> {
        let (sealed, removals_run): (Position, Nonce) =
            sealer.open(namespace, position_kind::FEED, text)?;
        let mut position = match text.mark() {
            Some(mark) => sealed.at(mark, salt_of(text))?,
            None => sealed,
        };
        // No page reaches into another run, so the marked record must be in that of the seal.
        sealer.check_run(sealer.run_at(sealed.records.stamp), position.records.stamp)?;
        if position.records.stamp > watermark {
            return Err(bad_position("it lies beyond the end of the feed"));
        }
        // A backup can have all of a reader's records and still lack the last removals that it
        // passed. Whatever dropped a record ahead of the reader came after that record.
        let removals = position.removals.stamp;
        if removals > watermark || sealer.run_at(removals) != removals_run {
            position.removals = FeedPoint::after(position.records.stamp);
        }
        Ok(position)
    }

    fn at(self, mark: u64, salt: u64) -> Result<Position> {
        let fields = mark >> CHECKSUM_BITS;
        if with_checksum(fields, salt) != mark {
            return Err(bad_position("it is damaged"));
        }
        let (is_report, low_bits) = (fields & 1 == 1, (fields >> 1 & LOW_MASK) as u16);
        let step = fields >> (1 + Passed::LOW_BITS);
        let later = |point: FeedPoint| Stamp(point.stamp.0.saturating_add(step));
        if is_report {
            return Ok(Position { removals: FeedPoint::after(later(self.removals)), ..self });
        }
        let passed = match self.records.passed {
            Passed::Below(near) if step == 0 => Passed::Below(Passed::widen(low_bits, near)),
            _ => Passed::BelowLowBits(low_bits),
        };
        let records = FeedPoint { stamp: later(self.records), passed };
        Ok(Position { records, since: None, ..self })
    }
}

/// Makes the marks of the page that follows a position. An item that is too far from the position
/// gets none, and has to begin a page of its own.
pub struct Marker {
    pub base: Position,
    salt: u64,
}

impl Marker {
    pub fn new(base: Position, sealed: &FollowPosition) -> Marker {
        Marker { base, salt: salt_of(sealed) }
    }

    /// A batch that `is_long` may have more than [`MARKED_OFFSETS`] records.
    pub fn record(
        &self,
        sealer: &Sealer,
        (stamp, offset): (Stamp, Offset),
        is_long: bool,
    ) -> Option<u64> {
        let (step, next) = (step(sealer, self.base.records, stamp)?, offset.saturating_add(1));
        let fits = match self.base.records.passed {
            Passed::Below(near) if step == 0 => next.abs_diff(near) < MARKED_OFFSETS,
            _ => !is_long,
        };
        fits.then(|| with_checksum((step << Passed::LOW_BITS | next & LOW_MASK) << 1, self.salt))
    }

    pub fn report(&self, sealer: &Sealer, stamp: Stamp) -> Option<u64> {
        let step = step(sealer, self.base.removals, stamp)?;
        Some(with_checksum(step << (1 + Passed::LOW_BITS) | 1, self.salt))
    }
}

fn step(sealer: &Sealer, from: FeedPoint, to: Stamp) -> Option<u64> {
    let step = to.0.checked_sub(from.stamp.0).filter(|step| step >> STEP_BITS == 0)?;
    (sealer.run_at(from.stamp) == sealer.run_at(to)).then_some(step)
}

fn salt_of(position: &FollowPosition) -> u64 {
    XxHash3_128::oneshot(position.sealed().as_bytes()) as u64
}

fn with_checksum(fields: u64, salt: u64) -> u64 {
    let checksum = XxHash3_128::oneshot_with_seed(salt, &fields.to_le_bytes()) as u16;
    fields << CHECKSUM_BITS | u64::from(checksum)
}
