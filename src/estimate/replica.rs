//! One engine as a queue: prompts are read in turn, and every answer under way gains a token a step.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::regression::Fit;
use super::terms::{Lengths, Term};

/// How far past the longest that was measured a length still counts as measured.
const CONTEXT_REACH: f64 = 1.25;
const OUTPUT_REACH: f64 = 2.0;
/// The time constant of a device's temperature, which the runs do not tell.
const WARMING_SECONDS: f64 = 30.0;
/// Bounds the work on a prompt of any length.
const MOST_CHUNKS: f64 = 64.0;

#[derive(Clone, Copy)]
pub struct Request {
    pub seconds: f64,
    pub input: u32,
    /// At least 1.
    pub output: u32,
}

impl Request {
    pub(super) fn lengths(&self) -> Lengths {
        Lengths { input: self.input.into(), cached: 0.0, output: self.output.into() }
    }
}

pub struct Replica {
    /// In seconds.
    pub time: Fit,
    /// The longest that prompts hold up a step.
    pub(super) stall: f64,
    /// Of a first token, that holds up no other request.
    pub(super) delay: f64,
    pub(super) most_batch: usize,
    pub(super) most_in_flight: usize,
    pub(super) longest_context: f64,
    pub(super) longest_output: f64,
}

pub(super) enum Event<'a> {
    /// Steps were taken after the arrival at `after`. `warmth` is 0 on an idle device and 1 on a settled one.
    Worked { after: f64, steps: f64, seconds: f64, warmth: f64 },
    /// `is_crowded`: it met more requests in flight than any run had.
    Answered { request: &'a Request, ttft: f64, latency: f64, is_crowded: bool },
}

struct Job<'a> {
    request: &'a Request,
    prefill: f64,
    unread: f64,
    first_token: f64,
    is_crowded: bool,
}

impl Job<'_> {
    /// Its mean over the answer.
    fn context(&self) -> f64 {
        f64::from(self.request.input) + f64::from(self.request.output) / 2.0
    }
}

impl Replica {
    pub(super) fn has_measured(&self, lengths: Lengths) -> bool {
        lengths.input + lengths.output <= CONTEXT_REACH * self.longest_context
            && lengths.output <= OUTPUT_REACH * self.longest_output
    }

    /// It begins empty, and ends when every request is answered.
    pub(super) fn serve<'a>(&self, requests: impl Iterator<Item = &'a Request>, mut tell: impl FnMut(Event)) {
        let costs = &self.time.costs;
        let (mut arrivals, mut jobs) = (requests.peekable(), Vec::<Job>::new());
        // Places in `jobs`; those that are being answered come with their last step.
        let (mut waiting, mut answering) = (VecDeque::new(), BinaryHeap::new());
        let (mut now, mut step, mut context, mut warmth) = (0.0_f64, 0_u64, 0.0, 0.0_f64);
        loop {
            if waiting.is_empty() && answering.is_empty() {
                let Some(next) = arrivals.peek() else { return };
                warmth *= ((now - next.seconds).min(0.0) / WARMING_SECONDS).exp();
                now = now.max(next.seconds);
                jobs.clear();
            }
            while let Some(request) = arrivals.next_if(|request| request.seconds <= now) {
                let input = f64::from(request.input);
                let prefill =
                    costs[Term::Requests] + input * (costs[Term::Input] + costs[Term::Pairs] * input / 2.0);
                let is_crowded = waiting.len() + answering.len() >= self.most_in_flight;
                waiting.push_back(jobs.len());
                jobs.push(Job { request, prefill, unread: prefill, first_token: 0.0, is_crowded });
            }
            let (mut reading, mut begun) = (0.0, 0);
            for &at in waiting.iter().take(self.most_batch - answering.len()) {
                let job = &mut jobs[at];
                let read = job.unread.min(self.stall.max(job.prefill / MOST_CHUNKS) - reading).max(0.0);
                (reading, job.unread) = (reading + read, job.unread - read);
                if job.unread > 0.0 {
                    break;
                }
                begun += 1;
            }
            let batch = (answering.len() + begun) as f64;
            let each = costs[Term::Steps] + costs[Term::Output] * batch + costs[Term::Context] * context;
            // Steps in which nothing begins or ends are taken at once.
            let steps = match answering.peek() {
                Some(&Reverse((last, _))) if reading == 0.0 && begun == 0 => {
                    let until_arrival =
                        arrivals.peek().map_or(u64::MAX, |next| ((next.seconds - now) / each).ceil() as u64);
                    until_arrival.clamp(1, last - step)
                }
                _ => 1,
            };
            let seconds = reading + steps as f64 * each;
            let before = warmth;
            warmth = 1.0 - (1.0 - before) * (-seconds / WARMING_SECONDS).exp();
            (now, step) = (now + seconds, step + steps);
            let after = jobs.last().map_or(now, |job| job.request.seconds);
            tell(Event::Worked { after, steps: steps as f64, seconds, warmth: before.midpoint(warmth) });
            for at in waiting.drain(..begun) {
                jobs[at].first_token = now;
                context += jobs[at].context();
                answering.push(Reverse((step + u64::from(jobs[at].request.output.max(1)) - 1, at)));
            }
            while let Some(&Reverse((_, at))) = answering.peek().filter(|Reverse((last, _))| *last <= step) {
                answering.pop();
                context -= jobs[at].context();
                let Job { request, first_token, is_crowded, .. } = jobs[at];
                let [ttft, latency] = [first_token, now].map(|at| at - request.seconds + self.delay);
                tell(Event::Answered { request, ttft, latency, is_crowded });
            }
        }
    }
}
