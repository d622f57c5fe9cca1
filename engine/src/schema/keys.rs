//! The whole key schema. Numbers are big-endian and names end in a zero byte, so keys sort as
//! their parts do.
//!
//! | Tag | Parts | Value |
//! |---|---|---|
//! | `#` | `format`, `secret` or `checkpoint` | the format's version; the key for positions; [`Progress`] |
//! | `#` | `migration` | [`Migration`], while one is under way |
//! | `#` | `forgotten` | a stamp and a [`Removed`] that stand for the removals of emptied namespaces |
//! | `R` | first stamp | [`Run`] |
//! | `h` | namespace, stream | [`Head`]; the tag is `H` for the streams of jobs |
//! | `s` | stream id, `c`, last offset | a [chunk](super::chunk) |
//! | `s` | stream id, `a` | a fork's list of each [`Ancestor`] |
//! | `s` | stream id, `o` | the last order key |
//! | `s` | stream id, `p`, producer | [`Producer`], unless the head has it |
//! | `s` | stream id, `s`, producer, attempt, last sequence | the offsets of a [`Span`](super::Span) |
//! | `s` | stream id, `b`, the id of a stream that links it | the offset of the newest such link, even if that has been trimmed |
//! | `s` | stream id, `h` | the [`Histories`] of the stream's view |
//! | `s` | stream id, `J`, history, count (highest first) | [`Junction`] |
//! | `s` | stream id, `v`, history, count (highest first), a consumer's name or nothing | [`Checkpoint`] |
//! | `O` | namespace, stream id or nothing | the [generation](Histories::generation) of its last wide removal. It outlives the stream |
//! | `l` | stream id, offset | [`Reference`]: an OPEN or a job record |
//! | `E` | stream id | [`ForkNode`] |
//! | `B` | the owner's id, first offset, end (highest first), the fork's id | [`Share`] |
//! | `N` | namespace, stream | the last [`Head`] of a deleted stream, while there are shares in it |
//! | `c` | namespace, stream, name | [`Consumer`] |
//! | `p` | stream id, the consumer's stream and name | [`Pin`] |
//! | `i` | namespace, latest stamp, number | [`IndexRow`]: chunks, in the order of the feed |
//! | `I` | namespace, first stamp, number | a part of that index, while it is being rebuilt |
//! | `L` | namespace, kind, state, block of ids | [`RunBlock`]: the index of runs |
//! | `m` | namespace, stamp | [`Removed`]: a trim or delete that a reader of the feed may miss |
//! | `M` | namespace, job id | the [`JobOrigin`] of a job with links, for as long as its delete is in that log |
//! | `F` | namespace | the id of the [pass](super::TidyFeed) that tidies those rows |
//! | `f` | namespace, name | [`FeedConsumer`] |
//! | `A` | namespace, stream or nothing | [`AgeLimit`] |
//! | `q` | namespace, name | [`Queue`] |
//! | `C` | queue id, minute of the hour | [`Minute`] |
//! | `D` | time, alarm id | the name of a queue whose [alarm](super::DelayAlarm) this is |
//! | `G` | queue id, group | [`Group`] |
//! | `U` | queue id, `t`, priority (highest first), ticket | the name of a group that waits for its turn |
//! | `U` | queue id, `h`, version of the limits, time, ticket | the name of a group that is held at a limit |
//! | `T` | target id | [`PushQueue`] |
//! | `y` | namespace, queue, name | [`Schedule`] |
//! | `Y`, `Z`, `Q` | wall, steady or reversed time, alarm id | the name of a schedule whose [alarm](TickAlarm) this is |
//! | `j` | job id | [`Job`] |
//! | `e` | queue id, idempotency key | [`EnqueueReceipt`] |
//! | `z` | stream id, wait id, index | [`Watch`]: a job waits for the stream to close |
//! | `W`, `J`, `S`, `V`, `X` | time, id | a [`Chore`] in the [`Lane`] of sweeps, jobs, streams, wakes or deadlines |
//! | `w` | sweep id | [`Sweep`] |
//! | `v` | sweep id, `n`, number | a cascade's [`Visit`] |
//! | `v` | sweep id, `s`, stream id | nothing: the cascade has a visit for this stream |
//!
//! A job's [journal](super::Journal) lies under `s` and the id of its stream, and goes with that stream:
//!
//! | Further parts | Value |
//! |---|---|
//! | `j`, number | [`JournalRow`] |
//! | `g`, name, number | a [`KeptSignal`] that no wait has been offered |
//! | `G`, wait's key | the [`KeptSignal`] that the wait has been offered |
//! | `i`, idempotency key | the digest of a signal |
//! | `u`, step's key and a slash | a [`Section`] that is open |
//! | `U`, the key of a step whose error stands, step's key | a [`Section`] that is set aside |
//! | `k`, step's key and a slash, stream | [`Child`] |
//! | `R`, job id | [`RetriedChild`] |
//! | `w`, wait's key | [`PendingWait`] |
//! | `t`, wait id, index | [`AwaitedStream`] |
//! | `n`, signal's name, wait id | the key of a wait for that signal |
//!
//! The rest are indexes that follow from a job's row, and their value is the job's id:
//!
//! | Tag | Parts | Jobs |
//! |---|---|---|
//! | `a` | queue id, state, due time, job id | all that the queue retains |
//! | `d` | queue id, due time, job id | waiting for a delay or a backoff |
//! | `r` | queue id, priority (highest first), due time, job id | ready, with no group |
//! | `n` | queue id, group, priority (highest first), due time, job id | ready, with a group |
//! | `x` | the stamp at which the attempt ends, job id | running |
//! | `k` | queue id, key, job id | unfinished, with a key |
//! | `K` | queue id, key | the first of those |
//! | `u` | queue id, unique key | retained, with a unique key |
//! | `b` | queue id, debounce key | unfinished and never started, with a debounce key |
//! | `o` | stream id, offset | unfinished or dead, so that their record must stay |
//!
//! Format 1 used the tag `t`. The journal has a key space to itself, keyed by commit group number.

