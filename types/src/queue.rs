//! Queues: their settings and counts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Debounce, Error, Hold, JobOptions, JobState, Name, PageRequest, Result, TargetChange, Timestamp,
};

/// A worker could not renew a shorter lease in time.
const MIN_LEASE: Duration = Duration::from_millis(10);
const MAX_DURATION: Duration = Duration::from_hours(100 * 365 * 24);

/// The table of a queue's settings. It is handed to `$consumer`, a macro, after any tokens that
/// follow that macro's name. [`QueueSettings`], [`QueueChanges`], their checks, their JSON and gRPC
/// forms, the command line's flags and the types of the other SDKs all follow from it.
///
/// A row gives a setting's name, its name in JSON if that differs, its type, its default and the
/// function that checks it. A setting whose default is zero is a limit, which zero turns off.
///
/// Settings are stored by position, so a new one goes last. It also needs a field in `queues.proto`,
/// and then `make generate`.
#[macro_export]
macro_rules! for_each_queue_setting {
    ($consumer:ident $($first:tt)*) => {
        $consumer! {
            $($first)*
            /// How long a claim or a renewal holds a job.
            lease as "lease_ms": Duration = Duration::from_secs(30), long_enough_to_renew;
            /// How long one attempt may take. Zero is no limit.
            timeout as "timeout_ms": Duration = Duration::ZERO, check_duration;
            /// How many attempts may fail before a job is dead.
            max_attempts: u32 = 12, at_least_one;
            /// The wait after a first failure. It doubles with each further one, and is jittered.
            backoff as "backoff_ms": Duration = Duration::from_secs(1), check_duration;
            /// The longest wait between attempts.
            max_backoff as "max_backoff_ms": Duration = Duration::from_hours(1), check_duration;
            /// How many jobs may run at once, over all workers. Zero is no limit.
            concurrency: u32 = 0, any_value;
            /// How many attempts may start in each rate period. Zero is no limit.
            rate: u32 = 0, any_value;
            /// The period in which the rate and the group rate count attempts.
            rate_period as "rate_period_ms": Duration = Duration::from_secs(1), longer_than_zero;
            /// How long a plain job is kept once it has succeeded or been cancelled.
            keep_finished as "keep_finished_ms": Duration = Duration::from_hours(7 * 24), check_duration;
            /// A paused queue takes jobs, and gives none out.
            paused: bool = false, any_value;
            /// How many jobs of one group may run at once. Zero is no limit.
            group_concurrency: u32 = 0, any_value;
            /// How many attempts of one group may start in each rate period. Zero is no limit.
            group_rate: u32 = 0, any_value;
        }
    };
}

macro_rules! define_settings {
    ($($(#[$doc:meta])* $name:ident $(as $json:literal)?: $type:ty = $default:expr, $check:ident;)*) => {
        /// A queue's settings, which apply to all of its jobs.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct QueueSettings {
            $($(#[$doc])* pub $name: $type,)*
        }

        /// Changes to a queue's [`QueueSettings`]. A setting that is `None` here stays as it is.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct QueueChanges {
            $(pub $name: Option<$type>,)*
            /// A change to the queue's push target. An engine that runs in your own process refuses
            /// a new target, since only a server delivers jobs.
            pub target: Option<TargetChange>,
            /// Makes the call fail as not found, instead of creating a queue that does not exist.
            pub must_exist: bool,
        }

        impl Default for QueueSettings {
            fn default() -> QueueSettings {
                QueueSettings { $($name: $default),* }
            }
        }

        impl QueueSettings {
            /// Gives these settings with `changes` made. Call [`Self::check`] on the result.
            pub fn changed_by(&self, changes: &QueueChanges) -> QueueSettings {
                QueueSettings { $($name: changes.$name.unwrap_or(self.$name)),* }
            }

            /// Refuses settings that no queue may have, and names the one at fault.
            pub fn check(&self) -> Result<()> {
                $($check(stringify!($name), self.$name)?;)*
                check_backoff_order(self.backoff, self.max_backoff)
            }
        }
    };
}

for_each_queue_setting!(define_settings);

/// Checks the lease time that a claim asks for in place of its queue's.
pub fn check_lease(lease: Duration) -> Result<()> {
    long_enough_to_renew("lease", lease)
}

/// Checks the options with which a job replaces its queue's settings for retries.
fn check_retries(
    max_attempts: Option<u32>,
    backoff: Option<Duration>,
    max_backoff: Option<Duration>,
) -> Result<()> {
    at_least_one("max_attempts", max_attempts.unwrap_or(1))?;
    check_backoff_order(backoff.unwrap_or_default(), max_backoff.unwrap_or(Duration::MAX))?;
    check_duration("backoff", backoff.unwrap_or_default())?;
    check_duration("max_backoff", max_backoff.unwrap_or_default())
}

impl JobOptions {
    /// Refuses options that no job may have, and names the one at fault.
    pub fn check(&self) -> Result<()> {
        check_retries(self.max_attempts, self.backoff, self.max_backoff)?;
        check_duration("delay", self.delay)?;
        if self.at.is_some() && !self.delay.is_zero() {
            return Err(Error::invalid("a job takes either a delay or a time to run at, not both"));
        }
        if self.at.is_some_and(|at| at > Timestamp::LAST_WRITTEN) {
            return Err(Error::invalid("a job's time to run at cannot be after the year 9999"));
        }
        self.debounce.iter().try_for_each(Debounce::check)
    }
}

impl Debounce {
    /// Refuses a `time` that is zero or longer than `max`, and any time over 100 years.
    pub fn check(&self) -> Result<()> {
        longer_than_zero("a debounce's time", self.time)?;
        let Some(max) = self.max else { return Ok(()) };
        if self.time > max {
            return Err(Error::invalid(format!(
                "a debounce's time ({:?}) cannot be longer than its max ({max:?})",
                self.time
            )));
        }
        check_duration("a debounce's max", max)
    }
}

/// Refuses a time so long that adding it to the present could overflow.
pub fn check_duration(setting: &str, duration: Duration) -> Result<()> {
    if duration > MAX_DURATION {
        return Err(Error::invalid(format!("{setting} cannot be longer than 100 years")));
    }
    Ok(())
}

fn check_backoff_order(first: Duration, longest: Duration) -> Result<()> {
    if first > longest {
        return Err(Error::invalid(format!(
            "backoff ({first:?}) cannot be longer than max_backoff ({longest:?})"
        )));
    }
    Ok(())
}

fn long_enough_to_renew(setting: &str, lease: Duration) -> Result<()> {
    if lease < MIN_LEASE {
        return Err(Error::invalid(format!("a {setting} must be at least {MIN_LEASE:?}")));
    }
    check_duration(setting, lease)
}

fn longer_than_zero(setting: &str, duration: Duration) -> Result<()> {
    if duration.is_zero() {
        return Err(Error::invalid(format!("{setting} must be longer than zero")));
    }
    check_duration(setting, duration)
}

fn at_least_one(setting: &str, count: u32) -> Result<()> {
    if count == 0 {
        return Err(Error::invalid(format!("{setting} must be at least 1")));
    }
    Ok(())
}

fn any_value<T>(_setting: &str, _value: T) -> Result<()> {
    Ok(())
}

/// Changes a queue's settings, and creates it if it does not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigureQueue {
    pub queue: Name,
    pub changes: QueueChanges,
}

/// Names a queue.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct QueueRef {
    pub queue: Name,
}

