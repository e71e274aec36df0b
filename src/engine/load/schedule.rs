//! Decides, while a load runs, which conversation begins when, and when the load is over.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::iter::Peekable;
use std::pin::pin;

use anyhow::Result;
use futures_util::future::select;
use tokio::sync::{Notify, Semaphore};

use super::lead_in::{JOINING_GROUPS, LeadIn};
use super::limits::Limits;
use super::outcome::RequestOutcome;
use super::overload::Backlog;
use super::queueing::Occupancy;
use super::sender::RequestCounts;
use super::steady::{Moment, Prospect, Span, Stage, Steady};
use crate::engine::clock;
use crate::engine::workload::{Conversation, Conversations, Expected, LoadShape};
use crate::study::Workload;
use crate::sys::{monotonic, own_cpu_seconds};

/// A probe's latencies rest on so many requests, or on one for each stream.
const PROBE_REQUESTS: usize = 16;
/// Streams stop taking turns to join if the engine has said nothing for this long, as it may wait for a full batch.
const SILENCE_SECONDS: f64 = 2.0;
/// An overloaded load that is ended early still has so many requests to show it.
const LEAST_OVERLOADED_REQUESTS: u64 = 12;

/// What a request is to the results. Its work counts wherever it falls inside the window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// The study asked for it. It is saved, checked and timed.
    Asked,
    Filler,
    /// It was still under way when nothing more was needed.
    BrokenOff,
}

pub struct Sources<'a> {
    asked: Peekable<Conversations<'a>>,
    /// Only for a steady load.
    filler: Option<Peekable<Conversations<'a>>>,
}

impl<'a> Sources<'a> {
    pub fn new(asked: Conversations<'a>, filler: Option<Conversations<'a>>) -> Self {
        // Finding the start of a slice in a long trace takes seconds, which must pass before the clock starts.
        let mut asked = asked.peekable();
        asked.peek();
        Self { asked, filler: filler.map(Iterator::peekable) }
    }
}

/// How a load may be cut short.
#[derive(Clone, Copy, Default)]
pub struct Haste {
    /// It ends once the engine is clearly overloaded.
    pub ends_on_overload: bool,
    /// Then requests that have had no token are taken back. Not on a server that llem cannot drain or
    /// restart, where they might hold up the next run.
    pub gives_up_queue: bool,
    /// Filler is broken off at the end, and does not drain.
    pub breaks_off: bool,
    /// So are the study's requests, once there are enough.
    pub is_probe: bool,
}

/// llem's own counters at an edge of the window.
#[derive(Clone, Copy, Default)]
pub struct Edge {
    pub at: f64,
    under_way: u64,
    pub cpu_seconds: f64,
    pub busy_seconds: f64,
}

pub struct Schedule<'a> {
    pub shape: LoadShape,
    pub activity: &'a RequestCounts,
    pub began: f64,
    workload: &'a Workload,
    haste: Haste,
    /// Holds a steady window shut, and keeps a warm-up that only heats going.
    is_heating: &'a dyn Fn() -> bool,
    steady: Option<RefCell<Steady>>,
    pub limits: RefCell<Limits>,
    pub backlog: RefCell<Backlog>,
    pub occupancy: RefCell<Occupancy>,
    /// Told when the steady window opens and when it closes.
    pub window_edge: Notify,
    edges: Cell<[Option<Edge>; 2]>,
    /// In open loop: when the latest conversation was due.
    last_due: Cell<Option<f64>>,
    asked_begun: Cell<u64>,
    asked_under_way: Cell<u64>,
    asked_ended: Cell<usize>,
    /// Nothing more is sent.
    is_over: Cell<bool>,
    is_given_up: Cell<bool>,
    ending: Notify,
    /// The streams that may wait for their first token.
    joining: Semaphore,
}

