//! The two phases of an attempt that send load: `warmup` and `measure`.

use std::path::Path;
use std::pin::pin;

use anyhow::{Result, bail};
use futures_util::future::{Either, select};

use super::HarnessJob;
use super::attempt::AttemptFiles;
use super::collector::{Collector, WarmupChecks};
use super::heating::Heating;
use super::load::{
    Client, Haste, Limits, Monitor, RequestFiles, Schedule, Sender, Sources, Span, has_running_usage,
};
use super::workload::{Conversations, FileScan, LoadShape, Tags, USUAL_BLOCK_TOKENS};
use crate::record::{Warning, code, metric, phase, text};
use crate::study::{EngineKind, Window};
use crate::sys::monotonic;

const BUSY_SHARE: f64 = 0.8;
/// Below this share llem delays a chunk by moments. Above it, it sets the pace.
const SATURATED_SHARE: f64 = 0.95;

pub struct Phases<'a> {
    pub job: &'a HarnessJob,
    pub scan: &'a FileScan,
    pub client: &'a Client<'a>,
    pub attempt: &'a AttemptFiles,
}

impl Phases<'_> {
    pub async fn run(&self) -> Result<()> {
        let Self { job, scan, attempt, .. } = *self;
        let (shape, tags) = (LoadShape::measured(&job.workload, scan), Tags::of(job));
        let heating = Heating::begin(attempt, job.heat_up_seconds)?;
        // A counted warm-up goes in closed loop, and so cannot flow into arrivals.
        let warmup = LoadShape::warmup(&job.workload);
        let flowing = warmup.filter(|warmup| shape.is_steady && warmup.open_loop == shape.open_loop);
        let only_heats = job.heat_up_seconds.map(|seconds| LoadShape::heating(&job.workload, seconds));
        let apart: Vec<_> = warmup
            .filter(|_| flowing.is_none())
            .into_iter()
            .chain(only_heats.filter(|_| !shape.is_steady))
            .collect();
        let began = monotonic();
        for &shape in &apart {
            self.warm_up(shape, tags.as_ref(), &heating).await?;
        }
        let has_warmed_up = !apart.is_empty();
        self.measure((shape, flowing), tags.as_ref(), &heating, has_warmed_up.then_some((began, monotonic())))
            .await
    }

    async fn warm_up(&self, shape: LoadShape, tags: Option<&Tags>, heating: &Heating<'_>) -> Result<()> {
        let Self { job, client, attempt, .. } = *self;
        let mut checks = WarmupChecks::new(job, Some(shape));
        let (is_heating, limits) = (|| heating.goes_on(), Limits::default());
        let schedule = Schedule::begin(
            &job.workload,
            (shape, None),
            &attempt.activity,
            limits,
            Haste::default(),
            &is_heating,
        );
        let sender = Sender::new(client, &schedule, tags, has_running_usage(client.kind));
        sender.run(Sources::new(self.conversations(shape), None), |outcome, _| checks.add(outcome)).await?;
        checks.conclude(attempt)
    }

    /// `warmed_up` is the time of the warm-up that has drained.
    async fn measure(
        &self,
        (shape, warmup): (LoadShape, Option<LoadShape>),
        tags: Option<&Tags>,
        heating: &Heating<'_>,
        warmed_up: Option<(f64, f64)>,
    ) -> Result<()> {
        let Self { job, scan, client, attempt } = *self;
        let workload = &job.workload;
        let shares_prefixes = job.engine.asks_for_prefix_cache() && workload.prompts.is_none();
        let block_tokens = shares_prefixes.then(|| scan.block_tokens.unwrap_or(USUAL_BLOCK_TOKENS));
        let filler = shape.is_steady.then(|| self.conversations(shape.of_filler()));
        let sources = Sources::new(self.conversations(shape).replaying_blocks(block_tokens), filler);
        let files = RequestFiles::create(&attempt.dir, workload.keeps_responses(), client.endpoint)?;
        let mut monitor = Monitor::begin(client.endpoint, &attempt.dir).await?;
        let running_usage = has_running_usage(client.kind) || monitor.kind().is_some_and(has_running_usage);
        let haste = haste(job, shape, monitor.kind().is_some(), running_usage);
        let limits: Vec<_> = job.limits.iter().filter_map(|text| text.parse().ok()).collect();
        let limits = Limits::new(&limits, workload.slo, job.cycles);
        let mut collector = Collector::new(job, (shape, warmup), haste, files, limits.attainment);

        let is_heating = || heating.goes_on();
        let schedule =
            Schedule::begin(workload, (shape, warmup), &attempt.activity, limits, haste, &is_heating);
        let (sender, began) = (Sender::new(client, &schedule, tags, running_usage), schedule.began);
        // A trace has no filler, so its steady window only leaves out both its ends.
        let replayed = scan.trace.as_ref().filter(|_| workload.window == Window::Steady);
        let last_arrival =
            replayed.map(|trace| began + trace.span_seconds.min(shape.seconds.unwrap_or(f64::MAX)));
        let mut trimmed = None;
        let sent = {
            let sending = sender.run(sources, |outcome, part| {
                let rest = last_arrival.map(|to| Span { from: outcome.ended, to });
                let trimmed = *trimmed.get_or_insert(rest.filter(|rest| rest.seconds() > 0.0));
                let window = if shape.is_steady { schedule.span() } else { trimmed.or(Some(Span::ALWAYS)) };
                collector.add(outcome, part, schedule.opened(), window)
            });
            let watching = async {
                if shape.is_steady {
                    schedule.window_edge.notified().await;
                    schedule.window_edge.notify_one();
                }
                monitor.watch(schedule.opened(), &schedule.window_edge).await
            };
            match select(pin!(sending), pin!(watching)).await {
                Either::Left((sent, _)) => sent,
                Either::Right((error, _)) => Err(error),
            }
        };
        let steady = schedule.span().or(trimmed.flatten());
        let span = steady.unwrap_or(Span { from: began, to: collector.last_end.max(began) });
        let lead_in = (collector.lead_in.checks.requests > 0).then_some((began, span.from));
        if let Some(((from, _), (_, to))) = warmed_up.or(lead_in).zip(lead_in.or(warmed_up)) {
            attempt.mark(phase::WARMUP, from, to)?;
        }
        let has_ended_early = schedule.has_ended_early();
        let unbalanced = schedule.imbalance().or((replayed.is_some() && steady.is_none()).then_some(1.0));
        let warnings = (schedule.backlog.borrow_mut().warning(has_ended_early).into_iter())
            .chain(unbalanced.filter(|_| !job.probe).map(|share| short_window(span, share)))
            .chain(heating.warning())
            .chain(scan.warnings.iter().cloned())
            .chain(scan.block_size_warning().filter(|_| shares_prefixes));
        attempt.notes.borrow_mut().warnings.extend(warnings);
        collector.report_counts(workload.output_length, &schedule, attempt);
        sent?;
        if let Some(failure) = collector.checks.failure() {
            bail!(failure);
        }
        report_own_work(&schedule, span, attempt);
        collector.lead_in.conclude(attempt)?;
        monitor.end(schedule.opened()).await?;

        let mut metrics = collector.totals.into_metrics(span.seconds());
        // The whole load lies between the first reading and the last, however near to its ends others are.
        monitor.add_metrics(span, steady.unwrap_or(Span::ALWAYS), &mut metrics);
        // The study's own `stop` or `ignore_eos` may let the model end its answers, too.
        let lets_stop = ["stop", "ignore_eos"].iter().any(|field| workload.extra_body.contains_key(*field));
        let cannot_fix_length = collector.checks.has_stopped_early() && (lets_stop || self.is_ollama().await);
        let warnings = (collector.checks.warnings(&metrics, tags.is_some(), cannot_fix_length).into_iter())
            .chain(schedule.occupancy.borrow().warning(&metrics, job.engine.kind));
        attempt.notes.borrow_mut().warnings.extend(warnings);
        attempt.metrics.borrow_mut().extend(metrics.iter().filter(|(name, _)| job.leaves_name_to_llem(name)));
        attempt.mark(phase::MEASURE, span.from, span.to)
    }

    fn conversations(&self, shape: LoadShape) -> Conversations<'_> {
        Conversations::new(&self.job.workload, Path::new(&self.job.root), shape)
    }

    async fn is_ollama(&self) -> bool {
        let engine = &self.job.engine;
        engine.kind == EngineKind::Ollama || (engine.url.is_some() && self.client.endpoint.is_ollama().await)
    }
}

