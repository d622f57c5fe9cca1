//! How the calls that could wait for ever learn that the server is shutting down.

use std::task::{Poll, ready};
use std::time::Duration;

use anabranch_types::{CallKind, Error, FollowPages, Result};
use futures::{FutureExt, StreamExt, stream};
use tokio_util::sync::CancellationToken;

/// A write that waits may be in its commit as the server stops, and a claim that then went
/// unanswered would cost its jobs an attempt. This is long enough for a sync.
const COMMIT_GRACE: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct Stopping(pub CancellationToken);

impl Stopping {
    pub fn check(&self) -> Result<()> {
        if self.0.is_cancelled() { Err(shutting_down()) } else { Ok(()) }
    }

    /// Drops `work` once the server has been stopping for `grace`.
    pub async fn cut<T>(
        &self,
        grace: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let stopped = async {
            self.0.cancelled().await;
            if !grace.is_zero() {
                tokio::time::sleep(grace).await;
            }
        };
        tokio::select! {
            biased;
            () = stopped => Err(shutting_down()),
            result = work => result,
        }
    }

    /// Cuts off the calls that wait, once the server is stopping. The rest are left to finish.
    pub async fn bound<T>(
        &self,
        kind: CallKind,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match kind {
            CallKind::WaitingQuery => self.cut(Duration::ZERO, work).await,
            CallKind::WaitingWrite => self.cut(COMMIT_GRACE, work).await,
            CallKind::Query | CallKind::Write => work.await,
        }
    }

    pub fn follow(&self, pages: FollowPages) -> FollowPages {
        cut_short(pages, self.stopped())
    }

    /// Waits for the server to begin stopping, and gives the error for a call that is cut off.
    pub fn stopped(&self) -> impl Future<Output = Error> + use<> {
        // Followers are many and busy. With a token each, they do not share one lock.
        self.0.child_token().cancelled_owned().map(|()| shutting_down())
    }
}

/// Ends after the follow's last page, and with an error in every other case: that of `cut`, if it
/// comes first.
pub fn cut_short(
    mut pages: FollowPages,
    cut: impl Future<Output = Error> + Send + 'static,
) -> FollowPages {
    let (mut cut, mut goes_on) = (Box::pin(cut), true);
    Box::pin(stream::poll_fn(move |context| {
        if !goes_on {
            return Poll::Ready(None);
        }
        let page = match cut.poll_unpin(context) {
            Poll::Ready(error) => Err(error),
            Poll::Pending => ready!(pages.poll_next_unpin(context))
                .unwrap_or_else(|| Err(Error::unavailable("the follow was cut off"))),
        };
        goes_on = page.as_ref().is_ok_and(|page| page.end.is_none());
        Poll::Ready(Some(page))
    }))
}

fn shutting_down() -> Error {
    Error::unavailable("the server is shutting down")
}