use std::ops::Range;

use anabranch_types::{
    Ancestor, JOB_PREFIX, JobId, JobState, Name, Offset, Result, StreamId, StreamRef, Timestamp,
};

use super::address::Address;
use super::batch::Digest;
use super::chore::{AgeLimit, Chore, Lane};
use super::consumer::{Consumer, Pin};
use super::feed::{FeedConsumer, IndexRow, IndexedChunk, JobOrigin, Removed};
use super::fork::{ForkNode, Share};
use super::group::{Group, GroupName, ReadyJob};
use super::head::Head;
use super::job::{EnqueueReceipt, Job};
use super::journal::{
    AwaitedStream, Child, JournalRow, KeptSignal, PendingWait, RetriedChild, Section, WaitId, Watch,
};
use super::key::Key;
use super::lineage::Run;
use super::link::Reference;
use super::producer::Producer;
use super::progress::{Migration, Progress};
use super::queue::{DelayAlarm, Minute, PushQueue, Queue, QueueId, QueueName};
use super::run_index::{RunBlock, RunListName};
use super::schedule::{Schedule, ScheduleName, TickAlarm, TickClock};
use super::sweep::{Sweep, SweepId, Visit};
use super::tags::{Part, Tag};
use super::view::{Checkpoint, Histories, HistoryId, Junction};
use crate::clock::{Stamp, SteadyTime};

pub(super) const JOB_INDEX_TAGS: [Tag; 10] = [
    Tag::Retained,
    Tag::Delayed,
    Tag::Ready,
    Tag::Lease,
    Tag::Line,
    Tag::FirstInLine,
    Tag::Unique,
    Tag::Hold,
    Tag::ReadyInGroup,
    Tag::Debounced,
];

/// Stands for the value of a key that has an encoding of its own: a chunk, or a commit group.
pub enum Opaque {}

pub fn journal() -> Key<Opaque> {
    Key::tag(Tag::CommitGroup)
}

/// Its key and encoding never change, so any release can tell a store that is too new for it.
pub fn format() -> Key<u32> {
    Key::tag(Tag::Store).name("format")
}

pub fn secret() -> Key<[u8; 32]> {
    Key::tag(Tag::Store).name("secret")
}

pub fn checkpoint() -> Key<Progress> {
    Key::tag(Tag::Store).name("checkpoint")
}

pub fn migration() -> Key<Migration> {
    Key::tag(Tag::Store).name("migration")
}

pub fn runs() -> Key<Run> {
    Key::tag(Tag::Run)
}

