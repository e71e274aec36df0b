//! The things that an engine's work is counted in, each of which has a cost.

use std::ops::{Add, Index, IndexMut, Mul};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    Requests,
    /// Those that no cache held.
    Input,
    Cached,
    Output,
    /// A step gives a token to every request of the batch, so they share its cost.
    Steps,
    IdleSeconds,
    /// Energy times the degrees by which the device is warmer than usual. Its cost is a share for each degree.
    Heat,
    /// The tokens before each output token.
    Context,
    /// The tokens before each input token.
    Pairs,
}

use Term::*;

pub const CHIEF: [Term; 5] = [Requests, Input, Cached, Output, Steps];
/// Each is fitted only where the runs can tell it.
pub const FURTHER: [Term; 4] = [IdleSeconds, Heat, Context, Pairs];

/// A number for each term: how much there was of it, or what one costs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms([f64; CHIEF.len() + FURTHER.len()]);

impl Terms {
    pub fn of<const N: usize>(parts: [(Term, f64); N]) -> Self {
        let mut terms = Self::default();
        parts.into_iter().for_each(|(term, number)| terms[term] = number);
        terms
    }

    pub fn dot(&self, other: &Self) -> f64 {
        self.0.iter().zip(&other.0).map(|(a, b)| a * b).sum()
    }
}

impl Index<Term> for Terms {
    type Output = f64;
    fn index(&self, term: Term) -> &f64 {
        &self.0[term as usize]
    }
}

impl IndexMut<Term> for Terms {
    fn index_mut(&mut self, term: Term) -> &mut f64 {
        &mut self.0[term as usize]
    }
}

impl Add for Terms {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }
}

impl Mul<f64> for Terms {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|number| number * factor))
    }
}

/// Engines read so many tokens of prompts in a step, by default.
pub const CHUNK_TOKENS: f64 = 2048.0;

/// The steps that a prompt takes before the one that gives its first token.
pub fn reading_steps(input: f64) -> f64 {
    ((input / CHUNK_TOKENS).ceil() - 1.0).max(0.0)
}

/// Among others, a request comes while a step is under way, and misses it.
pub fn missed_steps(batch: f64) -> f64 {
    (batch - 1.0).min(1.0)
}

/// What users ask the cost of.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Request,
    Input,
    Cached,
    Output,
    /// Of an output token, for each token of its context.
    Context,
}

/// Of a request, in tokens. `input` leaves out the cached ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lengths {
    pub input: f64,
    pub cached: f64,
    pub output: f64,
}

impl Lengths {
    /// But for the steps, which depend on the batch.
    pub fn terms(self) -> Terms {
        let Self { input, cached, output } = self;
        Terms::of([
            (Requests, 1.0),
            (Input, input),
            (Cached, cached),
            (Output, output),
            (Context, output * (input + cached + output / 2.0)),
            (Pairs, input * (cached + input / 2.0)),
        ])
    }

    /// The terms of one of a kind in such a request, and how many of that kind it has. A request and its tokens add
    /// up to all of its work: reading the context is the output's, however long the input.
    pub fn each(self, kind: Kind, batch: Option<f64>) -> (Terms, f64) {
        let Self { input, cached, output } = self;
        let steps = batch.map_or(0.0, f64::recip);
        match kind {
            Kind::Request => {
                (Terms::of([(Requests, 1.0), (Steps, steps * batch.map_or(0.0, missed_steps))]), 1.0)
            }
            Kind::Input => {
                let reading = reading_steps(input) / input.max(1.0);
                (Terms::of([(Input, 1.0), (Steps, steps * reading), (Pairs, input / 2.0)]), input)
            }
            Kind::Cached => (Terms::of([(Cached, 1.0), (Pairs, input)]), cached),
            Kind::Output => {
                (Terms::of([(Output, 1.0), (Steps, steps), (Context, input + cached + output / 2.0)]), output)
            }
            Kind::Context => (Terms::of([(Context, 1.0)]), self.terms()[Context]),
        }
    }
}
