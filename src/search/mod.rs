//! Chooses which candidate to run next, to answer the study's question in few runs.
//!
//! Deterministic: the same trials give the same choice. `trials`, `seen` and `reading` turn a run's folder into
//! plain numbers, and `group` a study into one `problem` for each `by` group. `policy` steers each, by `surface`,
//! `front` or `capacity`, which all answer an `Inquiry` with an `Assessment`. From `problem` on, all is pure and
//! knows nothing of the rest of llem.

mod capacity;
mod failing;
mod front;
mod graded;
mod group;
mod kernel;
mod models;
mod policy;
mod problem;
mod reading;
mod regression;
mod scale;
mod seen;
#[cfg(test)]
mod simulations;
mod space;
mod surface;
mod trials;
mod triangle;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::judge::SharedGrades;
use crate::record::{Metrics, Purpose};
use crate::study::{Experiment, Params, Study};
use group::{Common, Group};
use problem::{RunResult, SeenRun};
use reading::Reader;

/// One run that was chosen. `candidate` is a position in the study's experiments.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub candidate: usize,
    pub purpose: Purpose,
    pub result: TrialResult,
    pub engine_start: Option<String>,
    pub lane: usize,
    /// That of its latest attempt.
    pub dir: Option<PathBuf>,
}

/// Metrics are as the journal has them: the search applies the study's formulas.
#[derive(Clone, Debug, PartialEq)]
pub enum TrialResult {
    UnderWay,
    Measured(Metrics),
    /// It was ended early, and counts as outside the limits.
    Overloaded,
    /// A warning says that its numbers are wrong.
    Spoiled,
    Failed,
    /// Its server did not start. If that happens twice and it has served no run, none of its candidates can be run.
    Unstartable,
    /// A step that it needs has failed, so no candidate with its needs can be run.
    Blocked,
    /// It says nothing about its candidate, as when the user skipped it.
    Void,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NextRun {
    pub candidate: usize,
    pub purpose: Purpose,
    /// The run needs a new start of its server, even if that server is live.
    pub fresh_server: bool,
}

/// Where the search of one `by` group stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub group: Params,
    /// The best so far among the candidates that were measured. `None` if none meets the limits.
    pub leader: Option<usize>,
    /// In place of a leader, from the best in the question's metric to the best in `against`.
    pub front: Vec<usize>,
    /// How much runs differ in these two metrics, as a share.
    pub noise: [f64; 2],
    /// The share by which the machine has clearly changed the metric since the first run.
    pub drift: Option<f64>,
    /// Those that have ended and count towards `max_runs`.
    pub runs: usize,
    pub candidates: usize,
    /// It has stopped by itself, with its answer.
    pub settled: bool,
    /// Failed or spoiled runs leave it without an answer.
    pub has_failed: bool,
}

/// What the search of one group usually takes.
pub struct Outline {
    pub runs: usize,
    pub confirming: usize,
    pub has_probes: bool,
    /// How many different engines it keeps.
    pub servers: usize,
}

pub struct Search {
    reader: Reader,
    groups: Vec<Group>,
    /// For each experiment that the question admits, its group and its position there.
    seats: Vec<Option<(usize, usize)>>,
    /// By experiment: its server, and a number for the list of steps that it needs.
    depends_on: Vec<(Option<usize>, usize)>,
}

