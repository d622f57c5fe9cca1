//! The forms of times, ids, states and pages.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use anabranch_types::{FollowPosition, JobId, JobState, Page, StreamState, Timestamp};
use humantime::Rfc3339Timestamp;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::reply::{Json, ToJson, objects};
use super::times::Span;

fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

#[derive(Serialize, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Position<'a>(#[serde(serialize_with = "as_text")] pub &'a FollowPosition);

/// RFC 3339, in UTC.
#[derive(Serialize, JsonSchema)]
#[schemars(with = "String")]
pub struct Time(#[serde(serialize_with = "as_text")] Rfc3339Timestamp);

pub fn time(time: Timestamp) -> Time {
    Time(humantime::format_rfc3339_micros(printable(time)))
}

/// RFC 3339 ends with the year 9999, and a job can be delayed past it.
pub fn printable(time: Timestamp) -> SystemTime {
    time.min(Timestamp::LAST_WRITTEN).into()
}

/// Rounds up, because zero often means "no limit".
pub fn milliseconds(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

/// 16 hexadecimal digits. The job's stream is `job:ID`.
#[derive(Serialize, JsonSchema)]
#[schemars(with = "String", rename = "JobId")]
pub struct Id(#[serde(serialize_with = "as_text")] pub JobId);

pub fn ids(jobs: &[JobId]) -> Vec<Id> {
    jobs.iter().copied().map(Id).collect()
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamState", extend("enum" = StreamState::ALL.map(StreamState::word)))]
pub struct StreamStateWord(pub &'static str);

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "JobState", extend("enum" = JobState::ALL.map(JobState::word)))]
pub struct JobStateWord(pub &'static str);

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct PageOf<'a, T> {
    items: Vec<T>,
    /// Set when there may be more. Give it as `after`.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'a str>,
}

impl<T: ToJson> ToJson for Page<T> {
    type Form<'a>
        = PageOf<'a, Json<'a, T>>
    where
        T: 'a;

    fn form(&self) -> Self::Form<'_> {
        PageOf { items: self.items.form(), next: self.next.as_deref() }
    }
}

objects! {
    () as "Empty", |()| {}
}

/// A type that a queue's setting can have, and what stands for it in JSON.
pub trait Setting {
    type Json;

    fn to_json(self) -> Self::Json;
    fn from_json(json: Self::Json) -> Self;
}

impl Setting for Duration {
    type Json = Span;

    fn to_json(self) -> Span {
        Span(milliseconds(self))
    }

    fn from_json(json: Span) -> Duration {
        json.into()
    }
}

macro_rules! settings_written_as_they_are {
    ($($type:ty),*) => {$(
        impl Setting for $type {
            type Json = $type;

            fn to_json(self) -> $type {
                self
            }

            fn from_json(json: $type) -> $type {
                json
            }
        }
    )*};
}

settings_written_as_they_are!(u32, bool);
