//! `llem __engine`, one attempt of an engine experiment: get the engine ready, warm up, measure.

use std::io::Write;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::future::{Either, select};

use super::attempt::AttemptFiles;
use super::endpoint::Endpoint;
use super::load::Client;
use super::phases::Phases;
use super::server::{self, Cause, HostShortage, ReadyEngine, Server, ollama};
use super::summary::ServerSummary;
use super::workload::FileScan;
use super::{HarnessJob, JOB_FILE, ServerAccess, clock, grading, preset, served};
use crate::process::TOKEN_VARIABLE;
use crate::record::{Exit, code, metric, phase, text};
use crate::study::{Engine, EngineKind};
use crate::sys::{self, monotonic};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_INTERVAL_SECONDS: f64 = 1.0;
/// A dying engine's sockets close before its process has ended.
const DEATH_DELAY: Duration = Duration::from_millis(300);

pub fn harness_main() -> Result<Exit> {
    let attempt = AttemptFiles::from_env()
        .context("this command is llem's own; describe an engine in a study instead")?;
    let job = std::fs::read(attempt.dir.join(JOB_FILE)).with_context(|| format!("cannot read {JOB_FILE}"))?;
    let cycle = std::env::var("LLEM_CYCLE").ok().and_then(|cycle| cycle.parse().ok());
    let job = serde_json::from_slice::<HarnessJob>(&job)?.of_cycle(cycle.unwrap_or(1));
    sys::raise_open_file_limit();
    let result = clock::block_on(run(&job, &attempt))?;
    // llem shows the error from the notes, so it is not printed as well.
    attempt.notes.borrow_mut().error = result.as_ref().err().map(|error| format!("{error:#}"));
    attempt.save()?;
    Ok(if result.is_ok() { Exit::SUCCESS } else { Exit::FAILED })
}

async fn run(job: &HarnessJob, attempt: &AttemptFiles) -> Result<()> {
    let scan = FileScan::of(&job.workload, Path::new(&job.root))?;
    let endpoint = Endpoint::new(&job.engine, job.placeholders.port)?;
    let engine = server::with_model_located(&job.engine, Path::new(&job.root));
    let harness = Harness { job, scan, engine, endpoint, attempt };
    let Some(access) = &job.server else { return harness.use_running_server().await };
    let (name, port) = (preset::of(job.engine.kind).name, job.placeholders.port);
    let server = Server::connect(&job.placeholders.attempt, access.keeper, name, port, &attempt.dir)?;
    let mut summary = ServerSummary::default();
    let mut result = harness.use_own_server(&server, access, &mut summary).await;
    if let Err(error) = result {
        summary.host_fault = error.downcast_ref::<HostShortage>().map(ToString::to_string);
        result = Err(explain(error, &server, summary.is_starting).await);
    }
    let detached = server.detach().map(|usage| summary.usage = usage);
    result.and(detached).and(summary.write(&attempt.dir))
}

struct Harness<'a> {
    job: &'a HarnessJob,
    scan: FileScan,
    engine: Engine,
    endpoint: Endpoint,
    attempt: &'a AttemptFiles,
}

