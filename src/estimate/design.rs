//! The loads to measure, so that their costs price a trace.

use std::collections::BTreeMap;

use super::replica::Request;

/// Lengths are counted in classes, so many to each doubling.
const CLASSES: f64 = 8.0;
pub const BURST_SECONDS: f64 = 10.0;
/// As long as an answer's token may take under the starter's SLO.
const TOKEN_SECONDS: f64 = 0.2;
/// A round of a load reads at most so many tokens, and shares at most so many steps, so that it ends soon.
const MOST_ROUND_INPUT: u32 = 32_768;
const MOST_SHARED_OUTPUT: u32 = 128;
/// With more for each step, streams would only queue.
const MOST_STEP_INPUT: u32 = 1024;
const MOST_OUTPUT: u32 = 2048;
const SHORTEST: [u32; 2] = [32, 8];

/// What a trace's requests are like, in bounded memory.
#[derive(Default)]
pub struct Profile {
    /// The tokens in each class of input and of output lengths.
    tokens: [BTreeMap<u32, f64>; 2],
    requests: f64,
    /// The number of the latest burst's interval, its requests and output tokens, and the most of each.
    burst: (u64, [f64; 2]),
    most: [f64; 2],
}

impl Profile {
    pub fn add(&mut self, request: Request) {
        for (classes, length) in self.tokens.iter_mut().zip([request.input, request.output].map(f64::from)) {
            *classes.entry((length.log2() * CLASSES).ceil() as u32).or_default() += length;
        }
        self.requests += 1.0;
        let interval = (request.seconds / BURST_SECONDS) as u64;
        let [count, output] = if self.burst.0 == interval { self.burst.1 } else { [0.0; 2] };
        self.burst = (interval, [count + 1.0, output + f64::from(request.output)]);
        self.most = [0, 1].map(|at| self.most[at].max(self.burst.1[at]));
    }

    /// The mean length, and one that the requests with 95% of the tokens stay within.
    fn lengths(&self, side: usize) -> [u32; 2] {
        let (total, mut sum) = (self.tokens[side].values().sum::<f64>(), 0.0);
        let high = self.tokens[side].iter().find(|(_, tokens)| {
            sum += **tokens;
            sum >= 0.95 * total
        });
        let high = high.map_or(1.0, |(class, _)| (f64::from(*class) / CLASSES).exp2());
        [total / self.requests, high].map(|length| (length.round() as u32).max(4 * SHORTEST[side]))
    }

    /// Each is a concurrency, an input length and an output length. In each, another cost stands out.
    pub fn loads(&self, most_streams: u32) -> Vec<[u32; 3]> {
        let ([input, long_input], [output, long_output]) = (self.lengths(0), self.lengths(1));
        let [short_input, short_output] = SHORTEST;
        let in_flight = (self.most[0] + self.most[1] * TOKEN_SECONDS) / BURST_SECONDS;
        let many = (in_flight.clamp(4.0, most_streams.into()) as u32).next_power_of_two();
        let output = output.min(MOST_SHARED_OUTPUT);
        let some = (many / 4).max(2);
        let mut loads = vec![
            [1, short_input, (long_output / 2).clamp(output, MOST_OUTPUT)],
            [1, long_input, short_output],
            [1, input, output],
            [some, short_input, output],
            [some, input, short_output],
            [some, long_input, output],
            [some, input, output],
            [many, short_input, short_output],
            [many, short_input, output],
            [many, input / 4, output],
            [many, input / 4, short_output],
            [many, input, output],
        ];
        for [streams, input, output] in &mut loads {
            let round_input = MOST_ROUND_INPUT.min(MOST_STEP_INPUT * *output);
            *streams = (*streams).min(1 << (round_input / *input).max(1).ilog2());
        }
        loads.sort_unstable();
        loads.dedup();
        loads
    }
}