impl<'a> Schedule<'a> {
    /// `warmup` flows into a steady window.
    pub fn begin(
        workload: &'a Workload,
        (shape, warmup): (LoadShape, Option<LoadShape>),
        activity: &'a RequestCounts,
        limits: Limits,
        haste: Haste,
        is_heating: &'a dyn Fn() -> bool,
    ) -> Self {
        let schedule = Self {
            shape,
            activity,
            began: monotonic(),
            workload,
            haste,
            is_heating,
            steady: shape.is_steady.then(|| RefCell::new(Steady::new(shape, LeadIn::new(shape, warmup)))),
            limits: RefCell::new(limits),
            backlog: RefCell::new(Backlog::new(shape.rate)),
            occupancy: RefCell::new(Occupancy::new(shape)),
            window_edge: Notify::new(),
            edges: Cell::default(),
            last_due: Cell::default(),
            asked_begun: Cell::default(),
            asked_under_way: Cell::default(),
            asked_ended: Cell::default(),
            is_over: Cell::default(),
            is_given_up: Cell::default(),
            ending: Notify::new(),
            joining: Semaphore::new((shape.streams / JOINING_GROUPS).max(JOINING_GROUPS)),
        };
        schedule.edges.set([Some(schedule.edge()), None]);
        schedule
    }

    /// The steady window, as far as it is known.
    pub fn span(&self) -> Option<Span> {
        self.steady.as_ref()?.borrow().span()
    }

    pub fn imbalance(&self) -> Option<f64> {
        self.steady.as_ref()?.borrow().imbalance
    }

    /// Of the steady window, or else of the load so far.
    pub fn edges(&self) -> [Edge; 2] {
        self.edges.get().map(|edge| edge.unwrap_or_else(|| self.edge()))
    }

    /// When the study's first request was due.
    pub fn opened(&self) -> f64 {
        self.span().map_or(self.began, |span| span.from)
    }

    /// At a rate in a steady window: when the gap after the study's latest conversation ends.
    pub fn asked_until(&self) -> f64 {
        self.opened() + self.shape.rate.map_or(0.0, |rate| self.asked_begun.get() as f64 / rate)
    }

    pub fn has_ended_early(&self) -> bool {
        self.haste.ends_on_overload && self.backlog.borrow().is_clearly_growing()
    }

    pub fn is_given_up(&self) -> bool {
        self.is_given_up.get()
    }

    fn edge(&self) -> Edge {
        let under_way = self.activity.sent.get() - self.activity.ended.get();
        Edge {
            at: monotonic(),
            under_way,
            cpu_seconds: own_cpu_seconds(),
            busy_seconds: clock::busy_seconds(),
        }
    }

    /// Waits until the next conversation is due. None when the load is over.
    pub async fn next(&self, sources: &mut Sources<'_>) -> Option<Result<Conversation>> {
        let asked_due = match sources.asked.peek() {
            Some(Ok(conversation)) => conversation.due,
            Some(Err(_)) => return sources.asked.next(),
            None => None,
        };
        let has_more = sources.asked.peek().is_some();
        let (Some(steady), Some(filler)) = (&self.steady, &mut sources.filler) else {
            let due = asked_due.map(|due| self.began + due);
            if !has_more {
                return None;
            }
            self.wait_for_arrival(due).await;
            // In open loop every conversation that fell due in time begins, however late.
            let is_late = self.is_past_end(if self.shape.open_loop { self.began } else { monotonic() });
            return (!is_late).then(|| self.begins(sources.asked.next(), due))?;
        };
        // Made now, so that it is not sent late.
        filler.peek();
        let (stage, opened) = (steady.borrow().stage, self.opened());
        let due = match (self.shape.rate, stage) {
            (Some(_), Stage::Asked) => Some(asked_due.map_or(self.asked_until(), |due| opened + due)),
            // Even gaps leave as many requests under way at one edge as at the other.
            (Some(rate), _) => Some(self.last_due.get().map_or(self.began, |last| last + 1.0 / rate)),
            (None, _) => None,
        };
        self.wait_for_arrival(due).await;
        let is_on_schedule = due.is_none_or(|due| (due - self.asked_until()).abs() < 1e-6);
        self.change(|steady, now| {
            let is_overloaded = self.backlog.borrow().is_clearly_growing();
            if stage != Stage::LeadIn {
                self.advance(steady, now, has_more, is_on_schedule);
            } else if is_overloaded || (steady.lead_in.is_over(self.began, now.at) && !(self.is_heating)()) {
                steady.open(now);
            }
        });
        if self.is_over.get() || self.backlog.borrow().has_concluded() {
            return None;
        }
        let (now_stage, span) = (steady.borrow().stage, self.span());
        // The study's arrivals count from the opening.
        let due =
            if stage == Stage::LeadIn { due.map(|due| span.map_or(due, |span| span.from)) } else { due };
        self.begins(if now_stage == Stage::Asked { sources.asked.next() } else { filler.next() }, due)
    }

