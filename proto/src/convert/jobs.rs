use anabranch_types::{FailureCause, HoldReason, JobState, JobsOf, JournalEvent, Verdict};

use super::values::at_least_zero;
use super::*;
use crate::v1::{self, finished_attempt, list_jobs_request::Of};

enums! {
    JobState { Delayed, Ready, Running, Succeeded, Dead, Cancelled, Waiting }
    JournalEvent { Finished, Raised, Caught, Forgotten, Waiting, Sealed, Closed, Woken, Signalled, TimedOut }
    FailureCause { Error, LeaseExpired, Restart, Timeout }
    HoldReason { Key, Delay, Debounce, Backoff, Paused, Concurrency, Rate, GroupConcurrency, GroupRate }
}

impl Wire<Option<finished_attempt::Verdict>> for Verdict {
    fn encode(self) -> Option<finished_attempt::Verdict> {
        use finished_attempt::Verdict::{Complete, Fail, Release, Retry, Wait};
        Some(match self {
            Verdict::Complete(result) => Complete(v1::Completed { result: result.encode() }),
            Verdict::Retry { error, after } => Retry(v1::Retry { error, after: after.encode() }),
            Verdict::Fail { error } => Fail(error),
            Verdict::Release => Release(()),
            Verdict::Wait { seen } => Wait(v1::Suspend { seen }),
        })
    }

    fn decode(wire: Option<finished_attempt::Verdict>) -> Result<Self> {
        use finished_attempt::Verdict::{Complete, Fail, Release, Retry, Wait};
        Ok(match chosen(wire, "a verdict")? {
            Complete(v1::Completed { result }) => Verdict::Complete(Wire::decode(result)?),
            Retry(v1::Retry { error, after }) => {
                Verdict::Retry { error, after: field("after", after.map(at_least_zero))? }
            }
            Fail(error) => Verdict::Fail { error },
            Release(()) => Verdict::Release,
            Wait(v1::Suspend { seen }) => Verdict::Wait { seen },
        })
    }
}

impl Wire<v1::Answer> for Result<()> {
    fn encode(self) -> v1::Answer {
        v1::Answer { error: self.err().encode() }
    }

    fn decode(wire: v1::Answer) -> Result<Self> {
        Ok(<Option<Error>>::decode(wire.error)?.map_or(Ok(()), Err))
    }
}

impl Wire<Option<Of>> for JobsOf {
    fn encode(self) -> Option<Of> {
        Some(match self {
            JobsOf::Queue(queue) => Of::Queue(queue.encode()),
            JobsOf::Workflow(workflow) => Of::Workflow(workflow.encode()),
        })
    }

    fn decode(wire: Option<Of>) -> Result<Self> {
        match chosen(wire, "a queue or a workflow")? {
            Of::Queue(queue) => Wire::decode(queue).map(JobsOf::Queue),
            Of::Workflow(workflow) => Wire::decode(workflow).map(JobsOf::Workflow),
        }
    }
}
