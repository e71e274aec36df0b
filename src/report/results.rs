//! The runs of one study, gathered by experiment: what every report is made from.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::config::{Config, Start, Trial, key};
use super::params::Param;
use super::reading::Reading;
use super::{accuracy, split};
use crate::judge::{Filter, SharedGrades, Standing};
use crate::plan::{NodeKind, identifying_fields};
use crate::record::{Machine, NodeStatus, guess, metric, text};
use crate::refuse;
use crate::stats::{self, Confidence, Reliance, Summary};
use crate::store::RunFolder;
use crate::study::{Condition, Derived, Experiment, KeepEngine, OutputLength, Params};

pub struct Results<'a> {
    pub runs: &'a [RunFolder],
    pub first: &'a RunFolder,
    pub configs: Vec<Config<'a>>,
    pub params: Vec<Param<'a>>,
    /// Of every run, however it ended.
    pub metrics: BTreeSet<&'static str>,
    pub confidence: Confidence,
    pub filter: Filter,
    /// Experiments that ran something else under the same name and params in another folder.
    pub redefined: usize,
    pub derived: Derived,
    /// The params that were added to say where a run took place.
    pub places: Vec<&'static str>,
    /// The metrics that at least half of the experiments with results have.
    common: HashSet<&'static str>,
}

impl<'a> Results<'a> {
    pub fn pool(runs: &'a [RunFolder], filter: Filter, derived: Derived) -> anyhow::Result<Self> {
        let Some((first, others)) = runs.split_first() else { refuse!("name a run's folder") };
        for (at, run) in others.iter().enumerate() {
            check_poolable(run, &runs[..=at])?;
        }
        let stops_early =
            runs.iter().any(|run| run.study.execution.most_cycles() > run.study.execution.cycles);
        let mut results = Self {
            runs,
            first,
            configs: Vec::new(),
            params: Vec::new(),
            metrics: BTreeSet::new(),
            confidence: if stops_early { Confidence::Widened } else { Confidence::Plain },
            filter,
            redefined: 0,
            derived,
            places: Vec::new(),
            common: HashSet::new(),
        };
        let (mut known, shared) = (HashMap::new(), accuracy::shared_grades(runs, &results.filter));
        for (source, run) in runs.iter().enumerate() {
            let positions: Vec<usize> =
                run.study.experiments.iter().map(|each| results.position(each, &mut known)).collect();
            results.add_trials(source, &positions, &shared);
        }
        results.configs.iter_mut().for_each(Config::close);
        results.tell_apart();
        Ok(results)
    }

    /// Of the experiment in `configs`, which gains it if it is new.
    fn position(&mut self, experiment: &'a Experiment, known: &mut HashMap<String, usize>) -> usize {
        let at = *known.entry(key(experiment)).or_insert(self.configs.len());
        match self.configs.get(at) {
            Some(config) => {
                self.redefined +=
                    usize::from(identifying_fields(config.experiment) != identifying_fields(experiment))
            }
            None => self.configs.push(Config::new(experiment)),
        }
        at
    }

    fn add_trials(&mut self, source: usize, positions: &[usize], shared: &SharedGrades) {
        let (run, mut last_names) = (&self.runs[source], Vec::new());
        let mut starts = HashMap::new();
        for (node, state) in run.nodes() {
            let NodeKind::Experiment { index, cycle } = node.kind else { continue };
            let has_not_run = matches!(state.status(), NodeStatus::Pending | NodeStatus::Skipped);
            let mut metrics = Cow::Borrowed(&state.outcome.metrics);
            let standing = state.outcome.standing(&self.filter);
            let is_graded = state.outcome.grades.is_some() && standing.counts();
            let grades = is_graded.then(|| shared.of(&run.study.experiments[index]).cloned()).flatten();
            grades.iter().for_each(|grades| metrics.to_mut().set(metric::ACCURACY, grades.accuracy()));
            if self.derived.adds_to(&metrics) && !metrics.is_empty() {
                self.derived.apply(&run.study.experiments[index].params, metrics.to_mut());
            }
            let names = || metrics.iter().map(|(name, _)| name);
            if !names().eq(last_names.iter().copied()) {
                last_names = names().collect();
                self.metrics.extend(&last_names);
            }
            let is_kept = run.study.execution.keep_engine != KeepEngine::Run;
            let start = state.outcome.engine_start.as_ref().filter(|_| is_kept).map(|name| {
                let first = Start { number: starts.len() * self.runs.len() + source, age: 0 };
                *starts.entry(name).and_modify(|start: &mut Start| start.age += 1).or_insert(first)
            });
            self.configs[positions[index]].trials.push(Trial {
                id: &node.id,
                state,
                metrics,
                source,
                cycle,
                start,
                grades,
                chose_winner: node.is_probe(),
                standing,
                former_method: run.former_method(node, state),
                root: &run.dir,
                unasked: has_not_run && node.is_further_cycle(&run.study),
            });
        }
    }

