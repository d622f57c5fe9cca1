//! `GET /metrics`, in the OpenMetrics text form that Prometheus reads.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use anabranch_engine::Survey;
use anabranch_engine::{Engine, Quota};
use anabranch_types::{
    ConsumerInfo, Error, JobCounts, JobState, JournalEvent, Name, QueueInfo, ScheduleInfo,
    Timestamp,
};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Metric, Registry};

use super::{App, Caller, Refusal};

/// How many queues, schedules, consumers and namespaces get series of their own: the worst off.
const NAMED: usize = 100;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const HELP: &[(&str, &str)] = &[
    ("connections", "Open connections."),
    ("calls", "Calls in progress, of every kind."),
    ("incoming_bytes", "Bytes of large requests that are being read or await their answer."),
    ("refusals", "Refusals at a limit on what is held at once."),
    ("healthy", "1 while the engine takes writes."),
    ("outages", "Times that the store has stopped taking writes."),
    ("commit_seconds", "Time to apply, sync and publish a group of requests."),
    ("sync_seconds", "Time to write and sync a group in the journal."),
    ("pack_seconds", "Time to pack the journal by stream."),
    ("journal_bytes", "Bytes committed."),
    (
        "job_journal_entries",
        "Entries added to jobs' journals: finished steps, waits and their endings.",
    ),
    ("pending_bytes", "Bytes waiting to commit."),
    ("followers", "Open follows."),
    ("waiting_calls", "Reads, claims and awaited results that are waiting."),
    ("packed_bytes", "Live bytes in the packed store."),
    ("survey_complete", "1 if every queue, schedule, consumer and age limit was looked at."),
    ("jobs", "Jobs in each state, over the queues."),
    ("queue_jobs", "A queue's jobs in each state."),
    ("queue_oldest_ready_seconds", "How long a queue's oldest ready job has been ready."),
    ("schedules", "Schedules that are active, and that are paused."),
    ("schedule_jobs", "Jobs that a schedule has enqueued."),
    ("schedule_skips", "Times that a schedule has skipped a tick, or a run of missed ones."),
    ("schedule_overdue_seconds", "How long ago a schedule's next tick was due."),
    ("consumer_lag_records", "Records that a consumer has not consumed."),
    ("consumer_trimmed", "1 for a consumer whose place was trimmed by force."),
    ("retention_blocked_streams", "Streams that a job or a consumer keeps past their age limit."),
];

pub async fn scrape(State(app): State<App>, caller: Caller) -> Result<Response, Refusal> {
    caller.require_admin()?;
    let _turn = app.scrapes.lock().await;
    let (mut all, admission) = (Scrape::default(), &app.admission);
    all.quota("connections", &[], &admission.connections);
    all.quota("calls", &[], &admission.calls);
    all.quota("incoming_bytes", &[], &admission.incoming_bytes);
    let mut surveys = Vec::new();
    for (shard, engine) in app.log.engines() {
        surveys.push(all.engine(&shard.to_string(), &engine).await);
    }
    // A namespace is in one shard, so what follows needs no label for that.
    all.queues(surveys.iter().flat_map(|survey| &survey.queues).collect());
    all.schedules(surveys.iter().flat_map(|survey| &survey.schedules).collect());
    all.consumers(surveys.iter().flat_map(|survey| &survey.consumers).collect());
    all.retention(&surveys);

    let (mut registry, mut body) = (Registry::with_prefix("anabranch"), String::new());
    registry.register_collector(Box::new(all));
    text::encode(&mut body, &registry).map_err(|error| Error::unavailable(error.to_string()))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], body).into_response())
}