/// The streams of jobs lie apart, so that a listing does not step over them.
fn head_tag(stream: &str) -> Tag {
    if stream.starts_with(JOB_PREFIX) { Tag::HeadOfJob } else { Tag::Head }
}

pub fn heads(namespace: &Name, prefix: &str) -> Key<Head> {
    Key::tag(head_tag(prefix)).name(namespace).raw(prefix.as_bytes())
}

/// Sorts as the key of the head does.
pub fn head_order(address: &Address) -> (u8, &str, &str) {
    (head_tag(address.stream.as_str()) as u8, &address.namespace, address.stream.as_str())
}

/// Makes the key of a head in a buffer, for a pass over very many.
pub fn write_head(key: &mut Vec<u8>, address: &Address) {
    let (tag, namespace, stream) = head_order(address);
    key.clear();
    [&[tag], namespace.as_bytes(), &[0], stream.as_bytes()]
        .iter()
        .for_each(|part| key.extend_from_slice(part));
}

pub fn head(address: &Address) -> Key<Head> {
    heads(&address.namespace, address.stream.as_str())
}

pub fn all_heads() -> [Key<Head>; 2] {
    [Tag::Head, Tag::HeadOfJob].map(Key::tag)
}

pub fn address_of_head(key: &[u8]) -> Option<Address> {
    let (namespace, stream) = str::from_utf8(key.get(1..)?).ok()?.split_once('\0')?;
    Some(Address { namespace: namespace.parse().ok()?, stream: stream.parse().ok()? })
}

/// All that goes when a stream is deleted.
pub fn contents<V>(stream: StreamId) -> Key<V> {
    Key::tag(Tag::Contents).number(stream.0)
}

fn part<V>(stream: StreamId, part: Part) -> Key<V> {
    contents(stream).fixed([part as u8])
}

/// Chunks are keyed by their last offset, so that a forward seek finds the chunk that holds an offset.
pub fn chunks(stream: StreamId) -> Key<Opaque> {
    part(stream, Part::Chunk)
}

pub fn ancestors(fork: StreamId) -> Key<Vec<Ancestor>> {
    part(fork, Part::Ancestors)
}

pub fn fork_nodes() -> Key<ForkNode> {
    Key::tag(Tag::ForkNode)
}

pub fn fork_node(stream: StreamId) -> Key<ForkNode> {
    fork_nodes().number(stream.0)
}

pub fn all_shares() -> Key<Share> {
    Key::tag(Tag::Share)
}

pub fn shares(owner: StreamId) -> Key<Share> {
    all_shares().number(owner.0)
}

/// Of the shares with one start the longest comes first, so that a search can pass over the others.
pub fn share(Share { owner, fork, offsets }: &Share) -> Key<Share> {
    shares(*owner).number(offsets.start).number(!offsets.end).number(fork.0)
}

pub fn deleted_sources() -> Key<Head> {
    Key::tag(Tag::DeletedSource)
}

pub fn deleted_source(address: &Address) -> Key<Head> {
    deleted_sources().name(&address.namespace).raw(address.stream.as_str().as_bytes())
}

pub fn order_key(stream: StreamId) -> Key<Vec<u8>> {
    part(stream, Part::OrderKey)
}

pub fn producers(stream: StreamId) -> Key<Producer> {
    part(stream, Part::Producer)
}

pub fn all_spans(stream: StreamId) -> Key<Range<Offset>> {
    part(stream, Part::Span)
}

pub fn spans(stream: StreamId, producer: &Name, attempt: u32) -> Key<Range<Offset>> {
    all_spans(stream).name(producer).fixed(attempt.to_be_bytes())
}

pub fn all_references() -> Key<Reference> {
    Key::tag(Tag::Reference)
}

pub fn references(stream: StreamId) -> Key<Reference> {
    all_references().number(stream.0)
}

pub fn backlinks(target: StreamId) -> Key<Offset> {
    part(target, Part::Backlink)
}

pub fn backlink(target: StreamId, parent: StreamId) -> Key<Offset> {
    backlinks(target).number(parent.0)
}

pub fn wide_generation_of(namespace: &Name, stream: StreamId) -> Key<u64> {
    wide_generation(namespace).number(stream.0)
}

pub fn wide_generation(namespace: &Name) -> Key<u64> {
    Key::tag(Tag::WideGeneration).name(namespace)
}

