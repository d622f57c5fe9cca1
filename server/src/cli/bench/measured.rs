//! What a generator has measured, and how that is printed.

use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;
use serde_json::json;

use crate::cli::output::Output;

pub struct Measured {
    /// What was counted.
    pub unit: &'static str,
    pub count: u64,
    pub elapsed: Duration,
    /// What each latency is the time of.
    pub span: &'static str,
    pub latencies: Latencies,
    /// The count of each second, where the generator keeps it.
    pub each_second: Vec<u64>,
}

impl Measured {
    pub fn new(
        unit: &'static str,
        count: u64,
        elapsed: Duration,
        span: &'static str,
        latencies: Latencies,
    ) -> Measured {
        Measured { unit, count, elapsed, span, latencies, each_second: Vec::new() }
    }

    pub fn print(&self, output: &mut Output) -> Result<()> {
        let Measured { unit, count, span, .. } = self;
        let seconds = self.elapsed.as_secs_f64();
        let per_second = (*count as f64 / seconds).round();
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| self.latencies.milliseconds_at(quantile));
        output.json_line(&json!({
            "unit": unit,
            "count": count,
            "seconds": seconds,
            "per_second": per_second as u64,
            "each_second": self.each_second,
            "latency_ms": { "p50": p50, "p90": p90, "p99": p99, "p999": p999, "max": max },
        }))?;
        output.say(&format!(
            "{per_second} {unit} a second ({count} in {seconds:.2} s, all checked)"
        ))?;
        output.say(&format!(
            "{span}, in ms: p50 {p50:.2}, p90 {p90:.2}, p99 {p99:.2}, p99.9 {p999:.2}, max {max:.2}"
        ))
    }
}

#[derive(Clone)]
pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Result<Latencies> {
        const HOUR_IN_MICROSECONDS: u64 = 3_600_000_000;
        Ok(Latencies(Histogram::new_with_max(HOUR_IN_MICROSECONDS, 3)?))
    }

    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros() as u64);
    }

    pub fn milliseconds_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1_000.0
    }
}
