//! Lists a queue's jobs by their due times, from either end. It merges the index that the queue has
//! for each state, so a job pays nothing for it.

use anabranch_types::{JobId, JobInfo, JobState, Result};

use super::inspect::{self, Payloads};
use crate::clock::Moment;
use crate::schema::{Job, Queue, keys};
use crate::state::View;
use crate::state::paging::PAGE_BYTES;
use crate::state::two_way::{Found, Place, Wanted};
use crate::store::Direction;

/// `states` is empty for every state.
pub fn find(
    view: View,
    queue: &Queue,
    states: &[JobState],
    wanted: Wanted,
    now: &Moment,
) -> Result<Found<JobInfo>> {
    let is_wanted = |state: &JobState| states.is_empty() || states.contains(state);
    let mut places = Vec::new();
    for state in JobState::ALL.into_iter().filter(is_wanted) {
        places.extend(places_in(view, queue, state, wanted)?);
    }
    wanted.sort(&mut places, |place| *place);
    // A job that changed its state between two of the scans was found by both.
    places.dedup();

    let rows: Vec<_> =
        places.iter().take(wanted.limit).map(|it| keys::job(JobId(*it as u64))).collect();
    let (mut payloads, mut items, mut bytes) = (Payloads::new(view), Vec::new(), 0);
    let mut passed = 0;
    for (place, job) in places.iter().zip(view.get_each(&rows)?) {
        if bytes >= PAGE_BYTES {
            break;
        }
        passed += 1;
        let is_there = |job: &Job| place_of(job.due.0, job.id) == *place && is_wanted(&job.state());
        if let Some(job) = job.filter(|job| !job.dismissed && is_there(job))
            && let Some(info) = inspect::unless_gone(view, &mut payloads, job, now)?
        {
            bytes += inspect::size_of_info(&info);
            items.push(info);
        }
    }
    let last = places[..passed].last().copied();
    Ok(Found { items, goes_on: wanted.after(last).filter(|_| passed < places.len()) })
}

fn place_of(due: u64, job: JobId) -> Place {
    Place::from(due) << 64 | Place::from(job.0)
}

/// One more than a page of the places of the jobs in one state.
fn places_in(view: View, queue: &Queue, state: JobState, wanted: Wanted) -> Result<Vec<Place>> {
    // Jobs that have left a state leave tombstones in its index. These two spare a scan over them.
    if *queue.counts.clone().of(state) == 0 {
        return Ok(Vec::new());
    }
    let index = keys::retained(queue.id, state);
    let mut range =
        if state == JobState::Ready { queue.oldest_ready.ready(queue.id) } else { index.all() };

    if let Some(place) = wanted.beyond {
        let key = index.number((place >> 64) as u64).number(place as u64);
        range = match wanted.direction {
            Direction::Ascending => range.after(key.as_bytes()),
            Direction::Descending => range.before(key.as_bytes()),
        };
    }
    let rows = view.scan_towards(wanted.direction, range, wanted.limit + 1)?;
    Ok(rows.iter().map(|(key, id)| place_of(keys::due_of_retained(key), *id)).collect())
}
