//! Which sensors an experiment's numbers rest on, and in what shares.

use super::config::{Config, Trial};
use super::results::Results;
use crate::record::metric;
use crate::stats::Shares;
use crate::store::RunFolder;

/// A name that only this sensor has, and its joules, for each in the run's scope.
fn sensors(trial: &Trial, run: &RunFolder) -> Vec<(String, f64)> {
    let host = trial.state.host.as_deref().unwrap_or_default();
    let machine = run.history.sessions.get(trial.state.session).and_then(|session| session.machine.as_ref());
    let of_part = |part: &String| match part.strip_prefix("meter.") {
        Some(name) => {
            let meter = run.study.measurement.meters.iter().find(|meter| meter.name == name);
            let place = meter.map(|meter| (&meter.url, &meter.metric, &meter.gpus, &meter.command));
            vec![(format!("{host} {place:?}"), format!("{part}.joules"))]
        }
        None if part == "gpu" => {
            let gpus = machine.iter().flat_map(|machine| &machine.gpus);
            gpus.map(|gpu| (gpu.uuid.clone(), format!("gpu.{}.joules", gpu.index))).collect()
        }
        None => vec![(format!("{host} {part}"), format!("{part}_joules"))],
    };
    let each = run.scope().iter().flat_map(of_part);
    let found = Vec::from_iter(each.filter_map(|(sensor, name)| Some((sensor, trial.metrics.get(&name)?))));
    if found.is_empty() { vec![(format!("{host} {:?}", trial.state.device), 1.0)] } else { found }
}

impl Results<'_> {
    fn rests_on_sensors(&self, name: &str) -> bool {
        let is_rent =
            [metric::USD, metric::USD_PER_MILLION].contains(&name) && self.derived.cost.usd_per_kwh.is_none();
        self.derived.is_scoped(name) && !is_rent && !self.scope().is_empty()
    }

    /// Empty for a metric that no sensor's gain bears on.
    pub fn sensor_shares(&self, config: &Config, metric: &str) -> Shares {
        let mut shares = Shares::new();
        if !self.rests_on_sensors(metric) {
            return shares;
        }
        let trials = Vec::from_iter(config.trials.iter().filter(|trial| trial.value(metric).is_some()));
        for trial in &trials {
            let each = sensors(trial, &self.runs[trial.source]);
            let whole = each.iter().map(|(_, joules)| joules).sum::<f64>() * trials.len() as f64;
            for (sensor, joules) in each.into_iter().filter(|_| whole > 0.0) {
                *shares.entry(sensor).or_default() += joules / whole;
            }
        }
        shares
    }
}
