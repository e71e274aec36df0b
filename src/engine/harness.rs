//! One attempt of an engine experiment: start, wait, warm up, measure, stop.

use std::io::Write;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::future::{Either, select};

use super::attempt::Attempt;
use super::endpoint::Endpoint;
use super::load::Client;
use super::server::{self, Server, ollama};
use super::workload::Survey;
use super::{Job, clock, phases, preset};
use crate::record::Exit;
use crate::study::EngineKind;
use crate::sys::{self, monotonic};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_INTERVAL_SECONDS: f64 = 1.0;
/// A dying engine's sockets close before its process has ended.
const LAST_BREATH: Duration = Duration::from_millis(300);

pub fn harness_main(args: &[String]) -> Result<Exit> {
    let job = args.first().context("this command is llem's own; describe an engine in a study instead")?;
    let job: Job = serde_json::from_str(job)?;
    let attempt = Attempt::from_env()?;
    sys::raise_open_file_limit();
    let runtime = clock::runtime()?;
    let result = runtime.block_on(run(&job, &attempt));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    attempt.notes.borrow_mut().error = result.as_ref().err().map(|error| format!("{error:#}"));
    let saved = attempt.save();
    result.and(saved).map(|()| Exit::SUCCESS)
}

async fn run(job: &Job, attempt: &Attempt) -> Result<()> {
    let survey = Survey::of(&job.workload, Path::new(&job.root))?;
    let endpoint = Endpoint::new(&job.engine, job.placeholders.port)?;
    let engine = server::with_model_located(&job.engine, Path::new(&job.root));
    let ollama_model = (engine.kind == EngineKind::Ollama).then(|| ollama::Model::of(&engine)).transpose()?;
    let began = monotonic();
    let server = engine
        .url
        .is_none()
        .then(|| Server::start(&engine, &job.placeholders, attempt, &endpoint))
        .transpose()?;
    let work = async {
        let ready = server::wait_until_ready(&engine, ollama_model, server.as_ref(), &endpoint, attempt);
        let model =
            if server.is_some() { phases::start_up(began, ready, attempt).await? } else { ready.await? };
        attempt.notes.borrow_mut().engine_version = server::ask_version(engine.kind, &endpoint).await;
        let client = Client { endpoint: &endpoint, workload: &job.workload, kind: engine.kind, model };
        phases::warm_up(job, &client, attempt).await?;
        phases::measure(job, &survey, &client, attempt).await
    };
    let result = match select(pin!(work), pin!(watch(server.as_ref(), attempt))).await {
        Either::Left((result, _)) => result,
        Either::Right((death, _)) => Err(death),
    };
    let Some(server) = server else { return result };
    let result = match result {
        Ok(()) => Ok(()),
        Err(error) => Err(explain(error, &server, preset::of(engine.kind).name).await),
    };
    server.stop();
    if result.is_ok() && attempt.notes.borrow().engine_version.is_none() {
        attempt.notes.borrow_mut().engine_version = server::print_version(&engine, &job.placeholders);
    }
    result
}

/// Reports progress, and returns only when the engine has died.
async fn watch(server: Option<&Server>, attempt: &Attempt) -> anyhow::Error {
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

/// Shows the end of the engine's log, and blames its death rather than the requests that it broke.
async fn explain(error: anyhow::Error, server: &Server, name: &str) -> anyhow::Error {
    if server.death().is_none() {
        tokio::time::sleep(LAST_BREATH).await;
    }
    let cause = server.death().unwrap_or_else(|| format!("{error:#}"));
    let end = server.log.end();
    if !end.is_empty() {
        let _ = writeln!(std::io::stderr(), "The end of {}:\n{}", server::LOG_FILE, end.join("\n"));
    }
    match server.log.out_of_memory() {
        Some(line) => anyhow!("{cause}; {name} ran out of memory: {line}"),
        None => anyhow!(cause),
    }
}
