//! The general search: a regression for the metric, one for each limit, and one for failing.

use std::collections::BTreeSet;

use super::failing::Failing;
use super::problem::{Assessment, Inquiry, RunResult, SeenRun, chance_below_zero, highest};
use super::regression::{Cell, Prediction, Regression};
use super::scale::{Excess, costs};

/// A fit costs the cube of this, and weighing a candidate its square.
const MOST_FITTED: usize = 100;
const MOST_WEIGHED: usize = 2500;
/// The most rivals whose threats are added up.
const MOST_RIVALS: usize = 12;

/// `None` until some run has been measured.
pub fn assess(inquiry: &Inquiry) -> Option<Assessment> {
    let Inquiry { problem, runs, tallies, .. } = *inquiry;
    let models = Models::fit(inquiry)?;
    let is_open = |candidate: &usize| !tallies[*candidate].is_ruled_out();
    let measured = models.fitted.iter().copied().filter(|&at| tallies[at].measured > 0).filter(is_open);
    let measured: Vec<usize> = measured.collect();
    let mut leader = models.outlook(inquiry, &measured).leader();

    let near = leader.or(models.closest);
    let mut pool = problem.space.sample(MOST_WEIGHED, near, problem.seed.wrapping_add(runs.len() as u64));
    // A candidate whose first run is under way is not worth a second yet.
    pool.retain(|&candidate| tallies[candidate].is_untried());
    pool.splice(0..0, measured.iter().copied());
    let outlook = models.outlook(inquiry, &pool);
    let place = |candidate: Option<usize>| measured.iter().position(|&other| Some(other) == candidate);
    let incumbent =
        place(inquiry.incumbent).filter(|&at| outlook.may_win(at) && !tallies[pool[at]].misses_limit);
    if incumbent.is_some_and(|at| outlook.doubt(Some(at)) <= inquiry.most_doubt) {
        leader = inquiry.incumbent;
    }
    let doubt = outlook.doubt(place(leader));
    let failing = models.failing.as_ref().filter(|_| doubt <= inquiry.most_doubt);
    if let Some(probe) = failing.and_then(|failing| failing.widening(&pool, &measured)) {
        return Some(Assessment { leader, doubt: 1.0, probe: Some(probe), restart: false });
    }
    let probe = outlook.probe(place(leader)).map(|at| pool[at]);
    let is_repeat = probe.is_some_and(|probe| tallies[probe].measured > 0);
    let restart = is_repeat
        && models.limits.iter().map(|(limit, _)| limit).chain(&models.cost).any(Regression::starts_differ);
    Some(Assessment { leader, doubt, probe, restart })
}

struct Models<'a> {
    /// `None` where the metric is a param, and `known` has it.
    cost: Option<Regression<'a>>,
    known: Vec<f64>,
    /// Each with its slack.
    limits: Vec<(Regression<'a>, f64)>,
    failing: Option<Failing<'a>>,
    fitted: BTreeSet<usize>,
    /// The candidate of the most promising run.
    closest: Option<usize>,
}

impl<'a> Models<'a> {
    fn fit(inquiry: &Inquiry<'a>) -> Option<Self> {
        let Inquiry { problem, runs, .. } = *inquiry;
        let measured: Vec<&SeenRun> = runs.iter().filter(|run| run.measured().is_some()).collect();
        let values: Vec<f64> = measured.iter().filter_map(|run| Some(run.measured()?.0)).collect();
        let mut cost = costs(&values, problem.higher_is_better);
        let within = measured.iter().zip(&cost).filter(|(run, _)| run.meets_limits()).map(|(_, cost)| *cost);
        let best = within.reduce(f64::min).unwrap_or_default();
        cost.iter_mut().for_each(|cost| *cost -= best);
        let excesses = Excess::of_each_limit(problem, runs);

        let shortfall = |at: usize| excesses.iter().map(|excess| excess.values[at]).fold(cost[at], f64::max);
        let mut order: Vec<usize> = (0..measured.len()).collect();
        order.sort_by(|&a, &b| shortfall(a).total_cmp(&shortfall(b)));
        let ranked: Vec<usize> = order.iter().map(|&at| measured[at].candidate).collect();
        let fitted = most_telling(inquiry.incumbent.into_iter().chain(ranked.iter().copied()));

        let under_way = runs.iter().filter(|run| run.result == RunResult::UnderWay);
        let under_way: Vec<usize> = under_way.map(|run| run.candidate).collect();
        let regress = |values: &[f64]| {
            // A start that served a single run cannot be told from that run's noise.
            let is_kept = |run: &SeenRun| problem.servers[run.candidate].is_some();
            let each = measured.iter().zip(values).filter(|(run, _)| fitted.contains(&run.candidate));
            let cells = Cell::gather(
                each.map(|(run, &value)| (run.candidate, run.start.filter(|_| is_kept(run)), value)),
            );
            Regression::fit(&problem.space, cells, &under_way, 0.1)
        };
        let failed = runs.iter().rev().filter(|run| run.result == RunResult::Unusable);
        let failed = most_telling(failed.map(|run| run.candidate));
        let closest = Some(*ranked.first()?);
        Some(Self {
            cost: if problem.known.is_some() { None } else { Some(regress(&cost)?) },
            known: problem.known.as_ref().map_or(Vec::new(), |known| costs(known, problem.higher_is_better)),
            limits: excesses
                .iter()
                .map(|each| Some((regress(&each.values)?, each.slack)))
                .collect::<Option<_>>()?,
            failing: Failing::fit(inquiry, failed.union(&fitted).copied()),
            fitted,
            closest,
        })
    }