    fn begins(&self, next: Option<Result<Conversation>>, due: Option<f64>) -> Option<Result<Conversation>> {
        let Some(Ok(mut conversation)) = next else { return next };
        conversation.due = due;
        self.last_due.set(due);
        if !conversation.is_filler {
            self.asked_begun.update(|count| count + 1);
            self.asked_under_way.update(|count| count + 1);
        }
        self.change(|steady, now| {
            let (number, streams) = (conversation.request.conversation as usize, self.shape.streams);
            if steady.stage == Stage::LeadIn && !self.shape.open_loop && number < streams {
                let requests = steady.lead_in.requests_of_a_stream(streams);
                conversation.join_midway(number, streams, requests, self.workload);
            }
            steady.lead_in.conversation_begins(now.at);
            steady.balance.conversation_begins(self.expected(&conversation));
        });
        Some(Ok(conversation))
    }

    fn expected(&self, conversation: &Conversation) -> Expected {
        conversation.expected(self.shape.requests.is_some(), self.workload)
    }

    async fn wait_for_arrival(&self, due: Option<f64>) {
        match due {
            Some(due) if due > monotonic() => {
                select(pin!(clock::sleep_until(due)), pin!(self.over())).await;
            }
            // Lets the request before reach its socket, or a burst would be timed while it queues here.
            _ => tokio::task::yield_now().await,
        }
    }

    /// For a stream that has this share of an answer left.
    pub async fn wait_to_join(&self, share: f64) {
        // Some of an endless load's users are thinking, too.
        tokio::time::sleep(clock::seconds(share * self.workload.think_seconds)).await;
        let chunks = self.activity.chunks.get();
        let silence = async {
            tokio::time::sleep(clock::seconds(SILENCE_SECONDS)).await;
            if self.activity.chunks.get() > chunks {
                pending().await
            }
        };
        select(pin!(async { self.joining.acquire().await.map(|permit| permit.forget()) }), pin!(silence))
            .await;
    }

    /// Whether the conversation goes on.
    pub async fn wait_for_turn(&self, at: f64) -> bool {
        if self.workload.think_seconds > 0.0 {
            // A stream whose next turn falls after the end stays idle; it begins no other conversation.
            let end =
                self.shape.seconds.filter(|_| !self.shape.is_steady).map(|seconds| self.began + seconds);
            let thought = tokio::time::sleep(clock::seconds(at.min(end.unwrap_or(at)) - monotonic()));
            select(pin!(thought), pin!(self.over())).await;
        }
        self.change(|steady, now| self.advance(steady, now, true, !self.shape.open_loop));
        !self.is_past_end(monotonic().max(at))
    }

    fn is_past_end(&self, time: f64) -> bool {
        let is_timed =
            !self.shape.is_steady && self.shape.seconds.is_some_and(|end| time >= self.began + end);
        self.is_over.get() || is_timed || (self.shape.only_heats && !(self.is_heating)())
    }

    fn advance(&self, steady: &mut Steady, now: Moment, has_more: bool, is_on_schedule: bool) {
        let (stage, mut backlog) = (steady.stage, self.backlog.borrow_mut());
        let is_asking = self.shape.is_open_ended && stage == Stage::Asked;
        let are_limits_judged = is_asking && self.limits.borrow().are_judged();
        steady.advance(now, Prospect { has_more, is_on_schedule, are_limits_judged });
        if self.shape.open_loop && steady.stage != stage {
            let [opening, closing] = self.edges();
            let has_piled_up =
                closing.under_way >= opening.under_way + opening.under_way / 4 + LEAST_OVERLOADED_REQUESTS;
            backlog.conclude(steady.imbalance.and(steady.shortfall(now)).filter(|_| has_piled_up));
            // An overloaded engine never has the right mix.
            if backlog.has_concluded() {
                steady.close(now);
                steady.imbalance = None;
            }
        }
    }

