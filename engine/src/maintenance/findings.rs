//! What a check of a whole store found.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub streams: u64,
    pub records: u64,
    pub jobs: u64,
    /// Their targets are sealed under a key that is not in the store.
    pub push_queues: u64,
    /// What is wrong. After a repair, what was dropped or changed.
    pub problems: Vec<String>,
}