pub fn histories(root: StreamId) -> Key<Histories> {
    part(root, Part::Histories)
}

pub fn view_checkpoints(root: StreamId, history: HistoryId) -> Key<Checkpoint> {
    part(root, Part::Checkpoint).number(history.0)
}

/// The highest count comes first, so that a forward seek finds the last checkpoint before a place.
pub fn view_checkpoint(root: StreamId, history: HistoryId, count: u64) -> Key<Checkpoint> {
    view_checkpoints(root, history).number(!count)
}

pub fn junctions(root: StreamId, history: HistoryId) -> Key<Junction> {
    part(root, Part::Junction).number(history.0)
}

pub fn junction(root: StreamId, history: HistoryId, count: u64) -> Key<Junction> {
    junctions(root, history).number(!count)
}

/// Gives the first part of the key of a head, a queue, a consumer or an age limit.
pub fn namespace_of(key: &[u8]) -> Result<Name> {
    first_name(key.get(1..).unwrap_or_default())
}

fn first_name(parts: &[u8]) -> Result<Name> {
    Name::new(String::from_utf8_lossy(parts.split(|byte| *byte == 0).next().unwrap_or_default()))
}

pub fn all_consumers() -> Key<Consumer> {
    Key::tag(Tag::Consumer)
}

pub fn consumers(namespace: &Name) -> Key<Consumer> {
    all_consumers().name(namespace)
}

pub fn consumer(namespace: &Name, stream: &StreamRef, name: &Name) -> Key<Consumer> {
    consumers(namespace).name(stream.as_str()).name(name)
}

pub fn pins(stream: StreamId) -> Key<Pin> {
    Key::tag(Tag::Pin).number(stream.0)
}

pub fn all_feed_indexes() -> Key<IndexRow> {
    Key::tag(Tag::FeedIndex)
}

pub fn feed_index(namespace: &Name) -> Key<IndexRow> {
    all_feed_indexes().name(namespace)
}

pub fn feed_index_runs() -> Key<Vec<(Timestamp, IndexedChunk)>> {
    Key::tag(Tag::FeedIndexRun)
}

pub fn all_run_blocks() -> Key<RunBlock> {
    Key::tag(Tag::RunIndex)
}

pub fn run_blocks(list: RunListName) -> Key<RunBlock> {
    all_run_blocks().name(list.namespace).fixed([list.kind as u8, list.state as u8])
}

pub fn removals(namespace: &Name) -> Key<Removed> {
    Key::tag(Tag::Removal).name(namespace)
}

pub fn removed_job(namespace: &Name, job: JobId) -> Key<JobOrigin> {
    Key::tag(Tag::RemovedJob).name(namespace).number(job.0)
}

pub fn forgotten_removals() -> Key<(Stamp, Removed)> {
    Key::tag(Tag::Store).name("forgotten")
}

pub fn feed_tidying(namespace: &Name) -> Key<u64> {
    Key::tag(Tag::FeedTidying).name(namespace)
}

pub fn all_feed_consumers() -> Key<FeedConsumer> {
    Key::tag(Tag::FeedConsumer)
}

pub fn feed_consumers(namespace: &Name) -> Key<FeedConsumer> {
    all_feed_consumers().name(namespace)
}

pub fn all_age_limits() -> Key<AgeLimit> {
    Key::tag(Tag::AgeLimit)
}

pub fn age_limits(namespace: &Name) -> Key<AgeLimit> {
    all_age_limits().name(namespace)
}

pub fn age_limit(namespace: &Name, stream: Option<&StreamRef>) -> Key<AgeLimit> {
    age_limits(namespace).name(stream.map_or("", StreamRef::as_str))
}

pub fn all_queues() -> Key<Queue> {
    Key::tag(Tag::Queue)
}

pub fn queues(namespace: &Name) -> Key<Queue> {
    all_queues().name(namespace)
}

pub fn queues_starting(namespace: &Name, prefix: &str) -> Key<Queue> {
    queues(namespace).raw(prefix.as_bytes())
}

pub fn queue_minutes(queue: QueueId) -> Key<Minute> {
    Key::tag(Tag::QueueMinute).number(queue.0)
}

/// A minute takes the key of the one that was an hour before it, so old ones need no cleaning.
pub fn queue_minute(queue: QueueId, minute: &Minute) -> Key<Minute> {
    queue_minutes(queue).fixed([(minute.number % Minute::KEPT) as u8])
}

