//! Which experiments are one setting under different loads, and what their runs measured.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::estimate::{Lengths, Load, Measured, Setting, Span};
use crate::record::{code, metric, phase};
use crate::report::config::{Config, Trial};
use crate::report::results::Results;
use crate::report::split::gpu_model;
use crate::stats;
use crate::store::traces;
use crate::study::{Experiment, Params, Window};

/// Experiments of a command have the same lengths if they differ by less than this share.
const ALIKE: f64 = 0.1;

/// Positions in `Results::configs`.
pub struct Group(pub Vec<usize>);

impl Group {
    pub fn configs<'r, 'a>(&self, results: &'r Results<'a>) -> impl Iterator<Item = &'r Config<'a>> {
        self.0.iter().map(|&at| &results.configs[at])
    }

    pub fn trials<'r, 'a>(&self, results: &'r Results<'a>) -> impl Iterator<Item = &'r Trial<'a>> {
        self.configs(results).flat_map(|config| &config.trials).filter(|trial| trial.counts())
    }

    pub fn median(&self, results: &Results, metric: &str) -> Option<f64> {
        stats::median(&self.trials(results).filter_map(|trial| trial.value(metric)).collect::<Vec<_>>())
    }

    pub fn idle_watts(&self, results: &Results) -> Option<f64> {
        self.median(results, metric::LOADED_IDLE_POWER).or_else(|| self.median(results, metric::IDLE_POWER))
    }

    /// Those that all its experiments share.
    pub fn params(&self, results: &Results) -> Params {
        let mut params = results.configs[self.0[0]].experiment.params.clone();
        params.retain(|name, value| {
            self.configs(results).all(|it| it.experiment.params.get(name) == Some(value))
        });
        params
    }

    pub fn label(&self, results: &Results, params: &Params) -> String {
        let varies = |name: &str| results.param(name).is_some_and(|param| param.varies());
        let is_told_apart = params.keys().any(|name| varies(name));
        let mut params = params.clone();
        params.retain(|name, _| varies(name) || !is_told_apart);
        let name = &results.configs[self.0[0]].experiment.name;
        match params.is_empty() {
            true if self.configs(results).all(|config| config.experiment.name == *name) => name.clone(),
            true => "all runs".to_owned(),
            false => results.describe(&params),
        }
    }

    fn split(&self, results: &Results, key: impl Fn(&Config) -> Value) -> Vec<Self> {
        let (mut groups, mut known) = (Vec::<Self>::new(), HashMap::new());
        for &at in &self.0 {
            let place = *known.entry(key(&results.configs[at]).to_string()).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), || Self(Vec::new()));
            groups[place].0.push(at);
        }
        groups
    }

    /// Its experiments, by how requests arrive.
    pub fn loads(&self, results: &Results) -> Vec<Self> {
        self.split(results, |config| {
            json!(config.experiment.workload.as_ref().map(|it| (it.concurrency, it.rate, &it.trace)))
        })
    }

    /// With `metric` as the total.
    pub fn measured(&self, results: &Results, metric: &str) -> Setting {
        let cold =
            results.trials().filter_map(|(_, it)| it.metrics.get(metric::START_TEMPERATURE)).reduce(f64::min);
        let (idle_watts, mut runs) = (self.idle_watts(results), Vec::new());
        for (&experiment, config) in self.0.iter().zip(self.configs(results)) {
            for trial in &config.trials {
                let Some((requests, lengths)) = counts(config.experiment, trial) else { continue };
                let dir = trial.state.dir.as_ref().map(|dir| results.runs[trial.source].dir.join(dir));
                let load = dir.as_deref().and_then(|dir| load(config.experiment, trial, &spans(dir)));
                if load.is_none() && config.experiment.workload.is_some() {
                    continue;
                }
                runs.push(Measured {
                    experiment,
                    start: trial.start.map(|start| start.number),
                    requests,
                    lengths,
                    load,
                    total: trial.value(metric),
                    seconds: trial.value(metric::WINDOW),
                    ttft: trial.value("ttft_mean_seconds"),
                    tpot: trial.value("tpot_mean_seconds"),
                    longest_gap: trial.value("itl_p99_seconds"),
                    celsius: cold.and_then(|cold| Some(mean_celsius(dir.as_deref()?)? - cold)),
                    watts: idle_watts.and_then(|idle| Some(trial.value(metric::MEAN_POWER)? - idle)),
                });
            }
        }
        Setting(runs)
    }
}

/// The experiments that have token counts, by setting.
pub fn all(results: &Results) -> anyhow::Result<Vec<Group>> {
    let counted =
        Group((0..results.configs.len()).filter(|&at| lengths(&results.configs[at]).is_some()).collect());
    if counted.0.is_empty() {
        crate::refuse!(
            "no run that counts has both input_tokens and output_tokens: an engine must report `usage`, and a command \
             must write them to $LLEM_METRICS. `llem report` says what became of the runs"
        );
    }
    let models = |config: &Config| {
        let counting = config.trials.iter().filter(|trial| trial.counts());
        counting
            .filter_map(|trial| gpu_model(trial, &results.runs[trial.source]))
            .collect::<BTreeSet<_>>()
            .len()
    };
    if counted.configs(results).any(|config| models(config) > 1) {
        crate::refuse!("these runs used different models of GPU, whose costs differ; add --by gpu");
    }
    let held: Vec<&str> =
        results.varying().map(|param| param.name).filter(|name| sets(results, &counted, name)).collect();
    let mut names: BTreeMap<&str, usize> = BTreeMap::new();
    counted.configs(results).for_each(|config| *names.entry(&config.experiment.name).or_default() += 1);
    Ok(counted.split(results, |config| {
        let Experiment { name, params, engine, container, env, gpu, workload, .. } = config.experiment;
        let values: Vec<_> = held.iter().map(|name| params.get(*name)).collect();
        let server = workload.as_ref().map(|workload| (engine, container, env, workload.api));
        json!([values, server, gpu, (names[name.as_str()] > 1).then_some(name)])
    }))
}

