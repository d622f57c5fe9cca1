//! Finds the jobs that could only wait for ever, because they wait for each other.
//!
//! A job that waits is held up by the jobs that it waits for, and one that is in line by the job that has
//! its key. Nothing else adds a hold on a job that others wait for, so a deadlock can only form as some
//! job becomes `waiting`. A chore then looks for a circle through that job, and fails it if there is one.

use std::collections::VecDeque;

use anabranch_types::{Data, JobId, Name, Outcome, Result, StreamId};
use foldhash::{HashMap, HashSet};

use super::waits;
use crate::jobs::attempts;
use crate::schema::{Job, PendingWait, Phase, keys};
use crate::state::Transaction;

/// How many rows a search may read. It tries both directions with each, so the cheaper one decides:
/// many may wait for a job that waits for few, and the other way round.
const BUDGETS: [usize; 3] = [128, 2_048, 32_768];
/// A scan counts as this many rows, besides those that it finds.
const SCAN_ROWS: usize = 8;
const HOLDS_NAMED: usize = 8;

/// Makes the job dead if its waits can never end. That frees its key and wakes its waiters.
pub fn break_at(transaction: &mut Transaction, id: JobId) -> Result<()> {
    let job = transaction.get(&keys::job(id))?.filter(|job| job.phase == Phase::Waiting);
    let Some(job) = job else { return Ok(()) };
    let Some(holds) = holds_around(transaction, &job)? else { return Ok(()) };
    let Some(circle) = circle_through(id, &lasting(&holds)) else { return Ok(()) };
    let mut named: Vec<_> = circle.iter().take(HOLDS_NAMED).map(|hold| hold.describe()).collect();
    named.extend((circle.len() > HOLDS_NAMED).then(|| "and so on in a circle".into()));
    let error = format!("job {id} would wait for ever: it {}", named.join(", which "));
    attempts::end(transaction, &job, Outcome::Failed(Data::text(error)))
}

/// One reason why a job cannot go on until another has finished.
struct Hold {
    job: JobId,
    by: JobId,
    cause: Cause,
    /// How many causes the job has. It goes on when any one of them ends.
    causes: u32,
    /// The cause lasts for as long as this many of its holds do.
    needs: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Cause {
    Key(Name),
    Wait(Name),
}

impl Hold {
    fn in_line(job: JobId, by: JobId, key: &Name) -> Hold {
        Hold { job, by, cause: Cause::Key(key.clone()), causes: 1, needs: 1 }
    }

    fn of_wait(job: &Job, by: JobId, wait: &PendingWait) -> Hold {
        let causes = job.journal.as_ref().map_or(0, |journal| journal.waits);
        let needs = if wait.any { wait.open } else { 1 };
        Hold { job: job.id, by, cause: Cause::Wait(wait.key.clone()), causes, needs }
    }

    fn describe(&self) -> String {
        match &self.cause {
            Cause::Key(key) => format!("is behind job {} with the key {key}", self.by),
            Cause::Wait(_) => format!("waits for job {}", self.by),
        }
    }
}

fn can_end_by_itself(wait: &PendingWait) -> bool {
    wait.deadline.is_some() || wait.signal.is_some()
}

#[derive(Clone, Copy)]
enum Direction {
    /// To the jobs that a job holds up.
    Up,
    /// To the jobs that hold it up.
    Down,
}

/// All the holds on one side of a job. Gives `None` if both sides are too large to search.
fn holds_around(transaction: &Transaction, job: &Job) -> Result<Option<Vec<Hold>>> {
    for budget in BUDGETS {
        for direction in [Direction::Up, Direction::Down] {
            let mut search = Search { transaction, rows_left: budget, holds: Vec::new() };
            search.run(job, direction)?;
            transaction.count_examined(budget - search.rows_left);
            if search.rows_left > 0 {
                return Ok(Some(search.holds));
            }
        }
    }
    Ok(None)
}

struct Search<'a, 'b> {
    transaction: &'a Transaction<'b>,
    /// At 0 the search has been cut short.
    rows_left: usize,
    holds: Vec<Hold>,
}

impl Search<'_, '_> {
    fn run(&mut self, start: &Job, direction: Direction) -> Result<()> {
        let (mut seen, mut unvisited) = (HashSet::from_iter([start.id]), vec![start.id]);
        while let Some(id) = unvisited.pop().filter(|_| self.rows_left > 0) {
            let Some(job) = self.transaction.get(&keys::job(id))? else { continue };
            let known = self.holds.len();
            match direction {
                Direction::Up => self.add_holds_by(&job)?,
                Direction::Down => self.add_holds_on(&job)?,
            }
            let ends = self.holds[known..].iter().flat_map(|hold| [hold.job, hold.by]);
            let new: Vec<_> = ends.filter(|id| seen.insert(*id)).collect();
            self.transaction.prefetch(new.iter().copied().map(keys::job));
            unvisited.extend(new);
        }
        Ok(())
    }

