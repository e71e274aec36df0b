//! What a search did for each `by` group: its runs in order, its winner, and what it saved.

use std::collections::{BTreeSet, HashMap};

use crate::judge::Filter;
use crate::record::{NodeStatus, Purpose, metric};
use crate::report::config::Trial;
use crate::report::query::Query;
use crate::report::results::Results;
use crate::store::RunFolder;
use crate::study::{Goal, KeepEngine, Params};

/// Savings are counted against a sweep of so many cycles.
pub const SWEEP_CYCLES: usize = 3;

pub struct SearchSummary {
    /// The runs that have ended, in the order of their choice.
    pub steps: Vec<ChosenRun>,
    /// A position in the results' experiments.
    pub leader: Option<usize>,
    /// In a search for a front: its second metric, its points from the best on the first, and the share by
    /// which runs differ in the two.
    pub against: Option<String>,
    pub front: Vec<usize>,
    pub noise: [f64; 2],
    /// The report limits a metric of the front, and so asks for its best point within that limit.
    pub is_read_off: bool,
    /// The share by which the machine changed the metric during the search.
    pub drift: Option<f64>,
    pub has_failed: bool,
    /// The leader's completed confirming runs.
    pub confirming: usize,
    pub runs: usize,
    pub candidates: usize,
    pub settled: bool,
    /// What the runs took, with the starts of engines and without gaps.
    pub seconds: f64,
    /// An estimate of the same for the sweep, from these runs' means.
    pub sweep_seconds: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct ChosenRun {
    pub config: usize,
    /// Its position among that experiment's runs.
    trial: usize,
    pub purpose: Purpose,
}

impl ChosenRun {
    pub fn trial<'r, 'a>(&self, results: &'r Results<'a>) -> &'r Trial<'a> {
        &results.configs[self.config].trials[self.trial]
    }
}

impl SearchSummary {
    /// By group. Empty unless the report is of one search, and asks what that search asked.
    pub fn of_each_group(results: &Results, goal: &Goal, query: &Query) -> HashMap<Params, Self> {
        let run = results.first;
        let own = Goal::of(&run.study).filter(|own| asks_the_same(results, goal, own, query));
        let Some((own, search)) = own.zip(run.search()) else {
            return HashMap::new();
        };
        let mut positions = HashMap::new();
        for (config, each) in results.configs.iter().enumerate() {
            positions.extend(each.trials.iter().enumerate().map(|(trial, run)| (run.id, (config, trial))));
        }
        let (nodes, trials): (Vec<_>, Vec<_>) = run.trials().into_iter().unzip();
        let standings = search.standing(&trials);
        let (mut steps, mut configs) = (vec![Vec::new(); standings.len()], HashMap::new());
        for (node, chosen) in
            nodes.into_iter().zip(&trials).filter(|(node, _)| run.state(*node).status().has_ended())
        {
            let position = positions.get(run.plan[node].id.as_str());
            let Some((group, &(config, trial))) = search.group_of(chosen.candidate).zip(position) else {
                continue;
            };
            steps[group].push(ChosenRun { config, trial, purpose: chosen.purpose });
            configs.insert(chosen.candidate, config);
        }
        let mut servers = vec![BTreeSet::new(); standings.len()];
        for (experiment, server) in run.plan.servers().iter().enumerate() {
            search.group_of(experiment).into_iter().for_each(|group| servers[group].extend(*server));
        }
        let searched =
            |((standing, steps), servers): ((crate::search::Standing, Vec<ChosenRun>), BTreeSet<usize>)| {
                let leader = standing.leader.and_then(|leader| configs.get(&leader).copied());
                let confirms = |step: &&ChosenRun| {
                    Some(step.config) == leader
                        && step.purpose == Purpose::Confirm
                        && step.trial(results).counts()
                };
                let trials: Vec<&Trial> = steps.iter().map(|step| step.trial(results)).collect();
                let searched = Self {
                    leader,
                    against: own.against.clone(),
                    front: standing.front.iter().filter_map(|point| configs.get(point).copied()).collect(),
                    noise: standing.noise,
                    is_read_off: goal.limits.len() > own.limits.len(),
                    drift: standing.drift,
                    has_failed: standing.has_failed,
                    confirming: steps.iter().filter(confirms).count(),
                    runs: standing.runs,
                    candidates: standing.candidates,
                    settled: standing.settled,
                    seconds: trials
                        .iter()
                        .filter_map(|trial| trial.state.seconds())
                        .fold(0.0, |sum, each| sum + each),
                    sweep_seconds: sweep_seconds(run, &trials, standing.candidates, servers.len()),
                    steps,
                };
                // The search knew nothing of the places, of which there is one.
                let mut group = standing.group;
                group.extend(results.places.iter().filter_map(|&name| {
                    Some((name.to_owned(), (*results.param(name)?.levels.first()?).clone()))
                }));
                (group, searched)
            };
        standings.into_iter().zip(steps).zip(servers).map(searched).collect()
    }

