//! A request for the vectors of some texts, which come back in one piece. Pure.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::{Answer, Decoder, Fault, RequestKind, merge};
use crate::engine::endpoint::error_in;
use crate::engine::workload::Request;
use crate::study::Workload;

/// 2,048 vectors of 4,096 numbers take about 180 MB as JSON.
const MOST_BYTES: usize = 256 << 20;

pub struct Embeddings<'a>(pub &'a Workload);

impl RequestKind for Embeddings<'_> {
    fn path(&self) -> &'static str {
        "embeddings"
    }

    fn encode(&self, request: &Request, model: &str, _: bool) -> Vec<u8> {
        let texts = request.messages.iter().map(|message| message.text()).collect();
        let mut fields = Map::from_iter([("model".into(), model.into()), ("input".into(), texts)]);
        merge(&mut fields, &self.0.extra_body);
        Value::from(fields).to_string().into()
    }

    fn decoder(&self, request: &Request) -> Box<dyn Decoder> {
        Box::new(Vectors { texts: request.messages.len(), body: Vec::new(), last_at: None })
    }
}

struct Vectors {
    texts: usize,
    body: Vec<u8>,
    last_at: Option<f64>,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct Item {
    embedding: Option<IgnoredAny>,
}

impl Decoder for Vectors {
    fn feed(&mut self, bytes: &[u8], at: f64, _: &mut Answer) -> Result<(), Fault> {
        if self.body.len() + bytes.len() > MOST_BYTES {
            let limit = MOST_BYTES >> 20;
            return Err(Fault::new(format!(
                "the vectors take more than the limit of {limit} MiB; lower `batch`"
            )));
        }
        self.body.extend_from_slice(bytes);
        self.last_at = Some(at);
        Ok(())
    }

    fn end(&mut self, at: f64, answer: &mut Answer) -> Result<(), Fault> {
        let body = std::mem::take(&mut self.body);
        let reply: Reply = serde_json::from_slice(&body)
            .map_err(|_| Fault::quoting("not a list of vectors", error_in(&body)))?;
        let vectors = reply.data.iter().filter(|item| item.embedding.is_some()).count();
        if vectors != self.texts {
            return Err(Fault::new(format!("the answer has vectors for {vectors} of {} texts", self.texts)));
        }
        let counted = |name: &&str| reply.usage[*name].as_f64().filter(|&tokens| tokens > 0.0);
        answer.input_tokens = ["prompt_tokens", "total_tokens"].iter().find_map(counted);
        answer.embedded_texts = Some(vectors as f64);
        answer.end_at(self.last_at.unwrap_or(at));
        Ok(())
    }
}