    /// Whatever changes the steady window, or what the load still waits for, goes through here.
    fn change(&self, change: impl FnOnce(&mut Steady, Moment)) {
        let Some(steady) = &self.steady else { return };
        let before = self.span();
        change(&mut steady.borrow_mut(), Moment { at: monotonic(), chunks: self.activity.chunks.get() });
        let Some(span) = self.span() else { return };
        if before != Some(span) {
            let edge = Some(self.edge());
            self.edges.update(|[opening, _]| if before.is_none() { [edge, None] } else { [opening, edge] });
            self.window_edge.notify_one();
        }
        let has_enough = self.haste.is_probe
            && !self.shape.open_loop
            && self.asked_ended.get() >= self.shape.streams.min(PROBE_REQUESTS);
        if span.to.is_finite() && (self.asked_under_way.get() == 0 || has_enough) {
            self.end();
        }
    }

    fn end(&self) {
        if !self.is_over.replace(true) {
            self.ending.notify_waiters();
        }
    }

    async fn over(&self) {
        if !self.is_over.get() {
            self.ending.notified().await;
        }
    }

    /// Returns when a request that has had no token is to be broken off.
    pub async fn breaks_off_queue(&self) {
        self.over().await;
        if !(self.is_given_up.get() || (self.haste.breaks_off && !self.has_ended_early())) {
            pending().await
        }
    }

    pub async fn breaks_off_answers(&self) {
        if self.haste.breaks_off && self.shape.is_steady { self.over().await } else { pending().await }
    }

    /// `first_at` is None if the request has ended without one.
    pub fn first_token(&self, conversation: &Conversation, sent: f64, first_at: Option<f64>) {
        let turn = conversation.request.turn;
        self.change(|steady, _| {
            if conversation.joins_with.is_some() {
                steady.lead_in.stream_has_token();
                self.joining.add_permits(1);
            }
            if let Some(first_at) = first_at {
                steady.balance.first_token(first_at - sent, self.expected(conversation));
            }
        });
        let Some(first_at) = first_at.filter(|_| self.shape.open_loop && turn == 1) else { return };
        self.backlog.borrow_mut().first_token(sent, first_at);
        if self.has_ended_early()
            && self.asked_begun.get() >= LEAST_OVERLOADED_REQUESTS
            && !self.is_over.get()
        {
            self.is_given_up.set(self.haste.gives_up_queue);
            self.change(Steady::close);
            self.end();
        }
    }

    /// `chunks` is None if it failed.
    pub fn request_ended(&self, conversation: &Conversation, chunks: Option<usize>, latency: f64) {
        self.asked_ended.update(|count| count + usize::from(!conversation.is_filler));
        self.change(|steady, _| {
            steady.lead_in.request_ended();
            let is_whole = conversation.joins_with.is_none();
            steady.balance.ended(chunks, conversation.request.max_tokens, latency, is_whole);
        });
    }

    pub fn conversation_ended(&self, conversation: &Conversation) {
        self.asked_under_way.update(|count| count - u64::from(!conversation.is_filler));
        self.change(|steady, now| {
            steady.lead_in.conversation_ended(conversation.request.conversation, now.at)
        });
    }

    pub fn delivered(&self, outcome: &RequestOutcome, part: Part) {
        if self.shape.open_loop && part != Part::BrokenOff {
            self.backlog.borrow_mut().ended(outcome);
        }
        if part == Part::Asked {
            self.limits.borrow_mut().add(outcome);
        }
        if part != Part::BrokenOff && (part == Part::Asked || self.span().is_some()) {
            self.occupancy.borrow_mut().add(outcome);
        }
    }
}