    fn outlook<'p>(&'p self, inquiry: &'p Inquiry<'p>, pool: &'p [usize]) -> Outlook<'p> {
        let cost = match &self.cost {
            Some(cost) => cost.predict(pool),
            None => Prediction::certain(pool.iter().map(|&at| self.known[at]).collect()),
        };
        let (mut meets, mut nearly_meets) = (vec![1.0; pool.len()], vec![1.0; pool.len()]);
        let mut limits = Vec::new();
        for (limit, slack) in &self.limits {
            let excess = limit.predict(pool);
            for (at, (mean, variance)) in excess.means.iter().zip(&excess.variances).enumerate() {
                meets[at] *= chance_below_zero(*mean, variance.sqrt());
                nearly_meets[at] *= chance_below_zero(mean - slack, variance.sqrt());
            }
            limits.push(excess);
        }
        if let Some((failing, works)) = self.failing.as_ref().map(|failing| failing.predict(pool)) {
            for at in (0..pool.len()).filter(|&at| inquiry.tallies[pool[at]].measured == 0) {
                meets[at] *= works[at];
            }
            limits.push(failing);
        }
        (0..pool.len()).filter(|&at| inquiry.tallies[pool[at]].is_rejected).for_each(|at| meets[at] = 0.0);
        Outlook { inquiry, pool, cost, limits, meets, nearly_meets }
    }
}

/// At most `MOST_FITTED` of the candidates: the first, and an even sample of the rest.
fn most_telling(ranked: impl Iterator<Item = usize>) -> BTreeSet<usize> {
    let mut seen = BTreeSet::new();
    let ranked: Vec<usize> = ranked.filter(|&candidate| seen.insert(candidate)).collect();
    let (first, rest) = ranked.split_at(ranked.len().min(MOST_FITTED * 3 / 4));
    first.iter().chain(rest.iter().step_by(rest.len().div_ceil(MOST_FITTED / 4).max(1))).copied().collect()
}

/// What the models expect of a pool of candidates. Its methods speak of positions in the pool.
struct Outlook<'a> {
    inquiry: &'a Inquiry<'a>,
    pool: &'a [usize],
    cost: Prediction<'a>,
    limits: Vec<Prediction<'a>>,
    /// The chance of meeting every limit, and of missing none by more than the tolerance.
    meets: Vec<f64>,
    nearly_meets: Vec<f64>,
}

