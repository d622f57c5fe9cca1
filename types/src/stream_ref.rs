use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, SmolStrBuilder, format_smolstr};

use crate::name::check_text;
use crate::{Error, JobId, Result};

pub const DEFAULT_TOPIC: &str = "events";
/// Workflow ids that start with this are the streams of jobs.
pub const JOB_PREFIX: &str = "job:";
const FEED_NAME: &str = "/feed";

/// A stream's name within a namespace.
///
/// It is written `WORKFLOW`, `WORKFLOW/TOPIC` or `WORKFLOW/TOPIC/ACTIVITY`, with any `/` or `%`
/// inside a part percent-encoded. It is held in that form, with the topic, so that comparing,
/// sending and printing one costs nothing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "SmolStr")]
pub struct StreamRef(SmolStr);

impl StreamRef {
    /// The name under which a namespace's feed is followed and has consumers. No stream can have it,
    /// since a workflow id is never empty.
    pub const FEED: StreamRef = StreamRef(SmolStr::new_inline(FEED_NAME));

    /// Names a workflow's stream on the default topic, `events`.
    pub fn workflow(workflow: &str) -> Result<StreamRef> {
        StreamRef::new(workflow, DEFAULT_TOPIC, None)
    }

    /// Names a stream by its parts. Give them as they are, since this call does the
    /// percent-encoding. It fails if a part is empty or has a control character.
    pub fn new(workflow: &str, topic: &str, activity: Option<&str>) -> Result<StreamRef> {
        check_text("a workflow id", workflow)?;
        check_text("a topic", topic)?;
        let (workflow, topic) = (escape_part(workflow), escape_part(topic));
        Ok(StreamRef(match activity {
            Some(activity) => {
                check_text("an activity id", activity)?;
                format_smolstr!("{workflow}/{topic}/{}", escape_part(activity))
            }
            None => format_smolstr!("{workflow}/{topic}"),
        }))
    }

    /// Names a job's own stream, `job:ID`.
    pub fn of_job(job: JobId) -> StreamRef {
        // Every step of every job comes here, and the formatting machinery would show in its cost.
        let mut name = *b"job:0000000000000000/events";
        name[JOB_PREFIX.len()..][..16].copy_from_slice(&job.digits());
        StreamRef(SmolStr::new(str::from_utf8(&name).unwrap_or_default()))
    }

    /// Gives the first part of the name, decoded.
    pub fn workflow_id(&self) -> Cow<'_, str> {
        self.parts().next().unwrap_or_default()
    }

    /// Gives the second part of the name, decoded.
    pub fn topic(&self) -> Cow<'_, str> {
        self.parts().nth(1).unwrap_or_default()
    }

    /// Gives the third part of the name, decoded, if there is one.
    pub fn activity_id(&self) -> Option<Cow<'_, str>> {
        self.parts().nth(2)
    }

    /// Gives the workflow id, the topic and, if there is one, the activity id, each decoded.
    pub fn parts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.0.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy())
    }

    /// Says whether the name starts with `job:`, which is reserved for the streams of jobs.
    #[inline]
    pub fn is_reserved(&self) -> bool {
        self.0.starts_with(JOB_PREFIX)
    }

    /// Says whether this is [the feed's name](Self::FEED).
    #[inline]
    pub fn is_feed(&self) -> bool {
        self.0 == FEED_NAME
    }

    /// Gives the job whose own stream this is. For a job's child stream it gives `None`.
    pub fn job(&self) -> Option<JobId> {
        let (id, topic) = self.0.strip_prefix(JOB_PREFIX)?.split_once('/')?;
        id.parse().ok().filter(|_| topic == DEFAULT_TOPIC)
    }

    /// Gives the job that this stream belongs to, as its own stream or as one of its child streams.
    pub fn owner(&self) -> Option<JobId> {
        let (id, topic) = self.0.strip_prefix(JOB_PREFIX)?.split_once('/')?;
        id.parse().ok().filter(|_| !topic.contains('/'))
    }

    /// Gives the name in its written form, which always includes the topic.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A workflow id, topic or activity id as it is written in a stream's name.
