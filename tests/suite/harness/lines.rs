//! Records and views as short lines of text, so that a test states what it expects at a glance.

use anabranch::{
    Body, Data, Decode, Event, FollowItem, FollowOptions, Follower, JOB_EVENT_HEADER, Outcome,
    Record, Report, StreamHandle, job_event,
};

use super::{StreamExt, Test, TryStreamExt};

fn payload(data: &Data) -> String {
    let text = data.decode::<String>().unwrap_or_else(|_| data.to_text().into());
    match data.header(JOB_EVENT_HEADER) {
        Some(event @ (job_event::STARTED | job_event::FAILED | job_event::RELEASED)) => {
            format!("{event} {}", data.decode::<serde_json::Value>().unwrap()["attempt"])
        }
        Some(event) => format!("{event} {text}"),
        None => text,
    }
}

pub fn record_line(record: &Record) -> String {
    match &record.body {
        Body::Data(data) => payload(data),
        Body::Open(link) => format!("open {}", link.name),
        Body::Join(join) => format!("join {}", join.name),
        Body::Job(job) => format!("job {}", payload(&job.payload)),
        Body::Superseded => "superseded".into(),
        Body::Close(outcome) => format!("close {}", outcome.word()),
    }
}

/// The link names that lead to the item, then the item: `child/grandchild: text`.
pub fn line(item: &FollowItem) -> String {
    let text = match &item.event {
        Event::Record(record) => record_line(record),
        Event::Report(report) => {
            let detail = match report {
                Report::Done { outcome, .. } => outcome.as_ref().map(Outcome::word),
                other => other.reason(),
            };
            detail.map_or(report.word().into(), |detail| format!("{} {detail}", report.word()))
        }
    };
    let path: Vec<_> = item.place.path.iter().map(|name| name.as_str()).collect();
    if path.is_empty() { text } else { format!("{}: {text}", path.join("/")) }
}

pub fn lines(items: &[FollowItem]) -> Vec<String> {
    items.iter().map(line).collect()
}

pub fn numbers(range: std::ops::Range<u64>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// One stream's own records.
pub async fn records(stream: &StreamHandle) -> Test<Vec<String>> {
    Ok(stream.read().map_ok(|record| record_line(&record)).try_collect().await?)
}

/// The merged view as far as it goes now.
pub async fn items(stream: &StreamHandle, options: FollowOptions) -> Test<Vec<FollowItem>> {
    Ok(stream.follow_with(options.no_wait()).try_collect().await?)
}

pub async fn view(stream: &StreamHandle) -> Test<Vec<String>> {
    Ok(lines(&items(stream, FollowOptions::default()).await?))
}

/// Waits for the next `count` items.
pub async fn take(follower: &mut Follower, count: usize) -> Test<Vec<String>> {
    Ok(follower.take(count).map_ok(|item| line(&item)).try_collect().await?)
}

/// Waits for the rest of a follow.
pub async fn rest(follower: &mut Follower) -> Test<Vec<String>> {
    take(follower, usize::MAX).await
}

/// Waits until the stream's view shows this line.
pub async fn shows(stream: &StreamHandle, expected: &str) -> Test {
    let found = stream.follow().try_any(async |item| line(&item) == expected).await?;
    anyhow::ensure!(found, "{stream:?} ended without {expected:?}");
    Ok(())
}
