//! Ollama answers before it has a model. This gives it one and has it loaded, over its own API, so
//! that it works in a container too.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::stream;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Method, RequestBuilder};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::engine::attempt::AttemptFiles;
use crate::engine::endpoint::{Endpoint, root_cause};
use crate::engine::preset;
use crate::record::{file_hash, metric};
use crate::study::Engine;

const UPLOAD_PIECE_BYTES: u64 = 1 << 20;

pub struct Model {
    /// A name in Ollama's library, or a GGUF file.
    source: String,
    /// Of the file.
    digest: Option<String>,
    parameters: Map<String, Value>,
}

impl Model {
    /// Reads all of a GGUF file, so call it before start-up is timed.
    pub fn of(engine: &Engine) -> Result<Self> {
        let source = engine.model.clone().context("Ollama needs engine.model")?;
        let is_file = source.to_lowercase().ends_with(".gguf");
        let digest = is_file
            .then(|| {
                file_hash(source.as_ref(), &|| false)
                    .map(|hash| format!("sha256:{hash}"))
                    .with_context(|| format!("cannot read {source}"))
            })
            .transpose()?;
        let parameters =
            preset::ollama_parameters(engine).map(|(name, value)| (name.into(), value)).collect();
        Ok(Self { source, digest, parameters })
    }

    /// Returns the name under which it is served.
    pub async fn load(self, endpoint: &Endpoint, attempt: &AttemptFiles) -> Result<String> {
        let post = |path, body: Value| call(endpoint, path, endpoint.post(endpoint.url(path), &body));
        let mut recipe = json!({"from": self.source, "parameters": self.parameters, "stream": false});
        if let Some(digest) = &self.digest {
            self.upload(digest, endpoint, attempt).await?;
            recipe = json!({"files": {"model.gguf": digest}, "parameters": self.parameters, "stream": false});
        } else if post("/api/show", json!({"model": self.source})).await.is_err() {
            attempt.say(&format!("pulling {}", self.source));
            post("/api/pull", json!({"model": self.source, "stream": false})).await?;
        }
        let mut name = self.source;
        if self.digest.is_some() || !self.parameters.is_empty() {
            name = format!("llem-{:.12x}", Sha256::digest(recipe.to_string()));
            if post("/api/show", json!({"model": name})).await.is_err() {
                recipe["model"] = name.clone().into();
                post("/api/create", recipe).await?;
            }
        }
        // Without a prompt, this only loads the model.
        if let Err(error) = post("/api/generate", json!({"model": name, "stream": false})).await {
            // A model for embeddings cannot generate.
            post("/api/embed", json!({"model": name, "input": []})).await.or(Err(error))?;
        }
        let share = share_on_gpu(endpoint).await;
        attempt.metrics.borrow_mut().set(metric::MODEL_ON_GPU, share);
        Ok(name)
    }

    async fn upload(&self, digest: &str, endpoint: &Endpoint, attempt: &AttemptFiles) -> Result<()> {
        let url = endpoint.url(&format!("/api/blobs/{digest}"));
        if call(endpoint, "/api/blobs", endpoint.request(Method::HEAD, url.clone())).await.is_ok() {
            return Ok(());
        }
        attempt.say(&format!("importing {}", self.source));
        let file = File::open(&self.source)?;
        let request = endpoint.request(Method::POST, url).header(CONTENT_LENGTH, file.metadata()?.len());
        let pieces = std::iter::from_fn(move || {
            let mut piece = Vec::new();
            let read = (&file).take(UPLOAD_PIECE_BYTES).read_to_end(&mut piece);
            read.map(|count| (count > 0).then_some(piece)).transpose()
        });
        call(endpoint, "/api/blobs", request.body(Body::wrap_stream(stream::iter(pieces)))).await
    }
}

/// Ollama puts on the CPU whatever does not fit, in silence. It has only our model.
async fn share_on_gpu(endpoint: &Endpoint) -> Option<f64> {
    let model = &endpoint.get_json(endpoint.url("/api/ps")).await?["models"][0];
    Some(model["size_vram"].as_f64()? / model["size"].as_f64()?).filter(|share| (0.0..=1.0).contains(share))
}

async fn call(endpoint: &Endpoint, path: &str, request: RequestBuilder) -> Result<()> {
    let response = request.send().await.map_err(|error| anyhow!("Ollama's {path}: {}", root_cause(error)))?;
    if !response.status().is_success() {
        bail!("Ollama's {path}: {}", endpoint.describe_refusal(response).await);
    }
    Ok(())
}
