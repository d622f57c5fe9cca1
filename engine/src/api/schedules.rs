//! Brings the calls on schedules to their rules.

use anabranch_types::{ListSchedules, Name, Page, Result, ScheduleInfo, ScheduleRef, SetSchedule};
use bytes::Bytes;

use super::engine::Engine;
use crate::commit::SpaceUse;
use crate::jobs::schedules::calls;
use crate::schema::{Plan, Schedule, ScheduleName, keys};
use crate::state::Transaction;
use crate::state::paging::Paging;

type Rule<T> = fn(&mut Transaction, Schedule) -> Result<T>;

fn full_name(namespace: &Name, ScheduleRef { queue, name }: ScheduleRef) -> ScheduleName {
    ScheduleName { namespace: namespace.clone(), queue, name }
}

pub async fn set(engine: &Engine, namespace: Name, request: SetSchedule) -> Result<ScheduleInfo> {
    let name = ScheduleName { namespace, queue: request.queue.clone(), name: request.name.clone() };
    let (runner, limits) = (engine.runner(), *engine.limits());
    let now = runner.time.now().wall;
    // To find that a cron line never matches takes a search of some thousand years.
    let plan = runner.blocking(move |_| Plan::checked(&limits, request, now)).await??;
    runner.commit(plan.job.len(), move |transaction| calls::set(transaction, name, plan)).await
}

pub async fn get(engine: &Engine, namespace: &Name, request: ScheduleRef) -> Result<ScheduleInfo> {
    let (name, now) = (full_name(namespace, request), engine.runner().time.now());
    engine.runner().query(move |view| Schedule::find(view, &name)?.info(&now)).await
}

pub async fn list(
    engine: &Engine,
    namespace: &Name,
    ListSchedules { queue, page }: ListSchedules,
) -> Result<Page<ScheduleInfo>> {
    let (runner, namespace, paging) = (engine.runner(), namespace.clone(), Paging::new(&page)?);
    let now = runner.time.now();
    runner.query(move |view| calls::list(view, &namespace, queue.as_ref(), &paging, &now)).await
}

/// Commits a rule on a schedule that must exist.
pub async fn change<T: Send + 'static>(
    engine: &Engine,
    namespace: &Name,
    request: ScheduleRef,
    (rule, space_use): (Rule<T>, SpaceUse),
) -> Result<T> {
    let name = full_name(namespace, request);
    let step = move |it: &mut Transaction| rule(it, Schedule::find(it.view(), &name)?);
    engine.runner().step(space_use, step).await
}

/// Deletes the schedules of one queue, or of all that a namespace has.
pub async fn delete_all(engine: &Engine, namespace: &Name, queue: Option<&Name>) -> Result<()> {
    let mut resume = Some(Bytes::new());
    while let Some(after) = resume {
        let prefix = keys::schedules(namespace, queue);
        let step = move |it: &mut Transaction| calls::delete_some(it, &prefix, &after);
        resume = engine.runner().next_step(SpaceUse::Frees, step).await?;
    }
    Ok(())
}
