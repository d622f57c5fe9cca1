//! Tells from its key alone what a packed row is, for the passes that visit every row of a store.

use anabranch_types::{JobId, StreamId};

use super::key::Key;
use super::keys::{contents, is_job_index};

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
        Some(match part {
            b'j' => JournalPart::Entry,
            b'g' => JournalPart::KeptSignal,
            b'G' => JournalPart::OfferedSignal,
            b'i' => JournalPart::SignalReceipt,
            b'u' => JournalPart::OpenSection,
            b'U' => JournalPart::SectionSetAside,
            b'k' => JournalPart::Child,
            b'R' => JournalPart::RetriedChild,
            b'w' => JournalPart::Wait,
            b't' => JournalPart::AwaitedStream,
            b'n' => JournalPart::PlaceInLine,
            _ => return None,
        })
    }
}

#[inline]
pub fn kind(key: &[u8]) -> Kind {
    match (key.first(), key.get(1 + size_of::<u64>())) {
        (Some(b'#'), _) => Kind::Store,
        (Some(b'h' | b'H'), _) => Kind::Head,
        (Some(b's'), Some(b'c')) => Kind::Chunk,
        (Some(b's'), Some(b'b')) => Kind::Backlink,
        (Some(b's'), Some(b'a')) => Kind::Ancestors,
        (Some(b'E'), _) => Kind::ForkNode,
        (Some(b'B'), _) => Kind::Share,
        (Some(b'N'), _) => Kind::DeletedSource,
        (Some(b'l'), _) => Kind::Reference,
        (Some(b's'), Some(part)) => JournalPart::of(*part).map_or(Kind::Other, Kind::Journal),
        (Some(b'z'), _) => Kind::Watch,
        (Some(b'c'), _) => Kind::Consumer,
        (Some(b'p'), _) => Kind::Pin,
        (Some(b'i'), _) => Kind::FeedIndex,
        (Some(b'L'), _) => Kind::RunIndex,
        (Some(b'm'), _) => Kind::Removal,
        (Some(b'F'), _) => Kind::FeedTidying,
        (Some(b'f'), _) => Kind::FeedConsumer,
        (Some(b'A'), _) => Kind::AgeLimit,
        (Some(b'q'), _) => Kind::Queue,
        (Some(b'C'), _) => Kind::QueueMinute,
        (Some(b'D'), _) => Kind::DelayAlarm,
        (Some(b'G'), _) => Kind::Group,
        (Some(b'U'), _) => Kind::GroupIndex,
        (Some(b'T'), _) => Kind::Target,
        (Some(b'y'), _) => Kind::Schedule,
        (Some(b'Y' | b'Z' | b'Q'), _) => Kind::TickAlarm,
        (Some(b'j'), _) => Kind::Job,
        (Some(b'W' | b'J' | b'S' | b'V' | b'X'), _) => Kind::Chore,
        (Some(b'w'), _) => Kind::Sweep,
        (Some(b'v'), Some(b'n')) => Kind::Visit,
        (Some(b'K'), _) => Kind::FirstInLine,
        (Some(tag), _) if is_job_index(*tag) => Kind::JobIndex,
        _ => Kind::Other,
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
    Some(match key.first()? {
        b'#' | b'R' => Belonging::WholeStore,
        b'h' | b'H' | b'c' | b'A' | b'q' => Belonging::Namespace,
        b's' | b'p' | b'j' | b'e' | b'w' | b'v' => Belonging::Id,
        b'i' | b'm' | b'M' | b'F' | b'f' | b'N' | b'L' => Belonging::Namespace,
        b'G' | b'U' | b'C' | b'E' | b'B' => Belonging::Id,
        b'l' => Belonging::Reference,
        b'T' => Belonging::Target,
        b'z' => Belonging::Watch,
        b'D' => Belonging::DelayAlarm,
        b'y' => Belonging::Namespace,
        b'Y' | b'Z' | b'Q' => Belonging::TickAlarm,
        b'W' | b'J' | b'S' | b'V' | b'X' => Belonging::Chore,
        tag => is_job_index(*tag).then_some(Belonging::JobIndex)?,
    })
}
