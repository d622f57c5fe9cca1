//! Workers that succeed, fail, dawdle and vanish.

use std::collections::VecDeque;
use std::time::Duration;

use anabranch_types::*;

use super::world::*;

pub async fn work(world: &World) {
    let claim = Claim {
        queue: name("work"),
        max_jobs: 2,
        wait: Duration::from_hours(1),
        lease: None,
        id: None,
    };
    loop {
        let claimed = world.call(async |engine| engine.claim(NS, claim.clone()).await).await;
        let mut held = VecDeque::from(claimed.unwrap().jobs);
        while let Some(ClaimedJob { lease, payload, .. }) = held.pop_front() {
            let is_new = world.told.borrow_mut().leases.insert((lease.job, lease.attempt));
            assert!(is_new, "{lease:?} was given out twice");
            match attempt(world, lease, payload).await {
                Ok(next) => held.extend(next),
                // A job that another attempt has finished may have gone with its record.
                Err(error) => assert!(
                    matches!(error.kind(), ErrorKind::LeaseLost | ErrorKind::NotFound),
                    "{error}"
                ),
            }
        }
    }
}

/// Gives the job that its verdict brought, if any.
async fn attempt(world: &World, lease: Lease, payload: Data) -> Result<Vec<ClaimedJob>> {
    let line = Append::new(StreamRef::of_job(lease.job), vec![Entry::Data(payload.clone())]);
    let line = Append { producer: identity(&Name::WORKER, lease.attempt, 0), ..line };
    if world.dice.one_in(2) {
        world.call(async |engine| engine.append(NS, line.clone()).await).await?;
    }
    if world.dice.one_in(3) {
        let renew = Renew { queue: name("work"), leases: vec![lease] };
        world
            .call(async |engine| engine.renew(NS, renew.clone()).await)
            .await?
            .answers
            .remove(0)?;
    }
    let said = format!("{} by attempt {}", payload.bytes.escape_ascii(), lease.attempt);
    let (verdict, outcome) = match world.dice.below(10) {
        0 => return Ok(Vec::new()),
        1 => (Verdict::Release, None),
        2 | 3 => (Verdict::Retry { error: said, after: None }, None),
        4 => (Verdict::Fail { error: said.clone() }, Some(Outcome::Failed(Data::text(said)))),
        _ => {
            let result = Some(Data::text(said));
            (Verdict::Complete(result.clone()), Some(Outcome::Completed(result)))
        }
    };
    let note = |accepted| {
        let endings = &mut world.told.borrow_mut().endings;
        endings.entry(lease.job).or_default().extend(outcome.clone().map(|it| (it, accepted)));
    };
    note(false);
    let mut reply = report(world, FinishedAttempt { lease, verdict }).await?;
    reply.answers.remove(0)?;
    note(true);
    Ok(reply.jobs)
}

async fn report(world: &World, attempt: FinishedAttempt) -> Result<FinishedAndClaimed> {
    let (queue, attempts) = (name("work"), vec![attempt]);
    if world.dice.one_in(2) {
        let request = FinishAndClaim { queue, attempts, lease: None };
        return world.call(async |engine| engine.finish_and_claim(NS, request.clone()).await).await;
    }
    let request = Finish { queue, attempts };
    let Answers { answers } =
        world.call(async |engine| engine.finish(NS, request.clone()).await).await?;
    Ok(FinishedAndClaimed { answers, jobs: Vec::new() })
}
