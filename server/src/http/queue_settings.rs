//! A queue's settings and target as users write them, in the JSON API and in hyper's alike.

use anabranch_types::{PushTarget, Result, TargetChange};
use serde_json::value::RawValue;

use crate::json::parse_headers;
use crate::push::check_header_count;

/// A form that holds a queue's settings beside its own fields. Serde's `flatten` cannot refuse
/// unknown fields.
macro_rules! with_settings {
    ($(#[$doc:meta])* struct $name:ident<$a:lifetime> { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "an object")]
        pub struct $name<$a> {
            $($fields)*
            lease_ms: Option<u64>,
            /// For one attempt. Zero is no limit.
            timeout_ms: Option<u64>,
            max_attempts: Option<u32>,
            backoff_ms: Option<u64>,
            max_backoff_ms: Option<u64>,
            /// Zero is no limit.
            concurrency: Option<u32>,
            /// How many attempts may start in each period. Zero is no limit.
            rate: Option<u32>,
            rate_period_ms: Option<u64>,
            keep_finished_ms: Option<u64>,
            paused: Option<bool>,
        }

        impl $name<'_> {
            /// All but the target, which each form writes in its own way.
            fn changes(&self) -> anabranch_types::QueueChanges {
                let time = std::time::Duration::from_millis;
                anabranch_types::QueueChanges {
                    lease: self.lease_ms.map(time),
                    timeout: self.timeout_ms.map(time),
                    max_attempts: self.max_attempts,
                    backoff: self.backoff_ms.map(time),
                    max_backoff: self.max_backoff_ms.map(time),
                    concurrency: self.concurrency,
                    rate: self.rate,
                    rate_period: self.rate_period_ms.map(time),
                    keep_finished: self.keep_finished_ms.map(time),
                    paused: self.paused,
                    target: None,
                }
            }
        }
    };
}

pub(super) use with_settings;

pub fn set_target(
    url: String,
    secret: Option<String>,
    headers: Option<&RawValue>,
) -> Result<TargetChange> {
    let headers = parse_headers(headers, check_header_count)?;
    Ok(TargetChange::Set(PushTarget { url, secret, headers }))
}