impl Outlook<'_> {
    fn tolerance(&self) -> f64 {
        self.inquiry.problem.tolerance.ln_1p()
    }

    /// No number of runs tells on which side of a limit a candidate lies that sits on it. So one
    /// may win while it cannot be told from the limit, and is within the tolerance of it.
    fn may_win(&self, at: usize) -> bool {
        self.meets[at] >= 0.1 && self.nearly_meets[at] >= 0.5
    }

    /// By how much each candidate costs more than the one at `leader`: a mean and a deviation.
    fn gaps(&self, leader: usize) -> Vec<(f64, f64)> {
        let Prediction { means, variances, .. } = &self.cost;
        let shared = self.cost.covariances(leader, &Vec::from_iter(0..self.pool.len()));
        let deviation = |at: usize| (variances[at] + variances[leader] - 2.0 * shared[at]).max(0.0).sqrt();
        (0..self.pool.len()).map(|at| (means[at] - means[leader], deviation(at))).collect()
    }

    /// Each candidate's chance to meet the limits and beat the leader by more than the tolerance.
    fn threats(&self, leader: Option<usize>) -> Vec<f64> {
        let Some(leader) = leader else { return self.meets.clone() };
        let beats = |(gap, deviation): (f64, f64)| chance_below_zero(gap + self.tolerance(), deviation);
        self.gaps(leader).into_iter().zip(&self.meets).map(|(gap, meets)| beats(gap) * meets).collect()
    }

    /// The candidate most likely to be right. Among those that surely are, the best inside the limits.
    fn leader(&self) -> Option<usize> {
        let merit = |at: usize| {
            let unbeaten: f64 = self.threats(Some(at)).iter().map(|threat| 1.0 - threat).product();
            let right = (self.nearly_meets[at] * unbeaten).max(1e-12).ln();
            let inside =
                0.3 * self.meets[at] - 0.4 * f64::from(self.inquiry.tallies[self.pool[at]].misses_limit);
            (self.pool[at], right + inside - 0.5 * self.cost.means[at])
        };
        Some(highest((0..self.pool.len()).filter(|&at| self.may_win(at)).map(merit))?.0)
    }

    /// Neighbours tend to beat the leader together or not at all, so their threats do not add up.
    /// Each is counted only as far as it is independent of the greater ones.
    fn doubt(&self, leader: Option<usize>) -> f64 {
        let mut threats = self.threats(leader);
        let rivals: Vec<usize> = (0..threats.len()).filter(|&at| threats[at] > 1e-3).collect();
        let mut sure = leader.map_or(1.0, |at| self.nearly_meets[at]);
        for _ in 0..MOST_RIVALS {
            let Some((top, threat)) = highest(rivals.iter().map(|&at| (at, threats[at]))) else { break };
            sure *= 1.0 - threat;
            if sure < 0.3 || threat < 1e-3 {
                break;
            }
            let mut independent = vec![1.0_f64; rivals.len()];
            for metric in self.limits.iter().chain([&self.cost]).filter(|metric| metric.variances[top] > 0.0)
            {
                for (slot, shared) in metric.covariances(top, &rivals).into_iter().enumerate() {
                    let both = (metric.variances[top] * metric.variances[rivals[slot]]).sqrt().max(1e-18);
                    independent[slot] = independent[slot].min(1.0 - (shared / both).clamp(0.0, 1.0));
                }
            }
            rivals.iter().zip(independent).for_each(|(&at, share)| threats[at] *= share);
            threats[top] = 0.0;
        }
        1.0 - sure
    }

    /// The rival with the best blend of expected improvement and threat, or the leader if the doubt
    /// lies more there.
    fn probe(&self, leader: Option<usize>) -> Option<usize> {
        let start_discount = |at: usize| self.inquiry.start_discount(self.pool[at]);
        let Some(leader) = leader else {
            return Some(
                highest((0..self.pool.len()).map(|at| (at, self.meets[at] * start_discount(at))))?.0,
            );
        };
        let (gaps, threats) = (self.gaps(leader), self.threats(Some(leader)));
        let promise = |at: usize| {
            let (gain, width) = (-gaps[at].0 - self.tolerance() / 2.0, 0.6 * gaps[at].1.max(1e-9));
            let improvement = gain.max(0.0) + width * (-(gain / width).abs()).exp().ln_1p();
            (at, (improvement * self.meets[at]).powf(0.7) * threats[at].powf(0.3) * start_discount(at))
        };
        let rivals = (0..self.pool.len()).filter(|&at| at != leader);
        let Some((rival, _)) = highest(rivals.map(promise)) else { return Some(leader) };
        let greatest = threats.iter().copied().fold(0.0, f64::max);
        let may_miss_limit =
            (1.0 - self.nearly_meets[leader]) * start_discount(leader) > greatest * start_discount(rival);
        let is_less_known = self.cost.variances[leader] * start_discount(leader)
            > self.cost.variances[rival] * start_discount(rival)
            && threats[rival] < self.meets[rival].powi(2);
        Some(if may_miss_limit || is_less_known { leader } else { rival })
    }
}
