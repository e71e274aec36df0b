//! Turns a request into what the engine's API takes. Pure.

use reqwest::Url;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::engine::endpoint::Endpoint;
use crate::engine::preset;
use crate::engine::workload::{ChatMessage, Request};
use crate::study::{Api, EngineKind, OutputLength, Workload};

pub struct Client<'a> {
    pub endpoint: &'a Endpoint,
    pub workload: &'a Workload,
    pub kind: EngineKind,
    pub model: String,
}

/// Borrows the messages, which grow with every turn.
#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Vec<&'a ChatMessage>>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Client<'_> {
    pub(super) fn url(&self) -> Url {
        self.endpoint.api_url(if self.workload.api == Api::Chat { "chat/completions" } else { "completions" })
    }

    pub(super) fn body(&self, request: &Request, running_usage: bool) -> Vec<u8> {
        let workload = self.workload;
        let messages = request.messages.iter().map(|message| &**message);
        let transcript = || messages.clone().map(ChatMessage::text).collect::<Vec<_>>().join("\n\n");
        let prompt = (workload.api == Api::Completions).then(|| ("prompt", transcript().into()));
        let mut stream_options = json!({"include_usage": true});
        if running_usage {
            stream_options["continuous_usage_stats"] = true.into();
        }
        let fields = [
            ("model", json!(self.model)),
            ("max_tokens", json!(request.max_tokens)),
            ("temperature", json!(workload.temperature)),
            ("seed", json!(workload.seed)),
            ("stream", json!(true)),
            ("stream_options", stream_options),
        ];
        let is_fixed = workload.output_length == OutputLength::Fixed;
        let fixed = preset::fixed_length_field(self.kind, request.max_tokens).filter(|_| is_fixed);
        let mut fields =
            fields.into_iter().chain(prompt).chain(fixed).map(|(key, value)| (key.into(), value)).collect();
        merge(&mut fields, &workload.extra_body);
        let has_messages = workload.api == Api::Chat && !workload.extra_body.contains_key("messages");
        let body = Body { messages: has_messages.then(|| messages.collect()), fields };
        // JSON values with string keys always serialise.
        serde_json::to_vec(&body).unwrap_or_default()
    }
}

/// Whether the engine can count tokens as it streams. Others may refuse the option that asks for it.
pub fn has_running_usage(kind: EngineKind) -> bool {
    matches!(kind, EngineKind::Vllm | EngineKind::Sglang)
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
