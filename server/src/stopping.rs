//! How the calls that could wait for ever learn that the server is shutting down.

use std::time::Duration;

use anabranch_types::{Error, Result};
use tokio_util::sync::CancellationToken;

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
}

fn shutting_down() -> Error {
    Error::unavailable("the server is shutting down")
}
