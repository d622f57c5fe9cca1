//! What a broker's queue cannot honour is refused by name, never ignored.
//!
//! The patterns here have no `..`, so a new option or setting does not compile until it is decided.

use anabranch_types::{JobOptions, QueueSettings, Result};

use crate::jobs::needs_the_log;

pub(super) fn check_options(options: &JobOptions) -> Result<()> {
    let JobOptions {
        delay: _,
        at: _,
        max_attempts: _,
        backoff: _,
        max_backoff: _,
        priority,
        key,
        unique,
        group,
        debounce,
        after,
    } = options;
    let asked = [
        ("priority", *priority != 0),
        ("key", key.is_some()),
        ("unique", unique.is_some()),
        ("group", group.is_some()),
        ("debounce", debounce.is_some()),
        ("after", !after.is_empty()),
    ];
    refuse_any("option", &asked)?;
    options.check()
}

pub(super) fn check_settings(settings: &QueueSettings) -> Result<()> {
    let usual = QueueSettings::default();
    let QueueSettings {
        lease: _,
        timeout: _,
        max_attempts: _,
        backoff: _,
        max_backoff: _,
        concurrency,
        rate,
        rate_period,
        keep_finished,
        paused,
        group_concurrency,
        group_rate,
    } = *settings;
    let asked = [
        ("concurrency", concurrency != usual.concurrency),
        ("rate", rate != usual.rate),
        ("rate_period", rate_period != usual.rate_period),
        ("keep_finished", keep_finished != usual.keep_finished),
        ("paused", paused != usual.paused),
        ("group_concurrency", group_concurrency != usual.group_concurrency),
        ("group_rate", group_rate != usual.group_rate),
    ];
    refuse_any("setting", &asked)?;
    settings.check()
}

fn refuse_any(kind: &str, asked: &[(&str, bool)]) -> Result<()> {
    match asked.iter().find(|(_, is_asked)| *is_asked) {
        Some((name, _)) => Err(needs_the_log(&format!("the {kind} `{name}`"))),
        None => Ok(()),
    }
}
