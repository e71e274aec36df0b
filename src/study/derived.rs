//! The metrics that are worked out from a run's others: the study's formulas, dollars and carbon.
//!
//! They are never stored, so a corrected formula or price applies to every run there is.

use std::collections::{HashMap, HashSet};

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Topo, Walker};

use super::formula::Formula;
use super::{Cost, MetricDefinition, Params, Study};
use crate::record::Metrics;
use crate::record::metric::{self, Better, Source};

const JOULES_PER_KWH: f64 = 3.6e6;

#[derive(Clone, Debug, Default)]
pub struct Derived {
    /// As the study and the command line give them.
    pub definitions: Vec<MetricDefinition>,
    pub cost: Cost,
    /// Each comes after the formulas that it reads.
    formulas: Vec<(String, Formula)>,
    /// Energy × delay per token is worked out only when either such product is named.
    with_edp: bool,
}

/// What is wrong with one field of the definition at `index`.
#[derive(Debug)]
pub struct BadDefinition {
    pub index: usize,
    pub field: &'static str,
    pub message: String,
}

impl Derived {
    /// Of a study that has passed its checks.
    pub fn new(study: &Study) -> Self {
        Self::checked(study.metrics.clone(), study.cost, study.metric_mentions()).0
    }

    /// Leaves out the definitions that are bad, and returns those too. `mentions` are the texts,
    /// such as limits, in which the user names metrics.
    pub fn checked<'a>(
        definitions: Vec<MetricDefinition>,
        cost: Cost,
        mut mentions: impl Iterator<Item = &'a String>,
    ) -> (Self, Vec<BadDefinition>) {
        let (mut waiting, mut bad) = (Vec::new(), Vec::new());
        for (index, definition) in definitions.iter().enumerate() {
            if let Some(message) = name_mistake(definition, &definitions[..index]) {
                bad.push(BadDefinition { index, field: "name", message });
                continue;
            }
            match definition.formula.as_deref().map(Formula::parse) {
                Some(Ok(formula)) => waiting.push((index, formula)),
                Some(Err(message)) => bad.push(BadDefinition { index, field: "formula", message }),
                None => {}
            }
        }
        let names_edp = |text: &String| text.contains(metric::EDP_PER_TOKEN) || text.contains(metric::EDP);
        let with_edp =
            mentions.any(names_edp) || waiting.iter().flat_map(|(_, own)| own.inputs()).any(names_edp);
        let named =
            Vec::from_iter(waiting.iter().map(|(index, formula)| (&definitions[*index].name, formula)));
        let order = in_order_of_inputs(&named);
        let formulas = order.iter().map(|&at| (named[at].0.clone(), named[at].1.clone())).collect();
        let ordered: HashSet<usize> = order.iter().map(|&at| waiting[at].0).collect();
        waiting.retain(|(index, _)| !ordered.contains(index));
        bad.extend(waiting.first().map(|&(index, _)| {
            let names: Vec<_> = waiting.iter().map(|(index, _)| &definitions[*index].name).collect();
            let message =
                format!("a formula cannot depend on itself: see {}", crate::record::text::list(&names, 5));
            BadDefinition { index, field: "formula", message }
        }));
        (Self { definitions, cost, formulas, with_edp }, bad)
    }

    /// Whether `apply` could add to these.
    pub fn adds_to(&self, metrics: &Metrics) -> bool {
        self.names().next().is_some() || is_of_engine(metrics)
    }

    /// The metrics that `apply` gives, where their inputs were measured.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let edp = self.with_edp.then_some(metric::EDP_PER_TOKEN);
        self.priced().chain(edp).chain(self.formulas.iter().map(|(name, _)| name.as_str()))
    }

    fn priced<'a>(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let Cost { usd_per_kwh, usd_per_gpu_hour, grams_per_kwh, .. } = self.cost;
        let dollars = usd_per_kwh.or(usd_per_gpu_hour).map(|_| [metric::USD, metric::USD_PER_MILLION]);
        dollars
            .into_iter()
            .chain(grams_per_kwh.map(|_| [metric::CARBON, metric::CARBON_PER_MILLION]))
            .flatten()
    }

    /// The metrics and params that the formula of this name reads.
    pub fn inputs(&self, name: &str) -> &[String] {
        self.formulas.iter().find(|(known, _)| known == name).map_or(&[], |(_, formula)| formula.inputs())
    }

    pub fn definition(&self, name: &str) -> Option<&MetricDefinition> {
        self.definitions.iter().find(|definition| definition.name == name)
    }

    /// As the study declares it, else as it can be guessed, else low.
    pub fn better(&self, name: &str) -> Better {
        let declared = self.definition(name).and_then(|definition| definition.better);
        declared.or_else(|| self.guess_better(name)).unwrap_or(Better::Low)
    }

    /// As the catalogue has it, or as the name or the formula suggests.
    pub(super) fn guess_better(&self, name: &str) -> Option<Better> {
        Better::known(name).or_else(|| self.better_by_formula(name))
    }

    /// A formula is better the way that it moves as its inputs get better, if those with a direction agree.
    fn better_by_formula(&self, name: &str) -> Option<Better> {
        let inputs = self.inputs(name);
        let value = |raised: Option<&String>| {
            let mut metrics = Metrics::from_iter(
                inputs.iter().map(|each| (each, if raised == Some(each) { 3.0 } else { 2.0 })),
            );
            self.apply(&Params::new(), &mut metrics);
            metrics.get(name)
        };
        let vote = |input: &String| {
            let better = Better::known(input).filter(|_| metric::source(input) != Some(Source::Count))?;
            let gain = -better.cost(value(Some(input))? - value(None)?);
            (gain != 0.0).then_some(if gain > 0.0 { Better::High } else { Better::Low })
        };
        let votes = Vec::from_iter(inputs.iter().filter_map(vote));
        votes.first().copied().filter(|first| votes.iter().all(|vote| vote == first))
    }

    /// Whether the energy scope decides what it means.
    pub fn is_scoped(&self, name: &str) -> bool {
        let mut scoped = HashSet::new();
        for (name, formula) in &self.formulas {
            let reads_energy =
                formula.inputs().iter().any(|input| metric::is_scoped(input) || scoped.contains(&input));
            scoped.extend(reads_energy.then_some(name));
        }
        metric::is_scoped(name) || scoped.iter().any(|known| *known == name)
    }

    /// Adds to the metrics of one run, as the journal has them. What the command wrote under one of
    /// these names moves to `own.NAME`. In a formula, a metric comes before a param of the same name.
    pub fn apply(&self, params: &Params, metrics: &mut Metrics) {
        self.names().for_each(|name| metrics.move_to_own(name));
        if self.priced().next().is_some() {
            self.add_costs(metrics);
        }
        if is_of_engine(metrics) {
            self.offer_ratios(params, metrics);
        }
        if self.with_edp {
            metrics.set(metric::EDP_PER_TOKEN, edp_per_token(metrics));
        }
        for (name, formula) in &self.formulas {
            let value = formula.value(|input| metrics.get(input).or_else(|| params.get(input)?.as_f64()));
            metrics.set(name, value);
        }
    }

    fn offer_ratios(&self, params: &Params, metrics: &mut Metrics) {
        let per_joule = metrics.get(metric::PER_TOKEN).map(f64::recip);
        let per_gpu = metrics.get(metric::THROUGHPUT).zip(gpus(metrics)).map(|(tokens, gpus)| tokens / gpus);
        let joules_per = |count: Option<f64>| Some(metrics.get(metric::ENERGY)? / count?);
        // A failed request is a wrong answer, so all requests count.
        let correct =
            metrics.get(metric::REQUESTS).zip(metrics.get(metric::ACCURACY)).map(|(all, share)| all * share);
        for (name, value) in [
            (metric::PER_JOULE, per_joule),
            (metric::PER_GPU, per_gpu),
            (metric::PER_TEXT, joules_per(metrics.get(metric::EMBEDDED_TEXTS))),
            (metric::PER_CORRECT, joules_per(correct.filter(|_| metrics.get(metric::ACCURACY) <= Some(1.0)))),
        ] {
            let is_free =
                self.inputs(name).is_empty() && !params.contains_key(name) && metrics.get(name).is_none();
            metrics.set(name, value.filter(|_| is_free));
        }
    }

    fn add_costs(&self, metrics: &mut Metrics) {
        let Cost { usd_per_kwh, usd_per_gpu_hour, grams_per_kwh, pue } = self.cost;
        let kwh = metrics.get(metric::ENERGY).map(|joules| joules / JOULES_PER_KWH * pue);
        let priced = [(usd_per_kwh, kwh), (usd_per_gpu_hour, gpu_hours(metrics))];
        let parts = priced.into_iter().filter_map(|(price, amount)| Some(amount.zip(Some(price?))));
        let usd = parts.map(|part| part.map(|(amount, price)| amount * price)).reduce(|a, b| Some(a? + b?));
        let grams = kwh.zip(grams_per_kwh).map(|(kwh, grams)| kwh * grams);
        let millions =
            metrics.get(metric::OUTPUT_TOKENS).filter(|&tokens| tokens > 0.0).map(|tokens| tokens / 1e6);
        for (total, name, per_million) in [
            (usd.flatten(), metric::USD, metric::USD_PER_MILLION),
            (grams, metric::CARBON, metric::CARBON_PER_MILLION),
        ] {
            metrics.set(name, total);
            metrics.set(per_million, total.zip(millions).map(|(total, millions)| total / millions));
        }
    }
}

