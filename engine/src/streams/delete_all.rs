//! Deletes a workflow, a prefix of workflow ids or a namespace, a bounded commit at a time.

use anabranch_types::{
    DeleteAll, DeletedAll, ErrorKind, JOB_PREFIX, Name, Result, Scope, escape_part,
};
use bytes::Bytes;

use super::retention;
use crate::Engine;
use crate::commit::stopped_after;
use crate::jobs::clear;
use crate::state::{Address, Head, Transaction, keys};
use crate::timers::CHANGES_PER_STEP;

const STREAMS_PER_COMMIT: usize = 1_000;
const REASONS_GIVEN: usize = 10;

pub async fn delete_all(
    engine: &Engine,
    namespace: &Name,
    request: DeleteAll,
) -> Result<DeletedAll> {
    let mut tally = DeletedAll::default();
    let outcome = delete_counting(engine, namespace, request, &mut tally).await;
    outcome.map_err(|error| stopped_after(tally.streams, "streams", error)).map(|()| tally)
}

async fn delete_counting(
    engine: &Engine,
    namespace: &Name,
    DeleteAll { scope, force }: DeleteAll,
    tally: &mut DeletedAll,
) -> Result<()> {
    let prefixes = match &scope {
        Scope::Workflow(workflow) => vec![format!("{}/", escape_part(workflow))],
        Scope::Prefix(prefix) => vec![escape_part(prefix).into()],
        Scope::Namespace => vec![String::new(), JOB_PREFIX.into()],
    };
    for prefix in prefixes {
        let mut resume = Some(Bytes::new());
        while let Some(after) = resume {
            // Found off the writer, which looks at each again.
            let heads = keys::heads(namespace, &prefix);
            let found = engine
                .query(move |view| view.scan_heads(heads.all().after(&after), STREAMS_PER_COMMIT))
                .await?;
            let so_far = tally.clone();
            (*tally, resume) = engine
                .commit(0, move |transaction| delete_some(transaction, found, force, so_far))
                .await?;
        }
    }
    if scope == Scope::Namespace {
        delete_queues(engine, namespace, force).await?;
    }
    Ok(())
}

/// Gives the key to go on after, too.
fn delete_some(
    transaction: &mut Transaction,
    streams: Vec<(Bytes, (Address, Head))>,
    force: bool,
    mut tally: DeletedAll,
) -> Result<(DeletedAll, Option<Bytes>)> {
    let resume = streams.get(STREAMS_PER_COMMIT - 1).map(|(key, _)| key.clone());
    let most_changes = transaction.changes() + CHANGES_PER_STEP;
    for (key, (address, _)) in streams {
        let job =
            address.stream.job().map(|job| transaction.get(&keys::job(job))).transpose()?.flatten();
        // It goes when its record does, and stays if that does.
        if job.is_some_and(|job| job.source.is_some()) {
            continue;
        }
        match retention::delete(transaction, address, None, force) {
            Ok(()) => tally.streams += 1,
            Err(error) if *error.kind() == ErrorKind::NotFound => {}
            Err(error) if *error.kind() == ErrorKind::Blocked => {
                tally.kept += 1;
                tally.stopped_by.push(error.to_string());
                tally.stopped_by.truncate(REASONS_GIVEN);
            }
            Err(error) => return Err(error),
        }
        if transaction.changes() >= most_changes {
            return Ok((tally, Some(key)));
        }
    }
    Ok((tally, resume))
}

async fn delete_queues(engine: &Engine, namespace: &Name, force: bool) -> Result<()> {
    let queues = keys::queues(namespace);
    for queue in engine.query(move |view| view.all(queues.all())).await? {
        let deleted = if force {
            clear::delete_queue(engine, namespace, queue.name).await
        } else {
            let namespace = namespace.clone();
            engine
                .commit(0, move |transaction| {
                    clear::forget_if_idle(transaction, &namespace, &queue.name).map(drop)
                })
                .await
        };
        deleted.or_else(
            |error| if *error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) },
        )?;
    }
    Ok(())
}
