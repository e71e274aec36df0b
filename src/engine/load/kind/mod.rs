//! The kinds of request. Each encodes a request, and decodes the response into what is counted. Pure.

mod embeddings;
mod events;
mod generation;
mod images;

use anyhow::Result;
use serde_json::{Map, Value};

use super::answer::Answer;
use crate::engine::workload::Request;
use crate::study::{Api, EngineKind, Workload};

pub use generation::neutral_sampling;

pub trait RequestKind {
    /// Under the API's version.
    fn path(&self) -> &'static str;
    /// `is_extended` says that the server takes vLLM's and SGLang's further fields.
    fn encode(&self, request: &Request, model: &str, is_extended: bool) -> Vec<u8>;
    fn decoder(&self, request: &Request) -> Box<dyn Decoder>;
}

/// Reads one response's body as it arrives.
pub trait Decoder {
    fn feed(&mut self, bytes: &[u8], at: f64, answer: &mut Answer) -> Result<(), Fault>;
    /// Leaves the answer finished, or says why it is not.
    fn end(&mut self, at: f64, answer: &mut Answer) -> Result<(), Fault>;
}

#[derive(Debug, PartialEq)]
pub struct Fault {
    pub what: String,
    /// The server's own words, which are not yet fit to show.
    pub said: String,
}

impl Fault {
    fn new(what: impl Into<String>) -> Self {
        Self::quoting(what, "")
    }

    fn quoting(what: impl Into<String>, said: impl Into<String>) -> Self {
        Self { what: what.into(), said: said.into() }
    }
}

pub fn of(workload: &Workload, engine: EngineKind) -> Result<Box<dyn RequestKind + '_>> {
    Ok(match workload.api {
        Api::Chat | Api::Completions => Box::new(generation::Generation::new(workload, engine)?),
        Api::Embeddings => Box::new(embeddings::Embeddings(workload)),
    })
}

/// Records merge, and a null takes a field away.
fn merge(body: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (key, value) in extra {
        match (body.get_mut(key), value) {
            (Some(Value::Object(inner)), Value::Object(more)) => merge(inner, more),
            (_, Value::Null) => drop(body.remove(key)),
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}
