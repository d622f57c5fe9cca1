//! Turns many small calls on queues into few large ones.
//!
//! A lane has one round of calls out at a time, and its next takes what came meanwhile. So a lone
//! call leaves at once.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anabranch_types::{
    ClaimedJob, Enqueue, Enqueued, Error, ErrorKind, Finish, FinishAndClaim, FinishedAndClaimed,
    FinishedAttempt, JobId, Lease, Name, PlainJob, Renew, Result,
};
use futures::future::join_all;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::retry::{Caller, random_name};

const ROUND_ITEMS: usize = 4_096;
/// Fewer items than this are not worth a second call and its sync.
const MIN_SHARE: usize = 32;
/// On a busy runtime, new requests may never stop coming.
const MAX_GATHER_TIME: Duration = Duration::from_millis(2);
/// An item that is larger travels alone.
const CALL_BYTES: usize = 1 << 20;

/// An element of a call that takes many, for one queue. `C` is what makes the call.
pub(crate) trait Element<C = Caller>: Clone + Send + Sync + 'static {
    /// What the elements of one call have in common: at least their queue.
    type Key: Clone + Ord + Send + Sync;
    type Reply: Send;
    /// With one, the elements for a queue keep their order.
    const LANES: usize = 1;

    fn size(&self) -> usize;

    /// One answer for each element, in order.
    fn call(
        caller: &C,
        queue: &Self::Key,
        elements: &[Self],
    ) -> impl Future<Output = Result<Vec<Result<Self::Reply>>>> + Send;
}

type Reply<T, C> = oneshot::Sender<Result<<T as Element<C>>::Reply>>;
type Request<T, C> = (<T as Element<C>>::Key, T, Reply<T, C>);
type Inbox<T, C> = mpsc::UnboundedReceiver<Request<T, C>>;

pub(crate) struct Coalescer<T: Element<C>, C = Caller> {
    caller: C,
    inbox: OnceLock<mpsc::UnboundedSender<Request<T, C>>>,
}

impl<T: Element<C>, C: Clone + Send + Sync + 'static> Coalescer<T, C> {
    pub fn new(caller: C) -> Self {
        Coalescer { caller, inbox: OnceLock::new() }
    }

    pub async fn call(&self, queue: &T::Key, element: T) -> Result<T::Reply> {
        let inbox = self.inbox.get_or_init(|| {
            let (sender, inbox) = mpsc::unbounded_channel();
            tokio::spawn(serve::<T, C>(self.caller.clone(), inbox));
            sender
        });
        let (reply, answer) = oneshot::channel();
        let _ = inbox.send((queue.clone(), element, reply));
        let unanswered = |_| Err(Error::new(ErrorKind::Indeterminate, "the call got no answer"));
        answer.await.unwrap_or_else(unanswered)
    }
}

async fn serve<T: Element<C>, C: Clone + Send + Sync + 'static>(caller: C, mut inbox: Inbox<T, C>) {
    let (lanes, mut waiting, mut last_round) = (Arc::new(Semaphore::new(T::LANES)), Vec::new(), 0);
    while let Ok(lane) = lanes.clone().acquire_owned().await
        && gather::<T, C>(&mut inbox, &mut waiting).await
    {
        let busy_lanes = T::LANES - 1 - lanes.available_permits();
        last_round = share(waiting.len(), busy_lanes * last_round, T::LANES);
        let (caller, round) = (caller.clone(), waiting.drain(..last_round).collect());
        tokio::spawn(async move {
            call_each_queue::<T, C>(&caller, round).await;
            drop(lane);
        });
    }
}

/// How many of the `waiting` requests a lane takes while about `out` are in the others. With even
/// shares, the server works on one round while the client works on another.
fn share(waiting: usize, out: usize, lanes: usize) -> usize {
    (waiting + out).div_ceil(lanes).max(MIN_SHARE).min(waiting)
}

/// Waits for a request, and then lets the tasks that are ready to run add theirs: one reply wakes
/// many. False if there will be no more.
async fn gather<T: Element<C>, C>(
    inbox: &mut Inbox<T, C>,
    waiting: &mut Vec<Request<T, C>>,
) -> bool {
    if waiting.is_empty() {
        waiting.extend(inbox.recv().await);
    }
    let began = Instant::now();
    loop {
        tokio::task::yield_now().await;
        let before = waiting.len();
        waiting.extend(std::iter::from_fn(|| inbox.try_recv().ok()).take(ROUND_ITEMS - before));
        if waiting.len() == before || began.elapsed() >= MAX_GATHER_TIME {
            return !waiting.is_empty();
        }
    }
}

