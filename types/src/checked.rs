//! For a layer that refuses some appends itself, so that the session below never sees them.

use crate::{Append, AppendSession, Error, PendingAcks, Result, StoppedLanes};

/// Stands in the place of an append that failed a check.
pub struct Refused {
    pub lane: u64,
    pub error: Error,
}

/// Keeps the promise of [`Append::lane`] for refusals that are made above a session.
pub struct CheckedSession {
    session: Box<dyn AppendSession>,
    stopped_lanes: StoppedLanes,
    ended: Option<Error>,
}

impl CheckedSession {
    pub fn new(session: Box<dyn AppendSession>) -> CheckedSession {
        CheckedSession { session, stopped_lanes: StoppedLanes::default(), ended: None }
    }

    /// Submits the appends that passed and whose lanes go on, and answers the rest in place. A
    /// passing failure is no refusal: it ends the session, with none of these submitted.
    pub async fn submit(&mut self, checked: Vec<Result<Append, Refused>>) -> Result<PendingAcks> {
        self.stopped_lanes.check_room()?;
        self.ended.clone().map_or(Ok(()), Err)?;
        let (mut passed, mut refusals) = (Vec::with_capacity(checked.len()), Vec::new());
        for (index, append) in checked.into_iter().enumerate() {
            match self.judge(append) {
                Ok(append) => passed.push(append),
                Err(error) if error.is_retryable() => return Err(self.ended.insert(error).clone()),
                Err(error) => refusals.push((index, error)),
            }
        }
        let count = passed.len() + refusals.len();
        let pending = self.session.submit(passed).await?;
        if refusals.is_empty() {
            return Ok(pending);
        }
        Ok(Box::pin(async move {
            let mut answers = pending.await?.into_iter();
            let mut refusals = refusals.into_iter().peekable();
            let answer = |index| match refusals.next_if(|(place, _)| *place == index) {
                Some((_, error)) => Some(Err(error)),
                None => answers.next(),
            };
            Ok((0..count).filter_map(answer).collect())
        }))
    }

    fn judge(&mut self, checked: Result<Append, Refused>) -> Result<Append> {
        let lane = checked.as_ref().map_or_else(|refused| refused.lane, |append| append.lane);
        self.stopped_lanes.check(lane)?;
        checked.map_err(|refused| {
            self.stopped_lanes.stop(lane);
            refused.error
        })
    }
}
