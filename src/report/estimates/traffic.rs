//! The trace to price, read an hour at a time.

use std::path::{Path, PathBuf};

use crate::engine::{TraceFile, TraceRow};
use crate::estimate::{self, BURST_SECONDS, Fleet, HOUR, PERIOD_SECONDS, Request};
use crate::record::Refuse;
use crate::refuse;
use crate::study::{Slo, TraceUnit, Workload};

/// An hour's requests are held in memory.
const MOST_PER_HOUR: usize = 20_000_000;
const MOST_HOURS: f64 = 366.0 * 24.0;

#[derive(Default, Debug)]
pub struct Traffic {
    pub trace: Option<PathBuf>,
    pub trace_unit: Option<TraceUnit>,
    pub trace_start_seconds: f64,
    pub trace_scale: f64,
    pub duration_seconds: Option<f64>,
    pub replicas: Option<u32>,
    pub slo: Option<Slo>,
}

/// The requests of one period.
#[derive(Clone, Copy)]
pub(in crate::report) struct Demand {
    pub start_seconds: f64,
    pub seconds: f64,
    pub requests: f64,
    pub input_tokens: f64,
    pub output_tokens: f64,
    /// Requests a second, in its busiest `BURST_SECONDS`.
    pub burst_rate: f64,
}

/// Hands over each request until `take` says false. Returns what an estimate must say of the trace.
pub fn read_trace(
    file: &Path,
    workload: &Workload,
    mut take: impl FnMut(Request) -> anyhow::Result<bool>,
) -> anyhow::Result<Vec<String>> {
    let mut trace = TraceFile::of(Path::new("."), file, workload).or_refuse()?;
    let (mut has_prefixes, mut has_images) = (false, false);
    while let Some(TraceRow { seconds, input_tokens, output_tokens, images, hash_ids, .. }) =
        trace.read().or_refuse()?
    {
        has_prefixes |= !hash_ids.is_empty();
        has_images |= images > Some(0);
        if !take(Request { seconds, input: input_tokens, output: output_tokens })? {
            break;
        }
    }
    let notes = [
        (
            has_prefixes,
            "The trace has shared prefixes, but every prompt is priced in full, as without a cache.".into(),
        ),
        (
            has_images,
            "The trace's images are priced only as the input tokens that it counts for them.".into(),
        ),
        (
            trace.failed_rows > 0,
            format!("Rows without output tokens are left out as failed: {}.", trace.failed_rows),
        ),
    ];
    Ok(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note).collect())
}

impl Traffic {
    /// Also returns the notes of `read_trace`.
    pub(super) fn serve(&self, fleets: &mut [&mut Fleet]) -> anyhow::Result<(Vec<Demand>, Vec<String>)> {
        let Some(file) = &self.trace else { refuse!("name the trace to estimate with --trace") };
        let (trace_unit, trace_start_seconds) = (self.trace_unit, self.trace_start_seconds);
        let slice = Workload {
            trace_unit,
            trace_start_seconds,
            trace_scale: Some(self.trace_scale),
            ..Workload::default()
        };
        let (mut hour, mut start, mut demand) = (Vec::<Request>::new(), 0.0, Vec::new());
        let mut serve_hour = |hour: &[Request], start: f64, seconds: f64| {
            fleets.iter_mut().for_each(|fleet| fleet.add_hour(hour, start, seconds));
            let periods = estimate::periods(hour, start, seconds).into_iter().zip(0..);
            demand.extend(periods.map(|(requests, at)| {
                let offset = f64::from(at) * PERIOD_SECONDS;
                Demand::new(requests, start + offset, (seconds - offset).min(PERIOD_SECONDS))
            }));
        };
        let notes = read_trace(file, &slice, |request| {
            if self.duration_seconds.is_some_and(|end| request.seconds >= end) {
                return Ok(false);
            }
            if hour.len() >= MOST_PER_HOUR || request.seconds > MOST_HOURS * HOUR {
                refuse!(
                    "{}: an estimate takes {MOST_PER_HOUR} requests an hour, for a year; check --trace-unit and --trace-scale",
                    file.display()
                );
            }
            while request.seconds >= start + HOUR {
                serve_hour(&std::mem::take(&mut hour), start, HOUR);
                start += HOUR;
            }
            hour.push(request);
            Ok(true)
        })?;
        let Some(last) = hour.last() else {
            refuse!("{}: no request arrives within --duration-seconds", file.display())
        };
        serve_hour(&hour, start, last.seconds - start);
        Ok((demand, notes))
    }
}

impl Demand {
    fn new(requests: &[Request], start_seconds: f64, seconds: f64) -> Self {
        let sum = |of: fn(&Request) -> u32| requests.iter().map(|request| f64::from(of(request))).sum();
        let bursts = requests
            .chunk_by(|a, b| (a.seconds / BURST_SECONDS).floor() == (b.seconds / BURST_SECONDS).floor());
        Self {
            start_seconds,
            seconds,
            requests: requests.len() as f64,
            input_tokens: sum(|request| request.input),
            output_tokens: sum(|request| request.output),
            burst_rate: bursts.map(<[_]>::len).max().unwrap_or_default() as f64 / BURST_SECONDS,
        }
    }
}