pub fn all_jobs() -> Key<Job> {
    Key::tag(Tag::Job)
}

pub fn targets() -> Key<PushQueue> {
    Key::tag(Tag::Target)
}

pub fn job(job: JobId) -> Key<Job> {
    all_jobs().number(job.0)
}

fn of_job<V>(job: JobId, kind: Part) -> Key<V> {
    part(StreamId(job.0), kind)
}

/// With its slash, the key of a step is a prefix of the keys of the steps within it, and of no other.
fn of_step<V>(job: JobId, kind: Part, step: &str) -> Key<V> {
    of_job(job, kind).raw(step.as_bytes()).fixed(*b"/")
}

pub fn journal_entries(home: JobId) -> Key<JournalRow> {
    of_job(home, Part::JournalEntry)
}

pub fn all_kept_signals(home: JobId) -> Key<KeptSignal> {
    of_job(home, Part::KeptSignal)
}

pub fn kept_signals(home: JobId, name: &Name) -> Key<KeptSignal> {
    all_kept_signals(home).name(name)
}

pub fn all_offered_signals(home: JobId) -> Key<KeptSignal> {
    of_job(home, Part::OfferedSignal)
}

pub fn offered_signal(home: JobId, wait: &Name) -> Key<KeptSignal> {
    all_offered_signals(home).name(wait)
}

pub fn signal_receipts(home: JobId) -> Key<Digest> {
    of_job(home, Part::SignalReceipt)
}

pub fn signal_receipt(home: JobId, key: &Name) -> Key<Digest> {
    signal_receipts(home).name(key)
}

pub fn open_sections(job: JobId) -> Key<Section> {
    of_job(job, Part::OpenSection)
}

pub fn open_section(job: JobId, step: &str) -> Key<Section> {
    of_step(job, Part::OpenSection, step)
}

pub fn all_sections_set_aside(home: JobId) -> Key<Section> {
    of_job(home, Part::SectionSetAside)
}

/// The sections that were open in a step, or within it, when its error was caught.
pub fn sections_set_aside(home: JobId, caught: &Name) -> Key<Section> {
    all_sections_set_aside(home).name(caught)
}

/// The child streams of a step and of those within it, or else all of the job's.
pub fn children(job: JobId, step: Option<&Name>) -> Key<Child> {
    step.map_or_else(|| of_job(job, Part::Child), |step| of_step(job, Part::Child, step))
}

pub fn child(job: JobId, step: Option<&Name>, stream: &StreamRef) -> Key<Child> {
    children(job, step).fixed([0]).name(stream.as_str())
}

pub fn retried_children(dead: JobId) -> Key<RetriedChild> {
    of_job(dead, Part::RetriedChild)
}

pub fn waits(job: JobId) -> Key<PendingWait> {
    of_job(job, Part::Wait)
}

pub fn wait(job: JobId, key: &Name) -> Key<PendingWait> {
    waits(job).name(key)
}

pub fn all_signal_waits(job: JobId) -> Key<Name> {
    of_job(job, Part::PlaceInLine)
}

pub fn signal_waits(job: JobId, name: &Name) -> Key<Name> {
    all_signal_waits(job).name(name)
}

pub fn all_awaited_streams(job: JobId) -> Key<AwaitedStream> {
    of_job(job, Part::AwaitedStream)
}

pub fn awaited_streams(job: JobId, wait: WaitId) -> Key<AwaitedStream> {
    all_awaited_streams(job).number(wait.0)
}

pub fn awaited_stream(job: JobId, wait: WaitId, index: u32) -> Key<AwaitedStream> {
    awaited_streams(job, wait).fixed(index.to_be_bytes())
}

/// Takes the key of an awaited stream.
pub fn wait_of_awaited(key: &[u8]) -> WaitId {
    WaitId(second_number(key.get(1..).unwrap_or_default()))
}

/// These outlive a stream that is deleted, until its waiters have been told.
pub fn watches(stream: StreamId) -> Key<Watch> {
    Key::tag(Tag::Watch).number(stream.0)
}

pub fn watch(stream: StreamId, wait: WaitId, index: u32) -> Key<Watch> {
    watches(stream).number(wait.0).fixed(index.to_be_bytes())
}