async fn call_each_queue<T: Element<C>, C>(caller: &C, round: Vec<Request<T, C>>) {
    let mut queues = BTreeMap::<T::Key, (Vec<T>, Vec<Reply<T, C>>)>::new();
    for (queue, element, reply) in round {
        let (elements, replies) = queues.entry(queue).or_default();
        elements.push(element);
        replies.push(reply);
    }
    let calls = queues
        .into_iter()
        .map(|(queue, (elements, replies))| call_in_parts(caller, queue, elements, replies));
    join_all(calls).await;
}

/// A call that is refused whole is halved until the refusal falls on the element that earned it.
async fn call_in_parts<T: Element<C>, C>(
    caller: &C,
    queue: T::Key,
    elements: Vec<T>,
    replies: Vec<Reply<T, C>>,
) {
    let mut replies = replies.into_iter();
    let mut parts = vec![elements.as_slice()];
    while let Some(part) = parts.pop() {
        let divisible = part.len() > 1;
        let answers = if divisible && part.iter().map(T::size).sum::<usize>() > CALL_BYTES {
            None
        } else {
            match T::call(caller, &queue, part).await {
                Ok(answers) => Some(answers),
                Err(error) if divisible && blames_an_element(&error) => None,
                Err(error) => Some(part.iter().map(|_| Err(error.clone())).collect()),
            }
        };
        let Some(answers) = answers else {
            let (front, back) = part.split_at(part.len() / 2);
            parts.extend([back, front]);
            continue;
        };
        let mut answers = answers.into_iter();
        for reply in replies.by_ref().take(part.len()) {
            if let Some(answer) = answers.next() {
                let _ = reply.send(answer);
            }
        }
    }
}

fn blames_an_element(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Invalid | ErrorKind::TooLarge | ErrorKind::Corrupt)
}

impl Element for PlainJob {
    type Key = Name;
    type Reply = JobId;

    fn size(&self) -> usize {
        let names = self.options.key.iter().chain(&self.options.unique);
        self.payload.size() + names.map(|name| name.len()).sum::<usize>()
    }

    async fn call(caller: &Caller, queue: &Name, jobs: &[Self]) -> Result<Vec<Result<JobId>>> {
        Ok(enqueue(caller, queue, jobs, random_name()?).await?.jobs.into_iter().map(Ok).collect())
    }
}

pub(super) async fn enqueue(
    caller: &Caller,
    queue: &Name,
    jobs: &[PlainJob],
    key: Name,
) -> Result<Enqueued> {
    let request = || Enqueue {
        queue: queue.clone(),
        jobs: jobs.to_vec(),
        idempotency_key: Some(key.clone()),
    };
    caller.write(|backend, space| backend.enqueue(space, request())).await
}

impl Element for Lease {
    type Key = Name;
    type Reply = ();

    fn size(&self) -> usize {
        size_of::<Lease>()
    }

    async fn call(caller: &Caller, queue: &Name, leases: &[Self]) -> Result<Vec<Result<()>>> {
        let request = || Renew { queue: queue.clone(), leases: leases.to_vec() };
        Ok(caller.write(|backend, space| backend.renew(space, request())).await?.answers)
    }
}

impl Element for FinishedAttempt {
    type Key = Name;
    type Reply = ();

    fn size(&self) -> usize {
        self.verdict.size()
    }

    async fn call(caller: &Caller, queue: &Name, attempts: &[Self]) -> Result<Vec<Result<()>>> {
        let request = || Finish { queue: queue.clone(), attempts: attempts.to_vec() };
        Ok(caller.write(|backend, space| backend.finish(space, request())).await?.answers)
    }
}

/// An attempt whose worker wants another job.
#[derive(Clone)]
pub(crate) struct FinishThenClaim(pub FinishedAttempt);

impl Element for FinishThenClaim {
    /// With the lease time for the next jobs.
    type Key = (Name, Option<Duration>);
    type Reply = Option<ClaimedJob>;
    const LANES: usize = 2;

    fn size(&self) -> usize {
        self.0.size()
    }

    async fn call(
        caller: &Caller,
        (queue, lease): &Self::Key,
        finishes_then_claims: &[Self],
    ) -> Result<Vec<Result<Option<ClaimedJob>>>> {
        let request = || FinishAndClaim {
            queue: queue.clone(),
            attempts: finishes_then_claims
                .iter()
                .map(|FinishThenClaim(attempt)| attempt.clone())
                .collect(),
            lease: *lease,
        };
        let FinishedAndClaimed { answers, jobs } =
            caller.write(|backend, space| backend.finish_and_claim(space, request())).await?;
        let mut jobs = jobs.into_iter();
        Ok(answers.into_iter().map(|answer| answer.map(|()| jobs.next())).collect())
    }
}
