//! A first look at a server that is already running.

use anyhow::{Result, anyhow, bail};
use reqwest::StatusCode;

use super::clock;
use super::endpoint::{Endpoint, root_cause};
use crate::study::Engine;

pub struct Inspected {
    /// Empty if it has no list.
    pub models: Vec<String>,
    pub is_ollama: bool,
}

/// Asks once, and does not wait for a server that is still starting.
pub fn inspect(engine: &Engine) -> Result<Inspected> {
    clock::block_on(ask(&Endpoint::new(engine, 0)?))?
}

async fn ask(endpoint: &Endpoint) -> Result<Inspected> {
    let url = endpoint.api_url("models");
    let response = endpoint.probe(url.clone()).await.map_err(|error| {
        anyhow!("{url} does not answer: {}; check the address, and that the server runs", root_cause(error))
    })?;
    match response.status() {
        StatusCode::OK
        | StatusCode::NOT_FOUND
        | StatusCode::METHOD_NOT_ALLOWED
        | StatusCode::NOT_IMPLEMENTED => {}
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            let said = endpoint.describe_refusal(response).await;
            bail!("{url}: {said}; put a valid key in a variable, and name that with --api-key-env")
        }
        _ => bail!("{url} is not ready: {}", endpoint.describe_refusal(response).await),
    }
    let list = endpoint.get_json(url).await.unwrap_or_default();
    let entries = list["data"].as_array().into_iter().flatten();
    Ok(Inspected {
        models: entries.filter_map(|entry| Some(endpoint.redact(entry["id"].as_str()?))).collect(),
        is_ollama: endpoint.is_ollama().await,
    })
}