    /// The runs that made the winner win flatter it, so only its confirming runs count. A candidate with
    /// nothing but probes shows those, and cannot win.
    pub fn keep_only_confirming_runs(&self, results: &mut Results) {
        for config in BTreeSet::from_iter(self.steps.iter().map(|step| step.config)) {
            let config = &mut results.configs[config];
            if config.counted() == 0 {
                config.trials.iter_mut().for_each(|trial| trial.chose_winner = false);
                config.close();
            }
        }
        let Some(leader) = self.leader.filter(|_| self.confirming > 0) else { return };
        let config = &mut results.configs[leader];
        for step in self.steps.iter().filter(|step| step.config == leader) {
            let trial = &mut config.trials[step.trial];
            trial.chose_winner =
                step.purpose != Purpose::Confirm && trial.state.status() == NodeStatus::Completed;
        }
        config.close();
    }

    pub fn has_only_probes(&self, results: &Results, config: usize) -> bool {
        let mut own = self.steps.iter().filter(|step| step.config == config && step.trial(results).counts());
        own.any(|step| step.purpose == Purpose::Probe)
    }

    pub fn probes(&self) -> usize {
        self.steps.iter().filter(|step| step.purpose == Purpose::Probe).count()
    }

    pub fn tried(&self) -> usize {
        self.steps.iter().map(|step| step.config).collect::<BTreeSet<_>>().len()
    }

    pub fn runs_saved(&self) -> usize {
        (SWEEP_CYCLES * self.candidates).saturating_sub(self.runs)
    }

    pub fn seconds_saved(&self) -> Option<f64> {
        Some((self.sweep_seconds? - self.seconds).max(0.0))
    }
}

/// Whether the report asks what the search asked, of the runs that the search went by.
/// A front also answers any further limit on its two metrics.
fn asks_the_same(results: &Results, asked: &Goal, own: &Goal, query: &Query) -> bool {
    let is_side =
        |name: &str| own.against.as_ref().is_some_and(|against| against == name || own.metric == name);
    let is_read =
        |name: &str| own.metric == name || is_side(name) || own.limits.iter().any(|limit| limit.name == name);
    let may_be_redefined = !query.define.is_empty() || !query.cost.is_empty();
    let conditions = |goal: &Goal| {
        let limits = goal.limits.iter().filter(|limit| own.limits.contains(limit) || !is_side(&limit.name));
        BTreeSet::from_iter(limits.chain(&goal.choices).map(ToString::to_string))
    };
    let unfiltered = Filter::default();
    (&asked.metric, asked.better, conditions(asked)) == (&own.metric, own.better, conditions(own))
        && results.runs.len() == 1
        && BTreeSet::from_iter(&asked.by) == BTreeSet::from_iter(&own.by)
        && results.varying().all(|param| !results.places.contains(&param.name))
        && results.trials().all(|(_, trial)| trial.standing == trial.state.outcome.standing(&unfiltered))
        && !(may_be_redefined && results.derived.names().any(is_read))
}

fn sweep_seconds(run: &RunFolder, trials: &[&Trial], candidates: usize, servers: usize) -> Option<f64> {
    let kept_start = |trial: &Trial| trial.metrics.get(metric::STARTUP).filter(|_| servers > 0);
    let without_start = |trial: &&Trial| Some(trial.state.seconds()? - kept_start(trial).unwrap_or_default());
    let full = trials.iter().filter(|trial| trial.purpose() != Some(Purpose::Probe));
    let each_run = crate::stats::mean(&Vec::from_iter(full.filter_map(without_start)))?;
    let each_start = crate::stats::mean(&Vec::from_iter(trials.iter().filter_map(|trial| kept_start(trial))));
    let starts =
        servers * if run.study.execution.keep_engine == KeepEngine::Cycle { SWEEP_CYCLES } else { 1 };
    Some(
        each_run.max(0.0) * (SWEEP_CYCLES * candidates) as f64
            + each_start.unwrap_or_default() * starts as f64,
    )
}
