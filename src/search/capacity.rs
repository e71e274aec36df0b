//! The search for the furthest that a param can be pushed within the limits: a bisection that
//! keeps a probability for each place of the edge, so that one unlucky run does not mislead it.
//!
//! It assumes that the limits hold up to an edge and not beyond, and gives way to the general
//! search when the runs say otherwise.

use std::collections::BTreeMap;

use super::problem::{Assessment, Inquiry, Problem, RunResult, chance_below_zero, highest};
use super::scale::{Excess, costs, median};

/// By how much the edge may move from run to run, as a share of the param.
const BLURS: [f64; 9] = [0.001, 0.004, 0.008, 0.015, 0.025, 0.04, 0.07, 0.13, 0.25];
/// The blur to expect at least, and the deviation of its logarithm.
const USUAL_BLUR: (f64, f64) = (0.012, 0.9);
/// The blur to expect of a limit that rests on the slowest of so many requests, times the root of their number.
const BLUR_OF_ONE_REQUEST: f64 = 0.5;
/// The chance that a run's verdict has nothing to do with the param, and that a crash has not.
const FLUKE: f64 = 0.004;
const CRASH: f64 = 0.15;

/// Candidates that differ only in the param, from the easiest to the most ambitious.
pub struct Ladder {
    candidates: Vec<usize>,
    /// The logarithm of the param, rising.
    heights: Vec<f64>,
}

impl Ladder {
    /// Empty unless the metric is a param, and the runs suffice to climb each ladder by itself.
    pub fn all(problem: &Problem) -> Vec<Self> {
        let Some(known) = problem.known.as_ref().filter(|_| problem.against.is_none()) else {
            return Vec::new();
        };
        let heights: Vec<f64> = costs(known, problem.higher_is_better).iter().map(|cost| -cost).collect();
        let mut order: Vec<usize> = (0..known.len()).collect();
        order.sort_by(|&a, &b| heights[a].total_cmp(&heights[b]));
        // An axis that follows from the param, such as a count of requests, starts no other ladder.
        let varies_alone = |axis: &&super::space::Axis| {
            order
                .windows(2)
                .any(|two| known[two[0]] == known[two[1]] && axis.levels[two[0]] != axis.levels[two[1]])
        };
        let others: Vec<_> = problem.space.axes.iter().filter(varies_alone).collect();
        let mut ladders = BTreeMap::<Vec<u32>, Self>::new();
        for &at in &order {
            let key = others.iter().map(|axis| axis.levels[at]).collect();
            let ladder = ladders.entry(key).or_insert(Self { candidates: Vec::new(), heights: Vec::new() });
            ladder.candidates.push(at);
            ladder.heights.push(heights[at]);
            if ladders.len() > (problem.max_runs / 6).clamp(1, 12) {
                return Vec::new();
            }
        }
        ladders.into_values().collect()
    }

    /// The places where the edge may lie, evenly by rank, each with its prior weight.
    fn places(&self) -> Vec<(f64, f64)> {
        let last = self.heights.len() - 1;
        let count = (4 * last).clamp(300, 1200);
        let between = |at: usize| {
            let rank = (at as f64 + 0.5) / count as f64 * last as f64;
            let (low, high) = (self.heights[rank as usize], self.heights[(rank as usize + 1).min(last)]);
            (low + (high - low) * rank.fract(), last as f64 / count as f64)
        };
        let outside = (0.03 * last as f64).max(1.0) / 4.0;
        let below = [0.3, 0.1, 0.03, 0.01].map(|gap| (self.heights[0] - gap, outside));
        let above = [0.01, 0.03, 0.1, 0.3].map(|gap| (self.heights[last] + gap, outside));
        below.into_iter().chain((0..count).map(between)).chain(above).collect()
    }
}

/// How one run of a rung ended.
struct Verdict {
    height: f64,
    passed: bool,
    crashed: bool,
    /// How far it lay outside the tightest limit, unless it has no reading or a saturated one.
    excess: Option<f64>,
}

/// Where one ladder's edge lies: rising heights, each with the chance that the edge is no higher.
struct Edge(Vec<(f64, f64)>);

