//! Brings the writer the steps of the chores that are due, one at a time, with the lanes in turn.

use tokio::sync::watch;

use super::runner::Runner;
use crate::commit::{RETRY_INTERVAL, SpaceUse};
use crate::ops::chores;
use crate::ops::timers::DueChores;
use crate::schema::Lane;

/// Ends when the writer does.
pub async fn clean(runner: Runner, due: watch::Receiver<DueChores>) {
    let mut of_writer = due.clone();
    tokio::select! {
        biased;
        _ = of_writer.wait_for(|_| false) => {}
        () = take_steps(&runner, due) => {}
    }
}

async fn take_steps(runner: &Runner, mut due: watch::Receiver<DueChores>) {
    while due.wait_for(|due| due.iter().any(Option::is_some)).await.is_ok() {
        for (index, lane) in Lane::ALL.into_iter().enumerate() {
            let Some(first) = due.borrow()[index].clone() else { continue };
            let step = runner.next_step(SpaceUse::Frees, move |it| chores::step(it, lane, &first));
            if let Err(error) = step.await {
                tracing::debug!(%error, "a step of cleaning failed, and will be tried again");
                runner.time.sleep_until(Some(runner.time.now().stamp.after(RETRY_INTERVAL))).await;
            }
        }
    }
}
