//! Replicas that take a trace's requests in turn: how many it needs, and what they use.
//!
//! The SLO is judged over each hour, and the fleet is resized for each period within it.

use serde::Serialize;

use super::regression::Fit;
use super::replica::{Event, Replica, Request};
use super::terms::{Term, Terms};
use crate::study::Slo;

pub const HOUR: f64 = 3600.0;
pub const PERIOD_SECONDS: f64 = 300.0;
/// The fleet is sized for limits that are tighter by the model's error, and at least by this share.
const LEAST_MARGIN: f64 = 0.05;

pub struct Energy {
    pub fit: Fit,
    pub idle_watts: f64,
}

#[derive(Clone, Copy)]
pub struct Policy {
    pub slo: Option<Slo>,
    /// The share of requests that must meet it.
    pub attainment: f64,
    /// None: as many as the load needs.
    pub replicas: Option<usize>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Period {
    pub start_seconds: f64,
    pub seconds: f64,
    pub replicas: usize,
    pub busy_seconds: f64,
    pub joules: Option<f64>,
}

pub struct Fleet {
    pub replica: Replica,
    pub energy: Option<Energy>,
    pub policy: Policy,
    pub periods: Vec<Period>,

    /// The lowest attainment of any hour.
    pub worst_hour: f64,
    requests: f64,
    met: f64,
    latency: f64,
    /// In seconds at the largest batch: of all requests, and of those outside what was measured.
    work: f64,
    unmeasured_work: f64,
    terms: Terms,
}

/// The requests of the hour from `start`, by period. It lasts `seconds`.
pub fn periods(requests: &[Request], start: f64, seconds: f64) -> Vec<&[Request]> {
    let count = (seconds / PERIOD_SECONDS).ceil().max(1.0) as usize;
    let first_of = |at: usize| requests.partition_point(|it| period_of(it.seconds - start, count) < at);
    (0..count).map(|at| &requests[first_of(at)..first_of(at + 1)]).collect()
}

fn period_of(seconds: f64, count: usize) -> usize {
    ((seconds / PERIOD_SECONDS) as usize).min(count - 1)
}

/// The least number up to `most` that is enough, looked for from a guess.
fn fewest(guess: usize, most: usize, is_enough: impl Fn(usize) -> bool) -> Option<usize> {
    let (mut too_few, mut enough) = (0, None);
    let (mut count, mut stride) = (guess.clamp(1, most), 1_usize);
    while too_few + 1 < enough.unwrap_or(most + 1) {
        if is_enough(count) {
            enough = Some(count)
        } else {
            too_few = count
        }
        count = match enough {
            None => (count + stride).min(most),
            Some(enough) if too_few == 0 => enough.saturating_sub(stride).max(1),
            Some(enough) => enough.midpoint(too_few),
        };
        stride *= 2;
    }
    enough
}

fn meets(slo: Option<Slo>, request: &Request, ttft: f64, latency: f64) -> bool {
    let within = |limit: Option<f64>, seconds: f64| limit.is_none_or(|limit| seconds <= limit);
    let tpot = (latency - ttft) / f64::from(request.output.max(2) - 1);
    slo.is_none_or(|slo| {
        within(slo.ttft_seconds, ttft)
            && within(slo.first_answer_seconds, ttft)
            && within(slo.tpot_seconds, tpot)
            && within(slo.latency_seconds, latency)
    })
}

/// Each period comes with its number of replicas.
fn serve(replica: &Replica, periods: &[(&[Request], usize)], mut tell: impl FnMut(Event)) {
    for number in 0..periods.iter().map(|(requests, count)| requests.len().min(*count)).max().unwrap_or(0) {
        let serving = periods.iter().filter(|(_, count)| number < *count);
        replica.serve(
            serving.flat_map(|(requests, count)| requests.iter().skip(number).step_by(*count)),
            &mut tell,
        );
    }
}

impl Fleet {
    pub fn new(replica: Replica, energy: Option<Energy>, policy: Policy) -> Self {
        let (periods, terms, [requests, met, latency, work, unmeasured_work]) = Default::default();

        Self {
            replica,
            energy,
            policy,
            periods,
            worst_hour: 1.0,
            requests,
            met,
            latency,
            work,
            unmeasured_work,
            terms,
        }
    }

