//! Steps, waits and signals. A case runs its handler one attempt at a time, so it decides what happens
//! between them.

mod endings;
mod output;
mod signals;
mod steps;
mod traces;
mod waits;

use std::future::pending;
use std::time::Duration;

use anabranch::{
    Body, Decode, Follower, IntoJobResult, JOB_EVENT_HEADER, Job, JobError, JobHandle, JobSpec,
    Queue, Verdict, apply_superseded,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::harness::*;

type Handled<T> = Result<T, JobError>;

/// Notes the work that really ran, and stops an attempt where a case says.
#[derive(Default)]
struct Trace {
    ran: Mutex<Vec<String>>,
    crashed: Notify,
}

impl Trace {
    /// Stands for a paid call, whose result is its name.
    async fn call(&self, name: &str) -> Handled<String> {
        self.ran.lock().push(name.into());
        Ok(name.into())
    }

    async fn fail(&self, name: &str) -> Handled<String> {
        self.call(name).await?;
        Err(JobError::retry_after(Duration::ZERO, format!("{name} broke")))
    }

    /// Kills the worker here, if this is the job's attempt number `attempt`.
    async fn crash_on(&self, job: &Job, attempt: u32) {
        if job.attempt() == attempt {
            self.crashed.notify_one();
            pending().await
        }
    }

    fn ran(&self) -> Vec<String> {
        self.ran.lock().clone()
    }
}

impl World {
    async fn parent(&self) -> Test<JobHandle> {
        Ok(self.client.job(self.queue().enqueue("parent").await?))
    }

    /// Runs the next attempt, and says how it ended.
    async fn attempt<R: IntoJobResult>(
        &self,
        trace: &Trace,
        handler: impl AsyncFn(Job) -> Handled<R>,
    ) -> Test<String> {
        let job = self.claim().await?;
        let verdict = tokio::select! {
            verdict = job.run(handler(job.clone())) => verdict,
            () = trace.crashed.notified() => {
                job.output().flush().await?;
                return self.expire(&job).await.map(|()| "crashed".into());
            }
        };
        self.queue().finish(&job, verdict.clone()).await?;
        Ok(match verdict {
            Verdict::Complete(result) => result.unwrap_or_default().to_text().into(),
            Verdict::Retry { error, .. } => format!("retry: {error}"),
            Verdict::Fail { error } => format!("dead: {error}"),
            Verdict::Release => "released".into(),
            Verdict::Wait { .. } => "waits".into(),
        })
    }

    /// Claims the jobs that `child` made, in the order of their spawns.
    async fn claim_children(&self) -> Test<Vec<Job>> {
        Ok(self.client.queue("children")?.claim(1_000, MINUTE).await?)
    }

    async fn end_child(&self, job: &Job, verdict: Verdict) -> Test {
        Ok(self.client.queue("children")?.finish(job, verdict).await?)
    }

    /// Completes a child with its own payload.
    async fn echo(&self, job: &Job) -> Test {
        self.end_child(job, Verdict::Complete(Some(job.data().clone()))).await
    }
}

fn child(name: &str) -> JobSpec {
    JobSpec::new("children", name).linked(name)
}

/// The data and the log lines that a reader of the job's whole view is left with.
async fn shown(job: &JobHandle) -> Test<Vec<String>> {
    shown_by(job.stream().follow()).await
}

async fn shown_by(mut follower: Follower) -> Test<Vec<String>> {
    let mut kept = Vec::new();
    while let Some(item) = follower.try_next().await? {
        apply_superseded(&mut kept, &item);
        kept.push(item);
    }
    let text = |body: &Body| match body {
        Body::Data(data) if data.header(JOB_EVENT_HEADER).is_none() => data.decode().ok(),
        Body::Data(data) if data.header(JOB_EVENT_HEADER) == Some("info") => {
            Some(data.to_text().into())
        }
        _ => None,
    };
    Ok(kept.iter().filter_map(|item| text(&item.record()?.body)).collect())
}
