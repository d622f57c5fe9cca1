//! The rows by which forks share records.
//!
//! A record is stored once, under the id of the stream that wrote it. A fork's list of
//! [ancestors](anabranch_types::Ancestor) says where to read each inherited record. Its [`Share`] in
//! the last of them keeps those records stored, since that ancestor's own share then stays too.

use std::ops::Range;

use anabranch_types::{Offset, StreamId};
use serde::{Deserialize, Serialize};

use super::address::Address;

/// A stream that is a fork or has been forked. The row outlives the stream while others have shares in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ForkNode {
    pub address: Address,
    /// The shares that it has in other streams. Each is also a row of its own, under its owner.
    pub shares: Vec<Share>,
    /// How many shares others have ever been given in it, up to [`ForkNode::MANY_SHARES`].
    pub shares_given: u8,
}

impl ForkNode {
    pub const MANY_SHARES: u8 = 32;

    pub fn new(address: Address, shares: Vec<Share>) -> ForkNode {
        ForkNode { address, shares, shares_given: 0 }
    }

    pub fn is_widely_shared(&self) -> bool {
        self.shares_given >= ForkNode::MANY_SHARES
    }
}

/// What a fork, or any fork that descends from it, still needs of the records of `owner`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub owner: StreamId,
    pub fork: StreamId,
    /// They reach back into what the owner has inherited itself. Only their start ever moves.
    pub offsets: Range<Offset>,
}

impl Share {
    /// The offsets of a fork's share in a source that wrote none of its records. Such a share only says
    /// that the source has a fork, and it sorts after all others.
    pub const NO_RECORDS: Range<Offset> = Offset::MAX..Offset::MAX;
}

/// A pass that gives back the space of those of a stream's records that nothing needs any more.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reclaim {
    pub stream: StreamId,
    /// The offsets that the stream or one of its forks has let go of.
    pub offsets: Range<Offset>,
    /// The pass has been over the shares that start before this offset.
    pub next_start: Offset,
    /// None of those shares reaches past this offset.
    pub shared_before: Offset,
}

impl Reclaim {
    pub fn new(stream: StreamId, offsets: Range<Offset>) -> Reclaim {
        Reclaim { stream, offsets, next_start: 0, shared_before: 0 }
    }
}
