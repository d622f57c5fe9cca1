//! A job as the body of a broker's message, and what each verdict makes of it.
//!
//! A body is a tag, a line of JSON, the payload and, in a dead letter, the last error. So the broker's
//! own tools can show it:
//!
//! ```text
//! anabranch/1 {"id":"5f0c9a41d27e3b86","attempts":1,"failures":1,"bytes":7,"type":"application/json"}
//! "hello"
//! ```

use std::time::Duration;

use anabranch_types::{
    Data, Error, JobId, Lease, QueueSettings, Result, RetryRule, Verdict, check_duration,
    kept_error,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::broker::{Action, Message};
use crate::jobs::needs_the_log;

const TAG: &[u8] = b"anabranch/1 ";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Envelope {
    pub id: JobId,
    /// How many attempts have ended, and how many of those failed.
    pub attempts: u32,
    pub failures: u32,
    pub retries: RetryRule,
    pub payload: Data,
    /// It is empty unless the job is dead.
    pub error: String,
}

#[derive(Serialize, Deserialize)]
struct Header {
    id: String,
    attempts: u32,
    failures: u32,
    bytes: usize,
    #[serde(rename = "type")]
    content_type: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backoff: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_backoff: Option<Duration>,
}

impl Envelope {
    pub fn new(id: JobId, payload: Data, retries: RetryRule) -> Envelope {
        Envelope { id, attempts: 0, failures: 0, retries, payload, error: String::new() }
    }

    /// Gives `None` for a message that is not a job of ours.
    pub fn decode(body: &Bytes) -> Option<Envelope> {
        let rest = body.strip_prefix(TAG)?;
        let (line, rest) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')? + 1);
        let header: Header = serde_json::from_slice(line).ok()?;
        let (payload, error) = rest.split_at_checked(header.bytes)?;
        let Header { attempts, failures, headers, max_attempts, backoff, max_backoff, .. } = header;
        Some(Envelope {
            id: header.id.parse().ok()?,
            attempts,
            failures,
            retries: RetryRule { max_attempts, backoff, max_backoff },
            payload: Data { headers, ..Data::typed(body.slice_ref(payload), &header.content_type) },
            error: String::from_utf8_lossy(error).into(),
        })
    }

    pub fn to_message(&self, delay: Duration) -> Result<Message> {
        let RetryRule { max_attempts, backoff, max_backoff } = self.retries;
        let header = Header {
            id: self.id.to_string(),
            attempts: self.attempts,
            failures: self.failures,
            bytes: self.payload.bytes.len(),
            content_type: self.payload.content_type.to_string(),
            headers: self.payload.headers.clone(),
            max_attempts,
            backoff,
            max_backoff,
        };
        let line = serde_json::to_vec(&header)
            .map_err(|error| Error::invalid(format!("the job cannot be encoded: {error}")))?;
        let body = [TAG, &line, b"\n", &self.payload.bytes, self.error.as_bytes()].concat();
        Ok(Message { id: self.id, body: body.into(), delay })
    }

    /// The attempt that begins when this message is leased.
    pub fn attempt(&self) -> Lease {
        Lease { job: self.id, attempt: self.attempts.saturating_add(1) }
    }

    /// What to do with the message once its attempt has ended with `verdict`.
    pub fn after(&self, verdict: Verdict, settings: &QueueSettings) -> Result<Action> {
        let (attempts, failures) = (self.attempt().attempt, self.failures.saturating_add(1));
        let (error, wait) = match verdict {
            Verdict::Complete(_) => return Ok(Action::Remove),
            Verdict::Wait { .. } => return Err(needs_the_log("a wait")),
            Verdict::Release => {
                let released = Envelope { attempts, ..self.clone() };
                return released.to_message(Duration::ZERO).map(Action::Replace);
            }
            Verdict::Fail { error } => (error, None),
            Verdict::Retry { error, after } => {
                check_duration("the wait before a retry", after.unwrap_or_default())?;
                let backoff = self.retries.wait(settings, self.attempt(), failures);
                (error, backoff.map(|backoff| after.unwrap_or(backoff)))
            }
        };
        let failed = Envelope { attempts, failures, ..self.clone() };
        match wait {
            Some(wait) => failed.to_message(wait).map(Action::Replace),
            None => {
                let dead = Envelope { error: kept_error(&error).into(), ..failed };
                Ok(Action::Bury(dead.to_message(Duration::ZERO)?.body))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_envelope_reads_back_whole_and_no_cut_one_passes_for_a_job() {
        let payload = Data::typed(Bytes::from_static(b"a\n\xff"), "x/y").with_header("k\n", "\"v");
        let retries = RetryRule {
            max_attempts: Some(3),
            backoff: Some(Duration::from_nanos(1_500)),
            max_backoff: Some(Duration::from_secs(9)),
        };
        let job =
            Envelope { attempts: 2, failures: 1, ..Envelope::new(JobId(7), payload, retries) };
        let dead = Envelope { error: "no\nway".into(), ..job.clone() };
        let body_of = |envelope: &Envelope| envelope.to_message(Duration::ZERO).unwrap().body;
        assert_eq!(Envelope::decode(&body_of(&dead)), Some(dead));

        let body = body_of(&job);
        assert_eq!(Envelope::decode(&body), Some(job));
        for length in 0..body.len() {
            assert_eq!(Envelope::decode(&body.slice(..length)), None, "cut at {length}");
        }
    }
}
