//! All code that reads format 1, the format of the first release.
//!
//! | What | In format 1 | Becomes |
//! |---|---|---|
//! | The journal | Layers of format 1's rows | Packed rows, which are then rewritten like the others |
//! | Chunks | A list of whole frames | Compressed chunks, with the same bytes in each entry |
//! | Heads, jobs and queues | No room for a field inside them | Rows that can grow |
//! | Timers | One index, under the tag `t` | An index of delays for each queue, and lanes of chores |
//! | Links | Found only from the stream that holds them | Found from their targets too |
//! | Positions | A view's whole state | The first checkpoint of a history, when one is used |
//! | The feed | Nothing | An index of all chunks, in commit order |
//!
//! Every other row is the same in both formats, and so are ids, stamps and digests.

mod journal;
mod migration;
mod position;
mod rewrite;
mod rows;
mod runs;

pub use journal::unpacked;
pub use migration::migrate;
pub use position::{DEFAULT_LIMITS, ForgetfulOrder, open_position};
