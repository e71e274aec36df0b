//! Reads an engine's gauges during a load, for `engine.csv` and the `engine.*` metrics.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::gauges::Gauges;
use super::steady::Span;
use crate::engine::clock::seconds;
use crate::engine::endpoint::Endpoint;
use crate::record::Metrics;
use crate::record::metric::HIT_RATE;
use crate::study::EngineKind;
use crate::sys::monotonic;

const FILE: &str = "engine.csv";
/// The load is not under way when the first and last readings are taken, so the page is due at once.
const IDLE_PATIENCE: Duration = Duration::from_secs(2);
const SHORTEST_INTERVAL_SECONDS: f64 = 0.1;
const LONGEST_INTERVAL_SECONDS: f64 = 1.0;
/// Making the page takes the engine's own time, so pauses are at least this many times as long.
const PAUSE_PER_READING: f64 = 20.0;

#[derive(Serialize)]
struct Row {
    /// After the study's first request was due, as in requests.csv.
    seconds: f64,
    running_requests: Option<f64>,
    waiting_requests: Option<f64>,
    kv_cache_usage: Option<f64>,
    preemptions: Option<f64>,
}

pub struct Monitor<'a> {
    endpoint: &'a Endpoint,
    /// None for an engine without gauges, which is then left alone.
    rows: Option<csv::Writer<File>>,
    readings: Vec<(f64, Gauges)>,
}

impl<'a> Monitor<'a> {
    /// Takes the first reading, so call it just before the load begins.
    pub async fn begin(endpoint: &'a Endpoint, dir: &Path) -> Result<Self> {
        let first = timeout(IDLE_PATIENCE, Gauges::read(endpoint)).await.unwrap_or(None);
        let rows = first.map(|_| csv::Writer::from_path(dir.join(FILE))).transpose();
        let rows = rows.with_context(|| format!("cannot create {FILE}"))?;
        Ok(Self { endpoint, rows, readings: first.map(|gauges| (monotonic(), gauges)).into_iter().collect() })
    }

    /// The engine that the page shows the server to be.
    pub fn kind(&self) -> Option<EngineKind> {
        self.readings.first()?.1.kind
    }

    /// Reads often at first, so that a short load has readings too, and at once when told to.
    /// Returns only if the file cannot be written.
    pub async fn watch(&mut self, began: f64, read_now: &Notify) -> anyhow::Error {
        if self.rows.is_none() {
            return std::future::pending().await;
        }
        let mut last_took = 0.0;
        loop {
            let pause = ((monotonic() - began) / 20.0).max(PAUSE_PER_READING * last_took);
            let pause = seconds(pause.clamp(SHORTEST_INTERVAL_SECONDS, LONGEST_INTERVAL_SECONDS));
            timeout(pause, read_now.notified()).await.ok();
            let asked = monotonic();
            if let Err(error) = self.read(began).await {
                return error;
            }
            last_took = monotonic() - asked;
        }
    }

    /// Takes the last reading, which completes the counters.
    pub async fn end(&mut self, began: f64) -> Result<()> {
        timeout(IDLE_PATIENCE, self.read(began)).await.unwrap_or(Ok(()))
    }

    async fn read(&mut self, began: f64) -> Result<()> {
        let Some(rows) = &mut self.rows else { return Ok(()) };
        let Some(gauges) = Gauges::read(self.endpoint).await else { return Ok(()) };
        let at = monotonic();
        self.readings.push((at, gauges));
        rows.serialize(Row {
            seconds: ((at - began) * 1e6).round() / 1e6,
            running_requests: gauges.running,
            waiting_requests: gauges.waiting,
            kv_cache_usage: gauges.kv_cache_usage,
            preemptions: growth(&self.readings, Span { from: self.readings[0].0, to: at }, |it| {
                it.preemptions
            }),
        })?;
        rows.flush().with_context(|| format!("cannot write {FILE}"))
    }

    /// The page's hit rate stands in only where the answers' own `usage` gave none.
    /// Gauges are taken over `window`, and counters over `counted`.
    pub fn add_metrics(&self, window: Span, counted: Span, metrics: &mut Metrics) {
        let readings = &self.readings;
        metrics.set("engine.running_requests", mean(&inside(readings, window, |it| it.running), window));
        metrics.set("engine.waiting_requests", mean(&inside(readings, window, |it| it.waiting), window));
        let usage = inside(readings, window, |it| it.kv_cache_usage);
        metrics.set("engine.peak_kv_cache_usage", usage.iter().map(|&(_, share)| share).reduce(f64::max));
        metrics.set("engine.preemptions", growth(readings, counted, |it| it.preemptions));
        let cache = growth(readings, counted, |it| it.cache_hits)
            .zip(growth(readings, counted, |it| it.cache_queries));
        metrics.set(HIT_RATE, metrics.get(HIT_RATE).or(cache.map(|(hits, queries)| hits / queries)));
    }
}

fn inside(readings: &[(f64, Gauges)], window: Span, of: fn(&Gauges) -> Option<f64>) -> Vec<(f64, f64)> {
    readings
        .iter()
        .filter(|(at, _)| window.holds(*at))
        .filter_map(|(at, gauges)| Some((*at, of(gauges)?)))
        .collect()
}

/// Each value stands for the time since the reading before it, and the last one for the rest too.
/// llama.cpp answers only between two steps, so a reading that comes late tells of the long step before it.
fn mean(values: &[(f64, f64)], window: Span) -> Option<f64> {
    let ends = values.array_windows().map(|[(at, _), _]| *at).chain([window.to]);
    let mut from = window.from;
    let parts =
        values.iter().zip(ends).map(|((_, value), to)| value * (to - std::mem::replace(&mut from, to)));
    parts.reduce(|sum, part| sum + part).map(|sum| sum / window.seconds())
}

/// Of a counter, between the readings that are nearest to the window's edges.
fn growth(readings: &[(f64, Gauges)], window: Span, of: fn(&Gauges) -> Option<f64>) -> Option<f64> {
    let nearest = |time: f64| {
        let after = readings.partition_point(|(at, _)| *at < time);
        let around = readings.get(after.saturating_sub(1)..readings.len().min(after + 1))?;
        around.iter().min_by(|a, b| (a.0 - time).abs().total_cmp(&(b.0 - time).abs()))
    };
    let (first, last) = (nearest(window.from)?, nearest(window.to)?);
    // A counter with labels appears with its first count, and falls only if the engine has restarted.
    Some(of(&last.1)? - of(&first.1).unwrap_or(0.0)).filter(|&growth| growth >= 0.0 && first.0 < last.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_window_counts_and_close_readings_weigh_less() {
        let reading = |(at, running, count)| {
            (at, Gauges { running: Some(running), preemptions: Some(count), ..Gauges::default() })
        };
        let readings =
            [(0.0, 99.0, 5.0), (1.25, 8.0, 7.0), (1.5, 8.0, 7.0), (4.7, 2.0, 10.0), (9.0, 99.0, 50.0)]
                .map(reading);
        let window = Span { from: 1.0, to: 5.0 };
        assert_eq!(mean(&inside(&readings, window, |it| it.running), window), Some(2.75));
        assert_eq!(growth(&readings, window, |it| it.preemptions), Some(3.0));
        assert_eq!(growth(&readings, Span::ALWAYS, |it| it.preemptions), Some(45.0));
        assert_eq!(mean(&inside(&readings, window, |it| it.waiting), window), None);
        assert_eq!(growth(&readings[..1], window, |it| it.preemptions), None);
    }
}
