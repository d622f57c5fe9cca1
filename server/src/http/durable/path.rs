//! Which stream a path names.
//!
//! To the protocol's clients every path is a stream of its own. A stream's name has at most three
//! parts, though, and `run` is short for `run/events`, so two paths can spell one name. Two such
//! paths never have the same number of parts. So a stream is tagged with that number when it is
//! created here, and a path that finds its name taken by another uses a spare name instead.

use anabranch_types::{Error, Result, StreamInfo, StreamRef, escape_part};
use percent_encoding::percent_decode_str;

pub const PREFIX: &str = "/v1/stream/";
/// The protocol keeps the paths below this one for its subscriptions.
const SUBSCRIPTIONS: &str = "__ds";
/// A workflow, a topic and an activity.
const NAME_PARTS: u32 = 3;

pub struct StreamPath {
    /// The name that the path spells. Parts past the third belong to the activity.
    pub name: StreamRef,
    /// How many parts the path has.
    pub tag: u32,
}

impl StreamPath {
    /// The path is taken undecoded, as only then can a `/` inside a part be told from one between
    /// two.
    pub fn parse(path: &str) -> Result<StreamPath> {
        let path = path.strip_prefix(PREFIX).unwrap_or_default();
        let is_below = |rest: &str| rest.is_empty() || rest.starts_with('/');
        if path.strip_prefix(SUBSCRIPTIONS).is_some_and(is_below) {
            return Err(Error::invalid(
                "subscriptions are not supported: use a consumer or a queue",
            ));
        }
        let tag = 1 + path.bytes().filter(|byte| *byte == b'/').count() as u32;
        let name = if tag <= NAME_PARTS { path.parse()? } else { long_name(path)? };
        Ok(StreamPath { name, tag })
    }

    /// Whether the path has more parts than a name.
    pub fn is_long(&self) -> bool {
        self.tag > NAME_PARTS
    }

    /// Whether a stream is this path's. One without a tag is there for every short spelling of its
    /// name, since it was made through another interface or before there were tags. If it was
    /// created with a type it may be an older short path's, so no long path takes it.
    pub fn owns(&self, info: &StreamInfo) -> bool {
        match info.settings.tag {
            0 => !self.is_long() || info.settings.content_type.is_none(),
            tag => tag == self.tag,
        }
    }

    /// The name that it uses if another path was first. It is in the same workflow and topic, so
    /// the same tokens cover it.
    pub fn spare_name(&self) -> Result<StreamRef> {
        let activity = format!("{}~{}", self.name.activity_id().unwrap_or_default(), self.tag);
        StreamRef::new(&self.name.workflow_id(), &self.name.topic(), Some(&activity))
    }
}

/// The activity is the rest of the path, with each part in its one written form.
fn long_name(path: &str) -> Result<StreamRef> {
    let parts = path.split('/').map(|part| percent_decode_str(part).decode_utf8());
    let parts = parts.collect::<Result<Vec<_>, _>>();
    let Ok([workflow, topic, rest @ ..]) = parts.as_deref() else {
        return Err(Error::invalid("a path must be UTF-8 once it is percent-decoded"));
    };
    let activity: Vec<_> = rest.iter().map(|part| escape_part(part)).collect();
    StreamRef::new(workflow, topic, Some(&activity.join("/")))
}