    /// Sets each experiment's runs apart by those of these places that are no params.
    pub fn split(&mut self, places: Vec<&'static str>) {
        self.places = places.into_iter().filter(|name| self.param(name).is_none()).collect();
        if !self.places.is_empty() {
            self.configs = split::by_place(std::mem::take(&mut self.configs), &self.places, self.runs);
            self.configs.iter_mut().for_each(Config::close);
            self.tell_apart();
        }
    }

    /// Lets a numeric param be read as a metric of each completed run.
    pub fn measure_param(&mut self, name: &str) {
        for config in &mut self.configs {
            let value = config.experiment.params.get(name).and_then(|value| value.as_f64());
            for trial in config.trials.iter_mut().filter(|trial| trial.counts()) {
                trial.metrics.to_mut().set(name, value);
            }
            config.close();
        }
    }

    /// Keeps the experiments that meet all the choices. False, and all are kept, if none does.
    pub fn choose(&mut self, choices: &[Condition]) -> bool {
        let is_chosen = |config: &Config| choices.iter().all(|choice| self.selects(choice, config));
        let chosen: Vec<bool> = self.configs.iter().map(is_chosen).collect();
        let has_any = chosen.contains(&true);
        if has_any && chosen.contains(&false) {
            let mut chosen = chosen.into_iter();
            self.configs.retain(|_| chosen.next().unwrap_or_default());
            self.tell_apart();
        }
        has_any
    }

    /// Finds the experiments' params and common metrics, and labels each by what tells it from the others.
    fn tell_apart(&mut self) {
        self.params = Param::all(&self.configs.iter().map(|config| config.experiment).collect::<Vec<_>>());
        self.common = common_metrics(&self.configs);
        let mut names = HashSet::new();
        let names_differ = self.configs.iter().all(|config| names.insert(&config.experiment.name));
        let is_placed = self.varying().any(|param| self.places.contains(&param.name));
        for at in 0..self.configs.len() {
            let pair = |param: &Param| Some(format!("{}={}", param.name, param.show(param.value_of(at)?)));
            let varying = self.varying().filter_map(pair).collect::<Vec<_>>().join(" ");
            let config = &mut self.configs[at];
            let name = &config.experiment.name;
            config.label = match config.is_named() {
                _ if varying.is_empty() => name.clone(),
                true if names_differ && !is_placed => name.clone(),
                true => format!("{name} {varying}"),
                false => varying,
            };
        }
    }

    /// `level=1 tool=gzip`.
    pub fn describe(&self, params: &Params) -> String {
        let pair = |(name, value): (&String, &serde_json::Value)| {
            let shown = self.param(name).map_or_else(|| text::plain(value), |param| param.show(value));
            format!("{name}={shown}")
        };
        params.iter().map(pair).collect::<Vec<_>>().join(" ")
    }

    /// Where a param has both 1 and "1", only the kind that the choice spells out meets it.
    pub fn selects(&self, choice: &Condition, config: &Config) -> bool {
        match self.param(&choice.name) {
            Some(param) if param.is_ambiguous => choice.selects_exactly(config.experiment),
            _ => choice.selects(config.experiment),
        }
    }