impl Harness<'_> {
    async fn use_running_server(&self) -> Result<()> {
        let Self { engine, endpoint, attempt, .. } = self;
        let work = async {
            let model =
                server::wait_until_ready(engine, self.ollama_model()?, None, endpoint, attempt).await?;
            attempt.notes.borrow_mut().engine_version = server::ask_version(engine.kind, endpoint).await;
            self.send_load(model).await
        };
        self.watched(None, work).await
    }

    async fn use_own_server(
        &self,
        server: &Server,
        access: &ServerAccess,
        summary: &mut ServerSummary,
    ) -> Result<()> {
        let Self { engine, endpoint, attempt, .. } = self;
        let cache_file = server::file_that_leaves_cache_on(engine);
        if let Some(file) = cache_file {
            let fix = format!("add `{}` to it, or set engine.prefix_cache", preset::TENSORRT_CACHE_OFF);
            attempt
                .warn(code::PREFIX_CACHE_ON, format!("{file} leaves TensorRT-LLM's prefix cache on; {fix}"));
        }
        let (mut loaded, is_new) = match server.attach()? {
            Some(loaded) if server::still_answers(engine, endpoint).await => (loaded, false),
            _ => (self.start(server, access, summary).await?, true),
        };
        (summary.start, summary.is_starting) = (Some(loaded.start.clone()), false);
        summary.write(&attempt.dir)?;
        attempt.notes.borrow_mut().engine_version.clone_from(&loaded.version);
        let work = async {
            if is_new && access.idle_seconds > 0.0 {
                self.idle(access.idle_seconds).await?;
            }
            self.send_load(loaded.model.clone()).await
        };
        self.watched(Some(server), work).await?;
        if is_new && loaded.version.is_none() {
            loaded.version = server::print_version(engine.kind, &access.version_launcher);
            attempt.notes.borrow_mut().engine_version.clone_from(&loaded.version);
        }
        if access.is_kept && cache_file.is_none() {
            // The run has its results, so an engine that fails from here on only has to start again.
            let settling = server::settle(engine, endpoint, self.were_all_answered(), self.has_cache());
            let settled = self.watched(Some(server), settling).await.and_then(|()| server.remember(loaded));
            summary.is_reusable =
                settled.map_err(|why| attempt.say(&format!("the engine is not kept: {why:#}"))).is_ok();
        }
        Ok(())
    }

    /// The phase `startup` lasts from the engine's start until it is ready, or has failed.
    async fn start(
        &self,
        server: &Server,
        access: &ServerAccess,
        summary: &mut ServerSummary,
    ) -> Result<ReadyEngine> {
        let Self { job, engine, endpoint, attempt, .. } = self;
        summary.is_starting = true;
        summary.write(&attempt.dir)?;
        let ollama_model = self.ollama_model()?;
        let launch = preset::launch(engine);
        if !access.is_new {
            attempt.say("the engine that was kept for this run no longer answers, so it starts again");
        }
        let began = server::start(engine, launch, &job.placeholders, server, endpoint, attempt)?;
        let ready = server::wait_until_ready(engine, ollama_model, Some(server), endpoint, attempt);
        let model = self.watched(Some(server), ready).await;
        let ended = monotonic();
        attempt.mark(phase::STARTUP, began, ended)?;
        let model = model?;
        attempt.metrics.borrow_mut().set(metric::STARTUP, ended - began);
        attempt.say(&format!("ready after {}", text::duration(ended - began)));
        let version = server::ask_version(engine.kind, endpoint).await;
        Ok(ReadyEngine { start: std::env::var(TOKEN_VARIABLE)?, model, version })
    }

    fn ollama_model(&self) -> Result<Option<ollama::Model>> {
        (self.engine.kind == EngineKind::Ollama).then(|| ollama::Model::of(&self.engine)).transpose()
    }

    /// The phase `loaded_idle`, in which the meters see the devices at rest with the model loaded.
    async fn idle(&self, seconds: f64) -> Result<()> {
        let began = monotonic();
        while monotonic() < began + seconds {
            self.attempt.say("idling with the model loaded");
            clock::sleep_until((began + seconds).min(monotonic() + PROGRESS_INTERVAL_SECONDS)).await;
        }
        self.attempt.mark(phase::LOADED_IDLE, began, monotonic())
    }

    async fn send_load(&self, model: String) -> Result<()> {
        let Self { job, endpoint, attempt, .. } = self;
        let client = Client::new(endpoint, &job.workload, self.engine.kind, model)?;
        let served = served::ask(&client).await;
        attempt.notes.borrow_mut().served = Some(served);
        Phases { job, scan: &self.scan, client: &client, attempt }.run().await?;
        let graded = job.workload.grade.as_ref().map(|grade| grading::mark_responses(&attempt.dir, grade.by));
        graded.unwrap_or(Ok(())).context("cannot grade the answers")
    }

    /// An engine that llem has no preset for shows its cache only in what it reports.
    fn has_cache(&self) -> bool {
        self.engine.asks_for_prefix_cache()
            || self.attempt.metrics.borrow().get("cached_input_tokens") > Some(0.0)
    }

    fn were_all_answered(&self) -> bool {
        let AttemptFiles { activity, metrics, notes, .. } = self.attempt;
        activity.sent.get() == activity.ended.get()
            && activity.broken_off.get() == 0
            && metrics.borrow().get("failed_requests") == Some(0.0)
            && notes.borrow().warnings.iter().all(|warning| !warning.is(code::WARMUP_FAILED))
    }

    /// Does the work while reporting progress, unless the engine dies first.
    async fn watched<T>(&self, server: Option<&Server>, work: impl Future<Output = Result<T>>) -> Result<T> {
        match select(pin!(work), pin!(watch(server, self.attempt))).await {
            Either::Left((result, _)) => result,
            Either::Right((death, _)) => Err(death),
        }
    }
}

/// Reports progress, and returns only when the engine has died.
async fn watch(server: Option<&Server>, attempt: &AttemptFiles) -> anyhow::Error {
    let activity = &attempt.activity;
    let (mut reported, mut reported_at) = ((0, 0, 0), monotonic());
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        if let Some(death) = server.and_then(Server::death) {
            return anyhow!(death);
        }
        if monotonic() < reported_at + PROGRESS_INTERVAL_SECONDS {
            continue;
        }
        let (sent, ended, chunks) = (activity.sent.get(), activity.ended.get(), activity.chunks.get());
        // Once requests are under way, an engine that only logs is making no progress.
        let logged = server.filter(|_| sent == 0).map_or(0, |server| server.log.bytes());
        let awaits_arrival = sent > 0 && sent == ended;
        if reported != (logged, ended, chunks) || awaits_arrival {
            (reported, reported_at) = ((logged, ended, chunks), monotonic());
            attempt.say(&match sent {
                0 => format!("starting: {logged} bytes in {}", server::LOG_FILE),
                _ => format!("requests: {sent} sent, {ended} ended; chunks: {chunks}"),
            });
        }
    }
}

/// Blames the engine's death rather than the requests that it broke, names the cause that its log
/// gives, and shows the rest of the log's end.
async fn explain(error: anyhow::Error, server: &Server, was_starting: bool) -> anyhow::Error {
    if server.death().is_none() {
        tokio::time::sleep(DEATH_DELAY).await;
    }
    let death = server.death();
    let (mut message, mut end) = (death.clone().unwrap_or_else(|| format!("{error:#}")), server.log.end());
    match server.log.cause() {
        Some(Cause::OutOfMemory(line)) => {
            end.retain(|shown| !shown.contains(&line));
            let fix = "try a smaller batch size, context or model";
            message = format!("{message}; {} ran out of memory: {line}; {fix}", server.name);
        }
        Some(Cause::Error(cause)) if death.is_some() || was_starting => {
            end.retain(|line| !line.contains(&cause));
            message = format!("{message}: {cause}");
        }
        _ => {}
    }
    if !end.is_empty() {
        // The log itself is in the attempt's folder, whether or not this can be written.
        let _ = writeln!(std::io::stderr(), "The end of {}:\n{}", server::LOG_FILE, end.join("\n"));
    }
    anyhow!(message)
}