/// Asks for a page of the namespace's queues.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListQueues {
    pub page: PageRequest,
}

/// A queue's settings, and how many jobs it has.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueInfo {
    pub name: Name,
    pub settings: QueueSettings,
    pub counts: JobCounts,
    /// How long the oldest ready job has been ready. It is `None` if no job is ready.
    pub oldest_ready: Option<Duration>,
    /// For a push queue, its target's URL without the query.
    pub target: Option<String>,
}

/// A queue's last hour, minute by minute.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueHistory {
    /// The sixty minutes, oldest first. The last is still under way.
    pub minutes: Vec<QueueMinute>,
}

/// One minute of a queue's history. `enqueued`, `succeeded`, `failed` and `died` count what
/// happened during it. The other counts are the jobs in each unfinished state at its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueueMinute {
    /// When the minute began.
    pub start: Timestamp,
    pub enqueued: u64,
    pub succeeded: u64,
    /// How many attempts failed, whether or not their jobs had any left.
    pub failed: u64,
    pub died: u64,
    pub delayed: u64,
    pub ready: u64,
    pub running: u64,
    pub waiting: u64,
}

/// Asks for a page of the groups that have ready or running jobs in a queue.
#[derive(Clone, Debug, PartialEq)]
pub struct ListGroups {
    pub queue: Name,
    pub page: PageRequest,
}

/// One group of a queue's jobs, with its counts.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupInfo {
    pub name: Name,
    /// How many of the group's jobs are ready. The count stops at 100.
    pub ready: u64,
    /// Whether more jobs are ready than `ready` counts.
    pub more_ready: bool,
    /// How many of the group's jobs are running.
    pub running: u64,
    /// The group limit that keeps this group's jobs from starting, if any.
    pub hold: Option<Hold>,
}

/// How many jobs a queue retains in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct JobCounts {
    pub delayed: u64,
    pub ready: u64,
    pub running: u64,
    pub succeeded: u64,
    pub dead: u64,
    pub cancelled: u64,
    pub waiting: u64,
}

impl JobCounts {
    /// Gives the count for `state`, so that it can be read or changed.
    pub fn of(&mut self, state: JobState) -> &mut u64 {
        match state {
            JobState::Delayed => &mut self.delayed,
            JobState::Ready => &mut self.ready,
            JobState::Running => &mut self.running,
            JobState::Succeeded => &mut self.succeeded,
            JobState::Dead => &mut self.dead,
            JobState::Cancelled => &mut self.cancelled,
            JobState::Waiting => &mut self.waiting,
        }
    }

    /// Counts the jobs that are delayed, ready, running or waiting.
    pub fn unfinished(&self) -> u64 {
        [self.ready, self.running, self.waiting].into_iter().fold(self.delayed, u64::saturating_add)
    }
}
