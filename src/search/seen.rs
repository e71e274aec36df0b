//! What the trials say of each group's candidates, and which trials say nothing.

use std::collections::{HashMap, HashSet};

use super::problem::{Fit, RunResult, SeenRun, TRIES};
use super::reading::Confirmation;
use super::{Search, Trial, TrialResult};
use crate::record::Purpose;

impl Search {
    /// Each group's runs, as that lane is to see them.
    pub(super) fn runs(&self, trials: &[Trial], lane: Option<usize>) -> Vec<Vec<SeenRun>> {
        let trials = credible(trials, lane);
        let complete = |trial: &&Trial| match &trial.result {
            TrialResult::Measured(metrics) => Some(self.reader.complete(trial.candidate, metrics)),
            _ => None,
        };
        let metrics = Vec::from_iter(trials.iter().map(complete));
        let measure = |at: usize| self.reader.measure(trials[at].candidate, metrics[at].as_ref()?);
        let measured = Vec::from_iter((0..trials.len()).map(measure));
        let is_lacking = |at: usize| metrics[at].is_some() && measured[at].is_none();
        // Runs from before a replan may lack a metric that the question has gained, and then say nothing. They
        // are those before the first that has all, or up to one that confirmed an answer without it.
        let confirmed_without = |&at: &usize| trials[at].purpose == Purpose::Confirm && is_lacking(at);
        let after_old_answer = || Some((0..trials.len()).rfind(confirmed_without)? + 1);
        let asked_since = measured.iter().position(Option::is_some).or_else(after_old_answer).unwrap_or(0);
        let mut runs = vec![Vec::new(); self.groups.len()];
        let (mut starts, mut confirmations) = (HashMap::new(), HashMap::<usize, Vec<Confirmation>>::new());
        for (at, trial) in trials.iter().enumerate().filter(|(at, _)| *at >= asked_since || !is_lacking(*at))
        {
            let Some(&Some((group, candidate))) = self.seats.get(trial.candidate) else { continue };
            let next = starts.len();
            let start = trial.engine_start.as_ref().map(|start| *starts.entry(start).or_insert(next));
            let result = match &trial.result {
                TrialResult::UnderWay => RunResult::UnderWay,
                TrialResult::Measured(_) => {
                    measured[at].clone().map_or(RunResult::Failed, RunResult::Measured)
                }
                TrialResult::Overloaded => RunResult::Overloaded,
                TrialResult::Spoiled => RunResult::Spoiled,
                TrialResult::Failed | TrialResult::Unstartable => RunResult::Failed,
                TrialResult::Void | TrialResult::Blocked => RunResult::Void,
            };
            let (confirms, is_probe) = (trial.purpose == Purpose::Confirm, trial.purpose == Purpose::Probe);
            let limits = metrics[at].as_ref().filter(|_| confirms).map_or(Fit::Within, |metrics| {
                let own = confirmations.entry(trial.candidate).or_default();
                own.push(Confirmation { metrics: metrics.clone(), dir: trial.dir.as_deref() });
                self.reader.fit(trial.candidate, own)
            });
            runs[group].push(SeenRun { candidate, confirms, is_probe, start, result, limits });
        }
        for (group, candidate) in self.impossible(&trials) {
            let (result, limits) = (RunResult::Impossible, Fit::Within);
            runs[group].push(SeenRun {
                candidate,
                confirms: false,
                is_probe: false,
                start: None,
                result,
                limits,
            });
        }
        runs
    }

    /// The seats of the candidates that the trials show cannot be run.
    fn impossible(&self, trials: &[&Trial]) -> impl Iterator<Item = (usize, usize)> {
        let of = |wanted: fn(&TrialResult) -> bool| {
            let trials = trials.iter().filter(move |trial| wanted(&trial.result));
            trials.filter_map(|trial| self.depends_on.get(trial.candidate))
        };
        let servers_of = |wanted| Vec::from_iter(of(wanted).filter_map(|(server, _)| *server));
        let (served, failed) =
            (servers_of(TrialResult::has_run), servers_of(|result| *result == TrialResult::Unstartable));
        let is_dead = |server: &&usize| {
            !served.contains(server)
                && failed.iter().filter(|other| other == server).count() >= TRIES as usize
        };
        let dead = HashSet::<usize>::from_iter(failed.iter().filter(is_dead).copied());
        let blocked: HashSet<usize> =
            of(|result| *result == TrialResult::Blocked).map(|(_, needs)| *needs).collect();
        let count = if dead.is_empty() && blocked.is_empty() { 0 } else { self.seats.len() };
        self.seats.iter().zip(&self.depends_on).take(count).filter_map(move |(seat, (server, needs))| {
            seat.filter(|_| blocked.contains(needs) || server.is_some_and(|server| dead.contains(&server)))
        })
    }
}

impl TrialResult {
    fn has_run(&self) -> bool {
        matches!(self, Self::Measured(_) | Self::Overloaded | Self::Spoiled)
    }
}

/// A lane that has completed no run may be broken, so only it heeds its failures. Once no lane in
/// particular asks and none has worked, they are all that there is.
fn credible(trials: &[Trial], asker: Option<usize>) -> Vec<&Trial> {
    let working = HashSet::<usize>::from_iter(
        trials.iter().filter(|trial| trial.result.has_run()).map(|trial| trial.lane),
    );
    let is_heeded =
        |lane: usize| working.contains(&lane) || asker.map_or(working.is_empty(), |asker| asker == lane);
    let has_failed = |trial: &Trial| matches!(trial.result, TrialResult::Failed | TrialResult::Unstartable);
    trials.iter().filter(|trial| !has_failed(trial) || is_heeded(trial.lane)).collect()
}