impl Search {
    /// `servers[i]` is the kept server of experiment `i`. `None` for a study without `execution.search`.
    pub fn new(study: &Study, servers: Vec<Option<usize>>) -> Option<Self> {
        let (settings, reader) = (study.execution.search?, Reader::new(study)?);
        let goal = &reader.goal;
        let (mut members, mut known) = (Vec::<(Params, Vec<usize>)>::new(), HashMap::new());
        let mut seat = |(at, experiment): (usize, &Experiment)| {
            let has_value = !goal.is_param || goal.value(&experiment.params, &Metrics::default()).is_some();
            let params = (goal.admits(experiment) && has_value).then(|| goal.group(experiment))?;
            let group = *known.entry(params).or_insert_with_key(|params| {
                members.push((params.clone(), Vec::new()));
                members.len() - 1
            });
            members[group].1.push(at);
            Some((group, members[group].1.len() - 1))
        };
        let seats = study.experiments.iter().enumerate().map(&mut seat).collect();
        let grades = SharedGrades::among(study.experiments.iter().filter(|each| group::is_graded(each)));
        let (tolerance, max_runs) = (settings.tolerance, settings.max_runs as usize);
        let common = Common { study, tolerance, max_runs, reader: &reader, servers: &servers, grades };
        let groups =
            members.into_iter().map(|(params, members)| Group::new(params, members, &common)).collect();
        let mut lists = HashMap::new();
        let depends_on = study.experiments.iter().enumerate().map(|(at, experiment)| {
            let next = lists.len();
            (servers.get(at).copied().flatten(), *lists.entry(&experiment.needs).or_insert(next))
        });
        Some(Self { reader, groups, seats, depends_on: depends_on.collect() })
    }

    /// `trials` are in the order in which they were chosen. `None` if there is nothing for the lane to
    /// run now. With nothing for no lane in particular and no trial under way, the search is over.
    pub fn next(&self, trials: &[Trial], lane: Option<usize>, live_server: Option<usize>) -> Option<NextRun> {
        let runs = self.runs(trials, lane);
        let can_stay =
            |group: &Group| live_server.is_some() && group.policy.problem.servers.contains(&live_server);
        let under_way =
            |runs: &[SeenRun]| runs.iter().filter(|run| run.result == RunResult::UnderWay).count();
        let mut order: Vec<(&Group, &Vec<SeenRun>)> = self.groups.iter().zip(&runs).collect();
        order.sort_by_cached_key(|(group, runs)| (!can_stay(group), under_way(runs)));
        let mut needing_start = None;
        for (group, runs) in order {
            if needing_start.is_some() && !can_stay(group) {
                break;
            }
            let Some(step) = group.decide(runs, live_server, |last| last.step.is_none()).step else {
                continue;
            };
            let purpose = group.purpose(step, runs);
            let server = group.policy.problem.servers[step.candidate];
            let fresh_server = step.fresh_server && server.is_some();
            let choice = NextRun { candidate: group.members[step.candidate], purpose, fresh_server };
            if server.is_none() || (server == live_server && !fresh_server) {
                return Some(choice);
            }
            needing_start.get_or_insert(choice);
        }
        needing_start
    }

    /// One for each group, in the order of their first experiments.
    pub fn standing(&self, trials: &[Trial]) -> Vec<Standing> {
        let of_group = |(group, runs): (&Group, Vec<SeenRun>)| {
            let decision = group.decide(&runs, None, |_| true);
            Standing {
                group: group.params.clone(),
                leader: decision.leader.map(|leader| group.members[leader]),
                front: decision.front.iter().rev().map(|&point| group.members[point]).collect(),
                noise: decision.noise,
                drift: decision.drift,
                has_failed: decision.has_failed,
                runs: runs.iter().filter(|run| run.is_evidence()).count(),
                candidates: group.members.len(),
                settled: decision.settled,
            }
        };
        self.groups.iter().zip(self.runs(trials, None)).map(of_group).collect()
    }

    /// The position in `standing` of the group that an experiment competes in.
    pub fn group_of(&self, experiment: usize) -> Option<usize> {
        Some(self.seats.get(experiment).copied()??.0)
    }

    pub fn outlines(&self) -> impl Iterator<Item = Outline> {
        self.groups.iter().map(|Group { policy, has_probes, .. }| Outline {
            runs: policy.usual_runs(),
            confirming: policy.problem.confirmations() as usize,
            has_probes: *has_probes,
            servers: HashSet::<&usize>::from_iter(policy.problem.servers.iter().flatten()).len(),
        })
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }
}
