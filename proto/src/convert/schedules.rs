use anabranch_types::MissedTicks;

use super::*;
use crate::v1;

/// Unlike the other enums, this one has a default, so its zero is a value like any other.
impl Wire<i32> for MissedTicks {
    fn encode(self) -> i32 {
        i32::from(match self {
            MissedTicks::Once => v1::MissedTicks::Once,
            MissedTicks::All => v1::MissedTicks::All,
            MissedTicks::Skip => v1::MissedTicks::Skip,
        })
    }

    fn decode(wire: i32) -> Result<Self> {
        let known = MissedTicks::ALL.into_iter().find(|missed| missed.encode() == wire);
        known.ok_or_else(|| Error::invalid(format!("{wire} is no MissedTicks")))
    }
}
