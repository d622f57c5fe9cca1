//! Responses that stay open and carry what is written as it commits: `/v1/follow`, and the live
//! reads of Durable Streams.
//!
//! A route gives [`respond`] a stream of updates, and a [`Render`] that turns each into bytes,
//! which it frames with [`Event`]. Heartbeats, and the end at a shutdown or at a token's expiry,
//! are done here. Readers who are owed the same bytes get their updates from
//! [`SharedWaits`](anabranch_engine::SharedWaits).

mod event;
mod heartbeat;
mod writer;

pub use self::event::{Event, RETRY_IN_A_SECOND};
pub use self::writer::{Framing, Render, Step, respond};
