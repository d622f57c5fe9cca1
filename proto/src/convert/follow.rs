use anabranch_types::{
    Condition, Event, Filter, Follow, FollowEnd, Place, Report, SkipReason, Start,
    UnavailableReason,
};

use super::*;
use crate::v1::{self, follow_request, item, report};

enums! {
    FollowEnd { Finished, CaughtUp }
    UnavailableReason { Stalled, NotFound, Deleted, Trimmed, Corrupt }
    SkipReason { Depth, Cycle, Open, Limit }
}

structs!(Place => Place { stream, path });

impl Request for Follow {
    type Message = v1::FollowRequest;

    fn into_message(self, namespace: &Name) -> v1::FollowRequest {
        let Follow { stream, start, max_depth, max_open, wait, filter, scope } = self;
        let start = match start {
            Start::Oldest => None,
            Start::Now => Some(follow_request::Start::Now(true)),
            Start::Last(count) => Some(follow_request::Start::Last(count)),
            Start::Since(time) => Some(follow_request::Start::Since(time.encode())),
            Start::After(position) => Some(follow_request::Start::After(position.encode())),
        };
        v1::FollowRequest {
            namespace: namespace.to_string(),
            stream: stream.encode(),
            start,
            max_depth,
            max_open,
            no_wait: !wait,
            framed: true,
            conditions: filter.conditions.encode(),
            under: filter.under.encode(),
            scope: scope.encode(),
        }
    }

    fn from_message(message: v1::FollowRequest) -> Result<(Name, Self)> {
        let v1::FollowRequest {
            namespace,
            stream,
            start,
            max_depth,
            max_open,
            no_wait,
            framed: _,
            conditions,
            under,
            scope,
        } = message;
        let start = match start {
            None | Some(follow_request::Start::Now(false)) => Start::Oldest,
            Some(follow_request::Start::Now(true)) => Start::Now,
            Some(follow_request::Start::Last(count)) => Start::Last(count),
            Some(follow_request::Start::Since(time)) => Start::Since(field("since", time)?),
            Some(follow_request::Start::After(position)) => Start::After(Wire::decode(position)?),
        };
        let stream = field("stream", stream)?;
        let filter =
            Filter { conditions: Wire::decode(conditions)?, under: field("under", under)? };
        let follow = Follow {
            stream,
            start,
            max_depth,
            max_open,
            wait: !no_wait,
            filter,
            scope: field("scope", scope)?,
        };
        Ok((decode_namespace(&namespace)?, follow))
    }

    fn asks_for_frames(message: &v1::FollowRequest) -> bool {
        message.framed
    }
}

impl Wire<v1::Condition> for Condition {
    fn encode(self) -> v1::Condition {
        v1::Condition { key: self.key().into(), json: self.json().into() }
    }

    fn decode(wire: v1::Condition) -> Result<Self> {
        Condition::from_json(&wire.key, &wire.json)
    }
}

impl Wire<item::Event> for Event {
    fn encode(self) -> item::Event {
        match self {
            Event::Record(record) => item::Event::Record(record.encode()),
            Event::Report(report) => item::Event::Report(report.encode()),
        }
    }

    fn decode(wire: item::Event) -> Result<Self> {
        match wire {
            item::Event::Record(record) => Wire::decode(record).map(Event::Record),
            item::Event::Report(report) => Wire::decode(report).map(Event::Report),
        }
    }
}

impl Wire<v1::Report> for Report {
    fn encode(self) -> v1::Report {
        let kind = match self {
            Report::Opened { resumed } => report::Kind::Opened(v1::Opened { resumed }),
            Report::Done { until, outcome } => {
                report::Kind::Done(v1::Done { until, outcome: outcome.encode() })
            }
            Report::Unavailable(reason) => report::Kind::Unavailable(reason.encode()),
            Report::Skipped(reason) => report::Kind::Skipped(reason.encode()),
        };
        v1::Report { kind: Some(kind) }
    }

    fn decode(wire: v1::Report) -> Result<Self> {
        Ok(match chosen(wire.kind, "a report")? {
            report::Kind::Opened(v1::Opened { resumed }) => Report::Opened { resumed },
            report::Kind::Done(v1::Done { until, outcome }) => {
                Report::Done { until, outcome: Wire::decode(outcome)? }
            }
            report::Kind::Unavailable(reason) => Report::Unavailable(Wire::decode(reason)?),
            report::Kind::Skipped(reason) => Report::Skipped(Wire::decode(reason)?),
        })
    }
}