impl Edge {
    fn new(ladder: &Ladder, verdicts: &[Verdict], usual_blur: f64) -> Self {
        let blurs = BLURS.map(|blur| (blur, student((blur / usual_blur).ln(), USUAL_BLUR.1)));
        let mut places = ladder.places();
        let unrelated = unrelated_sizes(verdicts);
        for (place, weight) in &mut places {
            let given = |&(blur, prior): &(f64, f64)| {
                let chance_of = |sized: bool| -> f64 {
                    let each = verdicts.iter().filter(|verdict| verdict.excess.is_some() == sized);
                    each.map(|verdict| verdict_chance(verdict, *place, blur)).product()
                };
                prior
                    * chance_of(false)
                    * (chance_of(true) + proportional_sizes(verdicts, *place, blur) / unrelated)
            };
            *weight *= blurs.iter().map(given).sum::<f64>();
        }
        let (total, mut below) =
            (places.iter().map(|(_, weight)| weight).sum::<f64>().max(f64::MIN_POSITIVE), 0.0);
        for (_, weight) in &mut places {
            below += *weight / total;
            *weight = below;
        }
        Self(places)
    }

    fn chance_below(&self, height: f64) -> f64 {
        let count = self.0.partition_point(|(place, _)| *place < height);
        count.checked_sub(1).map_or(0.0, |at| self.0[at].1)
    }
}

fn verdict_chance(verdict: &Verdict, edge: f64, blur: f64) -> f64 {
    let passes = FLUKE + (1.0 - 2.0 * FLUKE) * chance_below_zero(verdict.height - edge, 0.8 * blur);
    if verdict.passed { passes } else { 1.0 - passes * if verdict.crashed { 1.0 - CRASH } else { 1.0 } }
}

/// The density of the excesses' sizes if they say nothing of the distance to the edge, as at a cliff.
fn unrelated_sizes(verdicts: &[Verdict]) -> f64 {
    let logs: Vec<f64> =
        verdicts.iter().filter_map(|verdict| Some(verdict.excess?.abs().max(1e-4).ln())).collect();
    let centre = logs.iter().sum::<f64>() / logs.len() as f64;
    logs.iter().map(|log| student(log - centre, 1.0) / log.exp()).product::<f64>().max(1e-250)
}

/// The density of the excesses if they grow with the distance to the edge: in proportion near
/// it, and ever more loosely further off.
fn proportional_sizes(verdicts: &[Verdict], edge: f64, blur: f64) -> f64 {
    let sized = || {
        verdicts.iter().filter_map(move |verdict| {
            let distance = verdict.height - edge;
            let width =
                (blur * blur + (0.15 * distance).powi(2) + (1.5 * distance * distance).powi(2)).sqrt();
            Some((distance, width, verdict.excess?))
        })
    };
    let sum = |term: fn(f64, f64) -> f64| {
        sized().map(|(distance, width, excess)| term(distance, excess) / (width * width)).sum::<f64>()
    };
    let slope = sum(|distance, excess| distance * excess) / sum(|distance, _| distance * distance);
    if sized().count() < 3 || slope.is_nan() || slope <= 0.0 {
        return 0.0;
    }
    // The slope was fitted to these same runs, which flatters the density.
    0.1 * sized()
        .map(|(distance, width, excess)| student(excess - slope * distance, slope * width))
        .product::<f64>()
}

/// The density of Student's t with 5 degrees of freedom.
fn student(offset: f64, width: f64) -> f64 {
    0.3796 / width / (1.0 + (offset / width).powi(2) / 5.0).powi(3)
}