    fn add_holds_by(&mut self, job: &Job) -> Result<()> {
        let (view, stream) = (self.transaction.view(), StreamId(job.id.0));
        let watches = self.scan(|most| view.scan(keys::watches(stream).all(), most))?;
        self.transaction.prefetch(watches.iter().map(|(_, watch)| keys::job(watch.job)));
        self.transaction.prefetch(watches.iter().map(|(_, it)| keys::wait(it.job, &it.key)));
        for (row, watch) in watches {
            if let Some(waiter) = view.get(&keys::job(watch.job))?
                && waiter.phase == Phase::Waiting
                && let Some(wait) = waits::find(view, &waiter, &watch.key)?
                && keys::watch(stream, wait.id, watch.index).as_bytes() == row
                && !can_end_by_itself(&wait)
            {
                self.holds.push(Hold::of_wait(&waiter, job.id, &wait));
            }
        }
        if let Some(key) = job.terms.key.as_ref().filter(|_| job.phase != Phase::InLine) {
            let line = self.scan(|most| view.scan(keys::line(job.queue_id, key).all(), most))?;
            let behind = line.into_iter().filter(|(_, id)| *id != job.id);
            self.holds.extend(behind.map(|(_, id)| Hold::in_line(id, job.id, key)));
        }
        Ok(())
    }

    fn add_holds_on(&mut self, job: &Job) -> Result<()> {
        let view = self.transaction.view();
        if let Some(key) = job.terms.key.as_ref().filter(|_| job.phase == Phase::InLine) {
            let first = view.get(&keys::first_in_line(job.queue_id, key))?;
            self.holds.extend(first.map(|first| Hold::in_line(job.id, first, key)));
        }
        if job.phase != Phase::Waiting {
            return Ok(());
        }
        let waits = self.scan(|most| view.scan(keys::waits(job.id).all(), most))?;
        if waits.iter().any(|(_, wait)| can_end_by_itself(wait)) {
            return Ok(());
        }
        for (_, wait) in waits {
            let streams = keys::awaited_streams(job.id, wait.id).all();
            let awaited = self.scan(|most| view.scan(streams, most))?;
            let jobs = awaited.into_iter().filter_map(|(_, awaited)| awaited.stream.job());
            self.holds.extend(jobs.map(|by| Hold::of_wait(job, by, &wait)));
        }
        Ok(())
    }

    /// Has `read` scan as many rows as the budget allows. It gives none once that is spent.
    fn scan<T>(&mut self, read: impl FnOnce(usize) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let rows = if self.rows_left > 0 { read(self.rows_left)? } else { Vec::new() };
        self.rows_left = self.rows_left.saturating_sub(SCAN_ROWS + rows.len());
        Ok(if self.rows_left > 0 { rows } else { Vec::new() })
    }
}

/// The holds that never end, by the job that they hold up. It takes away each job that could go on, and
/// then those that could once that job had finished, and so on.
fn lasting(holds: &[Hold]) -> HashMap<JobId, Vec<&Hold>> {
    let mut on = HashMap::<_, Vec<_>>::default();
    let (mut by, mut counts) = (on.clone(), HashMap::<_, u32>::default());
    let mut causes_found = HashMap::<_, u32>::default();
    for hold in holds {
        on.entry(hold.job).or_default().push(hold);
        by.entry(hold.by).or_default().push(hold);
        let count = counts.entry((hold.job, &hold.cause)).or_default();
        *count += 1;
        *causes_found.entry(hold.job).or_default() += u32::from(*count == hold.needs);
    }
    on.retain(|job, holds| causes_found.get(job) == holds.first().map(|hold| &hold.causes));
    let mut free: Vec<_> = by.keys().copied().filter(|job| !on.contains_key(job)).collect();
    while let Some(job) = free.pop() {
        for hold in by.remove(&job).unwrap_or_default() {
            let count = counts.entry((hold.job, &hold.cause)).or_default();
            *count -= 1;
            if *count < hold.needs && on.remove(&hold.job).is_some() {
                free.push(hold.job);
            }
        }
    }
    on
}

/// The shortest way from a job back to itself.
fn circle_through<'a>(start: JobId, on: &HashMap<JobId, Vec<&'a Hold>>) -> Option<Vec<&'a Hold>> {
    let (mut reached_by, mut unvisited) = (HashMap::<_, &Hold>::default(), VecDeque::from([start]));
    while !reached_by.contains_key(&start) {
        for hold in on.get(&unvisited.pop_front()?).into_iter().flatten() {
            reached_by.entry(hold.by).or_insert_with(|| {
                unvisited.push_back(hold.by);
                hold
            });
        }
    }
    let before = |hold: &&Hold| reached_by.get(&hold.job).copied().filter(|_| hold.job != start);
    let mut circle = Vec::from_iter(std::iter::successors(reached_by.get(&start).copied(), before));
    circle.reverse();
    Some(circle)
}
