//! What a transaction does for one step of a long task. The step is first rehearsed off the writer, to
//! fetch what it reads, and both times it stops once it has done a step's worth of work.

use anabranch_types::{Error, Result, StreamId};

use super::fetched::Fetched;
use super::first_rows::FirstRows;
use super::shared::State;
use super::transaction::Transaction;
use super::view::View;
use crate::clock::Moment;
use crate::schema::Hold;

impl Transaction<'_> {
    /// Runs `rule` off the writer and throws its changes away. Also gives what it read from the
    /// store, which is what the writer will need to run the same rule.
    pub fn rehearse<T>(
        state: &State,
        now: Moment,
        rule: impl FnOnce(&mut Transaction) -> T,
    ) -> (T, Fetched) {
        let mut first_rows = FirstRows::default();
        let mut rehearsal = Transaction::reading(&*state.store, state, None, &mut first_rows, now);
        rehearsal.is_rehearsal = true;
        (rule(&mut rehearsal), rehearsal.uncommitted.fetched)
    }

    /// Takes over what a rehearsal read, unless that is out of date. Gives false if the step had better
    /// be rehearsed again, which is not worth it after a long search.
    pub fn adopt(&mut self, mut rehearsed: Fetched) -> bool {
        let fetched = &mut self.uncommitted.fetched;
        *fetched.holds.get_mut() = std::mem::take(rehearsed.holds.get_mut());
        let is_current = rehearsed.seals == fetched.seals;
        if is_current {
            fetched.extend(rehearsed);
        }
        is_current || !fetched.holds.get_mut().is_empty()
    }

    /// How many rows a search may read on the writer, if each leads to further reads.
    pub fn rows_per_search(&self) -> usize {
        1 + (self.state.step_rows / 8) as usize
    }

    /// The first hold on a stream, if the `search` for it is too long for the writer. The rehearsal makes
    /// the search, and the writer takes its answer. So a consumer that is saved in between comes too late.
    pub fn hold_found_ahead(
        &self,
        stream: StreamId,
        search: impl FnOnce(View) -> Result<Option<Hold>>,
    ) -> Result<Option<Hold>> {
        let fetched = &self.uncommitted.fetched;
        // A step ends with such a search, or it would repeat the last whenever it lacked the next.
        fetched.count_rows(self.state.step_rows as usize);
        if let Some(found) = fetched.holds.borrow().get(&stream) {
            return found.clone();
        }
        if !self.is_rehearsal {
            fetched.lacks_search.set(true);
            return Err(Error::unavailable("the search for the stream's consumers has not ended"));
        }
        let found = search(View::durable(self.state));
        fetched.holds.borrow_mut().insert(stream, found.clone());
        found
    }

    /// Whether [`Self::hold_found_ahead`] has failed the step because its rehearsal made no search, as
    /// when the stream fell due only after the rehearsal.
    pub fn take_lack_of_search(&self) -> bool {
        self.uncommitted.fetched.lacks_search.take()
    }

    /// A rehearsal reads while the writer goes on, so what looks like damage to it may be none.
    pub fn is_rehearsal(&self) -> bool {
        self.is_rehearsal
    }

    /// A measure of what the transaction has cost the writer, or for a rehearsal what it will.
    fn work(&self) -> u64 {
        let fetched = &self.uncommitted.fetched;
        self.changes()
            + fetched.work()
            + if self.is_rehearsal { 0 } else { fetched.work_of_calls() }
    }

    /// Counts rows that a task looks into towards its step, so that the step ends even if none of
    /// them needs a change.
    pub fn count_examined(&self, rows: usize) {
        self.uncommitted.fetched.count_rows(rows);
    }

    /// Gives the work that follows the budget of one step.
    pub fn begin_step(&mut self) {
        self.step_began = self.work();
    }

    /// Whether a task that can go on in a later commit should stop here. A task asks only after it
    /// has done something, so that every step gets somewhere.
    pub fn is_step_full(&self) -> bool {
        self.work().saturating_sub(self.step_began) >= self.state.step_rows
    }

    /// Whether a task should stop even in the midst of the rows that it has read. Ending one job mostly
    /// changes a dozen rows, but tens of thousands if it has that many waits or child streams.
    pub fn is_step_overfull(&self) -> bool {
        const SLACK_ROWS: u64 = 8_000;
        self.work().saturating_sub(self.step_began)
            >= self.state.step_rows.saturating_add(SLACK_ROWS)
    }
}
