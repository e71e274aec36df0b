//! The candidates of one `by` group, as a problem for the policy.

use std::collections::{BTreeSet, HashSet};

use parking_lot::Mutex;
use serde_json::Value;

use super::policy::{Decision, Pick, Policy};
use super::problem::{Problem, SeenRun};
use super::reading::Reader;
use super::space::{Axis, Setting, Space};
use crate::judge::SharedGrades;
use crate::record::metric::Better;
use crate::record::{Metrics, Purpose};
use crate::study::{Experiment, KeepEngine, Params, Study, Window};

/// A load that is no longer than this, or than so many requests for each stream, is as short as a probe.
const SHORT_SECONDS: f64 = 5.0;
const SHORT_ROUNDS: u32 = 4;

/// What is the same for every group of a search.
pub struct Common<'a> {
    pub study: &'a Study,
    pub tolerance: f64,
    pub max_runs: usize,
    pub reader: &'a Reader,
    /// By experiment.
    pub servers: &'a [Option<usize>],
    pub grades: SharedGrades,
}

/// A decision, after the runs and the live server that it was made from. Only a group with news is fitted again.
type LastDecision = (Vec<SeenRun>, Option<usize>, Decision);

pub struct Group {
    pub params: Params,
    pub members: Vec<usize>,
    pub policy: Policy,
    pub has_probes: bool,
    /// By member, where answers are graded: equal for those that share their grades.
    answers: Vec<Option<String>>,
    last: Mutex<Option<LastDecision>>,
}

impl Group {
    /// `members` are positions in the study's experiments.
    pub fn new(params: Params, members: Vec<usize>, common: &Common) -> Self {
        let Common { study, tolerance, max_runs, reader, servers, ref grades } = *common;
        let goal = &reader.goal;
        let experiments: Vec<&Experiment> = members.iter().map(|&at| &study.experiments[at]).collect();
        let value = |experiment: &&Experiment| goal.value(&experiment.params, &Metrics::default());
        let problem = Problem {
            space: space(&experiments),
            known: goal.is_param.then(|| experiments.iter().filter_map(value).collect()),
            higher_is_better: goal.better == Better::High,
            against: reader.against(),
            limits: reader.limits(),
            tolerance,
            max_runs,
            servers: members.iter().map(|&at| servers.get(at).copied().flatten()).collect(),
            may_restart: study.execution.keep_engine == KeepEngine::Cycle,
            seed: study.execution.seed.unwrap_or_default(),
        };
        // A probe is worth it only on a running engine, and only where full runs follow.
        let is_running = |(experiment, server): (&&Experiment, &Option<usize>)| {
            server.is_some() || experiment.own_engine().is_none()
        };
        let has_probes = problem.confirmations() > 0
            && reader.suits_probes()
            && experiments.iter().all(|experiment| may_be_shortened(experiment))
            && experiments.iter().zip(&problem.servers).all(is_running);
        let answers = experiments.iter().map(|each| is_graded(each).then(|| grades.key(each))).collect();
        Self { params, members, has_probes, answers, policy: Policy::new(problem), last: Mutex::default() }
    }

    pub fn purpose(&self, step: Pick, runs: &[SeenRun]) -> Purpose {
        if step.confirms {
            Purpose::Confirm
        } else if self.has_probes && !self.awaits_grading(step.candidate, runs) {
            Purpose::Probe
        } else if runs.iter().any(|run| run.candidate == step.candidate) {
            Purpose::Repeat
        } else {
            Purpose::Explore
        }
    }

    /// Whether no run has yet put all the questions to this candidate, or to one that answers as it does.
    fn awaits_grading(&self, candidate: usize, runs: &[SeenRun]) -> bool {
        let mut whole = runs.iter().filter(|run| !run.is_probe && run.measured().is_some());
        self.answers[candidate].is_some()
            && !whole.any(|run| self.answers[run.candidate] == self.answers[candidate])
    }

    /// `suits_any_server` says whether a decision that was made for another live server will do.
    pub fn decide(
        &self,
        runs: &[SeenRun],
        live_server: Option<usize>,
        suits_any_server: fn(&Decision) -> bool,
    ) -> Decision {
        let mut last = self.last.lock();
        match &*last {
            Some((seen, server, decision))
                if seen == runs && (*server == live_server || suits_any_server(decision)) =>
            {
                decision.clone()
            }
            _ => last.insert((runs.to_vec(), live_server, self.policy.decide(runs, live_server))).2.clone(),
        }
    }
}

pub fn is_graded(experiment: &Experiment) -> bool {
    experiment.workload.as_ref().is_some_and(|load| load.grade.is_some())
}

/// Whether a few seconds of its load are like all of it. Overload at a `rate` takes time to show.
fn may_be_shortened(experiment: &Experiment) -> bool {
    let Some(load) = experiment.workload.as_ref().filter(|_| experiment.score.is_empty()) else {
        return false;
    };
    let is_short = load.duration_seconds.is_some_and(|seconds| seconds <= SHORT_SECONDS)
        || load.requests.is_some_and(|requests| requests / SHORT_ROUNDS < load.concurrency.unwrap_or(1));
    let is_even = load.rate.is_none() && load.trace.is_none() && load.turns.is_none();
    load.window == Window::Steady && is_even && !is_short
}

/// An axis for each param that varies, and one for names if the params do not tell candidates apart.
fn space(experiments: &[&Experiment]) -> Space {
    let setting = |value: Option<&Value>| match value.and_then(Value::as_f64) {
        Some(number) => Setting::Number(number),
        None => Setting::Word(value.map(Value::to_string).unwrap_or_default()),
    };
    let axis = |of: &dyn Fn(&Experiment) -> Setting| {
        Axis::new(&Vec::from_iter(experiments.iter().map(|each| of(each))))
    };
    let mut names = BTreeSet::new();
    names.extend(experiments.iter().flat_map(|experiment| experiment.params.keys()));
    let mut axes: Vec<Axis> =
        names.into_iter().filter_map(|name| axis(&|each| setting(each.params.get(name)))).collect();
    let mut seen = HashSet::new();
    if !experiments.iter().all(|experiment| seen.insert(&experiment.params)) {
        axes.extend(axis(&|each| Setting::Word(each.name.clone())));
    }
    Space { axes, len: experiments.len() }
}