/// The positions of the formulas, each after those that it reads. Any that read a circle are left out.
fn in_order_of_inputs(formulas: &[(&String, &Formula)]) -> Vec<usize> {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: HashMap<_, _> = formulas.iter().map(|(name, _)| (*name, graph.add_node(()))).collect();
    for (name, formula) in formulas {
        for &input in formula.inputs().iter().filter_map(|input| nodes.get(input)) {
            graph.add_edge(input, nodes[name], ());
        }
    }
    // `Topo` takes the last first.
    Topo::with_initials(&graph, graph.node_indices().rev()).iter(&graph).map(NodeIndex::index).collect()
}

/// Energy per token times time per token.
fn edp_per_token(metrics: &Metrics) -> Option<f64> {
    let counted = || Some(metrics.get(metric::OUTPUT_TOKENS)? / metrics.get(metric::WINDOW)?);
    Some(metrics.get(metric::PER_TOKEN)? / metrics.get(metric::THROUGHPUT).or_else(counted)?)
}

fn is_of_engine(metrics: &Metrics) -> bool {
    metrics.get(metric::LOAD_CPU).is_some()
}

pub fn gpu_hours(metrics: &Metrics) -> Option<f64> {
    Some(gpus(metrics)? * metrics.get(metric::WINDOW)? / 3600.0)
}

