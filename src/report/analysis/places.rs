//! Where and when runs took place, numbered for the statistics.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::report::config::Trial;
use crate::report::results::Results;
use crate::stats::Observation;
use crate::store::{Role, RunFolder};
use crate::study::{KeepEngine, Order};

type Place<'a> = (Option<&'a str>, Option<&'a str>);

/// The devices, or the hosts, on which counted runs took place.
pub struct Places<'a> {
    numbers: BTreeMap<Place<'a>, usize>,
    by_device: bool,
    /// By folder, when each `exec`, `resume` or `submit` began.
    sessions: Vec<Vec<Timestamp>>,
}

impl<'a> Places<'a> {
    pub fn devices(results: &Results<'a>) -> Self {
        Self::new(results, true)
    }

    pub fn hosts(results: &Results<'a>) -> Self {
        Self::new(results, false)
    }

    fn new(results: &Results<'a>, by_device: bool) -> Self {
        let places: BTreeSet<Place> = results.counted().map(|trial| place(trial, by_device)).collect();
        Self {
            numbers: places.into_iter().zip(0..).collect(),
            by_device,
            sessions: results.runs.iter().map(sessions).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    pub fn number(&self, trial: &Trial<'a>) -> usize {
        self.numbers.get(&place(trial, self.by_device)).copied().unwrap_or_default()
    }

    /// By number. A device is named with its host only where there are several.
    fn names(&self) -> Vec<String> {
        let hosts: BTreeSet<_> = self.numbers.keys().map(|(host, _)| host).collect();
        let name = |(host, device): &Place| {
            let host = host.filter(|_| hosts.len() > 1 || device.is_none());
            host.into_iter().chain(*device).collect::<Vec<_>>().join(":")
        };
        self.numbers.keys().map(name).collect()
    }

    /// With each GPU's UUID cut to its first part, as CUDA also accepts, if that tells them apart.
    pub fn short_names(&self) -> Vec<String> {
        const UUID: usize = "GPU-00000000-0000-0000-0000-000000000000".len();
        const FIRST_PART: usize = "GPU-00000000".len();
        let cut = |word: &str| {
            let is_uuid = word.starts_with("GPU-") && word.trim_end_matches([',', '+']).len() == UUID;
            word.get(..FIRST_PART)
                .zip(word.get(UUID..))
                .filter(|_| is_uuid)
                .map_or(word.to_owned(), |(start, end)| start.to_owned() + end)
        };
        let names = self.names();
        let short: Vec<String> =
            names.iter().map(|name| name.split_inclusive([':', ',', '+']).map(cut).collect()).collect();
        if BTreeSet::from_iter(&short).len() == names.len() { short } else { names }
    }

    /// Which `exec`, `resume` or `submit` of its folder a run belongs to.
    pub fn session(&self, trial: &Trial) -> usize {
        self.sessions[trial.source]
            .partition_point(|&began| Some(began) <= trial.state.started_at)
            .saturating_sub(1)
    }

    /// By experiment.
    pub fn observations(&self, results: &Results<'a>, metric: &str) -> Vec<Vec<Observation>> {
        let of_config = |trials: &[Trial<'a>]| {
            trials.iter().filter_map(|trial| self.observe(results, trial, metric)).collect()
        };
        results.configs.iter().map(|config| of_config(&config.trials)).collect()
    }

    /// A block is a stretch of time: one cycle within one session. The runs that a replan
    /// adds have a cycle 1 of their own. Under `sequential`, or in a search, a cycle is no stretch of
    /// time at all. Starts count only where each cycle has its own, which tells how much they vary.
    pub fn observe(&self, results: &Results, trial: &Trial<'a>, metric: &str) -> Option<Observation> {
        let execution = &results.runs[trial.source].study.execution;
        let is_searched = execution.search.is_some();
        let start = trial.start.filter(|_| execution.keep_engine == KeepEngine::Cycle && !is_searched);
        let cycle =
            if execution.order == Order::Sequential || is_searched { 0 } else { trial.cycle as usize };
        let cycle = cycle * self.sessions[trial.source].len().max(1) + self.session(trial);
        let cycle = cycle * results.runs.len() + trial.source;
        Some(Observation {
            value: trial.value(metric)?,
            cycle,
            place: self.number(trial),
            start: start.map(|start| start.number),
        })
    }
}

fn sessions(run: &RunFolder) -> Vec<Timestamp> {
    let whole = run.history.sessions.iter().filter(|session| session.opened.role == Role::Whole);
    whole.map(|session| session.opened.at).collect::<BTreeSet<_>>().into_iter().collect()
}

fn place<'a>(trial: &Trial<'a>, by_device: bool) -> Place<'a> {
    (trial.state.host.as_deref(), trial.state.device.as_deref().filter(|_| by_device))
}
