//! Faults that no engine could survive. They are planted to show that the checks notice them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// The disk acknowledges a write before it has synced it.
    LosesLastWrite,
    /// The disk never stores a packed row with this tag.
    LosesRows(u8),
    /// The disk never deletes a packed row with this tag.
    KeepsRows(u8),
    /// The disk does not say that it is full.
    HidesShortage,
    /// The disk keeps no reserve, so every write fails while it is full.
    FailsWhenFull,
    /// The engine's clock runs at twice the true speed.
    FastClock,
    /// The engine's clock does not say that the process was frozen.
    HidesFreezes,
    /// Workers wait in the line of a queue that gets no jobs.
    ClaimsGoAstray,
    /// A follower from before the migration resumes later than it had read.
    FollowerMissesAnItem,
    /// A replay passes over the results in its journal.
    WorkerForgetsResults,
    /// A replay begins each wait again.
    WorkerForgetsWaits,
    /// A replay writes the output again that was sealed.
    WorkerMutesNothing,
    /// A spawn does not name the job that it is to run after.
    WorkerForgetsAfter,
    /// A signal that is sent again cannot be told from a new one.
    SignalsHaveNoKeys,
}
