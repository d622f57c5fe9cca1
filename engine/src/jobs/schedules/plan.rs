//! Between what a user says of a schedule and the [`Plan`] that is stored.

use anabranch_types::{
    Entries, Entry, Error, JobOptions, Limits, Name, NewJob, Result, SCHEDULE_HEADER, ScheduleSpec,
    SetSchedule, TICK_HEADER, Timestamp, check_limit, tick_text,
};

use super::cadence::Cadence;
use crate::jobs::enqueue::JobDraft;
use crate::schema::Plan;

/// Every tick rewrites the payload with its schedule's row, and every listing reads it.
const MAX_PAYLOAD_BYTES: usize = 64 << 10;

impl Plan {
    /// Refuses now whatever a tick would fail on later.
    pub fn checked(limits: &Limits, request: SetSchedule, now: Timestamp) -> Result<Plan> {
        let SetSchedule { queue, name, spec } = request;
        let ScheduleSpec { timing, payload, options, missed, skip_if_unfinished } = spec;
        limits.check_name(&name)?;
        timing.cron.iter().chain(&timing.tz).try_for_each(|text| {
            let what = "a cron line's or a time zone's size in bytes";
            check_limit(what, text.len(), "max-name-bytes", limits.name_bytes)
        })?;
        Cadence::new(&timing)?.after(now)?;
        check_options(&options)?;
        let what = "a schedule's payload in bytes";
        check_limit(what, payload.size(), "for every schedule", MAX_PAYLOAD_BYTES)?;
        let is_taken = |header: &&str| payload.header(header).is_some();
        if let Some(header) = [SCHEDULE_HEADER, TICK_HEADER].into_iter().find(is_taken) {
            return Err(Error::invalid(format!("a schedule sets the header {header} itself")));
        }

        let job = NewJob { queue, payload, link: None, options };
        let job = Entries::new(&[Entry::Job(Box::new(job))]).into_bytes();
        let plan = Plan { timing, job, missed, skip_if_unfinished };
        let sample = plan.job_for(&name, now)?;
        limits.check_entries(&Entries::new(&[Entry::Job(Box::new(sample.clone()))]))?;
        JobDraft::new(sample).map(|_| plan)
    }

    pub fn spec(&self) -> Result<ScheduleSpec> {
        let NewJob { payload, options, .. } = self.decoded_job()?;
        let Plan { missed, skip_if_unfinished, .. } = *self;
        Ok(ScheduleSpec {
            timing: self.timing.clone(),
            payload,
            options,
            missed,
            skip_if_unfinished,
        })
    }

    /// The tick travels in the payload's headers, so it reaches every kind of worker, outlasts the
    /// retry of a dead job, and costs other jobs nothing.
    pub fn job_for(&self, schedule: &Name, tick: Timestamp) -> Result<NewJob> {
        let job = self.decoded_job()?;
        let payload = job.payload.with_header(SCHEDULE_HEADER, schedule.as_str());
        Ok(NewJob { payload: payload.with_header(TICK_HEADER, tick_text(tick)), ..job })
    }

    fn decoded_job(&self) -> Result<NewJob> {
        match Entries::parse(self.job.clone()).ok().and_then(|entries| entries.decode().next()) {
            Some(Entry::Job(job)) => Ok(*job),
            _ => Err(Error::corrupt("the store is damaged: a schedule's job cannot be decoded")),
        }
    }
}

fn check_options(options: &JobOptions) -> Result<()> {
    let unfit = [
        ("unique", options.unique.is_some(), "only its first tick would get a job"),
        ("debounce", options.debounce.is_some(), "each tick's job would replace the last"),
        ("at", options.at.is_some(), "each job runs at its own tick"),
        ("after", !options.after.is_empty(), "only its first tick would have anything to wait for"),
    ];
    match unfit.into_iter().find(|(_, is_set, _)| *is_set) {
        Some((option, _, why)) => {
            Err(Error::invalid(format!("a schedule cannot have the option {option}: {why}")))
        }
        None => Ok(()),
    }
}