/// Those that the run was charged. Absent where one of them gave no reading.
fn gpus(metrics: &Metrics) -> Option<f64> {
    let local = || {
        metrics.get("gpu_joules")?;
        let each = metrics.iter().filter(|(name, _)| name.starts_with("gpu.") && name.ends_with(".joules"));
        Some(each.count() as f64).filter(|&count| count > 0.0)
    };
    metrics.get(metric::CHARGED_GPUS).or_else(local)
}

fn name_mistake(definition: &MetricDefinition, earlier: &[MetricDefinition]) -> Option<String> {
    let name = &definition.name;
    if name.trim().is_empty() || name.trim() != name || name.contains(['<', '>', '=', '!', ',', ':']) {
        return Some(format!("expected a name without < > = ! , : or spaces around it, found {name:?}"));
    }
    if earlier.iter().any(|other| other.name == *name) {
        return Some(format!("`{name}` is defined twice"));
    }
    // A plain command may report its own latencies and counts, and the study may describe those.
    let is_taken = match metric::source(name) {
        Some(Source::Process | Source::Meter) => true,
        Some(Source::Engine | Source::Count | Source::Formula) => definition.formula.is_some(),
        Some(Source::Offered) | None => false,
    };
    is_taken.then(|| format!("`{name}` is one of llem's own metrics; choose another name"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn checked(definitions: Value, cost: Value) -> (Derived, Vec<BadDefinition>) {
        let (definitions, cost) = (serde_json::from_value(definitions), serde_json::from_value(cost));
        Derived::checked(definitions.unwrap(), cost.unwrap(), [].iter())
    }

    fn applied(derived: &Derived, metrics: Value) -> Value {
        let mut metrics: Metrics = serde_json::from_value(metrics).unwrap();
        derived.apply(&Params::from([("n".into(), json!(4))]), &mut metrics);
        json!(metrics)
    }

    #[test]
    fn formulas_read_params_and_each_other_in_any_order() {
        let definitions = json!([{"name": "b", "formula": "a * n"}, {"name": "a", "formula": "1 / x"}]);
        let (derived, _) = checked(definitions, json!({}));
        assert_eq!(applied(&derived, json!({"x": 2})), json!({"x": 2, "a": 0.5, "b": 2}));
        assert_eq!(applied(&derived, json!({"x": 0, "b": 9})), json!({"x": 0, "own.b": 9}));
    }

    #[test]
    fn a_circle_a_twin_and_a_measured_name_are_bad() {
        let named = |name, formula| json!({"name": name, "formula": formula});
        let all = [named("a", "b"), named("b", "a"), named("a", "1"), named("energy_joules", "5")];
        let (derived, bad) = checked(json!(all), json!({}));
        assert_eq!(
            bad.iter().map(|bad| (bad.index, bad.field)).collect::<Vec<_>>(),
            [(2, "name"), (3, "name"), (0, "formula")]
        );
        assert!(!derived.adds_to(&Metrics::default()));
    }

    #[test]
    fn only_what_reads_a_circle_is_left_out() {
        let all = [("a", "1"), ("own", "own + a"), ("reader", "own"), ("b", "a")];
        let (derived, bad) =
            checked(json!(all.map(|(name, formula)| json!({"name": name, "formula": formula}))), json!({}));
        assert_eq!((Vec::from_iter(derived.names()), bad[0].index), (vec!["a", "b"], 1));
    }

    #[test]
    fn dollars_add_energy_and_gpu_hours_and_are_absent_without_either() {
        let cost = json!({"usd_per_kwh": 0.25, "usd_per_gpu_hour": 2, "grams_per_kwh": 100, "pue": 1.5});
        let (derived, _) = checked(json!([]), cost);
        let mut run = json!({"energy_joules": 7.2e6, "window_seconds": 1800, "output_tokens": 500_000});
        let without_gpus = applied(&derived, run.clone());
        assert_eq!((&without_gpus["usd"], &without_gpus["co2e_grams"]), (&Value::Null, &json!(300)));
        ["gpu_joules", "gpu.0.joules", "gpu.3.joules"].iter().for_each(|name| run[name] = json!(1));
        let found = applied(&derived, run);
        assert_eq!((&found["usd"], &found[metric::USD_PER_MILLION]), (&json!(2.75), &json!(5.5)));
        assert_eq!(found[metric::CARBON_PER_MILLION], 600);
    }
}