/// The engines that have gauges also stop work on a request whose connection closes.
fn haste(job: &HarnessJob, shape: LoadShape, has_gauges: bool, running_usage: bool) -> Haste {
    let breaks_off = has_gauges || job.server.as_ref().is_some_and(|server| !server.is_kept);
    Haste {
        ends_on_overload: job.is_searched || shape.is_open_ended,
        gives_up_queue: job.server.is_some(),
        breaks_off,
        is_probe: job.probe && breaks_off && running_usage,
    }
}

fn short_window(span: Span, share: f64) -> Warning {
    let (seconds, percent) = (text::duration(span.seconds()), 100.0 * share);
    let message = format!(
        "a steady window of {seconds} is too short for this load, and may be {percent:.0}% off; \
         raise `requests` or `duration_seconds`"
    );
    Warning::new(code::SHORT_STEADY_WINDOW, message).by(share)
}

fn report_own_work(schedule: &Schedule, window: Span, attempt: &AttemptFiles) {
    let [opening, closing] = schedule.edges();
    attempt.metrics.borrow_mut().set(metric::LOAD_CPU, closing.cpu_seconds - opening.cpu_seconds);
    let busy = (closing.busy_seconds - opening.busy_seconds) / (closing.at - opening.at);
    // A brief load is mostly the opening of its connections.
    if window.seconds() > 1.0 && busy > BUSY_SHARE {
        let message = format!(
            "llem's load generator was busy {:.0}% of the time, so timings include its own delay; \
             lower the load, or free a core",
            100.0 * busy
        );
        let share = if busy > SATURATED_SHARE { busy } else { 0.0 };
        attempt.notes.borrow_mut().warnings.push(Warning::new(code::LOAD_GENERATOR_BUSY, message).by(share));
    }
}
