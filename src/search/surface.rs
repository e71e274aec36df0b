//! The general search for one winner: who leads, how doubtful that is, and which run would tell most.

use super::models::{Models, Outlook};
use super::problem::{Assessment, Inquiry, LEAST_THREAT, chance_below_zero, highest};

/// The most rivals whose threats are added up.
const MOST_RIVALS: usize = 12;
/// Past this doubt its size changes no decision.
const GREAT_DOUBT: f64 = 0.7;
/// A leader needs these chances of meeting the limits, and of missing none by more than the tolerance.
const TO_LEAD: (f64, f64) = (0.2, 0.5);
/// Among candidates that are as likely to be right, what each of these is worth, beside the logarithm of
/// that chance: being surely inside the limits, confirming runs that missed one, and the cost's logarithm.
const INSIDE_WEIGHT: f64 = 0.5;
const MISS_WEIGHT: f64 = 0.4;
const COST_WEIGHT: f64 = 0.5;
/// A run's promise blends its expected improvement, with this weight, and its threat, with the rest.
const IMPROVEMENT_WEIGHT: f64 = 0.7;
/// The logistic scale that has about the variance of a standard normal.
const LOGISTIC_WIDTH: f64 = 0.6;
/// Before it settles, the search runs what would be this great a threat if the model were worse than it
/// seems: beside the leader, by this factor.
const THREAT_TO_CHECK: f64 = 0.1;
const NEIGHBOUR_DISTRUST: f64 = 3.0;
/// A candidate that may not win, or cannot be measured, keeps the search from settling with this threat.
const BLIND_THREAT: f64 = 0.3;

pub fn assess(inquiry: &Inquiry, models: &Models) -> Assessment {
    let (tallies, measured) = (inquiry.tallies, &models.measured);
    let mut leader = models.outlook(measured).leader();
    let pool = models.pool(leader.map(|at| measured[at]));
    let outlook = models.outlook(&pool);
    let incumbent =
        measured.iter().position(|&at| Some(at) == inquiry.incumbent && !tallies[at].misses_limit);
    if incumbent.is_some_and(|at| outlook.may_win(at) && outlook.doubt(Some(at)) <= inquiry.most_doubt) {
        leader = incumbent;
    }
    let doubt = outlook.doubt(leader);
    // A model can be sure and wrong where no run has been.
    let unchecked = || {
        let tried = Vec::from_iter((0..tallies.len()).filter(|&at| !tallies[at].awaits_result()));
        let has_new_word = inquiry.problem.space.has_new_word(&tried);
        (outlook.best_run(leader, &|at| has_new_word[pool[at]]).map(|at| pool[at]))
            .or_else(|| models.failing.as_ref()?.widening(&pool, measured))
            .or_else(|| outlook.unchecked(leader, measured.len()).map(|at| pool[at]))
    };
    let check = (doubt <= inquiry.most_doubt).then(unchecked).flatten();
    let next = check.or_else(|| outlook.best_run(leader, &|_| true).or(leader).map(|at| pool[at]));
    let barred = (0..tallies.len()).filter(|&at| {
        tallies[at].is_only_spoiled() || (tallies[at].is_rejected && tallies[at].overloaded == 0)
    });
    let beside = Vec::from_iter(leader.map(|at| pool[at]).into_iter().chain(barred));
    Assessment {
        leader: leader.map(|at| pool[at]),
        doubt: if check.is_some() { 1.0 } else { doubt },
        next,
        restart: next.is_some_and(|next| tallies[next].measured > 0) && models.starts_differ(),
        has_blind_spot: beside.len() > usize::from(leader.is_some())
            && models.outlook(&beside).threats(leader.map(|_| 0)).iter().any(|threat| *threat > BLIND_THREAT),
        drift: models.drift(),
        ..Assessment::default()
    }
}

