//! One user's requests, each of which holds all that was said before it. Pure.

use std::rc::Rc;

use rand_chacha::ChaCha8Rng;

use super::message::{ChatMessage, Role, Turn};
use super::synthetic::{self, BUILT_IN, GOLDEN_RATIO, Lengths};
use crate::engine::grading::Reference;
use crate::study::{Api, OutputLength, Window, Workload};

/// Stands in for the length of an answer that the model would have chosen.
const USUAL_NATURAL_TOKENS: u32 = 128;
/// Beyond it, an answer that is under way would outlast any run.
const MOST_SPREAD: f64 = 1.0;

/// One call of the engine's API.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// Its place among the workload's requests, from 0, whenever it is sent.
    pub index: u64,
    pub conversation: u64,
    /// From 1.
    pub turn: u32,
    /// In the prompt or trace file.
    pub line: Option<u64>,
    /// The same whenever this prompt is sent again.
    pub question: u64,
    /// For embeddings, one for each text.
    pub messages: Vec<Rc<ChatMessage>>,
    pub max_tokens: u32,
    /// Synthetic ones, which are added as it is sent.
    pub images: u32,
    pub reference: Option<Box<Reference>>,
    /// Only requests with the same share a cache, on a server that takes it.
    pub cache_salt: Option<String>,
}

impl Request {
    /// The user's latest words.
    pub fn prompt(&self) -> String {
        let last = self.messages.iter().rfind(|message| message.role == Role::User);
        last.map(|message| message.text().into_owned()).unwrap_or_default()
    }
}

/// Where the turns after the first come from.
pub enum LaterTurns {
    Written(std::vec::IntoIter<Turn>),
    /// Of this median length.
    Synthetic(u32),
    BuiltIn,
}

#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub output_tokens: f64,
    pub of_later_turns: f64,
    /// About how much longer its prompt is than the average one, as a share: by chance, or as a late turn.
    pub excess_input: f64,
}

pub struct Conversation {
    /// The next to send.
    pub request: Request,
    /// Seconds after the first arrival, and from when it begins by the monotonic clock. None in closed loop.
    pub due: Option<f64>,
    /// The share of its next answer that is left, where it is joined midway.
    pub joins_with: Option<f64>,
    pub turns: u32,
    pub(super) later: LaterTurns,
    /// Its own, so that what it says does not depend on the order in which answers come.
    pub(super) random: ChaCha8Rng,
    pub(super) median_max_tokens: u32,
    pub(super) lengths: Lengths,
    /// Of its latest turn, if that is synthetic.
    pub(super) words: u32,
    pub is_filler: bool,
}

impl Conversation {
    pub fn turns_left(&self) -> u32 {
        self.turns - self.request.turn
    }

    /// What its next request stands for. Where the study names no number of requests, that is the average
    /// request, so that a window goes on until its own are like that.
    pub fn expected(&self, is_counted: bool, workload: &Workload) -> Expected {
        let mean = |median: u32, sigma: f64| f64::from(median) * (sigma.powi(2) / 2.0).exp();
        let mean_tokens = mean(self.median_max_tokens, workload.output_spread);
        let output_tokens = if is_counted { self.request.max_tokens.into() } else { mean_tokens };
        let excess_input = match self.later {
            LaterTurns::Synthetic(median) if !is_counted => {
                f64::from(self.words) / mean(median, workload.input_spread) - 1.0
            }
            _ => 0.0,
        };
        let place = f64::from(2 * self.request.turn - 1) / f64::from(self.turns) - 1.0;
        let of_later_turns = f64::from(self.turns_left()) * mean_tokens;
        Expected { output_tokens, of_later_turns, excess_input: excess_input + place / 2.0 }
    }

    /// Puts it where this stream of an endless load would be, so that the streams' phases are spread evenly.
    /// At least one stream has only `requests` to go.
    pub fn join_midway(&mut self, stream: usize, streams: usize, requests: u64, workload: &Workload) {
        let (turns, is_fixed) = (self.turns as usize, workload.output_length == OutputLength::Fixed);
        // Streams that join one after another get phases far apart, so the spread holds however long that takes.
        let stride =
            ((streams as f64 / GOLDEN_RATIO) as usize..).find(|&stride| common_divisor(stride, streams) == 1);
        let stream = stream * stride.unwrap_or(1) % streams;
        // Some streams would otherwise be at the same token of different turns.
        let steps = stream * turns + stream * common_divisor(turns, streams) / streams;
        let skipped = steps / streams + (turns / streams).saturating_sub(requests.max(1) as usize);
        for _ in 0..skipped.min(turns - 1) {
            let words = self.request.max_tokens.min(if is_fixed { u32::MAX } else { USUAL_NATURAL_TOKENS });
            let answer = synthetic::text(&mut self.random, words);
            self.go_on(answer, workload);
        }
        if streams == 1 {
            return;
        }
        let left = 1.0 - (steps % streams) as f64 / streams as f64;
        // Long answers are under way for longer, so at any moment there are more of them.
        let tokens =
            f64::from(self.request.max_tokens) * workload.output_spread.min(MOST_SPREAD).powi(2).exp();
        (self.joins_with, self.request.max_tokens) = (Some(left), (left * tokens).ceil() as u32);
        let said = (tokens as u32).saturating_sub(self.request.max_tokens);
        let is_padded = is_fixed && said > 0 && workload.api != Api::Embeddings;
        if let Some(last) = self.request.messages.last_mut().filter(|_| is_padded) {
            // The context is as long as if the engine had said the first part.
            Rc::make_mut(last).content =
                format!("{} {}", last.text(), synthetic::text(&mut self.random, said)).into();
        }
    }

    /// Adds the engine's answer and the user's next turn.
    pub fn go_on(&mut self, answer: String, workload: &Workload) {
        let (request, random) = (&mut self.request, &mut self.random);
        (request.index, request.turn) = (request.index + 1, request.turn + 1);
        self.joins_with = None;
        request.max_tokens =
            self.lengths.output(random, request.index, self.median_max_tokens, workload.output_spread);
        let mut turn = match &mut self.later {
            LaterTurns::Written(turns) => turns.next().unwrap_or_default(),
            LaterTurns::Synthetic(median) => {
                self.words = self.lengths.input(random, request.index, *median, workload.input_spread);
                vec![ChatMessage::user(synthetic::text(random, self.words))]
            }
            LaterTurns::BuiltIn => vec![built_in(request.index)],
        };
        if self.is_filler {
            turn.iter_mut().for_each(|message| rehearse(message, "Rehearsal", random, workload));
        }
        request
            .messages
            .extend([ChatMessage::new(Role::Assistant, answer)].into_iter().chain(turn).map(Rc::new));
    }
}

fn common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

pub fn built_in(request: u64) -> ChatMessage {
    ChatMessage::user(BUILT_IN[request as usize % BUILT_IN.len()])
}

/// Filler must leave nothing that is measured in any cache, so it sends other text, and no images.
/// Where its answers fall into the window and the model chooses their length, only its beginning differs.
pub fn rehearse(message: &mut ChatMessage, label: &str, random: &mut ChaCha8Rng, workload: &Workload) {
    let text = match (workload.window, workload.output_length) {
        (Window::Steady, OutputLength::Natural) => format!("{label}\n\n{}", message.text()),
        _ => synthetic::stand_in(random, label, &message.text()),
    };
    message.content = text.into();
}
