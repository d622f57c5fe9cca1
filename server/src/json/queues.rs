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
use super::values::{Setting, Time, milliseconds, time};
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
            /// Only the settings. Each form has its own way to write the rest.
            fn changes(&self) -> QueueChanges {
                QueueChanges { $($name: self.$name.map(Setting::from_json),)* target: None, must_exist: false }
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
        /// Fails as not found, instead of creating a queue that does not exist.
        #[serde(default)]
        must_exist: bool,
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

    /// Lists the groups that have ready or running jobs. A page may be empty and still have a `next`.
    struct ListGroupsForm {
        queue: Name,
        /// The `next` of the page before.
        after: Option<String>,
        limit: Option<u32>,
    }
}

requests! {
    ConfigureQueue = |form: ConfigureForm<'a>| {
        let mut changes = QueueChanges { must_exist: form.must_exist, ..form.changes() };
        changes.target = target_change(form.target, form.remove_target)?;
        ConfigureQueue { queue: form.queue, changes }
    };
    ListQueues = |form: PageForm| ListQueues { page: form.page() };
    ListGroups = |form: ListGroupsForm| ListGroups {
        queue: form.queue,
        page: PageRequest { after: form.after, limit: form.limit },
    };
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

    QueueHistory as "QueueHistory", |history| {
        /// Sixty of them, oldest first. The last is still under way.
        minutes: Json<'a, Vec<QueueMinute>> = Json(&history.minutes),
    }

    /// What became of a queue's jobs in one minute, and how many were unfinished at its end.
    QueueMinute as "QueueMinute", |minute| {
        start: Time = time(minute.start),
        enqueued: u64 = minute.enqueued,
        succeeded: u64 = minute.succeeded,
        /// How many attempts failed, whether or not their jobs had any left.
        failed: u64 = minute.failed,
        died: u64 = minute.died,
        delayed: u64 = minute.delayed,
        ready: u64 = minute.ready,
        running: u64 = minute.running,
        waiting: u64 = minute.waiting,
    }

    GroupInfo as "Group", |group| {
        name: &'a Name = &group.name,
        /// How many of its jobs are ready, up to 100.
        ready: u64 = group.ready,
        /// Whether more than that are ready.
        more_ready: bool = group.more_ready,
        running: u64 = group.running,
        /// The limit for groups that it is at, if any.
        hold?: Json<'a, Hold> = group.hold.as_ref().map(Json),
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
