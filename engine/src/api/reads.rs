//! The queries that wait for something to change.

use std::time::Duration;

use anabranch_types::{
    AwaitOutcome, Awaited, Error, ErrorKind, JournalPage, Name, Read, ReadJournal, RecordPage,
    Result, StreamId, StreamRef, StreamState,
};

use super::engine::Engine;
use super::quota::Quota;
use crate::jobs::journal::entries;
use crate::log::read::{self, PageStart};
use crate::schema::Address;
use crate::state::paging::row_limit;
use crate::state::{Subject, View};

const DEFAULT_READ_RECORDS: u32 = 1_000;
const MAX_READ_RECORDS: u32 = 10_000;

/// What a query waits on, and for how long.
pub struct Wait<'a> {
    pub subject: Subject,
    pub at_most: Duration,
    /// What the wait counts against, unless it is the server's own or that of a write.
    pub quota: Option<&'a Quota>,
}

impl Wait<'_> {
    pub fn endless(subject: Subject) -> Self {
        Wait { subject, at_most: Duration::MAX, quota: None }
    }
}

pub async fn read(engine: &Engine, namespace: &Name, request: Read) -> Result<RecordPage> {
    let limit = row_limit(request.limit, DEFAULT_READ_RECORDS, MAX_READ_RECORDS)?;
    let (address, pinned) = pin(engine, namespace, request.stream, request.stream_id).await?;
    let start = match (request.from, request.last, request.since) {
        (from, None, None) => PageStart::At(from),
        // The end must be fixed before the wait, or it would move on with each record that came.
        (None, Some(0), None) if !request.wait.is_zero() => {
            let address = address.clone();
            let head = engine.runner().query(move |view| view.head(&address)).await?;
            PageStart::At(head.map(|head| head.next))
        }
        (None, Some(count), None) => PageStart::Last(count),
        (None, None, Some(time)) => PageStart::Since(time),
        _ => return Err(Error::invalid("give at most one of from, last and since")),
    };
    let wait = wait_on(engine, &address, request.wait);
    let query = move |view: View| read::page(view, &address, pinned, start, limit);
    let is_settled =
        |page: &RecordPage| !page.records.is_empty() || page.info.state != StreamState::Open;
    let page = long_poll(engine, wait, query, is_settled).await?;
    engine.runner().note_read(namespace, &page.info).await;
    Ok(page)
}

pub async fn await_outcome(
    engine: &Engine,
    namespace: &Name,
    request: AwaitOutcome,
) -> Result<Awaited> {
    let (address, pinned) = pin(engine, namespace, request.stream, request.stream_id).await?;
    let wait = wait_on(engine, &address, request.wait);
    let query = move |view: View| read::awaited(view, &address, pinned);
    long_poll(engine, wait, query, |awaited| awaited.outcome.is_some()).await
}

pub async fn read_journal(
    engine: &Engine,
    namespace: &Name,
    request: ReadJournal,
) -> Result<JournalPage> {
    let address = Address::of_job(namespace, request.job);
    let wait = wait_on(engine, &address, request.wait.unwrap_or_default());
    let query = move |view: View| entries::read(view, &address.namespace, &request);
    long_poll(engine, wait, query, |page| !page.entries.is_empty() || page.more).await
}

/// Repeats a query each time its subject changes, until its answer `is_settled` or time is up.
pub async fn long_poll<T: Send + 'static>(
    engine: &Engine,
    Wait { subject, at_most, quota }: Wait<'_>,
    query: impl Fn(View) -> Result<T> + Clone + Send + 'static,
    is_settled: impl Fn(&T) -> bool,
) -> Result<T> {
    let runner = engine.runner();
    if at_most.is_zero() {
        return runner.query(query).await;
    }
    let (watch, mut share) = (runner.state.watchers.watch_one(subject), None);
    let mut time_up = std::pin::pin!(tokio::time::sleep(at_most));
    loop {
        watch.take_touched();
        let answer = runner.query(query.clone()).await;
        if answer.as_ref().map_or_else(|error| *error.kind() != ErrorKind::NotFound, &is_settled) {
            return answer;
        }
        if share.is_none() {
            share = quota.map(Quota::take_one).transpose()?;
        }
        tokio::select! {
            biased;
            () = &mut time_up => return answer,
            touched = watch.touched() => touched?,
        }
    }
}

fn wait_on<'a>(engine: &'a Engine, address: &Address, at_most: Duration) -> Wait<'a> {
    let subject = Subject::stream(&address.namespace, &address.stream);
    Wait { subject, at_most, quota: Some(engine.waiting_calls()) }
}

/// Names the stream that a call is about to wait on. A job's stream that does not exist now never
/// will, so it is pinned at once.
async fn pin(
    engine: &Engine,
    namespace: &Name,
    stream: StreamRef,
    pinned: Option<StreamId>,
) -> Result<(Address, Option<StreamId>)> {
    engine.limits().check_stream(&stream)?;
    let address = Address::new(namespace, stream);
    if pinned.is_some() || !address.stream.is_reserved() {
        return Ok((address, pinned));
    }
    let of_job = address.clone();
    let head = engine.runner().query(move |view| read::head(view, &of_job)).await?;
    Ok((address, Some(head.id)))
}
