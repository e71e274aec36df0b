//! Holds a load's conversations, each of which sends its turns one after another.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{Either, select, try_join};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use super::client::Client;
use super::exchange::Exchange;
use super::outcome::{GIVEN_UP, RequestOutcome};
use super::schedule::{Part, Schedule, Sources};
use crate::engine::clock;
use crate::engine::workload::{Conversation, Request, Tags};
use crate::sys::monotonic;

/// A stream that ends this soon after its answer frees its connection for the next request.
const PROMPT_END: Duration = Duration::from_millis(1);

/// Signs of life, for whoever reports progress.
#[derive(Default)]
pub struct RequestCounts {
    pub chunks: Cell<u64>,
    pub sent: Cell<u64>,
    pub ended: Cell<u64>,
    /// Requests that llem broke off, and that the engine may still be working on.
    pub broken_off: Cell<u64>,
}

impl RequestCounts {
    fn count(&self, requests: &Cell<u64>) {
        requests.update(|count| count + 1);
        clock::set_streams_under_way(self.sent.get() - self.ended.get());
    }

    fn count_chunks(&self, more: usize) {
        self.chunks.update(|chunks| chunks + more as u64);
    }
}

/// A request whose answer is finished or has failed. Its stream may still bring `usage`.
struct Sent<'a> {
    exchange: Exchange<'a>,
    request: Request,
    part: Part,
    turns_left: u32,
    due: f64,
    at: f64,
    ended: f64,
}

impl Sent<'_> {
    fn into_outcome(self, read: Result<(), String>) -> (RequestOutcome, Part) {
        let Self { exchange: Exchange { answer, .. }, request, part, turns_left, due, at, ended } = self;
        let ended = answer.last_at().filter(|_| read.is_ok() && part != Part::BrokenOff).unwrap_or(ended);
        (RequestOutcome { request, turns_left, due, sent: at, ended, answer, error: read.err() }, part)
    }
}

pub struct Sender<'a> {
    client: &'a Client<'a>,
    schedule: &'a Schedule<'a>,
    tags: Option<&'a Tags>,
    running_usage: bool,
    /// False once a stream has stayed open after its answer. From then on none is waited for.
    streams_end_promptly: Cell<bool>,
}

impl<'a> Sender<'a> {
    pub fn new(
        client: &'a Client<'a>,
        schedule: &'a Schedule<'a>,
        tags: Option<&'a Tags>,
        running_usage: bool,
    ) -> Self {
        Self { client, schedule, tags, running_usage, streams_end_promptly: Cell::new(true) }
    }

    /// Hands each outcome to `take`. An error from `take` abandons the rest.
    pub async fn run(
        &self,
        sources: Sources<'_>,
        take: impl FnMut(&RequestOutcome, Part) -> Result<()>,
    ) -> Result<()> {
        let (take, schedule) = (RefCell::new(take), self.schedule);
        let deliver = |(outcome, part): (RequestOutcome, Part)| {
            schedule.delivered(&outcome, part);
            take.borrow_mut()(&outcome, part)
        };
        let (to_tails, mut tails) = unbounded_channel::<Sent>();
        let conversing = async {
            // Dropped at the end of this block, which ends the stream of tails.
            let to_tails = to_tails;
            // Polled only while a stream is free, which is what closes the loop.
            let ready = stream::unfold(sources, |mut sources| async {
                let next = schedule.next(&mut sources).await?;
                Some((next, sources))
            });
            let held = ready.map_ok(|conversation| async {
                let mut conversation = conversation;
                let held = self.converse(&mut conversation, &to_tails, &deliver).await;
                schedule.conversation_ended(&conversation);
                held
            });
            held.try_buffer_unordered(schedule.shape.streams).try_collect::<()>().await
        };
        let read_tails = stream::poll_fn(|context| tails.poll_recv(context)).map(Ok).try_for_each_concurrent(
            None,
            |mut sent| async {
                let read = sent.exchange.read_tail().await;
                deliver(sent.into_outcome(read))
            },
        );
        try_join(conversing, read_tails).await.map(drop)
    }

