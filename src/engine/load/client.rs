//! Sends one request and reads its stream.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::{StreamExt, stream};
use reqwest::{Response, StatusCode, Url};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::answer::Answer;
use crate::engine::clock::seconds;
use crate::engine::endpoint::{Endpoint, root_cause};
use crate::engine::preset;
use crate::engine::workload::Request;
use crate::record::text;
use crate::study::{Api, EngineKind, OutputLength, Workload};
use crate::sys::monotonic;

const REQUEST_TIMEOUT_SECONDS: f64 = 600.0;
/// For a server that finishes an answer and then leaves the stream open.
const WAIT_FOR_USAGE: Duration = Duration::from_secs(5);
/// Only a stream that is read to its end leaves its connection fit for the next request.
const WAIT_FOR_END: Duration = Duration::from_millis(50);
const MOST_EVENT_BYTES: usize = 2 << 20;
const QUOTED_BYTES: usize = 4096;

pub struct Client<'a> {
    pub endpoint: &'a Endpoint,
    pub workload: &'a Workload,
    pub kind: EngineKind,
    pub model: String,
}

impl Client<'_> {
    /// Fills in `answer`, calling `on_output` with it whenever more has come. The error is one line.
    pub async fn ask(
        &self,
        request: &Request,
        answer: &mut Answer,
        on_output: impl Fn(&Answer),
    ) -> Result<(), String> {
        let limit = self.workload.request_timeout_seconds.unwrap_or(REQUEST_TIMEOUT_SECONDS);
        let exchange = async {
            let sent = self.endpoint.post_reusing(self.url(), &self.body(request)).await;
            let response = sent.map_err(|error| format!("no response: {}", root_cause(error)))?;
            if response.status() != StatusCode::OK {
                return Err(self.endpoint.describe_refusal(response).await);
            }
            self.read(response, answer, on_output).await
        };
        match timeout(seconds(limit), exchange).await {
            Ok(result) => result,
            Err(_) if answer.is_finished() => Ok(()),
            Err(_) => Err(format!("not finished after {} (request_timeout_seconds)", text::duration(limit))),
        }
    }

    fn url(&self) -> Url {
        self.endpoint.api_url(if self.workload.api == Api::Chat { "chat/completions" } else { "completions" })
    }

    fn body(&self, request: &Request) -> Value {
        let workload = self.workload;
        let prompt = match workload.api {
            Api::Chat => ("messages", json!([{"role": "user", "content": request.prompt}])),
            Api::Completions => ("prompt", json!(request.prompt)),
        };
        let fields = [
            ("model", json!(self.model)),
            prompt,
            ("max_tokens", json!(request.max_tokens)),
            ("temperature", json!(workload.temperature)),
            ("seed", json!(workload.seed)),
            ("stream", json!(true)),
            ("stream_options", json!({"include_usage": true})),
        ];
        let is_fixed = workload.output_length == OutputLength::Fixed;
        let fixed = preset::fixed_length_field(self.kind, request.max_tokens).filter(|_| is_fixed);
        let mut body: Map<_, _> =
            fields.into_iter().chain(fixed).map(|(key, value)| (key.into(), value)).collect();
        merge(&mut body, &workload.extra_body);
        body.into()
    }

    async fn read(
        &self,
        response: Response,
        answer: &mut Answer,
        on_output: impl Fn(&Answer),
    ) -> Result<(), String> {
        let unparsed = Unparsed::default();
        let received = response.bytes_stream().map(|bytes| {
            let bytes = bytes.map_err(|error| format!("the stream was cut: {}", root_cause(error)))?;
            unparsed.add(&bytes).map(|()| bytes)
        });
        // The parser panics on a leading byte-order mark, and drops a last event that lacks its blank line.
        let blank_line = || stream::iter([Ok("\n\n".into())]);
        let mut events = pin!(blank_line().chain(received).chain(blank_line()).eventsource());
        loop {
            let next = if answer.is_complete() || answer.is_finished() {
                let patience = if answer.is_complete() { WAIT_FOR_END } else { WAIT_FOR_USAGE };
                timeout(patience, events.next()).await.unwrap_or(None)
            } else {
                events.next().await
            };
            let event = match next {
                Some(Ok(event)) => event,
                Some(Err(_)) if answer.is_complete() && answer.is_finished() => return Ok(()),
                Some(Err(EventStreamError::Transport(cause))) => return Err(cause),
                Some(Err(_)) => return Err("the stream is not UTF-8, or was cut inside a character".into()),
                None if answer.is_finished() => return Ok(()),
                None => return Err(self.describe_early_end(&unparsed)),
            };
            unparsed.clear();
            let before = answer.arrivals.len();
            let taken =
                if event.event == "error" { Err(event.data) } else { answer.take(&event.data, monotonic()) };
            taken.map_err(|said| format!("error in the stream: {}", self.endpoint.quote(&said)))?;
            if answer.arrivals.len() > before {
                on_output(answer);
            }
        }
    }

    fn describe_early_end(&self, unparsed: &Unparsed) -> String {
        match self.endpoint.quote(&String::from_utf8_lossy(&unparsed.start.borrow())) {
            said if said.is_empty() => "the stream ended before the answer did".into(),
            said => format!("not a stream of events: {said}"),
        }
    }
}

/// What has been received since the last event.
#[derive(Default)]
struct Unparsed {
    bytes: Cell<usize>,
    start: RefCell<Vec<u8>>,
}

impl Unparsed {
    fn add(&self, bytes: &[u8]) -> Result<(), String> {
        let room = QUOTED_BYTES.saturating_sub(self.bytes.get());
        self.start.borrow_mut().extend_from_slice(bytes.get(..room).unwrap_or(bytes));
        self.bytes.set(self.bytes.get() + bytes.len());
        if self.bytes.get() > MOST_EVENT_BYTES {
            return Err(format!("an event is longer than the limit of {} MiB", MOST_EVENT_BYTES >> 20));
        }
        Ok(())
    }

    fn clear(&self) {
        self.bytes.set(0);
        self.start.borrow_mut().clear();
    }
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
