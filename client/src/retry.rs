//! When a call is made again, and what its caller is told when that does not help.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Backend, Error, ErrorKind, Name, Result};
use futures::future::BoxFuture;
use tokio::time::Instant;

use crate::connection::Connection;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// The pauses of one run of failures. A success starts a new one.
#[derive(Default)]
pub(crate) struct Backoff {
    since: Option<Instant>,
    pause: Duration,
}

impl Backoff {
    /// Waits for the next try, or gives the error to report if there is to be none.
    pub async fn pause(&mut self, error: Error, retry_time: Duration) -> Result<()> {
        if !error.is_retryable() {
            return Err(error);
        }
        let left = retry_time.saturating_sub(self.since.get_or_insert_with(Instant::now).elapsed());
        if left.is_zero() {
            let message = format!("gave up after {retry_time:?}: {error}");
            return Err(Error::new(error.kind().clone(), message));
        }
        tracing::debug!(%error, "retrying");
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        // Jitter keeps the clients of a restarted server from all coming back at once.
        tokio::time::sleep(self.pause.mul_f64(0.5 + fastrand::f64() / 2.0).min(left)).await;
        Ok(())
    }
}

/// Makes the last try's error speak for all of them. `in_doubt` is whether any may have landed.
pub(crate) fn overall(error: Error, in_doubt: bool) -> Error {
    use ErrorKind::{Corrupt, Denied, Indeterminate, Unauthenticated, Unavailable, Unusable};
    match error.kind() {
        Indeterminate if !in_doubt => Error::unavailable(error.message()),
        // These never looked at the request, so they do not rule out that an earlier try landed.
        Unavailable | Unauthenticated | Denied | Corrupt | Unusable if in_doubt => {
            Error::new(Indeterminate, format!("{error} (an earlier try may have been stored)"))
        }
        _ => error,
    }
}

/// Makes a call until it succeeds, is refused or has failed for its retry time. Also tells whether a
/// try that got no answer may have landed.
pub(crate) async fn repeat<T, Try: Future<Output = Result<T>>>(
    retry_time: impl Fn() -> Duration,
    call: impl Fn() -> Try,
) -> (Result<T>, bool) {
    let (mut backoff, mut in_doubt) = (Backoff::default(), false);
    loop {
        let error = match call().await {
            Ok(reply) => return (Ok(reply), in_doubt),
            Err(error) => error,
        };
        in_doubt |= error.may_have_written();
        if let Err(error) = backoff.pause(error, retry_time()).await {
            return (Err(overall(error, in_doubt)), in_doubt);
        }
    }
}

/// One try at a call.
pub(crate) trait Call<T>:
    for<'a> Fn(&'a dyn Backend, &'a Name) -> BoxFuture<'a, Result<T>>
{
}

impl<T, F> Call<T> for F where F: for<'a> Fn(&'a dyn Backend, &'a Name) -> BoxFuture<'a, Result<T>> {}

/// Makes calls in one namespace.
#[derive(Clone)]
pub(crate) struct Caller {
    pub connection: Arc<Connection>,
    pub namespace: Name,
}

impl Caller {
    pub async fn pause(&self, backoff: &mut Backoff, error: Error) -> Result<()> {
        let retry_time = *self.connection.retry_time.lock();
        backoff.pause(error, retry_time).await
    }

    pub async fn once<T>(&self, call: impl Call<T>) -> Result<T> {
        call(&*self.connection.backend()?, &self.namespace).await
    }

    /// For a call that changes nothing.
    pub async fn query<T>(&self, call: impl Call<T>) -> Result<T> {
        let answer = self.connection.until_closed(self.write(call)).await;
        answer.map_err(|error| overall(error, false))
    }

    /// For a write that is safe to repeat.
    pub async fn write<T>(&self, call: impl Call<T>) -> Result<T> {
        self.write_noting_doubt(call).await.0
    }

    /// The same, and also tells whether a try that got no answer may have landed.
    pub async fn write_noting_doubt<T>(&self, call: impl Call<T>) -> (Result<T>, bool) {
        repeat(|| *self.connection.retry_time.lock(), || self.once(&call)).await
    }

    /// For a write that could do more the second time: it is repeated only while it is certain
    /// that nothing was written.
    pub async fn write_at_most_once<T>(&self, call: impl Call<T>) -> Result<T> {
        let mut backoff = Backoff::default();
        loop {
            match self.once(&call).await {
                Err(error) if !error.may_have_written() => self.pause(&mut backoff, error).await?,
                answer => return answer,
            }
        }
    }

    /// For a delete by name, whose repeat could remove a newcomer. When the reply is lost,
    /// `look_up` settles whether the name is gone.
    pub async fn remove<T>(&self, call: impl Call<()>, look_up: impl Call<T>) -> Result<()> {
        match self.write_at_most_once(call).await {
            Err(error) if error.may_have_written() => match self.query(look_up).await {
                Err(missing) if is_gone(&missing) => Ok(()),
                _ => Err(error),
            },
            answer => answer,
        }
    }
}

pub(crate) fn is_gone(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Deleted)
}

/// Turns "not found" into `None`.
pub(crate) fn found<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if *error.kind() == ErrorKind::NotFound => Ok(None),
        answer => answer.map(Some),
    }
}

/// A name that no other client will choose: 128 random bits, short enough to be held inline.
pub(crate) fn random_name() -> Result<Name> {
    use base64::Engine;
    Name::new(base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(random_bits::<16>()?))
}

pub(crate) fn random_bits<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bits = [0; BYTES];
    getrandom::fill(&mut bits)
        .map_err(|error| Error::unavailable(format!("cannot get random numbers: {error}")))?;
    Ok(bits)
}
