//! The calls whose work has no bound. Each takes one step at a time, so the writer serves other
//! requests in between, and each answers only when all of it is done.

use std::sync::Arc;

use anabranch_types::{
    Cancel, Cancelled, DeadJobs, Delete, DeleteAll, DeletedAll, Error, ErrorKind, JOB_PREFIX,
    JobId, Name, Reach, Result, Retried, Scope, Trim, Trimmed, escape_part,
};
use bytes::Bytes;

use super::engine::Engine;
use super::reads::{Wait, long_poll};
use super::schedules;
use crate::commit::{SpaceUse, stopped_after};
use crate::jobs::clear::{self, Action};
use crate::log::read;
use crate::ops::cascade::{self, RightsCheck};
use crate::ops::delete_all::{Deleted, delete_some};
use crate::ops::{retention, sweep};
use crate::schema::{Address, QueueName, SweepId, Work, keys};
use crate::state::paging::ROWS_PER_READ;
use crate::state::{Subject, Transaction, View};

pub async fn cancel(engine: &Engine, namespace: &Name, request: Cancel) -> Result<Cancelled> {
    let Cancel { stream, cascade: descends, within } = request;
    let root = Address::new(namespace, stream);
    if let Some(reach) = within.clone().filter(|_| descends) {
        check_rights(engine, root.clone(), reach).await?;
    }
    let begin = move |it: &mut Transaction| cascade::begin(it, &root, descends, within.clone());
    let (mut cancelled, sweep) = engine.runner().step(SpaceUse::Takes, begin).await?;
    if let Some(Work::Cascade(done)) = finished(engine, sweep).await? {
        (cancelled.streams, cancelled.left) = (done.closed, done.left);
    }
    Ok(cancelled)
}

async fn check_rights(engine: &Engine, root: Address, reach: Reach) -> Result<()> {
    let (runner, namespace) = (engine.runner(), root.namespace.clone());
    let head = runner.query(move |view| read::head(view, &root)).await?;
    let mut check = RightsCheck::new(&namespace, &head, reach);
    loop {
        let now = runner.time.now();
        let step = move |it: &mut Transaction| check.step(it).map(|is_done| (check, is_done));
        match runner.blocking(move |state| Transaction::rehearse(state, now, step).0).await?? {
            (_, true) => return Ok(()),
            (rest, false) => check = rest,
        }
    }
}

pub async fn trim(engine: &Engine, namespace: &Name, request: Trim) -> Result<Trimmed> {
    let Trim { stream, stream_id, before, force } = request;
    let address = Address::new(namespace, stream);
    let trim =
        move |it: &mut Transaction| retention::trim(it, address.clone(), stream_id, before, force);
    let (trimmed, sweep) = engine.runner().step(SpaceUse::Frees, trim).await?;
    finished(engine, sweep).await.map(|_| trimmed)
}

pub async fn delete(engine: &Engine, namespace: &Name, request: Delete) -> Result<()> {
    let Delete { stream, stream_id, force } = request;
    let address = Address::new(namespace, stream);
    let delete =
        move |it: &mut Transaction| retention::delete(it, address.clone(), stream_id, force);
    let sweep = engine.runner().step(SpaceUse::Frees, delete).await?;
    finished(engine, sweep).await.map(drop)
}

/// Waits for the end of a sweep, if there is one, and gives its work.
async fn finished(engine: &Engine, sweep: Option<SweepId>) -> Result<Option<Work>> {
    let Some(id) = sweep else { return Ok(None) };
    let outcome = move |view: View| sweep::outcome(view, id);
    let work = long_poll(engine, Wait::endless(Subject::sweep(id.0)), outcome, Option::is_some);
    work.await.map_err(|error| match error.is_retryable() {
        true => {
            Error::new(ErrorKind::Indeterminate, format!("the call goes on by itself: {error}"))
        }
        false => error,
    })
}

