//! The course of one search: spread out, follow the model, confirm the winner, stop.

use std::collections::BTreeSet;

use super::capacity::{self, Ladder};
use super::problem::{Assessment, Inquiry, MOST_CONFIRMATIONS, Problem, RunResult, SeenRun, Tally, highest};
use super::space::unit_hash;
use super::surface;

/// How much doubt the search ends with.
struct Caution {
    /// Confirming runs begin below this.
    to_confirm: f64,
    /// Once they have, the leader stands up to this, or noise would forever reopen the search.
    to_keep: f64,
}

// The models overstate their doubt on purpose, so far fewer answers than these shares are wrong.
const GENERAL: Caution = Caution { to_confirm: 0.1, to_keep: 0.18 };
const CAPACITY: Caution = Caution { to_confirm: 0.15, to_keep: 0.3 };
/// The doubt with which it says that nothing meets the limits.
const TO_GIVE_UP: f64 = 0.02;
/// A start takes as long as several runs, so a server serves this many before it is started again to
/// see how its starts differ.
const RUNS_PER_RESTART: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pick {
    pub candidate: usize,
    pub confirms: bool,
    pub fresh_server: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub step: Option<Pick>,
    pub leader: Option<usize>,
    /// The search has ended by itself.
    pub settled: bool,
}

pub struct Policy {
    pub problem: Problem,
    ladders: Vec<Ladder>,
}

impl Policy {
    pub fn new(problem: Problem) -> Self {
        Self { ladders: Ladder::all(&problem), problem }
    }

    pub fn decide(&self, runs: &[SeenRun], live_server: Option<usize>) -> Decision {
        let problem = &self.problem;
        let tallies = &Tally::of_each(problem, runs);
        let counted =
            || runs.iter().filter(|run| !matches!(run.result, RunResult::Void | RunResult::Impossible));
        let left = problem.max_runs.saturating_sub(counted().count());
        let incumbent = counted().rfind(|run| run.confirms).map(|run| run.candidate);
        // With too few runs left to confirm another, only a clear miss unseats the incumbent.
        let caution = if self.ladders.is_empty() { GENERAL } else { CAPACITY };
        let most_doubt = if left < problem.confirmations() as usize { 0.9 } else { caution.to_keep };
        let inquiry = Inquiry { problem, runs, tallies, live_server, incumbent, most_doubt };

        let climbed = (!self.ladders.is_empty()).then(|| capacity::assess(&inquiry, &self.ladders)).flatten();
        let Assessment { leader, doubt, probe, restart } = climbed.unwrap_or_else(|| survey(&inquiry));
        let is_sure = doubt
            <= match leader {
                None => TO_GIVE_UP,
                _ if leader == incumbent => caution.to_keep,
                _ => caution.to_confirm,
            };
        let owed = leader.map_or(0, |leader| {
            let tally = tallies[leader];
            let further = u32::from(
                tally.misses_limit && tally.under_way == 0 && tally.confirming < MOST_CONFIRMATIONS,
            );
            problem.confirmations().saturating_sub(tally.confirming).max(further) as usize
        });
        let under_way = || runs.iter().filter(|run| run.result == RunResult::UnderWay);
        // Runs under way may yet unseat the leader, and waste the runs that confirm it.
        let is_open = under_way().any(|run| !run.confirms);
        // Runs that say nothing are not counted, so they need an end of their own.
        let chosen = runs.iter().filter(|run| run.result != RunResult::Impossible).count();
        let may_run = left > 0 && chosen < problem.max_runs.saturating_mul(2).max(10);
        // Confirming runs may show that the leader misses a limit, and another must then have its turn.
        let has_room = !problem.limits.is_empty() && problem.max_runs >= 30;
        let is_due = left <= owed + if has_room { problem.confirmations() as usize } else { 0 };
        let step = match leader {
            _ if !may_run => None,
            // Confirming costs starts, so cheap runs on the live server first show whether it is worth it.
            Some(candidate) if is_sure && !is_due && is_unproven(&inquiry, candidate) => {
                Some(Pick { candidate, confirms: false, fresh_server: false })
            }
            Some(candidate) if owed > 0 && (is_sure || is_due) => {
                let has_choice = problem.servers.iter().any(|server| *server != problem.servers[candidate]);
                // A server that was chosen among others may have been chosen for a lucky start.
                let is_first_of_several = tallies[candidate].confirming == 0 && owed > 1;
                let fresh_server = problem.may_restart && (has_choice || !is_first_of_several);
                (!is_open).then_some(Pick { candidate, confirms: true, fresh_server })
            }
            _ if is_sure => None,
            _ => probe.map(|candidate| Pick {
                candidate,
                confirms: false,
                fresh_server: problem.may_restart && restart && latest_start_served(runs) >= RUNS_PER_RESTART,
            }),
        };
        let is_shown = |&candidate: &usize| tallies[candidate].measured > 0;
        let leader = leader.filter(is_shown).or_else(|| leader.and(best_run(problem, runs)));
        Decision { step, leader, settled: is_sure && owed == 0 && under_way().next().is_none() }
    }
}

