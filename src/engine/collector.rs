//! Takes the outcome of each request to whatever saves, checks or counts it.

use anyhow::{Result, ensure};

use super::HarnessJob;
use super::attempt::AttemptFiles;
use super::load::{Haste, Part, RequestChecks, RequestFiles, RequestOutcome, Schedule, Span, WindowTotals};
use super::workload::LoadShape;
use crate::record::{Metrics, code};
use crate::study::OutputLength;

/// A warm-up fails the attempt only if none of its requests is answered.
pub struct WarmupChecks {
    pub checks: RequestChecks,
    planned: u64,
}

impl WarmupChecks {
    pub fn new(job: &HarnessJob, shape: Option<LoadShape>) -> Self {
        let checks = RequestChecks::new(LoadShape::default(), &job.workload, &job.engine);
        let planned = shape.and_then(|shape| shape.requests).unwrap_or(u64::MAX);
        Self { checks, planned }
    }

    pub fn add(&mut self, outcome: &RequestOutcome) -> Result<()> {
        self.checks.add(outcome);
        let is_hopeless = self.checks.has_long_streak() || self.checks.requests >= self.planned;
        ensure!(self.checks.answered() > 0 || !is_hopeless, "warm-up: {}", self.checks.failures());
        Ok(())
    }

    pub fn conclude(&self, attempt: &AttemptFiles) -> Result<()> {
        if self.checks.failed > 0 {
            let failures = self.checks.failures();
            ensure!(self.checks.answered() > 0 || self.planned == u64::MAX, "warm-up: {failures}");
            attempt.warn(code::WARMUP_FAILED, format!("the engine may not have been warm: {failures}"));
        }
        Ok(())
    }
}

/// Of the measured load.
pub struct Collector<'a> {
    files: RequestFiles<'a>,
    pub lead_in: WarmupChecks,
    pub checks: RequestChecks,
    pub totals: WindowTotals,
    first_send: f64,
    last_send: f64,
    pub last_end: f64,
}

impl<'a> Collector<'a> {
    pub fn new(
        job: &HarnessJob,
        (shape, warmup): (LoadShape, Option<LoadShape>),
        haste: Haste,
        files: RequestFiles<'a>,
        attainment: Option<f64>,
    ) -> Self {
        let workload = &job.workload;
        // An overloaded engine may refuse requests instead of queueing them, which should end the load too.
        let arrivals = shape.rate.zip(shape.seconds).filter(|_| haste.ends_on_overload);
        let most_requests =
            arrivals.map(|(rate, seconds)| ((rate * seconds).ceil() * f64::from(shape.turns)) as u64);
        Self {
            files,
            lead_in: WarmupChecks::new(job, warmup),
            checks: RequestChecks::new(shape, workload, &job.engine).of_at_most(most_requests),
            totals: WindowTotals::new(workload.slo, attainment),
            first_send: f64::INFINITY,
            last_send: 0.0,
            last_end: 0.0,
        }
    }

    /// `window` is None until a steady one has opened.
    pub fn add(
        &mut self,
        outcome: &RequestOutcome,
        part: Part,
        began: f64,
        window: Option<Span>,
    ) -> Result<()> {
        self.last_end = self.last_end.max(outcome.ended);
        if let Some(window) = window {
            self.totals.add_work(outcome, window, part != Part::BrokenOff);
        }
        match part {
            Part::Asked => {}
            Part::Filler if window.is_none_or(|window| outcome.sent <= window.from) => {
                return self.lead_in.add(outcome);
            }
            Part::Filler | Part::BrokenOff => return Ok(()),
        }
        (self.first_send, self.last_send) =
            (self.first_send.min(outcome.sent), self.last_send.max(outcome.sent));
        self.files.add(outcome, began)?;
        self.checks.add(outcome);
        self.totals.add_timings(outcome);
        ensure!(!self.checks.is_hopeless(), self.checks.failure().unwrap_or_default());
        Ok(())
    }

    /// These count all of the study's requests, whatever the window.
    pub fn report_counts(&self, length: OutputLength, schedule: &Schedule, attempt: &AttemptFiles) {
        let (shape, checks, mut metrics) = (schedule.shape, &self.checks, Metrics::default());
        let is_timed = !shape.is_steady && shape.requests.is_none() && !schedule.has_ended_early();
        let offered = match shape.seconds.filter(|_| is_timed) {
            Some(seconds) => checks.requests as f64 / seconds.max(self.last_send - schedule.began),
            None if shape.is_steady => {
                let until = self.last_send.max(schedule.asked_until());
                checks.requests as f64 / (until - self.first_send)
            }
            None => (checks.requests as f64 - 1.0) / (self.last_send - self.first_send),
        };
        metrics.set("offered_requests_per_second", (shape.open_loop && offered > 0.0).then_some(offered));
        metrics.set("failed_requests", (checks.failed + checks.given_up) as f64);
        metrics
            .set("truncated_requests", (length == OutputLength::Natural).then_some(checks.truncated as f64));
        attempt.metrics.borrow_mut().extend(metrics.iter());
    }
}