pub fn enqueue_receipt(queue: QueueId, key: &Name) -> Key<EnqueueReceipt> {
    Key::tag(Tag::EnqueueReceipt).number(queue.0).name(key)
}

pub fn queue(namespace: &Name, name: &Name) -> Key<Queue> {
    queues(namespace).name(name)
}

pub fn delay_alarms() -> Key<QueueName> {
    Key::tag(Tag::DelayAlarm)
}

pub fn delay_alarm(alarm: &DelayAlarm) -> Key<QueueName> {
    delay_alarms().number(alarm.at.0).number(alarm.id)
}

pub fn all_schedules() -> Key<Schedule> {
    Key::tag(Tag::Schedule)
}

/// The schedules of one queue, or of all that a namespace has.
pub fn schedules(namespace: &Name, queue: Option<&Name>) -> Key<Schedule> {
    queue.into_iter().fold(all_schedules().name(namespace), |key, queue| key.name(queue))
}

pub fn schedule(name: &ScheduleName) -> Key<Schedule> {
    schedules(&name.namespace, Some(&name.queue)).name(&name.name)
}

pub fn tick_alarms(clock: TickClock) -> Key<ScheduleName> {
    Key::tag(match clock {
        TickClock::Wall => Tag::WallTick,
        TickClock::Steady => Tag::SteadyTick,
        TickClock::Reversed => Tag::ReversedTick,
    })
}

pub fn tick_alarm(alarm: &TickAlarm) -> Key<ScheduleName> {
    tick_alarms(alarm.clock).number(alarm.at.0).number(alarm.id)
}

pub fn chores(lane: Lane) -> Key<Chore> {
    Key::tag(match lane {
        Lane::Sweeps => Tag::SweepChore,
        Lane::Jobs => Tag::JobChore,
        Lane::Streams => Tag::StreamChore,
        Lane::Wakes => Tag::WakeChore,
        Lane::Deadlines => Tag::DeadlineChore,
    })
}

pub fn chore(lane: Lane, due: SteadyTime, id: u64) -> Key<Chore> {
    chores(lane).number(due.0).number(id)
}

pub fn all_sweeps() -> Key<Sweep> {
    Key::tag(Tag::Sweep)
}

pub fn sweep(id: SweepId) -> Key<Sweep> {
    all_sweeps().number(id.0)
}

pub fn visits(cascade: SweepId) -> Key<Visit> {
    Key::tag(Tag::Visit).number(cascade.0).fixed(*b"n")
}

pub fn visit(cascade: SweepId, number: u64) -> Key<Visit> {
    visits(cascade).number(number)
}

pub fn visited(cascade: SweepId, stream: StreamId) -> Key<()> {
    Key::tag(Tag::Visit).number(cascade.0).fixed(*b"s").number(stream.0)
}

pub fn all_job_indexes() -> [Key<JobId>; JOB_INDEX_TAGS.len()] {
    JOB_INDEX_TAGS.map(Key::tag)
}

pub fn delayed(queue: QueueId) -> Key<JobId> {
    Key::tag(Tag::Delayed).number(queue.0)
}

pub fn delayed_job(queue: QueueId, due: SteadyTime, job: JobId) -> Key<JobId> {
    delayed(queue).number(due.0).number(job.0)
}

pub fn retained(queue: QueueId, state: JobState) -> Key<JobId> {
    Key::tag(Tag::Retained).number(queue.0).fixed([state as u8])
}

/// The due time in the key of a retained job.
pub fn due_of_retained(key: &[u8]) -> u64 {
    last_number(without_last_number(key))
}

pub fn ready(queue: QueueId) -> Key<JobId> {
    Key::tag(Tag::Ready).number(queue.0)
}

pub fn all_ready_in_groups() -> Key<JobId> {
    Key::tag(Tag::ReadyInGroup)
}

pub fn ready_in_group(group: &GroupName) -> Key<JobId> {
    all_ready_in_groups().number(group.queue.0).name(&group.name)
}

/// `index` is that of the ready jobs of a queue or of a group.
#[inline]
pub fn ready_job(index: Key<JobId>, job: ReadyJob) -> Key<JobId> {
    index.fixed(job.rank.to_be_bytes()).number(job.due.0).number(job.id.0)
}

