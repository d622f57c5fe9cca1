//! Age limits. A chore goes over a limit's streams again and again, so an append need not know of it.

use std::time::Duration;

use anabranch_types::{AgeLimitInfo, Error, ErrorKind, Name, Page, Result, SetAgeLimit, Timestamp};
use bytes::Bytes;

use super::{removal, retention};
use crate::log::seek::first_young;
use crate::schema::{Address, AgeLimit, AgeLimitId, Blocked, Chore, Force, Head, keys};
use crate::state::paging::Paging;
use crate::state::{Transaction, View};

const MIN_AGE: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_mins(10);
const STREAMS_PER_STEP: usize = 1_000;
/// A pass over a large namespace comes round again and again, so it rests between its steps.
const STEP_PAUSE: Duration = Duration::from_millis(50);

pub fn set(
    transaction: &mut Transaction,
    namespace: Name,
    SetAgeLimit { stream, max_age }: SetAgeLimit,
) -> Result<()> {
    if max_age.is_some_and(|age| age < MIN_AGE) {
        return Err(Error::invalid(format!("an age limit must be at least {MIN_AGE:?}")));
    }
    let key = keys::age_limit(&namespace, stream.as_ref());
    if let Some(stream) = &stream {
        if stream.is_reserved() {
            return Err(Error::invalid(
                "a job's stream lasts as long as the job, and takes no age limit",
            ));
        }
        let address = Address::new(&namespace, stream.clone());
        let head = address.expect(transaction.head(&address)?, None)?;
        transaction.put_head(address, Head { has_age_limit: max_age.is_some(), ..head });
    }
    let Some(max_age) = max_age else {
        transaction.delete(key);
        return Ok(());
    };
    let generation = transaction.allocate_id();
    let (pass_after, this_pass, last_pass) = Default::default();
    let limit =
        AgeLimit { stream: stream.clone(), max_age, generation, pass_after, this_pass, last_pass };
    transaction.put(key, &limit)?;
    let id = AgeLimitId { namespace, stream, generation };
    transaction.schedule(&Chore::EnforceAgeLimit(id), Duration::ZERO)
}

pub fn list(view: View, namespace: &Name, paging: &Paging) -> Result<Page<AgeLimitInfo>> {
    let limits = view.scan(keys::age_limits(namespace).all().after(&paging.after), paging.limit)?;
    paging.page(limits, |limit| Ok(limit.info()))
}

impl AgeLimit {
    pub fn info(self) -> AgeLimitInfo {
        let AgeLimit {
            stream,
            max_age,
            last_pass: Blocked { streams: blocked, reason: stopped_by },
            ..
        } = self;
        AgeLimitInfo { stream, max_age, blocked, stopped_by }
    }
}

/// Takes one step of a pass.
pub fn step(transaction: &mut Transaction, id: AgeLimitId) -> Result<()> {
    let key = keys::age_limit(&id.namespace, id.stream.as_ref());
    let Some(mut limit) = transaction.get(&key)?.filter(|limit| limit.generation == id.generation)
    else {
        return Ok(());
    };
    let (streams, mut resume) = next_streams(transaction.view(), &id.namespace, &limit)?;
    let mut wait = (limit.max_age / 10).clamp(MIN_AGE, MAX_INTERVAL);
    for (address, head) in streams {
        let after = keys::head(&address).into_bytes();
        if limit.stream.is_some() {
            wait = wait.max(head.oldest.after(limit.max_age).since(transaction.now.wall));
        }
        if let Some(reason) = enforce(transaction, address, head, limit.max_age)? {
            limit.this_pass.streams = limit.this_pass.streams.saturating_add(1);
            limit.this_pass.reason.get_or_insert(reason);
        }
        if limit.stream.is_none() && transaction.is_step_full() {
            resume = Some(after);
            break;
        }
    }
    match resume {
        Some(after) => (limit.pass_after, wait) = (after, STEP_PAUSE),
        None => {
            (limit.pass_after, limit.last_pass) =
                (Bytes::new(), std::mem::take(&mut limit.this_pass))
        }
    }
    // A stream's own limit is deleted with it.
    if transaction.get(&key)?.is_none() {
        return Ok(());
    }
    transaction.put(key, &limit)?;
    transaction.schedule(&Chore::EnforceAgeLimit(id), wait)
}

type Streams = Vec<(Address, Head)>;

fn next_streams(
    view: View,
    namespace: &Name,
    limit: &AgeLimit,
) -> Result<(Streams, Option<Bytes>)> {
    if let Some(stream) = &limit.stream {
        let address = Address::new(namespace, stream.clone());
        return Ok((view.head(&address)?.map(|head| (address, head)).into_iter().collect(), None));
    }
    let heads = view
        .scan_heads(keys::heads(namespace, "").all().after(&limit.pass_after), STREAMS_PER_STEP)?;
    let resume = heads.get(STREAMS_PER_STEP - 1).map(|(key, _)| key.clone());
    Ok((
        heads
            .into_iter()
            .map(|(_, stream)| stream)
            .filter(|(_, head)| !head.has_age_limit)
            .collect(),
        resume,
    ))
}

/// Drops what is too old, and says what stopped it, if anything did.
fn enforce(
    transaction: &mut Transaction,
    address: Address,
    head: Head,
    max_age: Duration,
) -> Result<Option<String>> {
    let now = transaction.now.wall;
    let is_old = |time: Timestamp| time.after(max_age) <= now;
    if head.floor == head.next || !is_old(head.oldest) {
        return Ok(None);
    }
    let (before, oldest) = match first_young(transaction.view(), &head, is_old) {
        Ok(first) => first,
        Err(error) if *error.kind() == ErrorKind::Corrupt => return Ok(Some(error.to_string())),
        Err(error) => return Err(error),
    };
    let obstacle = retention::obstacle(transaction, &address, &head)?;
    let ends = head.is_closed() && before == head.next;
    let Some(obstacle) = obstacle.filter(|obstacle| ends || obstacle.offset < before) else {
        if ends {
            return removal::begin(transaction, address, &head, None, Force::None).map(|_| None);
        }
        transaction.put_head(address.clone(), Head { oldest, ..head });
        return retention::trim(transaction, address, None, before, false).map(|_| None);
    };
    let reason = format!("stream {}: {}", address.stream, obstacle.reason);
    retention::trim(transaction, address, None, before, false).map(|_| Some(reason))
}
