//! Every key, row and frame that is stored, and how each is encoded. There are no rules here.
//!
//! This is format 2. [`keys`] lists what is stored, and [`codec`] says how a row can gain a field.

mod address;
mod batch;
mod chore;
pub mod chunk;
pub mod codec;
mod consumer;
mod feed;
mod feed_index;
mod fork;
mod frame;
mod group;
mod head;
mod job;
mod journal;
mod key;
pub mod keys;
pub mod kinds;
mod lineage;
mod link;
mod logged;
mod producer;
mod progress;
mod queue;
mod row_bytes;
mod run_index;
mod schedule;
mod seal;
mod sweep;
mod tags;
mod view;

pub use address::Address;
pub use batch::{Batch, Digest, Digests, FRAME_BYTES};
pub use chore::{AgeLimit, AgeLimitId, Blocked, Chore, Lane, Prune, Records};
pub use consumer::{Consumer, Cursor, Hold, Pin};
pub use feed::{
    FeedConsumer, FeedPoint, IndexRow, IndexedChunk, JobOrigin, Passed, Removed, TidyFeed,
};
pub use feed_index::{CHUNKS_PER_ROW, IndexWriter};
pub use fork::{ForkNode, Reclaim, Share};
pub use frame::{Frame, Origin, Sent, Target};
pub use group::{Group, GroupName, ReadyJob, Standing};
pub use head::{Declared, Head, Waiters};
pub use job::{Burst, Ending, EnqueueReceipt, Job, Phase, RunningAttempt, Source, Terms};
pub use journal::{
    AwaitedStream, Child, Journal, JournalRow, KeptSignal, PendingWait, RecordCopy, RetriedChild,
    Section, Spawned, Spawns, WaitId, WakePass, Watch,
};
pub use key::{Key, Keys, successor};
pub use lineage::{Lineage, Nonce, Run};
pub use link::{Link, LinkTerms, Reference};
pub use logged::Logged;
pub use producer::{Producer, Receipt, Span};
pub use progress::{FORMAT_VERSION, Migration, Progress, check_follows, lost_after};
pub use queue::{
    DelayAlarm, Minute, OldestReady, PushQueue, Queue, QueueId, QueueName, SealedTarget, Starts,
    TargetId,
};
pub use row_bytes::RowBytes;
pub use run_index::{FormerRun, ListedRun, RunBlock, RunListName, block_of, ids_in};
pub use schedule::{OpenTicks, Plan, Schedule, ScheduleName, TickAlarm, TickClock};
pub use seal::{Sealer, bad_position, position_kind};
pub use sweep::{Cascade, Foot, Force, Removal, Sweep, SweepId, SweepState, Visit, Work};
pub use view::{
    Bookmark, Checkpoint, Delivered, Difference, Histories, History, HistoryId, Junction,
    MergeState, Segment, Tally, Task, UNBORN, ViewLimits, Waiter,
};