    /// The replicas of each period.
    fn size(&self, requests: &[Request], periods: &[&[Request]]) -> Vec<usize> {
        let slower = 1.0 + self.replica.time.held_out_error(|_| true).unwrap_or_default().max(LEAST_MARGIN);
        let misses = |requests: &[Request], count: usize| {
            let mut misses = 0.0;
            serve(&self.replica, &[(requests, count)], |event| {
                if let Event::Answered { request, ttft, latency, is_crowded } = event {
                    misses += f64::from(is_crowded)
                        + f64::from(!meets(self.policy.slo, request, ttft * slower, latency * slower));
                }
            });
            misses
        };
        let (total, mut last) =
            (requests.len().max(1), self.periods.last().map_or(1, |period| period.replicas));
        let share = (1.0 - self.policy.attainment).max(0.0);
        let within =
            |allowed: f64| fewest(last, total, |count| misses(requests, count) <= allowed).zip(Some(allowed));
        // A quiet hour's few long prompts may miss the SLO on any fleet. The rest are still held to it.
        let of_the_rest = || within(share * total as f64 + (1.0 - share) * misses(requests, total));
        let (peak, allowed) = within(share * total as f64).or_else(of_the_rest).unwrap_or((total, 0.0));
        // A period on its own begins empty, and so looks better than it is.
        let spare_share = (allowed - misses(requests, peak)) / total as f64 / 2.0;
        let size = |requests: &&[Request]| {
            let allowed = misses(requests, peak) + spare_share * requests.len() as f64;
            last = fewest(last, peak, |count| count == peak || misses(requests, count) <= allowed)
                .unwrap_or(peak);
            last
        };
        periods.iter().map(size).collect()
    }

    pub fn add_hour(&mut self, requests: &[Request], start: f64, seconds: f64) {
        let periods = periods(requests, start, seconds);
        let counts = match self.policy.replicas {
            Some(count) => vec![count; periods.len()],
            None => self.size(requests, &periods),
        };
        let sized: Vec<_> = periods.into_iter().zip(counts).collect();
        // For each period: its terms, its busy seconds, and those of them that count as warm.
        let mut sums = vec![(Terms::default(), 0.0, 0.0); sized.len()];
        let (replica, met_before) = (&self.replica, self.met);
        let step_share = replica.time.costs[Term::Steps] / replica.most_batch as f64;
        serve(replica, &sized, |event| match event {
            Event::Worked { after, steps, seconds, warmth } => {
                let (terms, busy, warm) = &mut sums[period_of(after - start, sized.len())];
                terms[Term::Steps] += steps;
                (*busy, *warm) = (*busy + seconds, *warm + seconds * warmth);
            }
            Event::Answered { request, ttft, latency, is_crowded } => {
                let (lengths, terms) = (request.lengths(), request.lengths().terms());
                let sum = &mut sums[period_of(request.seconds - start, sized.len())].0;
                *sum = *sum + terms;
                let work = replica.time.costs.dot(&terms) + step_share * lengths.output;
                self.work += work;
                self.unmeasured_work += if is_crowded || !replica.has_measured(lengths) { work } else { 0.0 };
                self.met += f64::from(meets(self.policy.slo, request, ttft, latency));
                self.latency += latency;
            }
        });
        self.requests += requests.len() as f64;
        // An hour without requests gives NaN, which `min` passes over.
        self.worst_hour = self.worst_hour.min((self.met - met_before) / requests.len() as f64);
        for (at, ((terms, busy, warm), (_, replicas))) in sums.into_iter().zip(sized).enumerate() {
            let offset = at as f64 * PERIOD_SECONDS;
            let seconds = (seconds - offset).max(busy / replicas as f64).min(PERIOD_SECONDS);
            let joules = self.energy.as_ref().map(|Energy { fit, idle_watts }| {
                let watts =
                    if busy > 0.0 { (fit.costs.dot(&terms) / busy - idle_watts) * warm / busy } else { 0.0 };
                fit.costs.dot(&fit.warmed(terms, watts))
                    + idle_watts * (seconds * replicas as f64 - busy).max(0.0)
            });
            self.terms = self.terms + terms;
            self.periods.push(Period {
                start_seconds: start + offset,
                seconds,
                replicas,
                busy_seconds: busy,
                joules,
            });
        }
    }

    pub fn attainment(&self) -> Option<f64> {
        self.policy.slo.map(|_| self.met / self.requests)
    }

    pub fn mean_latency(&self) -> f64 {
        self.latency / self.requests
    }

    /// Whether the runs' lengths and batches differ enough to price this trace's mix of them.
    pub fn is_covered(&self) -> bool {
        self.replica.time.covers(&self.terms)
    }

    /// The share of the work in requests that are longer, or meet more others, than any that was measured.
    pub fn unmeasured_share(&self) -> f64 {
        if self.is_covered() { self.unmeasured_work / self.work } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fewest_is_found_from_any_guess() {
        for (guess, needed) in (0..25).flat_map(|guess| (1..25).map(move |needed| (guess, needed))) {
            assert_eq!(fewest(guess, 20, |count| count >= needed), Some(needed).filter(|it| *it <= 20));
        }
    }
}
