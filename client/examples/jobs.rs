//! A pool of workers does plain jobs, and one that a workflow links, which fails once. The
//! workflow's follower sees that job's log in place.
//!
//! `cargo run --features examples --example jobs`

use std::time::Duration;

use anabranch::{Batch, Client, Decode, Job, JobError, JobSpec, Queue, Result, WorkerPool};
use futures::TryStreamExt;

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<()> {
    // Or `Client::open(folder)`, or `Client::connect(url)`. Nothing else changes.
    let client = Client::memory().await?;
    let queue = client.queue("count-words")?;
    let pool = WorkerPool::start(queue.clone(), 4, count_words)?;

    let id = queue.enqueue("one two three").await?;
    let words: usize = client.job(id).result().await?;
    println!("job {id} counted {words} words");
    assert_eq!(words, 3);

    let report = client.stream("report")?;
    let job = JobSpec::new(queue.name(), "a flaky text").linked("count");
    let workflow = Batch::from("Counting").with(job).join("count").complete("done");
    report.producer().append(workflow).await?;
    let mut view = report.follow();
    while let Some(item) = view.try_next().await? {
        if let Some(data) = item.data() {
            println!("{}{}", "  ".repeat(item.place.depth()), data.to_text());
        }
    }

    pool.shutdown(Duration::from_secs(10)).await
}

async fn count_words(job: Job) -> Result<usize, JobError> {
    let text: String = job.payload()?;
    job.info(format!("reading {} bytes", text.len())).await?;
    if text.contains("flaky") && job.attempt() == 1 {
        return Err(JobError::retry_after(Duration::from_millis(10), "the dictionary was busy"));
    }
    Ok(text.split_whitespace().count())
}
