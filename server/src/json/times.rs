//! Times as users write them: moments in RFC 3339, and lengths in milliseconds.
//!
//! Programs compute lengths, so they come with fractions, and a wait for a moment that has just
//! passed comes out negative. A fraction is rounded up, because zero often means "no limit".

use std::time::{Duration, SystemTime};

use anabranch_types::{Error, Result, Timestamp};
use chrono::DateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Reads RFC 3339, with any offset from UTC. An error calls the time `what`.
pub fn parse_time(what: &str, text: &str) -> Result<Timestamp> {
    match DateTime::parse_from_rfc3339(text) {
        Ok(time) => Ok(SystemTime::from(time).into()),
        Err(_) => Err(Error::invalid(format!("{what} is written like 2030-01-31T09:30:00Z"))),
    }
}

/// A length of time that cannot be negative, such as a lease or an age limit.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline, description = "", extend("minimum" = 0))]
pub struct Span(pub u64);

/// How long until something happens. If it is negative, that happens now.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline, description = "")]
pub struct Wait(u64);

impl TryFrom<f64> for Span {
    type Error = &'static str;

    fn try_from(milliseconds: f64) -> Result<Span, Self::Error> {
        if milliseconds < 0.0 {
            return Err("this time cannot be negative");
        }
        Wait::try_from(milliseconds).map(|wait| Span(wait.0))
    }
}

impl TryFrom<f64> for Wait {
    type Error = &'static str;

    /// JSON has no NaN, but a query can spell one.
    fn try_from(milliseconds: f64) -> Result<Wait, Self::Error> {
        match milliseconds.is_nan() {
            true => Err("a time must be a number"),
            // The cast stops at both ends of the range.
            false => Ok(Wait(milliseconds.ceil() as u64)),
        }
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Duration {
        Duration::from_millis(span.0)
    }
}

impl From<Wait> for Duration {
    fn from(wait: Wait) -> Duration {
        Duration::from_millis(wait.0)
    }
}