/// Each ladder's runs nearest to its edge. `None` if one passed far above where two failed.
fn near_edges(inquiry: &Inquiry, ladders: &[Ladder]) -> Option<Vec<Vec<Verdict>>> {
    let Inquiry { problem, runs, .. } = *inquiry;
    let (excesses, mut measured) = (Excess::of_each_limit(problem, runs), 0..);
    let mut seen: BTreeMap<usize, Vec<(bool, bool, Option<f64>)>> = BTreeMap::new();
    for run in runs.iter().filter(|run| run.is_evidence()) {
        let excess = run.measured().and_then(|own| {
            let at = measured.next()?;
            let (limit, excess) = highest(excesses.iter().map(|excess| excess.values[at]).enumerate())?;
            let is_saturated = [0.0, 1.0].contains(&own.limits[limit].value) || excess.abs() >= 1.0;
            (!is_saturated).then_some(excess)
        });
        seen.entry(run.candidate).or_default().push((
            run.meets_limits(),
            run.result == RunResult::Failed,
            excess,
        ));
    }
    let on_ladder = |ladder: &Ladder| {
        let rungs = ladder.candidates.iter().zip(&ladder.heights);
        let at_rung = |(candidate, &height): (&usize, &f64)| {
            seen.get(candidate).into_iter().flatten().map(move |&(passed, crashed, excess)| Verdict {
                crashed,
                height,
                passed,
                excess,
            })
        };
        let mut verdicts: Vec<Verdict> = rungs.flat_map(at_rung).collect();
        let top = verdicts
            .iter()
            .rev()
            .find(|verdict| verdict.passed)
            .map_or(ladder.heights[0], |verdict| verdict.height);
        let contrary =
            verdicts.iter().filter(|verdict| !verdict.passed && verdict.height < top - 0.3).count();
        // A product of more densities than this could leave the range of a float.
        verdicts.sort_by(|a, b| (a.height - top).abs().total_cmp(&(b.height - top).abs()));
        verdicts.truncate(60);
        (contrary < 2).then_some(verdicts)
    };
    ladders.iter().map(on_ladder).collect()
}

/// `None` where the general search should go on instead.
pub fn assess(inquiry: &Inquiry, ladders: &[Ladder]) -> Option<Assessment> {
    let verdicts = near_edges(inquiry, ladders)?;
    let requests =
        median(inquiry.runs.iter().filter_map(|run| Some(run.measured()?.requests.unwrap_or(f64::INFINITY))));
    let usual_blur = USUAL_BLUR.0.max(BLUR_OF_ONE_REQUEST / requests.max(1.0).sqrt());
    let edges = ladders
        .iter()
        .zip(&verdicts)
        .map(|(ladder, verdicts)| Edge::new(ladder, verdicts, usual_blur))
        .collect();
    let climb = Climb { inquiry, ladders, edges, tolerance: inquiry.problem.tolerance.ln_1p() };
    let rungs = ladders
        .iter()
        .enumerate()
        .flat_map(|(at, ladder)| (0..ladder.heights.len()).map(move |rung| (at, rung)));
    let doubts: Vec<(Rung, f64)> =
        rungs.filter(|&rung| climb.may_win(rung)).map(|rung| (rung, climb.doubt(rung))).collect();
    let stays = |(rung, doubt): &&(Rung, f64)| {
        Some(climb.candidate(*rung)) == inquiry.incumbent
            && *doubt <= inquiry.most_doubt
            && !inquiry.tallies[climb.candidate(*rung)].misses_limit
    };
    let merit = |&(rung, doubt): &(Rung, f64)| ((rung, doubt), climb.merit(rung, doubt));
    let (leader, doubt) =
        doubts.iter().find(stays).copied().or_else(|| Some(highest(doubts.iter().map(merit))?.0))?;
    // Where the limits fail at the easiest value too, they may hold in a band above it.
    let none_passed = !verdicts.iter().flatten().any(|verdict| verdict.passed);
    if none_passed && ladders.iter().all(|ladder| inquiry.tallies[ladder.candidates[0]].is_failing()) {
        return None;
    }
    let next = climb.next_rung(leader, &verdicts).map(|rung| climb.candidate(rung));
    // A few lucky runs can look like a sharp edge, so it takes a few more than plain bisection.
    let fewest = ladders[leader.0].heights.len().ilog2() as usize + 2;
    let is_early = verdicts[leader.0].len() < fewest.min(inquiry.problem.max_runs * 2 / 3);
    let doubt = if is_early { 1.0 } else { doubt };
    Some(Assessment { leader: Some(climb.candidate(leader)), doubt, next, ..Assessment::default() })
}

/// A ladder, and a position on it.
type Rung = (usize, usize);

struct Climb<'a> {
    inquiry: &'a Inquiry<'a>,
    ladders: &'a [Ladder],
    edges: Vec<Edge>,
    tolerance: f64,
}

