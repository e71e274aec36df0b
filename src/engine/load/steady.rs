//! Finds the part of a load that has neither ramp-up nor drain. Pure.

use crate::engine::workload::LoadShape;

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

/// In closed loop it opens when every stream has had its first token, and closes when a stream
/// sends its last request or has none left. In open loop it opens when the first conversation is
/// over, and closes when the last one begins.
pub struct Steady {
    /// The conversations that begin a stream: none in open loop.
    first_wave: u64,
    started: u64,
    opened: Option<f64>,
    /// The last moment at which the load was known to be full.
    latest: f64,
    all_have_begun: bool,
    closed: bool,
}

impl Steady {
    pub fn new(shape: LoadShape) -> Self {
        let first_wave = if shape.open_loop { 0 } else { shape.streams as u64 };
        Self {
            first_wave,
            started: 0,
            opened: None,
            latest: f64::NEG_INFINITY,
            all_have_begun: false,
            closed: false,
        }
    }

    pub fn last_conversation_begins(&mut self) {
        self.all_have_begun = true;
    }

    pub fn sent(&mut self, at: f64, is_last_turn: bool) {
        if !self.closed {
            (self.latest, self.closed) = (at, self.all_have_begun && (is_last_turn || self.first_wave == 0));
        }
    }

    /// A conversation's first request has had its first token, or has ended without one.
    pub fn first_token(&mut self, conversation: u64, at: f64) {
        if conversation < self.first_wave {
            self.started += 1;
            if self.started == self.first_wave {
                self.open(at);
            }
        }
    }

    pub fn ended(&mut self, at: f64, ends_conversation: bool) {
        if self.first_wave == 0 && ends_conversation {
            self.open(at);
        }
        if !self.closed {
            (self.latest, self.closed) = (self.latest.max(at), self.all_have_begun && ends_conversation);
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
        let mut steady = Steady::new(LoadShape { streams: 2, ..LoadShape::default() });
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
        steady.last_conversation_begins();
        steady.sent(9.0, true);
        assert_eq!(steady.span(), Some(Span { from: 4.0, to: 9.0 }));
    }

    #[test]
    fn later_turns_keep_it_open_until_a_stream_runs_out() {
        let mut steady = two_streams();
        steady.last_conversation_begins();
        steady.first_token(1, 2.0);
        steady.ended(3.0, false);
        steady.sent(4.0, false);
        steady.ended(5.0, true);
        steady.sent(6.0, true);
        assert_eq!(steady.span(), Some(Span { from: 2.0, to: 5.0 }));
    }

    #[test]
    fn there_is_none_if_the_last_request_goes_during_ramp_up() {
        let mut steady = two_streams();
        steady.last_conversation_begins();
        steady.sent(2.0, true);
        steady.first_token(1, 4.0);
        assert_eq!(steady.span(), None);
    }
}
