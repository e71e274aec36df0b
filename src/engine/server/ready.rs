//! Waits until the engine can answer, and finds the name of its model.

use std::cell::RefCell;

use anyhow::{Context, Result, bail};
use reqwest::{StatusCode, Url};

use super::link::Server;
use super::listener::{self, Listener};
use super::ollama;
use crate::engine::attempt::AttemptFiles;
use crate::engine::clock::seconds;
use crate::engine::endpoint::{Endpoint, root_cause, shown};
use crate::engine::{launcher, preset};
use crate::process::says_out_of_memory;
use crate::record::{code, text};
use crate::study::{Engine, EngineKind};
use crate::sys::monotonic;

const START_TIMEOUT_SECONDS: f64 = 900.0;
const URL_TIMEOUT_SECONDS: f64 = 10.0;
/// Start-up is timed to this share of itself; polling more often would only fill the engine's log.
const POLL_SHARE: f64 = 0.01;
/// A leader may wait for ever on a worker that has run out of memory. It has halted if it then prints
/// nothing for this long, and uses less CPU time than the next.
const HALT_SECONDS: f64 = 5.0;
const IDLE_CPU_SECONDS: f64 = 0.5;

/// Returns the name by which requests ask for the model.
pub async fn wait_until_ready(
    engine: &Engine,
    ollama_model: Option<ollama::Model>,
    server: Option<&Server>,
    endpoint: &Endpoint,
    attempt: &AttemptFiles,
) -> Result<String> {
    let preset = preset::of(engine.kind);
    let url = ready_url(engine, endpoint);
    let waiting = Waiting { engine, server, endpoint, attempt, state: RefCell::new("no answer".into()), url };
    let limit = if server.is_some() { START_TIMEOUT_SECONDS } else { URL_TIMEOUT_SECONDS };
    let limit = engine.ready_timeout_seconds.unwrap_or(limit);
    let ready = async {
        waiting.poll().await?;
        waiting.state.replace("it answered, but its model is not loaded".into());
        match ollama_model {
            Some(model) => model.load(endpoint, attempt).await,
            None => model_name(engine, endpoint).await,
        }
    };
    tokio::time::timeout(seconds(limit), ready).await.unwrap_or_else(|_| {
        let (limit, state) = (text::duration(limit), waiting.state.borrow());
        bail!(
            "{} was not ready after {limit} (ready_timeout_seconds); {}: {state}",
            preset.name,
            shown(&waiting.url)
        )
    })
}

/// Whether an engine that an earlier run left can serve this one.
pub async fn still_answers(engine: &Engine, endpoint: &Endpoint) -> bool {
    // SGLang's check of its health generates a token, and takes a second.
    let url = if engine.kind == EngineKind::Sglang {
        endpoint.api_url("models")
    } else {
        ready_url(engine, endpoint)
    };
    endpoint.probe(url).await.is_ok_and(|response| response.status() == StatusCode::OK)
}

fn ready_url(engine: &Engine, endpoint: &Endpoint) -> Url {
    let path = engine.ready_path.as_deref().or(preset::of(engine.kind).ready_path);
    path.map_or_else(|| endpoint.api_url("models"), |path| endpoint.url(path))
}

struct Waiting<'a> {
    engine: &'a Engine,
    server: Option<&'a Server>,
    endpoint: &'a Endpoint,
    attempt: &'a AttemptFiles,
    url: Url,
    /// Why it is not ready yet.
    state: RefCell<String>,
}

impl Waiting<'_> {
    async fn poll(&self) -> Result<()> {
        let began = monotonic();
        let (mut checked_at, mut work_done) = (began, None);
        while let Some(state) = self.ask().await? {
            self.state.replace(state);
            if let Some(server) = self.server.filter(|_| monotonic() > checked_at + HALT_SECONDS) {
                checked_at = monotonic();
                let now = (server.log.bytes(), server.cpu_seconds());
                let is_idle =
                    |(logged, cpu_seconds)| logged == now.0 && now.1 - cpu_seconds < IDLE_CPU_SECONDS;
                let has_halted = work_done.replace(now).is_some_and(is_idle);
                if has_halted && server.log.end().iter().any(|line| says_out_of_memory(line)) {
                    bail!("start-up has come to a halt");
                }
            }
            tokio::time::sleep(seconds((POLL_SHARE * (monotonic() - began)).clamp(0.02, 0.5))).await;
        }
        Ok(())
    }

    /// None once it is ready; an error where waiting cannot help.
    async fn ask(&self) -> Result<Option<String>> {
        let response = match self.endpoint.probe(self.url.clone()).await.map_err(root_cause) {
            Ok(response) => response,
            Err(cause) if cause.contains("certificate") => {
                bail!(
                    "{}: {cause}; to trust a private authority, name its file in SSL_CERT_FILE",
                    shown(&self.url)
                )
            }
            Err(cause) => return Ok(Some(cause)),
        };
        if let Some(server) = self.server.filter(|server| !self.is_ours(server, response.status())) {
            return Ok(Some(format!("another program than the engine answers on port {}", server.port)));
        }
        // Some services have no list of models, and need none where the study names one.
        let needs_no_list =
            self.server.is_none() && self.engine.model.is_some() && self.engine.ready_path.is_none();
        match response.status() {
            StatusCode::OK => Ok(None),
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED
                if needs_no_list =>
            {
                Ok(None)
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let said = self.endpoint.describe_refusal(response).await;
                bail!("{}: {said}; api_key_env must name a variable that holds a valid key", shown(&self.url))
            }
            status if status.is_redirection() && self.server.is_none() => {
                bail!("{}: {}", shown(&self.url), self.endpoint.describe_refusal(response).await)
            }
            _ => Ok(Some(self.endpoint.describe_refusal(response).await)),
        }
    }

    /// An engine that finds its port taken exits only later, while the other server answers for it.
    fn is_ours(&self, server: &Server, status: StatusCode) -> bool {
        if status != StatusCode::OK || launcher::leaves_tree(&preset::launch(self.engine).words) {
            return true;
        }
        match listener::identify(server.port, server.parent) {
            Listener::Ours => true,
            Listener::Stranger => false,
            Listener::Behind(client) => {
                let what =
                    format!("the engine runs behind `{client}`, so CPU time and memory are not its own");
                self.attempt
                    .warn(code::ENGINE_OUTSIDE_TREE, format!("{what}; put `{client}` itself in `launcher`"));
                true
            }
        }
    }
}

async fn model_name(engine: &Engine, endpoint: &Endpoint) -> Result<String> {
    let renames = |word: &String| word.replace('_', "-").starts_with("--served-model-name");
    if let Some(model) = engine.model.as_ref().filter(|_| !engine.args.iter().any(renames)) {
        return Ok(model.clone());
    }
    let list = endpoint.get_json(endpoint.api_url("models")).await.unwrap_or_default();
    let first = list.pointer("/data/0/id").and_then(|id| id.as_str());
    first.map(str::to_owned).context("the server lists no model; name one in engine.model")
}
