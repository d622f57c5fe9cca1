//! A table with an entry for each of millions of ids.

/// It is a sorted vector, which takes a third of the memory that a hash map does at its peak. Entries
/// come in a few long runs between the look-ups, so it is sorted only a few times.
pub struct ById<T> {
    entries: Vec<(u64, T)>,
    is_sorted: bool,
    /// Where the last look-up ended. The next is mostly for the same entry or the one after it.
    last_found: usize,
}

impl<T> Default for ById<T> {
    fn default() -> ById<T> {
        ById { entries: Vec::new(), is_sorted: true, last_found: 0 }
    }
}

impl<T> ById<T> {
    pub fn add(&mut self, id: u64, entry: T) {
        self.is_sorted = false;
        self.entries.push((id, entry));
    }

    pub fn get(&mut self, id: u64) -> Option<&mut T> {
        self.sort();
        let is_at = |index: &usize| self.entries.get(*index).is_some_and(|(found, _)| *found == id);
        let near = [self.last_found, self.last_found + 1].into_iter().find(is_at);
        let index = near.or_else(|| self.entries.binary_search_by_key(&id, |(id, _)| *id).ok())?;
        self.last_found = index;
        self.entries.get_mut(index).map(|(_, entry)| entry)
    }

    pub fn has_an_id_twice(&mut self) -> bool {
        self.sort();
        !self.entries.is_sorted_by(|(one, _), (next, _)| one < next)
    }

    /// The ids of the entries that pass a test.
    pub fn ids_where(&self, test: impl Fn(&T) -> bool) -> impl Iterator<Item = u64> {
        self.entries.iter().filter(move |(_, entry)| test(entry)).map(|(id, _)| *id)
    }

    fn sort(&mut self) {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.entries.sort_unstable_by_key(|(id, _)| *id);
        }
    }
}
