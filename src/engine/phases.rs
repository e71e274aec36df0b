//! The two phases of an attempt that send load: `warmup` and `measure`.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

use super::attempt::Attempt;
use super::load::{Client, Doubts, Load, RequestFiles, Span, Tally};
use super::workload::{Purpose, Requests, Shape, Skipped, Survey};
use super::{Job, clock};
use crate::record::text;
use crate::study::{OutputLength, Window};
use crate::sys::{monotonic, own_cpu_seconds};

const LEAST_STEADY_SECONDS: f64 = 1.0;
const MOST_BUSY_SHARE: f64 = 0.8;

pub async fn warm_up(job: &Job, client: &Client<'_>, attempt: &Attempt) -> Result<()> {
    let Some(shape) = Shape::warmup(&job.workload) else { return Ok(()) };
    let requests = Requests::new(&job.workload, Path::new(&job.root), shape, Purpose::Warmup);
    let mut doubts = Doubts::new(shape, job.workload.output_length, true);
    let mut any_answered = false;
    let load = Load::begin(client, &attempt.activity, shape);
    attempt.begin("warmup", load.began)?;
    let sent = load.run(requests, |outcome, _| {
        doubts.add(outcome);
        any_answered |= outcome.error.is_none();
        ensure!(any_answered || !doubts.has_long_streak(), "warm-up: {}", doubts.failures());
        Ok(())
    });
    sent.await?;
    attempt.end("warmup", monotonic())?;
    if doubts.failed > 0 {
        ensure!(any_answered, "warm-up: {}", doubts.failures());
        attempt.warn("warmup_failed", format!("the engine may not have been warm: {}", doubts.failures()));
    }
    Ok(())
}

pub async fn measure(job: &Job, survey: &Survey, client: &Client<'_>, attempt: &Attempt) -> Result<()> {
    let workload = &job.workload;
    let shape = Shape::measured(workload, survey);
    let requests = Requests::new(workload, Path::new(&job.root), shape, Purpose::Measure);
    let mut files = RequestFiles::create(&attempt.dir, workload.save_responses, client.endpoint)?;
    let mut doubts = Doubts::new(shape, workload.output_length, job.engine.asks_for_prefix_cache());
    let mut whole = Tally::new(workload.slo);
    let mut steady = (workload.window == Window::Steady).then(|| Tally::new(workload.slo));

    let (cpu_before, busy_before) = (own_cpu_seconds(), clock::busy_seconds());
    let load = Load::begin(client, &attempt.activity, shape);
    let mut ended = load.began;
    let sent = load.run(requests, |outcome, steady_span| {
        ended = ended.max(outcome.ended);
        files.add(outcome, load.began)?;
        doubts.add(outcome);
        whole.add(outcome, Span::ALWAYS);
        if let (Some(tally), Some(span)) = (&mut steady, steady_span) {
            tally.add(outcome, span);
        }
        if doubts.is_hopeless() { Err(anyhow!(doubts.failure().unwrap_or_default())) } else { Ok(()) }
    });
    let sent = sent.await;
    let whole_span = Span { from: load.began, to: ended };
    report_own_work(own_cpu_seconds() - cpu_before, clock::busy_seconds() - busy_before, whole_span, attempt);
    report_doubts(&doubts, workload.output_length, survey.skipped, attempt);
    sent?;
    if let Some(failure) = doubts.failure() {
        bail!(failure);
    }

    let steady = steady.and_then(|tally| judge_steady(tally, load.steady_span(), shape, attempt));
    let (tally, span) = steady.unwrap_or((whole, whole_span));
    attempt.metrics.borrow_mut().extend(tally.into_metrics(span.seconds()).iter());
    attempt.begin("measure", span.from)?;
    attempt.end("measure", span.to)
}

fn judge_steady(tally: Tally, span: Option<Span>, shape: Shape, attempt: &Attempt) -> Option<(Tally, Span)> {
    let fix = "raise `requests` or `duration_seconds`";
    let Some(span) = span else {
        let what = "the last request was sent during ramp-up, so the numbers are those of the whole window";
        attempt.warn("no_steady_window", format!("{what}; {fix}"));
        return None;
    };
    // Until every stream has turned over, the window has seen only a part of a request's life.
    let least_requests = if shape.open_loop { 2 } else { shape.streams.max(2) as u64 };
    if span.seconds() < LEAST_STEADY_SECONDS || tally.requests < least_requests {
        let (seconds, requests) =
            (text::duration(span.seconds()), text::counted(tally.requests as usize, "request"));
        attempt.warn(
            "short_steady_window",
            format!("the steady window is too short to trust: {seconds}, {requests}; {fix}"),
        );
    }
    Some((tally, span))
}

fn report_own_work(cpu_seconds: f64, busy_seconds: f64, load: Span, attempt: &Attempt) {
    attempt.metrics.borrow_mut().set("load_generator_cpu_seconds", cpu_seconds);
    // A brief load is mostly the opening of its connections.
    if load.seconds() > 1.0 && busy_seconds > MOST_BUSY_SHARE * load.seconds() {
        let what = "llem's load generator was busy nearly all the time, so timings include its own delay";
        attempt.warn("load_generator_busy", format!("{what}; lower the load, or free a core"));
    }
}

fn report_doubts(doubts: &Doubts, length: OutputLength, skipped: Option<Skipped>, attempt: &Attempt) {
    let mut metrics = attempt.metrics.borrow_mut();
    metrics.set("failed_requests", doubts.failed as f64);
    metrics.set("truncated_requests", (length == OutputLength::Natural).then_some(doubts.truncated as f64));
    attempt.notes.borrow_mut().warnings.extend(doubts.warnings());
    if let Some(Skipped { count, first_line }) = skipped {
        let what = text::counted(count, "conversation");
        attempt.warn(
            "prompts_skipped",
            format!("left out {what} with no turn of the user, first on line {first_line}"),
        );
    }
}
