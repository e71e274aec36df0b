//! Sends one request and reads its stream, in steps. An error is one line.

use std::time::Duration;

use reqwest::{Response, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};

use super::answer::Answer;
use super::client::Client;
use super::kind::{Decoder, Fault};
use crate::engine::clock::seconds;
use crate::engine::endpoint::root_cause;
use crate::engine::workload::Request;
use crate::record::text;
use crate::sys::monotonic;

const REQUEST_TIMEOUT_SECONDS: f64 = 600.0;
const LONGEST_TIMEOUT_SECONDS: f64 = 1e9;
/// For a server that finishes an answer and then leaves the stream open.
const WAIT_FOR_USAGE: Duration = Duration::from_secs(5);
/// Only a stream that is read to its end leaves its connection fit for the next request.
const WAIT_FOR_END: Duration = Duration::from_millis(50);

pub struct Exchange<'a> {
    client: &'a Client<'a>,
    pub answer: Answer,
    /// None before the response has come, and after its end.
    response: Option<(Response, Box<dyn Decoder>)>,
    limit_seconds: f64,
    deadline: Instant,
}

impl<'a> Exchange<'a> {
    pub fn new(client: &'a Client<'a>, keep_text: bool) -> Self {
        let limit_seconds = client.workload.request_timeout_seconds.unwrap_or(REQUEST_TIMEOUT_SECONDS);
        let deadline = Instant::now() + seconds(limit_seconds.min(LONGEST_TIMEOUT_SECONDS));
        Self { client, answer: Answer::new(keep_text), response: None, limit_seconds, deadline }
    }

    /// Sends the request, and reads up to the first output.
    pub async fn begin(&mut self, request: &Request, running_usage: bool) -> Result<(), String> {
        let (client, deadline) = (self.client, self.deadline);
        let begun = async {
            let body = || client.request_kind.encode(request, &client.model, running_usage);
            let sent = client.endpoint.post_reusing(client.url.clone(), body).await;
            let response = sent.map_err(|error| format!("no response: {}", root_cause(error)))?;
            if response.status() != StatusCode::OK {
                return Err(client.endpoint.describe_refusal(response).await);
            }
            self.response = Some((response, client.request_kind.decoder(request)));
            while self.answer.arrivals.is_empty() && !self.answer.is_finished() {
                self.read_more().await?;
            }
            Ok(())
        };
        timeout_at(deadline, begun).await.unwrap_or_else(|_| Err(self.describe_timeout()))
    }

    /// Reads until the server says that no more output follows.
    pub async fn read_answer(&mut self, on_chunks: impl Fn(usize)) -> Result<(), String> {
        let deadline = self.deadline;
        let read = async {
            while !self.answer.is_finished() {
                let before = self.answer.arrivals.len();
                self.read_more().await?;
                on_chunks(self.answer.arrivals.len() - before);
            }
            Ok(())
        };
        timeout_at(deadline, read).await.unwrap_or_else(|_| Err(self.describe_timeout()))
    }

    /// Reads what follows a finished answer: its `usage`, and the end of the stream. It may be
    /// dropped and called again.
    pub async fn read_tail(&mut self) -> Result<(), String> {
        while self.response.is_some() && Instant::now() < self.deadline {
            let patience = if self.answer.is_complete() { WAIT_FOR_END } else { WAIT_FOR_USAGE };
            let Ok(read) = timeout(patience, self.read_more()).await else { break };
            read?;
        }
        // A model may stop at once, as at a stop sequence. Where answers are graded, that is only a wrong one.
        let workload = self.client.workload;
        let may_stop = workload.grade.is_some() || workload.extra_body.contains_key("stop");
        if self.answer.is_empty() && !(may_stop && self.answer.output_tokens >= Some(1.0)) {
            Err("the answer has no tokens".into())
        } else {
            Ok(())
        }
    }

    async fn read_more(&mut self) -> Result<(), String> {
        let Self { answer, client, .. } = self;
        let Some((response, decoder)) = &mut self.response else { return Err("the stream has ended".into()) };
        let bytes = response.chunk().await;
        let at = monotonic();
        let read = match &bytes {
            Ok(Some(bytes)) => decoder.feed(bytes, at, answer),
            Ok(None) => decoder.end(at, answer),
            Err(_) => Ok(()),
        };
        read.map_err(|Fault { what, said }| {
            if said.is_empty() { what } else { format!("{what}: {}", client.endpoint.quote(&said)) }
        })?;
        match bytes {
            Ok(Some(_)) => {}
            Err(error) if !answer.is_complete() => {
                return Err(format!("the stream was cut: {}", root_cause(error)));
            }
            _ => self.response = None,
        }
        Ok(())
    }

    fn describe_timeout(&self) -> String {
        format!("not finished after {} (request_timeout_seconds)", text::duration(self.limit_seconds))
    }
}
