//! When the window of a load without edges opens and closes. Pure.
//!
//! Filler requests flow into the study's own, and follow them. The window opens with the study's first
//! request, and closes once it is long enough and holds the right mix of work.

use super::balance::Balance;
use super::lead_in::LeadIn;
use crate::engine::workload::LoadShape;
use crate::stats;

/// Of an open-ended window, each in seconds and in latencies, whichever is longer.
const SHORTEST: (f64, f64) = (5.0, 1.8);
const LONGEST: (f64, f64) = (120.0, 10.0);
const LONGEST_FOR_LIMITS: (f64, f64) = (300.0, 10.0);
/// A window that is long enough grows less choosy about its mix over so many latencies.
const CHOOSY_LATENCIES: f64 = 3.0;
/// It waits for the right one as long again as it has lasted, or this long.
const LEAST_PATIENCE: (f64, f64) = (1.0, 10.0);
/// An open-ended window has settled when its figure has stood still over this share of it.
const SETTLED_SHARE: f64 = 0.4;

/// After `from`, up to and including `to`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub from: f64,
    pub to: f64,
}

impl Span {
    pub const ALWAYS: Self = Self { from: f64::NEG_INFINITY, to: f64::INFINITY };

    pub fn holds(self, time: f64) -> bool {
        self.from < time && time <= self.to
    }

    pub fn seconds(self) -> f64 {
        self.to - self.from
    }
}

/// A time, and the chunks that had come by then.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub at: f64,
    pub chunks: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    LeadIn,
    /// The study's own conversations begin.
    Asked,
    /// Since this time, only filler begins.
    Balancing(f64),
    Closed(f64),
}

/// What a load knows when a conversation is about to begin.
#[derive(Clone, Copy)]
pub struct Prospect {
    /// The study has another conversation.
    pub has_more: bool,
    /// In open loop: as many have arrived as the rate promises.
    pub is_on_schedule: bool,
    pub are_limits_judged: bool,
}

pub struct Steady {
    shape: LoadShape,
    pub stage: Stage,
    pub lead_in: LeadIn,
    pub balance: Balance,
    opened: Moment,
    /// The window's length and its chunks per second, at times when its mix was right.
    figures: Vec<(f64, f64)>,
    /// How far the figures may be off, if the window had to close without the right mix.
    pub imbalance: Option<f64>,
}

impl Steady {
    pub fn new(shape: LoadShape, lead_in: LeadIn) -> Self {
        let (balance, opened) = (Balance::default(), Moment::default());
        Self { shape, stage: Stage::LeadIn, lead_in, balance, opened, figures: Vec::new(), imbalance: None }
    }

    /// Until it closes, it has no end.
    pub fn span(&self) -> Option<Span> {
        let to = if let Stage::Closed(at) = self.stage { at } else { f64::INFINITY };
        (self.stage != Stage::LeadIn).then_some(Span { from: self.opened.at, to })
    }

    fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Asked | Stage::Balancing(_))
    }

    pub fn open(&mut self, now: Moment) {
        (self.stage, self.opened, self.balance) = (Stage::Asked, now, Balance::default());
    }

    pub fn close(&mut self, now: Moment) {
        if self.is_open() {
            self.stage = Stage::Closed(now.at);
        }
    }

    /// Call it just before each request is sent. An edge always lies there, so that both cut the load alike.
    pub fn advance(&mut self, now: Moment, prospect: Prospect) {
        if self.stage == Stage::Asked && (!prospect.has_more || self.is_long_enough(now, prospect)) {
            self.stage = Stage::Balancing(now.at);
        }
        let Stage::Balancing(since) = self.stage else { return };
        let (waited, latency) = (now.at - since, self.balance.first_latencies());
        let patience = (since - self.opened.at).max(LEAST_PATIENCE.0).max(LEAST_PATIENCE.1 * latency);
        let impatience = (waited / (CHOOSY_LATENCIES * latency)).min(1.0);
        let error = self.error(now).map(|error| error.max(self.balance.error_of_count()));
        if error.is_some_and(|error| error <= self.shape.precision * (0.25 + 0.75 * impatience)) {
            self.close(now);
        } else if waited >= patience && self.balance.has_seen_an_end() {
            self.imbalance = Some(error.unwrap_or(1.0));
            self.close(now);
        }
    }

    /// The share of the work that arrived in the window, and that the engine did not do in it.
    pub fn shortfall(&self, now: Moment) -> Option<f64> {
        let (seconds, chunks) = self.since_opening(now);
        Some(1.0 - self.balance.served_share(seconds, chunks, self.shape.rate?)?)
    }

    fn since_opening(&self, now: Moment) -> (f64, f64) {
        (now.at - self.opened.at, (now.chunks - self.opened.chunks) as f64)
    }

    fn error(&self, now: Moment) -> Option<f64> {
        let (seconds, chunks) = self.since_opening(now);
        let of_loop = match self.shortfall(now) {
            Some(shortfall) => shortfall.abs(),
            None => self.balance.error_of_rounds(chunks, self.shape.streams as f64),
        };
        Some(self.balance.error(seconds, chunks)?.max(of_loop))
    }

    fn is_long_enough(&mut self, now: Moment, prospect: Prospect) -> bool {
        let (seconds, _) = self.since_opening(now);
        if !self.shape.is_open_ended {
            // In open loop the arrivals themselves end in time.
            return !self.shape.open_loop && self.shape.seconds.is_some_and(|asked| seconds >= asked);
        }
        let latency = self.balance.first_latencies();
        let has_lasted = |(least, latencies): (f64, f64)| seconds >= least.max(latencies * latency);
        // At a rate the throughput is given, and the first block of arrivals is enough for the rest.
        let is_precise = self.shape.open_loop
            || (self.is_settled(now)
                && self.balance.effective_requests(seconds) >= self.shape.least_requests);
        let may_end = prospect.is_on_schedule && self.balance.has_seen_an_end() && has_lasted(SHORTEST);
        (may_end && prospect.are_limits_judged && (is_precise || has_lasted(LONGEST)))
            || has_lasted(LONGEST_FOR_LIMITS)
    }

    fn is_settled(&mut self, now: Moment) -> bool {
        let ((seconds, chunks), allowed) = (self.since_opening(now), self.shape.precision / 2.0);
        if self.error(now).is_none_or(|error| error > allowed) {
            return false;
        }
        let figure = chunks / seconds;
        if self.figures.last().is_none_or(|&(last, _)| seconds > 1.02 * last) {
            self.figures.push((seconds, figure));
        }
        let earlier = self.figures.iter().rposition(|&(then, _)| then <= (1.0 - SETTLED_SHARE) * seconds);
        let Some(earlier) = earlier else { return false };
        let squares: Vec<f64> =
            self.figures[earlier..].iter().map(|(_, it)| (it / figure - 1.0).powi(2)).collect();
        stats::mean(&squares).is_some_and(|mean| mean.sqrt() <= allowed)
    }
}