impl Climb<'_> {
    fn candidate(&self, (ladder, at): Rung) -> usize {
        self.ladders[ladder].candidates[at]
    }

    fn height(&self, (ladder, at): Rung) -> f64 {
        self.ladders[ladder].heights[at]
    }

    fn may_run(&self, rung: Rung) -> bool {
        !self.inquiry.tallies[self.candidate(rung)].is_passed_over()
    }

    /// Highest for the rung most likely to be right. Among equals, the highest inside the limits.
    fn merit(&self, rung: Rung, doubt: f64) -> f64 {
        let outside = self.edges[rung.0].chance_below(self.height(rung))
            + f64::from(self.inquiry.tallies[self.candidate(rung)].misses_limit);
        (1.0 - doubt).max(1e-9).ln() + 0.5 * self.height(rung) - 0.1 * outside
    }

    fn may_win(&self, rung: Rung) -> bool {
        let tally = self.inquiry.tallies[self.candidate(rung)];
        !tally.is_ruled_out() && !tally.is_rejected
    }

    /// The lowest rung of a ladder that is better than `leader` by more than the tolerance.
    fn rival(&self, ladder: usize, leader: Rung) -> Option<Rung> {
        let heights = &self.ladders[ladder].heights;
        let first = heights.partition_point(|&height| height <= self.height(leader) + self.tolerance);
        Some((ladder, (first..heights.len()).find(|&at| self.may_run((ladder, at)))?))
    }

    fn threat(&self, ladder: usize, leader: Rung) -> f64 {
        let Some(rival) = self.rival(ladder, leader) else { return 0.0 };
        // A rung that may not win is no threat for lying just under the edge.
        let grace = if self.may_win(rival) { 0.0 } else { self.tolerance / 2.0 };
        1.0 - self.edges[ladder].chance_below(self.height(rival) + grace)
    }

    fn own_doubt(&self, leader: Rung) -> f64 {
        let too_high = self.edges[leader.0].chance_below(self.height(leader) - 0.75 * self.tolerance);
        (too_high + self.threat(leader.0, leader)).min(1.0)
    }

    fn doubt(&self, leader: Rung) -> f64 {
        let others = (0..self.ladders.len()).filter(|&ladder| ladder != leader.0);
        1.0 - (1.0 - self.own_doubt(leader))
            * others.map(|ladder| 1.0 - self.threat(ladder, leader)).product::<f64>()
    }

    fn next_rung(&self, leader: Rung, verdicts: &[Vec<Verdict>]) -> Option<Rung> {
        let doubt = |at: usize| if at == leader.0 { self.own_doubt(leader) } else { self.threat(at, leader) };
        let busy = |at: usize| {
            let is_here = |candidate: &usize| self.ladders[at].candidates.contains(candidate);
            self.inquiry
                .runs
                .iter()
                .filter(|run| run.result == RunResult::UnderWay && is_here(&run.candidate))
                .count()
        };
        let worth = |at: usize| {
            doubt(at) * self.inquiry.start_discount(self.candidate((at, 0))) / (1 + busy(at)) as f64
        };
        let (ladder, _) = highest((0..self.ladders.len()).map(|at| (at, worth(at))))?;
        // One failure just above the leader rules a whole ladder out.
        let rival = self.rival(ladder, leader).filter(|_| ladder != leader.0);
        let has_passed = |rival: Rung| {
            verdicts[ladder].iter().any(|verdict| verdict.passed && verdict.height >= self.height(rival))
        };
        if let Some(rival) =
            rival.filter(|&rival| !has_passed(rival) && busy(ladder) == 0 && self.may_win(rival))
        {
            return Some(rival);
        }
        // Lanes that climb at once take the half, the quarters, the eighths.
        let turn = busy(ladder) as u32 + 1;
        let share = f64::from(turn.reverse_bits()) / 2.0_f64.powi(32);
        let closeness = |at: usize| {
            let below = self.edges[ladder].chance_below(self.height((ladder, at)));
            ((ladder, at), -(below - share).abs())
        };
        Some(
            highest(
                (0..self.ladders[ladder].heights.len())
                    .filter(|&at| self.may_run((ladder, at)))
                    .map(closeness),
            )?
            .0,
        )
    }
}
