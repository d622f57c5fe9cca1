//! The bytes that tell kinds of rows apart. [`keys`](super::keys) says what each kind holds.
//!
//! They are the values of enums, so the compiler refuses a new kind that takes the byte of another.

/// Declares an enum whose values are bytes, and the way back from a byte.
macro_rules! byte_enum {
    ($(#[$doc:meta])* pub enum $name:ident { $($variant:ident = $byte:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq)]
        #[repr(u8)]
        pub enum $name {
            $($variant = $byte,)*
        }

        impl $name {
            pub fn from_byte(byte: u8) -> Option<$name> {
                match byte {
                    $($byte => Some($name::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

byte_enum! {
    /// The first byte of a key.
    pub enum Tag {
        Store = b'#',
        Run = b'R',
        Head = b'h',
        HeadOfJob = b'H',
        Contents = b's',
        Reference = b'l',
        ForkNode = b'E',
        Share = b'B',
        DeletedSource = b'N',
        Consumer = b'c',
        Pin = b'p',
        FeedIndex = b'i',
        FeedIndexRun = b'I',
        RunIndex = b'L',
        Removal = b'm',
        RemovedJob = b'M',
        FeedTidying = b'F',
        FeedConsumer = b'f',
        WideGeneration = b'O',
        AgeLimit = b'A',
        Queue = b'q',
        QueueMinute = b'C',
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
}

byte_enum! {
    /// The byte after the stream's id, in a key with the tag [`Tag::Contents`].
    pub enum Part {
        Chunk = b'c',
        Ancestors = b'a',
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
}

impl Tag {
    pub fn of(key: &[u8]) -> Option<Tag> {
        Tag::from_byte(*key.first()?)
    }
}