/// Whether a param chooses a setting: somewhere it alone changes, and the load does not.
fn sets(results: &Results, counted: &Group, name: &str) -> bool {
    let is_same_load =
        |one: &Config, other: &Config| match (&one.experiment.workload, lengths(one).zip(lengths(other))) {
            (None, Some((one, other))) => {
                let is_word = results.param(name).is_some_and(|param| !param.is_numeric()) && name != "shape";
                let pairs =
                    [(one.input, other.input), (one.cached, other.cached), (one.output, other.output)];
                is_word || pairs.into_iter().all(|(a, b)| (a - b).abs() <= ALIKE * a.max(b))
            }
            (workload, _) => *workload == other.experiment.workload,
        };
    let others = |config: &Config| {
        json!(Vec::from_iter(config.experiment.params.iter().filter(|(it, _)| *it != name)))
    };
    let differs_alone = |group: &Group| {
        let configs: Vec<_> = group.configs(results).collect();
        let values_differ = |pair: &[&Config]| pair[0].experiment.params != pair[1].experiment.params;
        configs.len() > 1
            && configs.windows(2).all(|pair| values_differ(pair) && is_same_load(pair[0], pair[1]))
    };
    counted.split(results, others).iter().any(differs_alone)
}

fn lengths(config: &Config) -> Option<Lengths> {
    config.trials.iter().find_map(|trial| counts(config.experiment, trial)).map(|(_, lengths)| lengths)
}

/// The requests of a run that counts, and their mean lengths.
fn counts(experiment: &Experiment, trial: &Trial) -> Option<(f64, Lengths)> {
    let requests = trial.value(metric::ANSWERED_REQUESTS).or(trial.value(metric::REQUESTS));
    let requests = requests.or(experiment.workload.is_none().then_some(1.0))?;
    let (input, output) = (trial.value(metric::INPUT_TOKENS)?, trial.value(metric::OUTPUT_TOKENS)?);
    let cached =
        trial.value("cached_input_tokens").or(trial.value(metric::HIT_RATE).map(|rate| rate * input));
    let [input, cached, output] = [input, cached.unwrap_or_default(), output].map(|tokens| tokens / requests);
    let is_sound = requests > 0.0 && (0.0..=input).contains(&cached) && output >= 0.0;
    is_sound.then_some((requests, Lengths { input: input - cached, cached, output }))
}

fn spans(dir: &std::path::Path) -> Vec<Span> {
    let mut spans = Vec::new();
    let columns = ["sent_seconds", "latency_seconds", "input_tokens", "cached_input_tokens", "output_tokens"];
    traces::each_row(&dir.join("requests.csv"), columns, |cells| {
        if let [Some(sent), Some(latency), Some(input), cached, Some(output)] = cells.map(traces::number) {
            let cached = cached.unwrap_or_default();
            spans.push(Span { sent, latency, lengths: Lengths { input: input - cached, cached, output } });
        }
    });
    spans
}

fn load(experiment: &Experiment, trial: &Trial, spans: &[Span]) -> Option<Load> {
    let workload = experiment.workload.as_ref()?;
    let is_closed = workload.rate.is_none() && workload.trace.is_none() && workload.think_seconds == 0.0;
    let streams =
        (is_closed && workload.window != Window::Whole).then(|| workload.concurrency.unwrap_or(1).into());
    let warnings = &trial.state.outcome.warnings;
    let queued = warnings.iter().any(|it| it.is(code::ENGINE_QUEUEING) || it.is(code::ENGINE_OVERLOADED));
    let share = |part, rest| Some(trial.value(part)? / (trial.value(part)? + trial.value(rest)?));
    let by_times = || Some(1.0 - trial.value("ttft_mean_seconds")? / trial.value("latency_mean_seconds")?);
    let served = share("engine.running_requests", "engine.waiting_requests").or_else(by_times);
    Load::new(spans, streams, served.filter(|_| queued))
}

/// Over the window.
fn mean_celsius(dir: &std::path::Path) -> Option<f64> {
    let window = traces::phases(dir).into_iter().find(|it| it.name == phase::MEASURE).map(|it| it.span);
    let [from, to] = window.unwrap_or([f64::MIN, f64::MAX]);
    let mut readings = Vec::new();
    traces::each_row(&dir.join("series.csv"), ["seconds", "celsius"], |cells| {
        let [seconds, celsius] = cells.map(traces::number);
        readings.extend(celsius.filter(|_| seconds.is_some_and(|seconds| (from..=to).contains(&seconds))));
    });
    stats::mean(&readings)
}