    /// A failed request ends its conversation, as there is no answer to go on from.
    async fn converse(
        &self,
        conversation: &mut Conversation,
        to_tails: &UnboundedSender<Sent<'a>>,
        deliver: &impl Fn((RequestOutcome, Part)) -> Result<()>,
    ) -> Result<()> {
        let workload = self.client.workload;
        if let Some(share) = conversation.joins_with {
            self.schedule.wait_to_join(share).await;
        }
        loop {
            let (mut sent, read) = self.send(conversation).await;
            let is_answered = read.is_ok() && sent.part != Part::BrokenOff;
            let goes_on = conversation.turns_left() > 0 && is_answered && !sent.exchange.answer.is_empty();
            let answer =
                sent.exchange.answer.texts.as_ref().filter(|_| goes_on).map(|texts| texts.response.clone());
            let next_turn_at = sent.ended + workload.think_seconds;
            let read = if is_answered { self.read_prompt_tail(&mut sent.exchange).await } else { Some(read) };
            match read {
                Some(read) => deliver(sent.into_outcome(read))?,
                None => drop(to_tails.send(sent)),
            }
            let Some(answer) = answer else { return Ok(()) };
            if !self.schedule.wait_for_turn(next_turn_at).await {
                return Ok(());
            }
            conversation.go_on(answer, workload);
        }
    }

    /// Sends the conversation's next request, and reads until its answer is finished.
    async fn send(&self, conversation: &mut Conversation) -> (Sent<'a>, Result<(), String>) {
        let (schedule, activity) = (self.schedule, self.schedule.activity);
        let (request, turns_left) = (conversation.request.clone(), conversation.turns_left());
        let mut exchange =
            Exchange::new(self.client, self.client.workload.keeps_responses() || turns_left > 0);
        let tagged = self.tags.map(|tags| tags.tagged(&request, self.running_usage));
        let (mut part, at) = (if conversation.is_filler { Part::Filler } else { Part::Asked }, monotonic());
        let due = conversation.due.take().unwrap_or(at);
        activity.count(&activity.sent);
        // Boxed, since connecting takes far more room than a conversation needs afterwards.
        let beginning = Box::pin(exchange.begin(tagged.as_ref().unwrap_or(&request), self.running_usage));
        let mut read = match select(beginning, pin!(schedule.breaks_off_queue())).await {
            Either::Left((begun, _)) => Some(begun),
            Either::Right(_) => None,
        };
        drop(tagged);
        schedule.first_token(conversation, at, exchange.answer.first_chunk_at());
        activity.count_chunks(exchange.answer.chunks());
        if read == Some(Ok(())) {
            read = self.read_answer(&mut exchange, part).await;
        }
        activity.count(&activity.ended);
        let answer = &exchange.answer;
        let ended = answer.last_at().filter(|_| read == Some(Ok(()))).unwrap_or_else(monotonic);
        let read = read.unwrap_or_else(|| {
            activity.broken_off.update(|count| count + 1);
            if part == Part::Asked && schedule.is_given_up() {
                return Err(GIVEN_UP.into());
            }
            part = Part::BrokenOff;
            Ok(())
        });
        schedule.request_ended(
            conversation,
            Some(answer.chunks()).filter(|&chunks| chunks > 0 && read.is_ok()),
            ended - at,
        );
        (Sent { exchange, request, part, turns_left, due, at, ended }, read)
    }

    /// None if it was broken off. That is done only once its tokens in the window are known.
    async fn read_answer(&self, exchange: &mut Exchange<'_>, part: Part) -> Option<Result<(), String>> {
        let count = |more| self.schedule.activity.count_chunks(more);
        if let Either::Left((read, _)) =
            select(pin!(exchange.read_answer(count)), pin!(self.schedule.breaks_off_answers())).await
        {
            return Some(read);
        }
        let began_after = self.schedule.span().is_some_and(|span| exchange.answer.first_at() > Some(span.to));
        let is_counted = began_after || exchange.answer.output_tokens.is_some();
        if is_counted && !(part == Part::Asked && self.schedule.is_given_up()) {
            return None;
        }
        Some(exchange.read_answer(count).await)
    }

    /// None if the stream is still open. Waiting for it would leave the engine idle inside the window.
    async fn read_prompt_tail(&self, exchange: &mut Exchange<'_>) -> Option<Result<(), String>> {
        if !self.streams_end_promptly.get() {
            return None;
        }
        let read = timeout(PROMPT_END, exchange.read_tail()).await.ok();
        self.streams_end_promptly.update(|so_far| so_far && read.is_some());
        read
    }
}