/// The reverse of [`ready_job`].
pub fn ready_job_of(key: &[u8]) -> ReadyJob {
    let rank = without_last_number(without_last_number(key)).last_chunk();
    ReadyJob {
        rank: rank.map_or(0, |rank| u32::from_be_bytes(*rank)),
        due: SteadyTime(last_number(without_last_number(key))),
        id: JobId(last_number(key)),
    }
}

pub fn all_groups() -> Key<Group> {
    Key::tag(Tag::Group)
}

pub fn groups(queue: QueueId) -> Key<Group> {
    all_groups().number(queue.0)
}

pub fn group(group: &GroupName) -> Key<Group> {
    groups(group.queue).name(&group.name)
}

/// Takes the key of a group, or of a ready job in one.
pub fn group_of(key: &[u8]) -> Result<GroupName> {
    let name = first_name(key.get(1 + size_of::<u64>()..).unwrap_or_default())?;
    Ok(GroupName { queue: QueueId(first_number(key)), name })
}

pub fn all_group_indexes() -> Key<Name> {
    Key::tag(Tag::GroupIndex)
}

pub fn turns(queue: QueueId) -> Key<Name> {
    all_group_indexes().number(queue.0).fixed(*b"t")
}

pub fn turn(queue: QueueId, rank: u32, ticket: u64) -> Key<Name> {
    turns(queue).fixed(rank.to_be_bytes()).number(ticket)
}

pub fn held_groups(queue: QueueId) -> Key<Name> {
    all_group_indexes().number(queue.0).fixed(*b"h")
}

pub fn held_group(
    queue: QueueId,
    limits_version: u64,
    until: SteadyTime,
    ticket: u64,
) -> Key<Name> {
    held_groups(queue).number(limits_version).number(until.0).number(ticket)
}

/// The time in the key of a held group.
pub fn held_until(key: &[u8]) -> SteadyTime {
    SteadyTime(last_number(without_last_number(key)))
}

pub fn leases() -> Key<JobId> {
    Key::tag(Tag::Lease)
}

pub fn lease(ends: Stamp, job: JobId) -> Key<JobId> {
    leases().number(ends.0).number(job.0)
}

pub fn line(queue: QueueId, key: &Name) -> Key<JobId> {
    Key::tag(Tag::Line).number(queue.0).name(key)
}

pub fn first_in_line(queue: QueueId, key: &Name) -> Key<JobId> {
    Key::tag(Tag::FirstInLine).number(queue.0).name(key)
}

pub fn unique(queue: QueueId, key: &Name) -> Key<JobId> {
    Key::tag(Tag::Unique).number(queue.0).name(key)
}

pub fn debounced(queue: QueueId, key: &Name) -> Key<JobId> {
    Key::tag(Tag::Debounced).number(queue.0).name(key)
}

pub fn holds(stream: StreamId) -> Key<JobId> {
    Key::tag(Tag::Hold).number(stream.0)
}

/// The number that follows the tag: the time of a chore, an alarm or a lease, or an id.
pub fn first_number(key: &[u8]) -> u64 {
    key.get(1..).and_then(<[u8]>::first_chunk).map_or(0, |number| u64::from_be_bytes(*number))
}

/// The number that follows that one, such as the due time of a delayed job.
pub fn second_number(key: &[u8]) -> u64 {
    first_number(key.get(size_of::<u64>()..).unwrap_or_default())
}

/// The number that a key ends in, such as the last offset of a chunk.
pub fn last_number(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |number| u64::from_be_bytes(*number))
}

fn without_last_number(key: &[u8]) -> &[u8] {
    &key[..key.len().saturating_sub(size_of::<u64>())]
}

/// If `key` is in an index that is consumed from its front, gives the prefix of that index.
#[inline]
pub fn consumed_index(key: &[u8]) -> Option<&[u8]> {
    match Tag::of(key)? {
        Tag::Lease
        | Tag::DelayAlarm
        | Tag::WallTick
        | Tag::SteadyTick
        | Tag::ReversedTick
        | Tag::SweepChore
        | Tag::JobChore
        | Tag::StreamChore
        | Tag::WakeChore
        | Tag::DeadlineChore => key.get(..1),
        Tag::Ready => key.get(..1 + size_of::<u64>()),
        Tag::GroupIndex => key.get(..2 + size_of::<u64>()),
        _ => None,
    }
}
