//! A tree of durable agents on an embedded store, which is shut midway and opened again.

mod agents;

use std::path::Path;
use std::time::Duration;

use anabranch::{
    Body, Client, Decode, FollowItem, FollowOptions, JOB_EVENT_HEADER, JobId, JobSpec, WorkerPool,
};
use anabranch_types::JournalEvent;
use anyhow::{Context, Result, ensure};
use clap::builder::styling::Style;
use futures::TryStreamExt;

use self::agents::{APPROVAL, LEAD, Model, QUEUE, agent};
use super::output::Output;
use super::tree::print_item;

const ROOT: &str = "run";
/// The demo stops at this line, in the middle of the slowest agent's step.
const LAST_LINE_BEFORE_THE_STOP: &str = "80 cm";

/// Runs in the user's data folder, or else in a temporary one.
pub async fn run(folder: Option<&Path>, output: &mut Output) -> Result<()> {
    // In a new namespace, the demo's workers can take none of the user's jobs.
    let namespace = format!("demo-{}", fastrand::u32(..));
    let Some(folder) = folder else {
        run_in(tempfile::tempdir()?.path(), &namespace, output).await?;
        return output.say("To try your own: anabranch serve, and then anabranch --help");
    };
    run_in(folder, &namespace, output).await?;
    output.say(&format!("The folder keeps it as the stream {ROOT}, in the namespace {namespace}"))
}

async fn run_in(folder: &Path, namespace: &str, output: &mut Output) -> Result<()> {
    let open = async || Client::open(folder).await?.namespace(namespace);
    let (client, model) = (open().await?, Model::default());
    narrate(output, "An agent plans, and starts three more. This is their merged view, live.")?;
    let (job, mut live) = until_the_stop(client, &model, output).await?;
    let finished: Vec<_> = live.iter().filter_map(finished_step).collect();
    let calls_before = model.calls.lock().len();

    narrate(
        output,
        "Stopping the workers in mid-answer, closing the store, and opening it again.",
    )?;
    let client = open().await?;
    let pool = start_workers(&client, &model)?;
    let is_asking = |item: &FollowItem| has_text(item, &format!(r#""signal":"{APPROVAL}""#));
    watch(&client, &mut live, is_asking, output).await?;
    narrate(
        output,
        "The agent now waits for a person, and holds no worker. Sending the approval.",
    )?;
    client.job(job).signal(APPROVAL, &true).await?;
    watch(&client, &mut live, |_| false, output).await?;
    pool.shutdown(Duration::ZERO).await?;

    let replay: Vec<_> = client.stream(ROOT)?.follow().try_collect().await?;
    client.close().await;
    let same = |(a, b): (&FollowItem, &FollowItem)| a.place == b.place && a.event == b.event;
    ensure!(
        live.len() == replay.len() && live.iter().zip(&replay).all(same),
        "the replay differs from what was seen live"
    );
    let calls_after = model.calls.lock().split_off(calls_before);
    ensure!(!calls_after.iter().any(|it| finished.contains(it)), "a finished step ran again");
    let summary = format!(
        "\nFinished before the stop, and not run again: {}.\nRun after it: {}.\nA replay from the start \
         gave the same {} items in the same order.",
        finished.join(", "),
        calls_after.join(", "),
        live.len()
    );
    summary.lines().try_for_each(|line| output.say(line))
}

fn narrate(output: &mut Output, line: &str) -> Result<()> {
    output.say("")?;
    output.say_styled(&[(Style::new().bold(), line)])?;
    output.say("")?;
    output.flush()
}

fn start_workers(client: &Client, model: &Model) -> Result<WorkerPool> {
    let model = model.clone();
    Ok(WorkerPool::start(client.queue(QUEUE)?, 3, move |job| agent(job, model.clone()))?)
}

async fn until_the_stop(
    client: Client,
    model: &Model,
    output: &mut Output,
) -> Result<(JobId, Vec<FollowItem>)> {
    let (run, mut seen) = (client.stream(ROOT)?.producer(), Vec::new());
    let started = run.append(JobSpec::new(QUEUE, LEAD).linked(LEAD)).await?;
    run.close().await?;
    let pool = start_workers(&client, model)?;
    watch(&client, &mut seen, |item| has_text(item, LAST_LINE_BEFORE_THE_STOP), output).await?;
    pool.shutdown(Duration::ZERO).await?;
    client.close().await;
    Ok((*started.jobs.first().context("no job was enqueued")?, seen))
}

/// Follows the view from where `seen` ends, up to the item that `is_last`.
async fn watch(
    client: &Client,
    seen: &mut Vec<FollowItem>,
    is_last: impl Fn(&FollowItem) -> bool,
    output: &mut Output,
) -> Result<()> {
    let after = seen.last().map(|item| FollowOptions::after(item.position.clone()));
    let mut items = client.stream(ROOT)?.follow_with(after.unwrap_or_default());
    while let Some(item) = output.flushed_while(items.try_next()).await?? {
        // The rest of each job's bookkeeping would bury the story.
        if event_of(&item).is_none() || finished_step(&item).is_some() {
            print_item(output, &item)?;
        }
        if is_last(seen.push_mut(item)) {
            break;
        }
    }
    Ok(())
}

fn has_text(item: &FollowItem, text: &str) -> bool {
    item.data().is_some_and(|data| data.to_text().contains(text))
}

fn event_of(item: &FollowItem) -> Option<&str> {
    let Body::Data(data) = &item.record()?.body else { return None };
    data.header(JOB_EVENT_HEADER)
}

/// The name of the step whose result this item is.
fn finished_step(item: &FollowItem) -> Option<String> {
    let author = item
        .record()?
        .author
        .as_ref()
        .filter(|_| event_of(item) == Some(JournalEvent::Finished.word()))?;
    Some(author.producer.strip_prefix("worker/step:")?.split_once('#')?.0.into())
}
