//! Holds the rows of groups, their indexes and their queues' totals to the jobs that they follow from.

use std::collections::BTreeMap;

use anabranch_types::Result;
use foldhash::{HashMap, HashSet};

use super::rows::for_each;
use crate::clock::SteadyTime;
use crate::jobs::groups::{self, FRONT_JOBS};
use crate::schema::{Group, GroupName, Job, Key, Standing, keys};
use crate::state::{Transaction, View};

/// The next claim looks at a group with this standing, and puts it where it belongs.
const DUE_AT_ONCE: Standing = Standing::Held { limits_version: 0, until: SteadyTime(0) };

/// What the jobs say that there should be.
#[derive(Default)]
struct Census {
    groups: BTreeMap<GroupName, Group>,
    /// The numbers of ready and of running jobs that have a group, by the id of their queue.
    totals: HashMap<u64, (u64, u64)>,
}

/// Adds to `fixes`, which must have mended the jobs' own indexes, and gives the problems.
pub fn audit(fixes: &mut Transaction) -> Result<Vec<String>> {
    let (view, mut problems) = (fixes.view(), Vec::new());
    let Census { groups: mut wanted, totals } = Census::take(view)?;

    let (mut listed, mut wrong_rows) = (HashSet::default(), Vec::new());
    for_each(view, keys::all_groups(), |key, group| {
        let name = keys::group_of(&key)?;
        let is_sound = agrees(&group, wanted.get(&name).unwrap_or(&Group::default()));
        if is_sound && is_listed(view, &name, &group)? {
            listed.extend(groups::listed_under(&name, &group).map(|key| key.to_bytes()));
            wanted.remove(&name);
        } else {
            problems.push(format!("group {} does not agree with its jobs or its index", name.name));
            wrong_rows.push(key);
        }
        Ok(())
    })?;
    for_each(view, keys::all_group_indexes(), |key, name| {
        if !listed.contains(&key) {
            problems.push(format!("an index names group {name}, which does not belong there"));
            wrong_rows.push(key);
        }
        Ok(())
    })?;
    let mut miscounted = Vec::new();
    for_each(view, keys::all_queues(), |key, mut queue| {
        let found = totals.get(&queue.id.0).copied().unwrap_or_default();
        if (queue.groups.ready, queue.groups.running) != found {
            problems.push(format!("queue {} miscounts the jobs of its groups", queue.name));
            (queue.groups.ready, queue.groups.running) = found;
            miscounted.push((key, queue));
        }
        Ok(())
    })?;

    miscounted.iter().try_for_each(|(key, queue)| fixes.put(Key::from_scan(key), queue))?;
    wrong_rows.iter().for_each(|key| fixes.delete(key));
    for (name, group) in wanted {
        problems.push(format!("group {} has jobs, and no sound row", name.name));
        let standing = if group.front.is_empty() { Standing::Running } else { DUE_AT_ONCE };
        let group = Group { ticket: fixes.allocate_id(), standing, ..group };
        groups::replace(fixes, &name, Some(&Group::default()), Some(&group))?;
    }
    Ok(problems)
}

impl Census {
    fn take(view: View) -> Result<Census> {
        let Census { mut groups, mut totals } = Census::default();
        for_each(view, keys::all_ready_in_groups(), |key, _| {
            let name = keys::group_of(&key)?;
            totals.entry(name.queue.0).or_default().0 += 1;
            let group = groups.entry(name).or_default();
            group.has_more = group.front.len() == FRONT_JOBS;
            group.front.extend((!group.has_more).then(|| keys::ready_job_of(&key)));
            Ok(())
        })?;
        for_each(view, keys::leases(), |_, id| {
            if let Some(name) = view.get(&keys::job(id))?.as_ref().and_then(Job::group_name) {
                totals.entry(name.queue.0).or_default().1 += 1;
                groups.entry(name).or_default().running += 1;
            }
            Ok(())
        })?;
        Ok(Census { groups, totals })
    }
}

/// A row may name fewer of its group's ready jobs than it could, if it says that there are more.
fn agrees(row: &Group, wanted: &Group) -> bool {
    let names_all = row.front == wanted.front && !wanted.has_more;
    let names_some = !row.front.is_empty() && wanted.front.starts_with(&row.front);
    let first_rank = wanted.front.first().map(|job| job.rank);
    let stands_rightly = match row.standing {
        Standing::InTurn { rank } => first_rank == Some(rank),
        Standing::Held { .. } => first_rank.is_some(),
        Standing::Running => first_rank.is_none() && wanted.running > 0,
        Standing::Idle { .. } => first_rank.is_none() && wanted.running == 0,
    };
    row.running == wanted.running
        && stands_rightly
        && if row.has_more { names_some } else { names_all }
}

fn is_listed(view: View, name: &GroupName, group: &Group) -> Result<bool> {
    let Some(key) = groups::listed_under(name, group) else { return Ok(true) };
    match group.standing {
        Standing::Idle { .. } => view.contains(&key),
        _ => Ok(view.get(&Key::from_scan(&key))? == Some(name.name.clone())),
    }
}