fn is_unproven(inquiry: &Inquiry, candidate: usize) -> bool {
    let Inquiry { problem, tallies, .. } = inquiry;
    let tally = tallies[candidate];
    problem.may_restart
        && problem.servers[candidate].is_some()
        && problem.known.is_none()
        && tally.confirming == 0
        && tally.measured + tally.under_way < 3
}

fn latest_start_served(runs: &[SeenRun]) -> usize {
    let latest = runs.iter().rev().find_map(|run| run.start);
    runs.iter().filter(|run| run.start == latest).count()
}

/// The candidate of the best run that met the limits.
fn best_run(problem: &Problem, runs: &[SeenRun]) -> Option<usize> {
    let sign = if problem.higher_is_better { 1.0 } else { -1.0 };
    let within = runs.iter().filter(|run| run.meets_limits());
    Some(highest(within.filter_map(|run| Some((run.candidate, sign * run.measured()?.0))))?.0)
}

/// The model's view, but for where it has too little to go on.
fn survey(inquiry: &Inquiry) -> Assessment {
    let Inquiry { problem, runs, tallies, .. } = *inquiry;
    let chosen = runs.iter().filter(|run| run.result != RunResult::Impossible);
    let tried = Vec::from_iter(chosen.map(|run| run.candidate).collect::<BTreeSet<_>>());
    let is_exhausted = !tallies.iter().any(|tally| tally.is_untried());
    let farthest = |is_wanted: &dyn Fn(usize) -> bool| farthest(inquiry, &tried, is_wanted);
    let Some(assessment) = surface::assess(inquiry) else {
        return Assessment {
            leader: None,
            doubt: f64::from(!is_exhausted),
            probe: farthest(&|_| true),
            restart: false,
        };
    };
    let instead = |probe| Assessment { doubt: 1.0, probe, restart: false, ..assessment };
    let axes = problem.space.axes.len();
    if !is_exhausted && tried.len() < (3 + axes).min(problem.max_runs / 3) {
        return instead(farthest(&|_| true));
    }
    if assessment.doubt > inquiry.most_doubt {
        return assessment;
    }
    let has_new_word = problem.space.has_new_word(&tried);
    if has_new_word.iter().zip(tallies).any(|(is_new, tally)| *is_new && tally.is_untried()) {
        return instead(farthest(&|at| has_new_word[at]));
    }
    // A model of few runs can be sure and wrong, most of all where no run has been.
    if !is_exhausted
        && tried.len() < (7 * (axes + 1)).min(problem.max_runs / 2).min(tallies.len().div_ceil(2))
    {
        let promising = assessment.probe.filter(|&probe| tallies[probe].is_untried() && runs.len() % 2 == 0);
        return instead(promising.or_else(|| farthest(&|_| true)));
    }
    assessment
}

/// The untried candidate that is furthest from all that were tried. The first is in the middle.
fn farthest(inquiry: &Inquiry, tried: &[usize], is_wanted: &dyn Fn(usize) -> bool) -> Option<usize> {
    let Problem { space, seed, .. } = inquiry.problem;
    let wanted: Vec<usize> =
        (0..space.len).filter(|&at| inquiry.tallies[at].is_untried() && is_wanted(at)).collect();
    let weighed = wanted
        .iter()
        .filter(|&&at| unit_hash(seed.wrapping_add(tried.len() as u64), at) * (wanted.len() as f64) < 2000.0);
    let remoteness = |&at: &usize| {
        let nearest = highest(tried.iter().map(|&other| (other, -space.squared_distance(at, other))));
        let distance = match nearest {
            // Where a neighbour failed, it would likely fail too.
            Some((other, nearness)) if inquiry.tallies[other].is_ruled_out() => -0.05 * nearness,
            Some((_, nearness)) => -nearness,
            None => 1.0 / (0.1 + space.squared_distance_from_middle(at)),
        };
        (at, (distance + 1e-9) * (1.0 + 0.2 * unit_hash(*seed, at)) * inquiry.start_discount(at))
    };
    Some(highest(weighed.map(remoteness))?.0)
}
