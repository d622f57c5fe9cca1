//! The bytes that tell kinds of rows apart. [`keys`](super::keys) says what each kind holds.
//!
//! They are the values of enums, so the compiler refuses a new kind that takes the byte of another.

/// The first byte of a key.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Tag {
    Store = b'#',
    Run = b'R',
    Head = b'h',
    HeadOfJob = b'H',
    Contents = b's',
    Reference = b'l',
    Consumer = b'c',
    Pin = b'p',
    FeedIndex = b'i',
    FeedIndexRun = b'I',
    Removal = b'm',
    RemovedJob = b'M',
    FeedTidying = b'F',
    FeedConsumer = b'f',
    AgeLimit = b'A',
    Queue = b'q',
    DelayAlarm = b'D',
    Group = b'G',
    GroupIndex = b'U',
    Target = b'T',
    Schedule = b'y',
    WallTick = b'Y',
    SteadyTick = b'Z',
    ReversedTick = b'Q',
    Job = b'j',
    EnqueueReceipt = b'e',
    Watch = b'z',
    SweepChore = b'W',
    JobChore = b'J',
    StreamChore = b'S',
    WakeChore = b'V',
    DeadlineChore = b'X',
    Sweep = b'w',
    Visit = b'v',
    Retained = b'a',
    Delayed = b'd',
    Ready = b'r',
    ReadyInGroup = b'n',
    Lease = b'x',
    Line = b'k',
    FirstInLine = b'K',
    Unique = b'u',
    Debounced = b'b',
    Hold = b'o',
    CommitGroup = b'g',
}

/// The byte after the stream's id, in a key with the tag [`Tag::Contents`].
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Part {
    Chunk = b'c',
    OrderKey = b'o',
    Producer = b'p',
    Span = b's',
    Backlink = b'b',
    Histories = b'h',
    Checkpoint = b'v',
    Junction = b'J',
    JournalEntry = b'j',
    KeptSignal = b'g',
    OfferedSignal = b'G',
    SignalReceipt = b'i',
    OpenSection = b'u',
    SectionSetAside = b'U',
    Child = b'k',
    RetriedChild = b'R',
    Wait = b'w',
    AwaitedStream = b't',
    PlaceInLine = b'n',
}
