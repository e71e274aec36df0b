//! A request for tokens, by chat or by completion, which come back as a stream of events. Pure.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::events::EventParser;
use super::images::Images;
use super::{Answer, Decoder, Fault, RequestKind, merge};
use crate::engine::preset;
use crate::engine::workload::{ChatMessage, Request};
use crate::study::{Api, EngineKind, OutputLength, Workload};

pub struct Generation<'a> {
    workload: &'a Workload,
    engine: EngineKind,
    images: Option<Images>,
}

/// Borrows the messages, which grow with every turn.
#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Vec<&'a ChatMessage>>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl<'a> Generation<'a> {
    pub fn new(workload: &'a Workload, engine: EngineKind) -> Result<Self> {
        let may_have_images = workload.images > 0 || (workload.trace.is_some() && !workload.is_of_format_2);
        Ok(Self {
            workload,
            engine,
            images: may_have_images.then(|| Images::new(workload.image_pixels)).transpose()?,
        })
    }
}

/// vLLM and SGLang fill in what a request omits from the model's own files, and do not tell. These change nothing.
pub fn neutral_sampling(workload: &Workload) -> Map<String, Value> {
    let settings =
        [("top_p", json!(1)), ("top_k", json!(-1)), ("min_p", json!(0)), ("repetition_penalty", json!(1))];
    let applies = !workload.is_of_format_2 && workload.api != Api::Embeddings;
    settings.into_iter().filter(|_| applies).map(|(name, value)| (name.into(), value)).collect()
}

impl RequestKind for Generation<'_> {
    fn path(&self) -> &'static str {
        if self.workload.api == Api::Chat { "chat/completions" } else { "completions" }
    }

    fn encode(&self, request: &Request, model: &str, is_extended: bool) -> Vec<u8> {
        let workload = self.workload;
        let mut messages: Vec<&ChatMessage> = request.messages.iter().map(|message| &**message).collect();
        let count = request.images;
        let images = self.images.as_ref().filter(|_| count > 0);
        let illustrated = images.and_then(|images| Some(images.added_to(messages.pop()?, count)));
        messages.extend(&illustrated);
        let transcript = || messages.iter().map(|message| message.text()).collect::<Vec<_>>().join("\n\n");
        let prompt = (workload.api == Api::Completions).then(|| ("prompt", transcript().into()));
        let mut stream_options = json!({"include_usage": true});
        let mut fields = Map::new();
        if is_extended {
            stream_options["continuous_usage_stats"] = true.into();
            fields = neutral_sampling(workload);
            fields.extend(request.cache_salt.clone().map(|salt| ("cache_salt".into(), salt.into())));
        }
        let own = [
            ("model", json!(model)),
            ("max_tokens", json!(request.max_tokens)),
            ("temperature", json!(workload.temperature)),
            ("seed", json!(workload.seed)),
            ("stream", json!(true)),
            ("stream_options", stream_options),
        ];
        let is_fixed = workload.output_length == OutputLength::Fixed;
        let fixed = preset::fixed_length_field(self.engine, request.max_tokens).filter(|_| is_fixed);
        fields.extend(own.into_iter().chain(prompt).chain(fixed).map(|(key, value)| (key.into(), value)));
        merge(&mut fields, &workload.extra_body);
        let has_messages = workload.api == Api::Chat && !workload.extra_body.contains_key("messages");
        // JSON values with string keys always serialise.
        serde_json::to_vec(&Body { messages: has_messages.then_some(messages), fields }).unwrap_or_default()
    }

    fn decoder(&self, _: &Request) -> Box<dyn Decoder> {
        Box::<EventParser>::default()
    }
}

impl Decoder for EventParser {
    fn feed(&mut self, bytes: &[u8], at: f64, answer: &mut Answer) -> Result<(), Fault> {
        EventParser::feed(self, bytes, &mut |data| answer.take(data, at))
    }

    fn end(&mut self, at: f64, answer: &mut Answer) -> Result<(), Fault> {
        EventParser::end(self, &mut |data| answer.take(data, at))?;
        match self.stray().trim() {
            _ if answer.is_finished() => Ok(()),
            "" => Err(Fault::new("the stream ended before the answer did")),
            said => Err(Fault::quoting("not a stream of events", said)),
        }
    }
}
