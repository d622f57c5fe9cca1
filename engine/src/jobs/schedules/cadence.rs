//! The times of a schedule's ticks. All times here are on the schedule's own clock.

use std::time::Duration;

use anabranch_types::{Error, Result, Timestamp, Timing, check_duration};
use croner::parser::{CronParser, FixedTimeRule, Year};
use croner::{Cron, CronError};
use jiff::ZonedDateTime;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::schema::TickClock;

/// Each tick is a synced commit.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const MICROS_PER_SECOND: u64 = 1_000_000;

pub enum Cadence {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

impl TickClock {
    pub fn of(timing: &Timing) -> TickClock {
        if timing.every.is_some() { TickClock::Steady } else { TickClock::Wall }
    }
}

impl Cadence {
    pub fn new(timing: &Timing) -> Result<Cadence> {
        match timing {
            Timing { cron: Some(line), tz, every: None } => {
                let cron = parse_cron(line).map_err(|cause| {
                    Error::invalid(format!("the cron line {line:?} is not valid: {cause}"))
                })?;
                let zone = tz.as_deref().map_or(Ok(TimeZone::UTC), find_zone)?;
                Ok(Cadence::Cron(Box::new(cron), zone))
            }
            Timing { cron: None, tz: Some(_), every: Some(_) } => {
                Err(Error::invalid("tz goes with cron, and not with every"))
            }
            Timing { cron: None, tz: None, every: Some(period) } => {
                if *period < SHORTEST_INTERVAL {
                    let message = format!("every must be at least {SHORTEST_INTERVAL:?}");
                    return Err(Error::invalid(message));
                }
                check_duration("every", *period).map(|()| Cadence::Every(*period))
            }
            _ => Err(Error::invalid("a schedule has exactly one of cron and every")),
        }
    }

    /// The tick after `time`. An interval is counted from `time`.
    pub fn after(&self, time: Timestamp) -> Result<Timestamp> {
        match self {
            Cadence::Cron(cron, zone) => {
                search(cron, zone, time, |from| cron.find_next_occurrence(from, false))
            }
            Cadence::Every(period) => Ok(time.after(*period)),
        }
    }

    /// The last tick that is not after `now`, given one that is `due`. It does not walk the ticks
    /// in between, so an outage of any length costs the same.
    pub fn latest(&self, due: Timestamp, now: Timestamp) -> Result<Timestamp> {
        match self {
            Cadence::Cron(cron, zone) => {
                let found =
                    search(cron, zone, now, |from| cron.find_previous_occurrence(from, true));
                Ok(found?.max(due))
            }
            Cadence::Every(period) => {
                let Timestamp(period) = Timestamp(0).after(*period);
                Ok(Timestamp(now.0 - now.0.saturating_sub(due.0) % period))
            }
        }
    }
}

/// Under `FixedTimeRule::All`, a time that daylight saving skips runs at the end of the gap, and
/// one that it repeats runs the first time. That rule would silence a line such as `*/5 * * * *` for
/// an hour, so a line that takes every hour goes by real time instead.
fn parse_cron(line: &str) -> Result<Cron, CronError> {
    // A line with years would come to an end.
    let parser = |rule| CronParser::builder().year(Year::Disallowed).fixed_time_rule(rule).build();
    let cron = parser(FixedTimeRule::All).parse(line)?;
    let takes_every_hour = (0..24).all(|hour| cron.pattern.hour_match(hour) == Ok(true));
    if takes_every_hour { parser(FixedTimeRule::SingleValue).parse(line) } else { Ok(cron) }
}

fn find_zone(name: &str) -> Result<TimeZone> {
    let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| {
        Error::invalid(format!("the time zone {name:?} is unknown: write one like Europe/Berlin"))
    })
}

fn search(
    cron: &Cron,
    zone: &TimeZone,
    from: Timestamp,
    find: impl FnOnce(&ZonedDateTime) -> Result<ZonedDateTime, CronError>,
) -> Result<Timestamp> {
    let from = jiff::Timestamp::from_second((from.0 / MICROS_PER_SECOND).cast_signed()).ok();
    let found = from.and_then(|from| find(&from.to_zoned_datetime(zone.clone())).ok());
    let micros = found.and_then(|found| found.timestamp().as_microsecond().try_into().ok());
    micros.map(Timestamp).ok_or_else(|| {
        Error::invalid(format!("the cron line {:?} names no time that will come", cron.as_str()))
    })
}
