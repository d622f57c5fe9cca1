//! Tells from its key alone what a packed row is, for the passes that visit every row of a store.

use anabranch_types::{JobId, StreamId};

use super::key::Key;
use super::keys::{JOB_INDEX_TAGS, contents};
use super::tags::{Part, Tag};

/// What a packed row holds, for a pass that checks them all.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// One of the rows that say what the store is.
    Store,
    Head,
    Chunk,
    Reference,
    Backlink,
    Ancestors,
    ForkNode,
    Share,
    DeletedSource,
    Consumer,
    Pin,
    FeedIndex,
    RunIndex,
    Removal,
    FeedTidying,
    FeedConsumer,
    AgeLimit,
    Queue,
    QueueMinute,
    DelayAlarm,
    Group,
    GroupIndex,
    Target,
    Schedule,
    TickAlarm,
    Job,
    Journal(JournalPart),
    Watch,
    Chore,
    Sweep,
    Visit,
    FirstInLine,
    /// Any other index of jobs.
    JobIndex,
    /// No other row has to agree with this one.
    Other,
}

/// Which of the rows of a journal one is.
#[derive(Clone, Copy, PartialEq)]
pub enum JournalPart {
    Entry,
    KeptSignal,
    OfferedSignal,
    SignalReceipt,
    OpenSection,
    SectionSetAside,
    Child,
    RetriedChild,
    Wait,
    AwaitedStream,
    PlaceInLine,
}

impl JournalPart {
    fn of(part: u8) -> Option<JournalPart> {
        Some(match Part::from_byte(part)? {
            Part::JournalEntry => JournalPart::Entry,
            Part::KeptSignal => JournalPart::KeptSignal,
            Part::OfferedSignal => JournalPart::OfferedSignal,
            Part::SignalReceipt => JournalPart::SignalReceipt,
            Part::OpenSection => JournalPart::OpenSection,
            Part::SectionSetAside => JournalPart::SectionSetAside,
            Part::Child => JournalPart::Child,
            Part::RetriedChild => JournalPart::RetriedChild,
            Part::Wait => JournalPart::Wait,
            Part::AwaitedStream => JournalPart::AwaitedStream,
            Part::PlaceInLine => JournalPart::PlaceInLine,
            _ => return None,
        })
    }
}

#[inline]
pub fn kind(key: &[u8]) -> Kind {
    let Some(tag) = Tag::of(key) else { return Kind::Other };
    let after_id = key.get(1 + size_of::<u64>()).copied();
    match tag {
        Tag::Contents => after_id.map_or(Kind::Other, kind_of_contents),
        Tag::Store => Kind::Store,
        Tag::Head | Tag::HeadOfJob => Kind::Head,
        Tag::ForkNode => Kind::ForkNode,
        Tag::Share => Kind::Share,
        Tag::DeletedSource => Kind::DeletedSource,
        Tag::Reference => Kind::Reference,
        Tag::Watch => Kind::Watch,
        Tag::Consumer => Kind::Consumer,
        Tag::Pin => Kind::Pin,
        Tag::FeedIndex => Kind::FeedIndex,
        Tag::RunIndex => Kind::RunIndex,
        Tag::Removal => Kind::Removal,
        Tag::FeedTidying => Kind::FeedTidying,
        Tag::FeedConsumer => Kind::FeedConsumer,
        Tag::AgeLimit => Kind::AgeLimit,
        Tag::Queue => Kind::Queue,
        Tag::QueueMinute => Kind::QueueMinute,
        Tag::DelayAlarm => Kind::DelayAlarm,
        Tag::Group => Kind::Group,
        Tag::GroupIndex => Kind::GroupIndex,
        Tag::Target => Kind::Target,
        Tag::Schedule => Kind::Schedule,
        Tag::WallTick | Tag::SteadyTick | Tag::ReversedTick => Kind::TickAlarm,
        Tag::Job => Kind::Job,
        Tag::SweepChore
        | Tag::JobChore
        | Tag::StreamChore
        | Tag::WakeChore
        | Tag::DeadlineChore => Kind::Chore,
        Tag::Sweep => Kind::Sweep,
        Tag::FirstInLine => Kind::FirstInLine,
        Tag::Visit if after_id == Some(b'n') => Kind::Visit,
        _ if JOB_INDEX_TAGS.contains(&tag) => Kind::JobIndex,
        _ => Kind::Other,
    }
}

fn kind_of_contents(part: u8) -> Kind {
    match Part::from_byte(part) {
        Some(Part::Chunk) => Kind::Chunk,
        Some(Part::Backlink) => Kind::Backlink,
        Some(Part::Ancestors) => Kind::Ancestors,
        _ => JournalPart::of(part).map_or(Kind::Other, Kind::Journal),
    }
}

pub fn is_chunk(key: &[u8]) -> bool {
    kind(key) == Kind::Chunk
}

/// The prefixes of all the rows of a journal that lie with one job's stream.
pub fn journal_parts(job: JobId) -> impl Iterator<Item = Key<()>> {
    let parts = (0..=u8::MAX).filter(|part| JournalPart::of(*part).is_some());
    parts.map(move |part| contents(StreamId(job.0)).fixed([part]))
}

/// How to tell which namespace a packed row belongs to.
pub enum Belonging {
    WholeStore,
    /// The key's first part is the namespace.
    Namespace,
    /// The key's first part is the id of a stream, a job, a queue or a sweep.
    Id,
    /// For this and the rest, the row's value says it.
    Reference,
    Target,
    DelayAlarm,
    TickAlarm,
    Chore,
    Watch,
    JobIndex,
}

pub fn belonging(key: &[u8]) -> Option<Belonging> {
    Some(match Tag::of(key)? {
        Tag::Store | Tag::Run => Belonging::WholeStore,
        Tag::Head
        | Tag::HeadOfJob
        | Tag::Consumer
        | Tag::AgeLimit
        | Tag::Queue
        | Tag::Schedule
        | Tag::FeedIndex
        | Tag::Removal
        | Tag::RemovedJob
        | Tag::FeedTidying
        | Tag::FeedConsumer
        | Tag::WideGeneration
        | Tag::DeletedSource
        | Tag::RunIndex => Belonging::Namespace,
        Tag::Contents
        | Tag::Pin
        | Tag::Job
        | Tag::EnqueueReceipt
        | Tag::Sweep
        | Tag::Visit
        | Tag::Group
        | Tag::GroupIndex
        | Tag::QueueMinute
        | Tag::ForkNode
        | Tag::Share => Belonging::Id,
        Tag::Reference => Belonging::Reference,
        Tag::Target => Belonging::Target,
        Tag::Watch => Belonging::Watch,
        Tag::DelayAlarm => Belonging::DelayAlarm,
        Tag::WallTick | Tag::SteadyTick | Tag::ReversedTick => Belonging::TickAlarm,
        Tag::SweepChore
        | Tag::JobChore
        | Tag::StreamChore
        | Tag::WakeChore
        | Tag::DeadlineChore => Belonging::Chore,
        tag => JOB_INDEX_TAGS.contains(&tag).then_some(Belonging::JobIndex)?,
    })
}
