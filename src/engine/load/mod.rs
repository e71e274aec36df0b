//! Sends a workload's requests, in closed or open loop, from one thread.

mod answer;
mod client;
mod doubts;
mod files;
mod steady;
mod tally;

use std::cell::{Cell, RefCell};
use std::pin::pin;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use answer::Answer;
pub use client::Client;
pub use doubts::Doubts;
pub use files::RequestFiles;
pub use steady::Span;
use steady::Steady;
pub use tally::Tally;

use super::clock;
use super::workload::{Request, Requests, Shape};
use crate::sys::monotonic;

/// One request and what became of it. Times are monotonic seconds.
pub struct Outcome {
    pub request: Request,
    /// Latencies count from here: in closed loop when it was sent, in open loop when it should have been.
    pub due: f64,
    pub sent: f64,
    pub ended: f64,
    pub answer: Answer,
    pub error: Option<String>,
}

impl Outcome {
    pub fn ttft(&self) -> Option<f64> {
        self.answer.first_at().map(|first| first - self.due)
    }

    pub fn latency(&self) -> f64 {
        self.ended - self.due
    }

    pub fn tpot(&self) -> Option<f64> {
        let tokens = self.answer.output_tokens.filter(|&tokens| tokens > 1.0)?;
        Some((self.ended - self.answer.first_at()?) / (tokens - 1.0))
    }
}

/// Signs of life, for whoever reports progress.
#[derive(Default)]
pub struct Activity {
    pub chunks: Cell<u64>,
    pub sent: Cell<u64>,
    pub ended: Cell<u64>,
}

impl Activity {
    fn count(&self, requests: &Cell<u64>) {
        requests.update(|count| count + 1);
        clock::set_streams_under_way(self.sent.get() - self.ended.get());
    }
}

pub struct Load<'a> {
    client: &'a Client<'a>,
    activity: &'a Activity,
    shape: Shape,
    pub began: f64,
    steady: RefCell<Steady>,
}

impl<'a> Load<'a> {
    pub fn begin(client: &'a Client<'a>, activity: &'a Activity, shape: Shape) -> Self {
        Self { client, activity, shape, began: monotonic(), steady: RefCell::new(Steady::new(shape)) }
    }

    /// Hands each outcome to `take`, with the steady window as far as it is known. An error from
    /// `take` abandons the rest.
    pub async fn run(
        &self,
        requests: Requests<'_>,
        mut take: impl FnMut(&Outcome, Option<Span>) -> Result<()>,
    ) -> Result<()> {
        // Polled only while a stream is free, which is what closes the loop.
        let ready = stream::unfold(requests.peekable(), |mut requests| async {
            let request = requests.next()?;
            let is_last = requests.peek().is_none();
            let due = request.as_ref().ok().and_then(|request| request.due);
            self.wait_for_turn(due).await.then_some((request.map(|request| (request, is_last)), requests))
        });
        let exchanges = ready.map_ok(|(request, is_last)| self.exchange(request, is_last));
        let mut outcomes = pin!(exchanges.try_buffer_unordered(self.shape.streams));
        while let Some(outcome) = outcomes.next().await {
            let outcome = outcome?;
            let mut steady = self.steady.borrow_mut();
            if self.is_out_of_time() {
                steady.close();
            }
            steady.ended(&outcome);
            take(&outcome, steady.span())?;
        }
        self.steady.borrow_mut().close();
        Ok(())
    }

    pub fn steady_span(&self) -> Option<Span> {
        self.steady.borrow().span()
    }

    /// In open loop every request that fell due in time is sent, however late.
    fn is_out_of_time(&self) -> bool {
        !self.shape.open_loop && self.shape.seconds.is_some_and(|seconds| monotonic() >= self.began + seconds)
    }

    async fn wait_for_turn(&self, due: Option<f64>) -> bool {
        match due {
            Some(due) if self.began + due > monotonic() => clock::sleep_until(self.began + due).await,
            // Lets the request before reach its socket, or a burst would be timed while it queues here.
            _ => tokio::task::yield_now().await,
        }
        !self.is_out_of_time()
    }

    async fn exchange(&self, request: Request, is_last: bool) -> Result<Outcome> {
        let mut answer = Answer::new(self.client.workload.save_responses);
        let on_output = |answer: &Answer| {
            self.activity.chunks.update(|chunks| chunks + 1);
            if let [first] = answer.arrivals.as_slice() {
                self.steady.borrow_mut().first_token(request.index, first.at);
            }
        };
        let sent = monotonic();
        self.activity.count(&self.activity.sent);
        self.steady.borrow_mut().sent(sent, is_last);
        let error = self.client.ask(&request, &mut answer, on_output).await.err();
        self.activity.count(&self.activity.ended);
        let ended = answer.last_at().filter(|_| error.is_none()).unwrap_or_else(monotonic);
        let due = request.due.map_or(sent, |due| self.began + due);
        Ok(Outcome { request, due, sent, ended, answer, error })
    }
}