impl Outlook<'_> {
    /// No number of runs tells on which side of a limit a candidate lies that sits on it. So one
    /// may win while it cannot be told from the limit, and is within the tolerance of it.
    fn may_win(&self, at: usize) -> bool {
        let tally = self.inquiry.tallies[self.pool[at]];
        // With no run left to mend that, the judge would reject it.
        let is_lost =
            self.inquiry.is_spent && (tally.misses_limit || (tally.confirming == 0 && tally.is_failing()));
        !is_lost && self.meets[at] >= TO_LEAD.0 && self.nearly_meets(at) >= TO_LEAD.1
    }

    fn nearly_meets(&self, at: usize) -> f64 {
        self.chance_within(at, 1.0, 1.0)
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
            let right = (self.nearly_meets(at) * unbeaten).max(f64::MIN_POSITIVE).ln();
            let missed = f64::from(self.inquiry.tallies[self.pool[at]].misses_limit);
            (
                at,
                right + INSIDE_WEIGHT * self.meets[at]
                    - MISS_WEIGHT * missed
                    - COST_WEIGHT * self.cost.means[at],
            )
        };
        Some(highest((0..self.pool.len()).filter(|&at| self.may_win(at)).map(merit))?.0)
    }

    /// Neighbours tend to beat the leader together or not at all, so their threats do not add up.
    /// Each is counted only as far as it is independent of the greater ones.
    fn doubt(&self, leader: Option<usize>) -> f64 {
        let (mut threats, mut sure) = (self.threats(leader), leader.map_or(1.0, |at| self.nearly_meets(at)));
        for _ in 0..MOST_RIVALS {
            let Some((top, threat)) = highest(threats.iter().copied().enumerate()) else { break };
            sure *= 1.0 - threat;
            if 1.0 - sure > GREAT_DOUBT || threat < LEAST_THREAT {
                break;
            }
            let mut independent = vec![1.0_f64; threats.len()];
            for metric in self.predictions().filter(|metric| metric.variances[top] > 0.0) {
                for (at, shared) in metric.covariances(top).into_iter().enumerate() {
                    let both = (metric.variances[top] * metric.variances[at]).sqrt().max(f64::MIN_POSITIVE);
                    independent[at] = independent[at].min(1.0 - (shared / both).clamp(0.0, 1.0));
                }
            }
            threats.iter_mut().zip(independent).for_each(|(threat, share)| *threat *= share);
            threats[top] = 0.0;
        }
        1.0 - sure
    }

    /// The wanted rival with the best blend of expected improvement and threat, or the leader if that is
    /// wanted and the doubt lies more there.
    fn best_run(&self, leader: Option<usize>, is_wanted: &dyn Fn(usize) -> bool) -> Option<usize> {
        let discount = |at: usize| self.inquiry.start_discount(self.pool[at]);
        let rivals = (0..self.pool.len()).filter(|&at| Some(at) != leader && is_wanted(at));
        let Some(leader) = leader else {
            return Some(highest(rivals.map(|at| (at, self.meets[at] * discount(at))))?.0);
        };
        let (gaps, threats, weight) = (self.gaps(leader), self.threats(Some(leader)), IMPROVEMENT_WEIGHT);
        let promise = |at: usize| {
            let (gain, width) = (-gaps[at].0 - self.tolerance() / 2.0, LOGISTIC_WIDTH * gaps[at].1.max(1e-9));
            let improvement = gain.max(0.0) + width * (-(gain / width).abs()).exp().ln_1p();
            (at, (improvement * self.meets[at]).powf(weight) * threats[at].powf(1.0 - weight) * discount(at))
        };
        let (rival, _) = highest(rivals.map(promise))?;
        let greatest = threats.iter().copied().fold(0.0, f64::max);
        let may_miss_limit =
            (1.0 - self.nearly_meets(leader)) * discount(leader) > greatest * discount(rival);
        let is_less_known = self.cost.variances[leader] * discount(leader)
            > self.cost.variances[rival] * discount(rival)
            && threats[rival] < self.meets[rival].powi(2);
        Some(if is_wanted(leader) && (may_miss_limit || is_less_known) { leader } else { rival })
    }

    /// The candidate without a result that would be the greatest threat if the model were far worse than
    /// it seems.
    fn unchecked(&self, leader: Option<usize>, measured: usize) -> Option<usize> {
        let neighbours = leader.map_or(Vec::new(), |at| self.inquiry.problem.space.neighbours(self.pool[at]));
        let (gaps, distrusts) = (leader.map(|leader| self.gaps(leader)), self.distrusts());
        let threat = |at: usize| {
            let distrust =
                if neighbours.contains(&self.pool[at]) { NEIGHBOUR_DISTRUST } else { distrusts[at] };
            let beats = |gaps: &Vec<(f64, f64)>| {
                chance_below_zero(gaps[at].0 + self.tolerance(), distrust * gaps[at].1)
            };
            (at, gaps.as_ref().map_or(1.0, beats) * self.chance_within(at, 0.0, distrust))
        };
        highest((measured..self.pool.len()).map(threat))
            .filter(|(_, threat)| *threat > THREAT_TO_CHECK)
            .map(|(at, _)| at)
    }
}
