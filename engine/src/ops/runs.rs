//! Lists a namespace's runs in the order in which they began, which is that of their ids.

use anabranch_types::{
    JOB_PREFIX, ListRuns, Name, Reach, Result, RunInfo, RunJob, RunKind, RunList, StreamId,
    StreamState, Timestamp, TwoWayPage, escape_part,
};

use crate::schema::{Address, Head, ListedRun, keys};
use crate::state::two_way::{Found, Place, Wanted};
use crate::state::{RunFilter, View};

/// A reach with at most this many streams is read whole by their names, however old its runs are.
const MAX_READ_BY_NAME: usize = 2_000;
/// One with more is picked out of the index. A page ends short once it has passed over this many runs.
const MAX_PASSED_OVER: usize = 30_000;
const MAX_STRIDE: usize = 8_192;

type Run = (Address, Head);

pub fn list(view: View, namespace: &Name, request: &ListRuns) -> Result<RunList> {
    let (wanted, reach) = (Wanted::new(&request.page)?, request.within.as_ref());
    let has_kind = |kind: &RunKind| {
        request.kind.is_none_or(|only| only == *kind)
            && (*kind == RunKind::Workflow || reach.is_none_or(|reach| reach.all_queues))
    };
    let has_state =
        |state: &StreamState| request.states.is_empty() || request.states.contains(state);
    let mut filter = RunFilter {
        namespace,
        kinds: RunKind::ALL.into_iter().filter(has_kind).collect(),
        states: StreamState::ALL.into_iter().filter(has_state).collect(),
    };

    let reach = reach.filter(|reach| !reach.all_workflows);
    let by_name = reach.map(|reach| read_by_name(view, &filter, reach)).transpose()?.flatten();
    if by_name.is_some() {
        filter.kinds.retain(|kind| *kind == RunKind::Job);
    }
    let listing = Listing { view, filter, reach, by_name: by_name.unwrap_or_default() };
    let TwoWayPage { items, next, previous } = wanted.page(|wanted| listing.find(wanted))?;
    Ok(RunList { items: describe(view, items)?, next, previous })
}

/// The starts of the written names of the streams that a reach names.
pub fn written_prefixes(reach: &Reach) -> Vec<String> {
    let whole = reach.workflows.iter().map(|id| format!("{}/", escape_part(id)));
    let starts = reach.workflow_prefixes.iter().filter(|start| !start.starts_with(JOB_PREFIX));
    whole.chain(starts.map(|start| escape_part(start).into_owned())).collect()
}

/// All the workflows' runs that a reach names, unless it has too many streams for that.
fn read_by_name(view: View, filter: &RunFilter, reach: &Reach) -> Result<Option<Vec<Run>>> {
    let (mut runs, mut room) = (Vec::new(), MAX_READ_BY_NAME);
    for prefix in written_prefixes(reach) {
        let heads = view.scan_heads(keys::heads(filter.namespace, &prefix).all(), room + 1)?;
        let Some(left) = room.checked_sub(heads.len()) else { return Ok(None) };
        room = left;
        let heads = heads.into_iter().map(|(_, run)| run);
        runs.extend(heads.filter(|(address, head)| filter.takes(address, head)));
    }
    Ok(Some(runs))
}

struct Listing<'a> {
    view: View<'a>,
    /// What to take from the index.
    filter: RunFilter<'a>,
    /// Of the workflows in the index, only those that this names are listed.
    reach: Option<&'a Reach>,
    /// The runs that are listed beside those from the index.
    by_name: Vec<Run>,
}

impl Listing<'_> {
    fn find(&self, wanted: Wanted) -> Result<Found<Run>> {
        let Found { mut items, mut goes_on } = self.find_in_index(wanted)?;
        // Nothing may be listed from beyond where the index was left.
        let is_on_page = |run: &&Run| {
            wanted.includes(place_of(run))
                && goes_on.is_none_or(|end| {
                    !Wanted { beyond: Some(end), ..wanted }.includes(place_of(run))
                })
        };
        items.extend(self.by_name.iter().filter(is_on_page).cloned());
        wanted.sort(&mut items, place_of);
        items.dedup_by_key(|run| place_of(run));
        if items.len() > wanted.limit {
            items.truncate(wanted.limit);
            goes_on = wanted.after(items.last().map(place_of));
        }
        Ok(Found { items, goes_on })
    }

    /// Gives one more run than is wanted, if there is one.
    fn find_in_index(&self, wanted: Wanted) -> Result<Found<Run>> {
        let mut beyond = wanted.beyond.map(|place| StreamId(place.try_into().unwrap_or(u64::MAX)));
        let (mut items, mut passed_over, mut stride) = (Vec::new(), 0, wanted.limit + 1);
        while !self.filter.kinds.is_empty() {
            let stretch = self.view.scan_runs(&self.filter, wanted.direction, beyond, stride)?;
            let (named, others): (Vec<_>, Vec<_>) = stretch.runs.into_iter().partition(|run| {
                run.stream.is_reserved() || self.reach.is_none_or(|reach| reach.names(&run.stream))
            });
            passed_over += others.len();
            for listed in named.chunks(stride) {
                items.extend(self.still_listed(listed)?);
                if let Some(last) = items.last().filter(|_| items.len() > wanted.limit) {
                    return Ok(Found { goes_on: Some(place_of(last)), items });
                }
            }
            beyond = stretch.ended_at;
            if beyond.is_none() || passed_over >= MAX_PASSED_OVER {
                return Ok(Found { items, goes_on: beyond.map(|id| id.0.into()) });
            }
            stride = (stride * 4).min(MAX_STRIDE);
        }
        Ok(Found { items, goes_on: None })
    }

    /// Those of the runs whose heads say that they belong in the list now.
    fn still_listed(&self, listed: &[ListedRun]) -> Result<Vec<Run>> {
        let address = |run: &ListedRun| Address::new(self.filter.namespace, run.stream.clone());
        let addresses: Vec<_> = listed.iter().map(address).collect();
        let heads = self.view.heads(addresses.iter())?;
        let runs = addresses.into_iter().zip(heads).zip(listed);
        let if_true = |((address, head), listed): ((Address, Option<Head>), &ListedRun)| {
            let head =
                head.filter(|head| head.id == listed.id && self.filter.takes(&address, head))?;
            Some((address, head))
        };
        Ok(runs.filter_map(if_true).collect())
    }
}

fn place_of((_, head): &Run) -> Place {
    head.id.0.into()
}

/// Describes streams as runs, and fetches the rows of their jobs in one call.
pub fn describe(view: View, runs: Vec<Run>) -> Result<Vec<RunInfo>> {
    let ids = runs.iter().filter_map(|(address, _)| address.stream.job());
    let mut jobs = view.get_each(&ids.map(keys::job).collect::<Vec<_>>())?.into_iter();
    let info = |(Address { stream, .. }, head): Run| {
        let job = stream.job().and_then(|_| jobs.next()?);
        // A fork's oldest record is older than the fork.
        let no_later_than = if head.forked_from.is_some() { head.updated } else { head.oldest };
        RunInfo {
            stream,
            id: head.id,
            state: head.state,
            // An id is the wall clock's reading when it was given out, or more if the clock was set back.
            started: Timestamp(head.id.0).min(no_later_than),
            updated: head.updated,
            records: head.next.saturating_sub(head.floor),
            job: job.map(|job| RunJob {
                id: job.id,
                state: job.state(),
                queue: job.queue,
                unique: job.terms.unique,
            }),
        }
    };
    Ok(runs.into_iter().map(info).collect())
}
