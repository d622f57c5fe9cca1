//! The forms of the requests and replies that concern queues.

use std::collections::BTreeMap;
use std::time::Duration;

use anabranch_types::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::headers::parse_headers;
use super::reply::{Json, objects};
use super::request::{forms, requests};
use super::streams::PageForm;
use super::values::{Setting, milliseconds};
use crate::push::check_header_count;

/// Defines a form that holds a queue's settings beside its own fields, since serde's `flatten`
/// cannot refuse unknown fields. It is a consumer of [`for_each_queue_setting`].
macro_rules! with_settings {
    (
        { $(#[$form_doc:meta])* struct $form:ident<$a:lifetime> { $($fields:tt)* } }
        $($(#[$doc:meta])* $name:ident $(as $json:literal)?: $type:ty = $default:expr, $check:ident;)*
    ) => {
        $(#[$form_doc])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "an object")]
        pub struct $form<$a> {
            $($fields)*
            $($(#[$doc])* $(#[serde(rename = $json)])? $name: Option<<$type as Setting>::Json>,)*
        }

        impl $form<'_> {
            /// All but the target, which each form writes in its own way.
            fn changes(&self) -> QueueChanges {
                QueueChanges { $($name: self.$name.map(Setting::from_json),)* target: None }
            }
        }
    };
}

pub(crate) use with_settings;

for_each_queue_setting!(with_settings {
    /// Changes the settings that are given, and creates the queue if it does not exist.
    struct ConfigureForm<'a> {
        queue: Name,
        #[serde(borrow)]
        target: Option<TargetForm<'a>>,
        /// Leaves the queue's jobs to workers.
        #[serde(default)]
        remove_target: bool,
    }
});

forms! {
    /// The server POSTs each job here.
    struct TargetForm<'a> {
        url: String,
        /// Signs each attempt.
        secret: Option<String>,
        #[serde(borrow)]
        #[schemars(with = "Option<BTreeMap<String, String>>")]
        headers: Option<&'a RawValue>,
    }
}

requests! {
    ConfigureQueue = |form: ConfigureForm<'a>| {
        let mut changes = form.changes();
        changes.target = target_change(form.target, form.remove_target)?;
        ConfigureQueue { queue: form.queue, changes }
    };
    ListQueues = |form: PageForm| ListQueues { page: form.page() };
}

fn target_change(target: Option<TargetForm>, remove: bool) -> Result<Option<TargetChange>> {
    match target {
        None => Ok(remove.then_some(TargetChange::Remove)),
        Some(_) if remove => Err(Error::invalid("give at most one of target and remove_target")),
        Some(TargetForm { url, secret, headers }) => set_target(url, secret, headers).map(Some),
    }
}

pub fn set_target(
    url: String,
    secret: Option<String>,
    headers: Option<&RawValue>,
) -> Result<TargetChange> {
    let headers = parse_headers(headers, check_header_count)?;
    Ok(TargetChange::Set(PushTarget { url, secret, headers }))
}

objects! {
    QueueInfo as "Queue", |info| {
        name: &'a Name = &info.name,
        /// For a push queue, the URL of its target up to the query.
        target?: &'a str = info.target.as_deref(),
        counts: JobCounts = info.counts,
        oldest_ready_ms?: u64 = info.oldest_ready.map(milliseconds),
        settings: Json<'a, QueueSettings> = Json(&info.settings),
    }
}

macro_rules! settings_object {
    ($($(#[$doc:meta])* $name:ident $(as $json:literal)?: $type:ty = $default:expr, $check:ident;)*) => {
        objects! {
            QueueSettings as "QueueSettings", |settings| {
                $(
                    $(#[$doc])*
                    $(#[serde(rename = $json)])?
                    $name: <$type as Setting>::Json = settings.$name.to_json(),
                )*
            }
        }
    };
}

for_each_queue_setting!(settings_object);
