//! Finds the part of a load that has neither ramp-up nor drain. Pure.

use super::Outcome;
use crate::engine::workload::Shape;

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

/// Opens when every stream has had its first token, or in open loop when the first answer is
/// whole. Closes when the last request is sent.
pub struct Steady {
    /// The requests that begin a stream: none in open loop.
    first_wave: u64,
    started: u64,
    opened: Option<f64>,
    /// The last moment at which the load was known to be full.
    latest: f64,
    closed: bool,
}

impl Steady {
    pub fn new(shape: Shape) -> Self {
        let first_wave = if shape.open_loop { 0 } else { shape.streams as u64 };
        Self { first_wave, started: 0, opened: None, latest: f64::NEG_INFINITY, closed: false }
    }

    pub fn sent(&mut self, at: f64, is_last: bool) {
        if !self.closed {
            (self.latest, self.closed) = (at, is_last);
        }
    }

    pub fn first_token(&mut self, request: u64, at: f64) {
        if request < self.first_wave {
            self.started += 1;
            if self.started == self.first_wave {
                self.open(at);
            }
        }
    }

    pub fn ended(&mut self, outcome: &Outcome) {
        if self.first_wave == 0 {
            self.open(outcome.ended);
        } else if outcome.answer.arrivals.is_empty() {
            self.first_token(outcome.request.index, outcome.ended);
        }
        if !self.closed {
            self.latest = self.latest.max(outcome.ended);
        }
    }

    fn open(&mut self, at: f64) {
        if !self.closed {
            self.opened.get_or_insert(at);
        }
    }

    pub fn close(&mut self) {
        self.closed = true;
    }

    /// Until it closes, it has no end.
    pub fn span(&self) -> Option<Span> {
        let span = Span { from: self.opened?, to: if self.closed { self.latest } else { f64::INFINITY } };
        (span.seconds() > 0.0).then_some(span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_streams() -> Steady {
        let mut steady = Steady::new(Shape { open_loop: false, streams: 2, requests: None, seconds: None });
        steady.sent(0.0, false);
        steady.sent(0.1, false);
        steady.first_token(0, 1.0);
        steady
    }

    #[test]
    fn it_runs_from_the_slowest_streams_first_token_to_the_last_send() {
        let mut steady = two_streams();
        steady.sent(2.0, false);
        steady.first_token(2, 3.0);
        assert_eq!(steady.span(), None);
        steady.first_token(1, 4.0);
        steady.sent(9.0, true);
        assert_eq!(steady.span(), Some(Span { from: 4.0, to: 9.0 }));
    }

    #[test]
    fn there_is_none_if_the_last_request_goes_during_ramp_up() {
        let mut steady = two_streams();
        steady.sent(2.0, true);
        steady.first_token(1, 4.0);
        assert_eq!(steady.span(), None);
    }
}