type Labels<'a> = &'a [(&'static str, &'a str)];
type Series = (Vec<(&'static str, String)>, Box<dyn Metric>);

/// Gathers series by name, since all of one name must be written together.
#[derive(Debug, Default)]
struct Scrape(BTreeMap<&'static str, Vec<Series>>);

impl Scrape {
    fn add(&mut self, name: &'static str, labels: Labels, metric: impl Metric) {
        let labels = labels.iter().map(|(label, value)| (*label, value.to_string())).collect();
        self.0.entry(name).or_default().push((labels, Box::new(metric)));
    }

    fn gauge(&mut self, name: &'static str, labels: Labels, value: u64) {
        self.add(name, labels, ConstGauge::new(value));
    }

    fn quota(&mut self, name: &'static str, labels: Labels, quota: &Quota) {
        self.gauge(name, labels, quota.used() as u64);
        let labels = [labels, &[("limit", quota.setting())]].concat();
        self.add("refusals", &labels, ConstCounter::new(quota.refusals()));
    }

    async fn engine(&mut self, shard: &str, engine: &Engine) -> Survey {
        let (shard, meters) = (&[("shard", shard)], engine.meters());
        self.gauge("healthy", shard, engine.health().is_ok().into());
        self.add("outages", shard, meters.outages.clone());
        self.add("commit_seconds", shard, meters.commits.0.clone());
        self.add("sync_seconds", shard, meters.syncs.0.clone());
        self.add("pack_seconds", shard, meters.packs.0.clone());
        self.add("journal_bytes", shard, meters.journal_bytes.clone());
        for (event, count) in JournalEvent::ALL.into_iter().zip(&meters.journal_entries) {
            self.add("job_journal_entries", &[shard[0], ("event", event.word())], count.clone());
        }
        self.gauge("pending_bytes", shard, engine.pending_bytes() as u64);
        self.quota("followers", shard, engine.follows());
        self.quota("waiting_calls", shard, engine.waiting_calls());
        // A store that cannot be read must not take the other metrics with it.
        let survey = engine.survey().await;
        let survey = survey.inspect_err(|error| tracing::warn!(%error, "cannot survey the store"));
        let survey = survey.unwrap_or_default();
        self.gauge("survey_complete", shard, survey.is_complete.into());
        if let Some(bytes) = survey.packed_bytes {
            self.gauge("packed_bytes", shard, bytes);
        }
        survey
    }

    fn queues(&mut self, mut queues: Vec<&(Name, QueueInfo)>) {
        let count = |mut counts: JobCounts, state| *counts.of(state);
        for state in JobState::ALL {
            let total = queues.iter().map(|(_, queue)| count(queue.counts, state)).sum();
            self.gauge("jobs", &[("state", state.word())], total);
        }
        queues.sort_by_key(|(_, queue)| {
            Reverse((queue.oldest_ready, queue.counts.unfinished() + queue.counts.dead))
        });
        for (namespace, queue) in queues.into_iter().take(NAMED) {
            let labels = [("namespace", namespace.as_str()), ("queue", queue.name.as_str())];
            for state in JobState::ALL {
                let labels = [labels[0], labels[1], ("state", state.word())];
                self.gauge("queue_jobs", &labels, count(queue.counts, state));
            }
            let age = queue.oldest_ready.unwrap_or_default().as_secs_f64();
            self.add("queue_oldest_ready_seconds", &labels, ConstGauge::new(age));
        }
    }

    fn schedules(&mut self, mut schedules: Vec<&(Name, ScheduleInfo)>) {
        for (state, paused) in [("active", false), ("paused", true)] {
            let count = schedules.iter().filter(|(_, schedule)| schedule.paused == paused).count();
            self.gauge("schedules", &[("state", state)], count as u64);
        }
        let now = Timestamp::from(SystemTime::now());
        let overdue = |schedule: &ScheduleInfo| now.since(schedule.next_tick.unwrap_or(now));
        schedules.sort_by_key(|(_, schedule)| Reverse((overdue(schedule), schedule.skipped)));
        for (namespace, schedule) in schedules.into_iter().take(NAMED) {
            let labels = [
                ("namespace", namespace.as_str()),
                ("queue", schedule.queue.as_str()),
                ("schedule", schedule.name.as_str()),
            ];
            self.add("schedule_jobs", &labels, ConstCounter::new(schedule.jobs));
            self.add("schedule_skips", &labels, ConstCounter::new(schedule.skipped));
            let seconds = ConstGauge::new(overdue(schedule).as_secs_f64());
            self.add("schedule_overdue_seconds", &labels, seconds);
        }
    }

    fn consumers(&mut self, mut consumers: Vec<&(Name, ConsumerInfo)>) {
        consumers.sort_by_key(|(_, consumer)| Reverse((consumer.trimmed, consumer.lag)));
        for (namespace, consumer) in consumers.into_iter().take(NAMED) {
            let labels = [
                ("namespace", namespace.as_str()),
                ("stream", consumer.stream.as_str()),
                ("consumer", consumer.name.as_str()),
            ];
            self.gauge("consumer_lag_records", &labels, consumer.lag);
            if consumer.trimmed {
                self.gauge("consumer_trimmed", &labels, 1u64);
            }
        }
    }

    fn retention(&mut self, surveys: &[Survey]) {
        let mut blocked = BTreeMap::<&str, u64>::new();
        for (namespace, limit) in surveys.iter().flat_map(|survey| &survey.age_limits) {
            *blocked.entry(namespace.as_str()).or_default() += limit.blocked;
        }
        let mut blocked = Vec::from_iter(blocked);
        blocked.sort_by_key(|(_, streams)| Reverse(*streams));
        for (namespace, streams) in blocked.into_iter().take(NAMED) {
            self.gauge("retention_blocked_streams", &[("namespace", namespace)], streams);
        }
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help) in HELP {
            let Some(all @ [(labels, first), ..]) = self.0.get(name).map(Vec::as_slice) else {
                continue;
            };
            let mut family = encoder.encode_descriptor(name, help, None, first.metric_type())?;
            if labels.is_empty() {
                first.encode(family)?;
                continue;
            }
            for (labels, metric) in all {
                metric.encode(family.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}