pub fn escape_part(part: &str) -> Cow<'_, str> {
    if part.contains(['%', '/']) {
        part.replace('%', "%25").replace('/', "%2F").into()
    } else {
        part.into()
    }
}

/// `what` says in an error whose part this is.
pub fn unescape_part<'a>(what: &str, part: &'a str) -> Result<Cow<'a, str>> {
    let starts_with_hex =
        |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !part.split('%').skip(1).all(starts_with_hex) {
        return Err(Error::invalid(format!("a % in {what} must be written %25")));
    }
    percent_decode_str(part)
        .decode_utf8()
        .map_err(|_| Error::invalid(format!("{what} must be UTF-8 once it is percent-decoded")))
}

/// Reads `WORKFLOW` or `WORKFLOW/TOPIC` if it has nothing to decode or refuse, which is true of
/// nearly every name that a client sends.
fn parse_plain(text: &str) -> Option<StreamRef> {
    // With no early exit, this is vectorised.
    let (is_printable, slashes) = text.bytes().fold((true, 0u32), |(printable, slashes), byte| {
        (
            printable & matches!(byte, b' '..=b'~') & (byte != b'%'),
            slashes + u32::from(byte == b'/'),
        )
    });
    match slashes {
        _ if !is_printable || text.is_empty() => None,
        0 => {
            let mut name = SmolStrBuilder::new();
            for part in [text, "/", DEFAULT_TOPIC] {
                name.push_str(part);
            }
            Some(StreamRef(name.finish()))
        }
        1 if !text.starts_with('/') && !text.ends_with('/') => Some(StreamRef(text.into())),
        _ => None,
    }
}

impl FromStr for StreamRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<StreamRef> {
        if let Some(stream) = parse_plain(text) {
            return Ok(stream);
        }
        if text == FEED_NAME {
            return Ok(StreamRef::FEED);
        }
        let parts = text.splitn(4, '/').map(|part| unescape_part("a stream's name", part));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        match parts.as_slice() {
            [workflow] => StreamRef::workflow(workflow),
            [workflow, topic] => StreamRef::new(workflow, topic, None),
            [workflow, topic, activity] => StreamRef::new(workflow, topic, Some(activity)),
            _ => Err(Error::invalid(
                "a stream is written WORKFLOW, WORKFLOW/TOPIC or WORKFLOW/TOPIC/ACTIVITY; \
                 write a / inside a part as %2F",
            )),
        }
    }
}

impl TryFrom<SmolStr> for StreamRef {
    type Error = Error;

    fn try_from(text: SmolStr) -> Result<StreamRef> {
        text.parse()
    }
}

impl AsRef<str> for StreamRef {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StreamRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for StreamRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_name_gives_one_written_form() {
        for (typed, written) in [
            ("run", "run/events"),
            ("run/log/step 1", "run/log/step 1"),
            ("a%2fb/100%25", "a%2Fb/100%25"),
            ("%41%C3%A9", "Aé/events"),
        ] {
            assert_eq!(typed.parse::<StreamRef>().unwrap().as_str(), written);
        }
        let stream = StreamRef::new("a/b", "50%", Some("%2F")).unwrap();
        assert_eq!(stream.parts().collect::<Vec<_>>(), ["a/b", "50%", "%2F"]);
        assert_eq!(stream.as_str().parse::<StreamRef>().unwrap(), stream);
    }

    #[test]
    fn a_bad_name_is_refused_with_its_cause() {
        for (typed, cause) in [
            ("", "workflow id cannot be empty"),
            ("a/", "topic cannot be empty"),
            ("a/b/", "activity id cannot be empty"),
            ("a/b/c/d", "%2F"),
            ("50%/events", "%25"),
            ("%ff", "UTF-8"),
            ("a\n/events", "control character"),
            ("a%00", "control character"),
        ] {
            let error = typed.parse::<StreamRef>().unwrap_err();
            assert!(error.message().contains(cause), "{typed:?}: {error}");
        }
    }
}