pub async fn delete_all(
    engine: &Engine,
    namespace: &Name,
    request: DeleteAll,
) -> Result<DeletedAll> {
    let DeleteAll { scope, force } = request;
    let prefixes = match &scope {
        Scope::Workflow(workflow) => vec![format!("{}/", escape_part(workflow))],
        Scope::Prefix(prefix) => vec![escape_part(prefix).into()],
        Scope::Namespace => vec![String::new(), JOB_PREFIX.into()],
    };
    let mut tally = DeletedAll::default();
    let deleted = async {
        // The schedules go first, or they would make new jobs behind the delete.
        if scope == Scope::Namespace {
            schedules::delete_all(engine, namespace, None).await?;
        }
        for prefix in prefixes {
            delete_streams(engine, namespace, &prefix, force, &mut tally).await?;
        }
        if scope == Scope::Namespace {
            delete_queues(engine, namespace, force).await?;
        }
        Ok(())
    };
    deleted.await.map_err(|error| stopped_after(tally.streams, "streams", error)).map(|()| tally)
}

async fn delete_streams(
    engine: &Engine,
    namespace: &Name,
    prefix: &str,
    force: bool,
    tally: &mut DeletedAll,
) -> Result<()> {
    let (runner, mut after) = (engine.runner(), Bytes::new());
    loop {
        let heads = keys::heads(namespace, prefix);
        let find = move |view: View| view.scan_heads(heads.all().after(&after), 4 * ROWS_PER_READ);
        let found = runner.query(find).await?.into_iter();
        let streams: Arc<[_]> = found.map(|(key, (address, _))| (key, address)).collect();
        if streams.is_empty() {
            return Ok(());
        }
        let so_far = tally.clone();
        let step = move |it: &mut Transaction| delete_some(it, &streams, force, so_far.clone());
        let Deleted { tally: sum, sweeps, last } = runner.next_step(SpaceUse::Frees, step).await?;
        (*tally, after) = (sum, last);
        for sweep in sweeps {
            finished(engine, Some(sweep)).await?;
        }
    }
}

async fn delete_queues(engine: &Engine, namespace: &Name, force: bool) -> Result<()> {
    let (runner, queues) = (engine.runner(), keys::queues(namespace));
    for queue in runner.query(move |view| view.all(queues.all())).await? {
        let name = QueueName::new(namespace, &queue.name);
        let deleted = if force {
            delete_queue(engine, name).await
        } else {
            let forget = move |it: &mut Transaction| clear::forget_if_idle(it, &name).map(drop);
            runner.commit_that(SpaceUse::Frees, 0, forget).await
        };
        match deleted {
            Err(error) if *error.kind() == ErrorKind::NotFound => {}
            deleted => deleted?,
        }
    }
    Ok(())
}

/// Deletes a queue's schedules, cancels its unfinished jobs, discards its dead ones, and forgets it.
pub async fn delete_queue(engine: &Engine, name: QueueName) -> Result<()> {
    schedules::delete_all(engine, &name.namespace, Some(&name.queue)).await?;
    let mut resume = Some(Bytes::new());
    while let Some(after) = resume {
        let name = name.clone();
        let step = move |it: &mut Transaction| clear::empty_some(it, &name, &after);
        resume = engine.runner().next_step(SpaceUse::Frees, step).await?;
    }
    Ok(())
}

/// Retries or discards one dead job, or all that a queue has.
pub async fn clear_dead(
    engine: &Engine,
    namespace: &Name,
    DeadJobs { queue, job }: DeadJobs,
    (action, space_use): (Action, SpaceUse),
) -> Result<Retried> {
    let (runner, name) = (engine.runner(), QueueName::new(namespace, &queue));
    if let Some(id) = job {
        return runner.step(space_use, move |it| clear::for_one(it, &name, id, action)).await;
    }
    // Retried jobs may die again while this runs. They have later ids.
    let newest = JobId(runner.state.progress().next_id);
    let (mut count, mut resume) = (0, Some(Bytes::new()));
    while let Some(after) = resume {
        let name = name.clone();
        let step = move |it: &mut Transaction| clear::for_some(it, &name, (&after, newest), action);
        let cleared;
        (cleared, resume) = (runner.next_step(space_use, step).await)
            .map_err(|error| stopped_after(count, "jobs", error))?;
        count += cleared;
    }
    Ok(Retried { count, job: None })
}