    pub fn varying(&self) -> impl Iterator<Item = &Param<'a>> {
        self.params.iter().filter(|param| param.varies())
    }

    pub fn param(&self, name: &str) -> Option<&Param<'a>> {
        self.params.iter().find(|param| param.name == name)
    }

    /// Whether a choice or `by` can name it.
    pub fn is_key(&self, name: &str) -> bool {
        name == "name" || self.param(name).is_some()
    }

    /// The labels of the first few of these experiments.
    pub fn labels(&self, configs: &[usize], most: usize) -> String {
        text::list(&Vec::from_iter(configs.iter().map(|&config| &self.configs[config].label)), most)
    }

    pub fn trials(&self) -> impl Iterator<Item = (&Config<'a>, &Trial<'a>)> {
        self.configs.iter().flat_map(|config| config.trials.iter().map(move |trial| (config, trial)))
    }

    pub fn counted(&self) -> impl Iterator<Item = &Trial<'a>> {
        self.trials().map(|(_, trial)| trial).filter(|trial| trial.counts())
    }

    /// How many runs have this standing.
    pub fn count(&self, standing: Standing) -> usize {
        self.configs.iter().map(|config| config.with(standing).count()).sum()
    }

    pub fn machines(&self) -> impl Iterator<Item = &'a Machine> + use<'a> {
        self.runs.iter().flat_map(|run| &run.history.sessions).filter_map(|session| session.machine.as_ref())
    }

    pub fn is_searched(&self) -> bool {
        self.runs.iter().any(|run| run.study.execution.search.is_some())
    }

    pub fn scope(&self) -> &'a [String] {
        self.first.scope()
    }

    /// A device of another simulator than llem's own can say so only by its name.
    pub fn is_simulated(&self) -> bool {
        let gpus = self.machines().flat_map(|machine| &machine.gpus).map(|gpu| &gpu.name);
        let meters = self.runs.iter().flat_map(|run| &run.study.measurement.meters).map(|meter| &meter.name);
        self.machines().any(|machine| machine.simulated == Some(true))
            || gpus.chain(meters).any(|name| guess::mentions(name, "simulated"))
    }

    pub fn summaries(&self, metric: &str) -> Vec<Option<Summary>> {
        self.configs.iter().map(|config| self.summary(config, metric)).collect()
    }

    /// Every interval of one experiment comes from here.
    pub fn summary(&self, config: &Config, metric: &str) -> Option<Summary> {
        let mut summary = Summary::of(config.values(metric), self.confidence)?;
        if let Some((grades, reliance)) = self.reliance(config, metric) {
            summary.ci95 = reliance.interval(&grades, summary.mean, summary.ci95);
            summary.stddev.take_if(|_| reliance == Reliance::Whole);
        }
        Some(summary)
    }

    /// Net energy takes the unit of gross energy, beside which it stands.
    pub fn reading(&self, metric: &str) -> Reading {
        let is_net = metric == metric::NET_ENERGY && self.metrics.contains(metric::ENERGY);
        let sized_by = if is_net { metric::ENERGY } else { metric };
        let unit = self.derived.definition(metric).and_then(|definition| definition.unit.as_deref());
        let spoiled = |config: &Config| stats::mean(&config.spoiled_values(sized_by));
        let means =
            self.configs.iter().filter_map(|config| config.mean(sized_by).or_else(|| spoiled(config)));
        let mut reading = Reading::in_unit(metric, unit, means);
        let mut values = self.configs.iter().flat_map(|config| config.values(metric));
        reading.is_positive = metric != metric::NET_ENERGY && values.all(|&value| value >= 0.0);
        reading
    }

    /// Whether at least half of the experiments that have results have this metric.
    pub fn is_common(&self, metric: &str) -> bool {
        self.common.contains(metric)
    }

    /// The metrics that could lead a report, most telling first.
    pub fn leading_metrics(&self) -> impl Iterator<Item = &'static str> {
        let experiments = || self.configs.iter().map(|config| config.experiment);
        let workloads = || experiments().filter_map(|experiment| experiment.workload.as_ref());
        let is_natural = workloads().any(|workload| workload.output_length == OutputLength::Natural);
        // An engine's wall time is mostly its start-up, and its window may be of a set length.
        let serves = experiments().all(|experiment| experiment.engine.is_some());
        let candidates = [
            self.trials().any(|(_, trial)| trial.grades.is_some()).then_some(metric::PER_CORRECT),
            is_natural.then_some(metric::PER_REQUEST),
            Some(metric::PER_TOKEN),
            serves.then_some(metric::PER_TEXT),
            serves.then_some(metric::PER_REQUEST),
            Some(metric::ENERGY),
            serves.then_some(metric::THROUGHPUT),
            serves.then_some(metric::TEXT_RATE),
            Some(metric::MEASURED_PHASE),
        ];
        candidates.into_iter().flatten().filter(|metric| self.is_common(metric)).chain([metric::WALL])
    }
}

fn common_metrics(configs: &[Config]) -> HashSet<&'static str> {
    fn names<'c>(config: &'c Config) -> impl Iterator<Item = &'static str> + 'c {
        config.measured().map(|(name, _)| name)
    }
    let mut counts: HashMap<&str, usize> = HashMap::new();
    // Neighbours mostly have the same metrics, and comparing names is quicker than hashing them.
    for alike in configs.chunk_by(|one, next| names(one).eq(names(next))) {
        names(&alike[0]).for_each(|name| *counts.entry(name).or_default() += alike.len());
    }
    let with_results = configs.iter().filter(|config| config.counted() > 0).count();
    if with_results == 0 {
        let spoiled = configs.iter().flat_map(|config| config.with(Standing::Spoiled));
        return spoiled.flat_map(|trial| trial.metrics.iter().map(|(name, _)| name)).collect();
    }
    counts.into_iter().filter(|(_, count)| 2 * count >= with_results).map(|(name, _)| name).collect()
}

pub fn describe_scope(scope: &[String]) -> String {
    if scope.is_empty() { "none".to_owned() } else { scope.join("+") }
}

pub fn share_scope(one: &RunFolder, other: &RunFolder) -> bool {
    BTreeSet::from_iter(one.scope()) == BTreeSet::from_iter(other.scope())
}

fn check_poolable(run: &RunFolder, earlier_runs: &[RunFolder]) -> anyhow::Result<()> {
    for earlier in earlier_runs {
        let (dir, earlier_dir) = (run.dir.display(), earlier.dir.display());
        if run.definition.created_at == earlier.definition.created_at {
            refuse!(
                "{earlier_dir} and {dir} are the same run, whose results would count twice; name it once"
            );
        }
        if run.study.name != earlier.study.name {
            refuse!(
                "{earlier_dir} is a run of `{}` and {dir} of `{}`; only runs of one study are pooled, so report \
                 each alone or use `llem compare`",
                earlier.study.name,
                run.study.name
            );
        }
        if !share_scope(run, earlier) {
            refuse!(
                "the energy scope of {earlier_dir} is {} and that of {dir} is {}; joules of different scopes are \
                 never pooled, so report each run alone",
                describe_scope(earlier.scope()),
                describe_scope(run.scope())
            );
        }
    }
    Ok(())
}
