//! An attempt's metrics and warnings, from what its devices did.

use super::baseline::UNSTEADY;
use super::method::phases::{Phases, Span, total_seconds};
use super::method::{Conditions, Measured, doubts, sum_over};
use super::recording::Plan;
use super::sensor::Part;
use crate::record::{Metrics, Warning};

/// Phases that are marked to keep them out of the window, and for whose length nobody is to blame.
const SET_ASIDE: [&str; 2] = ["startup", "warmup"];

pub(super) struct Results<'a> {
    pub plan: &'a Plan,
    pub devices: &'a [Measured<'a>],
    pub window: &'a [Span],
}

impl Results<'_> {
    fn scope(&self) -> &[Part] {
        &self.plan.rules.scope.parts
    }

    pub fn joules(&self, parts: &[Part], spans: &[Span]) -> Option<f64> {
        sum_over(
            parts,
            self.devices.iter().map(|measured| (measured.device, measured.energy(spans).joules())),
        )
    }

    pub fn metered(&self) -> impl Iterator<Item = &Measured<'_>> {
        self.devices.iter().filter(|measured| measured.device.part.is_some())
    }

    fn minded(&self) -> impl Iterator<Item = &Measured<'_>> {
        self.devices.iter().filter(|measured| self.plan.rules.scope.minds_heat_of(measured.device))
    }

    pub fn add_metrics(&self, phases: &Phases, metrics: &mut Metrics) {
        for measured in self.metered() {
            let parts = measured.device.part.as_slice();
            parts.iter().for_each(|part| metrics.set(&part.metric(), self.joules(parts, self.window)));
            if measured.device.is_gpu() {
                metrics
                    .set(&format!("{}.joules", measured.device.name), measured.energy(self.window).joules());
            }
        }
        for (name, phase) in &phases.by_name {
            metrics.set(&format!("phase.{name}.joules"), self.joules(self.scope(), &phase.spans));
        }
        if let Some(joules) = self.joules(self.scope(), self.window) {
            self.add_derived(joules, metrics);
        }
        self.add_conditions(metrics);
    }

    fn add_derived(&self, joules: f64, metrics: &mut Metrics) {
        let seconds = total_seconds(self.window);
        let idle = self.devices.iter().map(|measured| {
            (measured.device, self.plan.idle.device(&measured.device.name).and_then(|idle| idle.watts))
        });
        let idle_watts = sum_over(self.scope(), idle);
        metrics.set("energy_joules", joules);
        metrics.set("mean_watts", joules / seconds);
        metrics.set("edp_joule_seconds", joules * seconds);
        metrics.set("idle_watts", idle_watts);
        metrics.set("net_joules", idle_watts.map(|watts| joules - watts * seconds));
        // A request that failed must not make the others look cheaper.
        let requests = metrics.get("answered_requests").or(metrics.get("requests"));
        for (count, name) in
            [(metrics.get("output_tokens"), "joules_per_output_token"), (requests, "joules_per_request")]
        {
            metrics.set(name, count.filter(|&count| count > 0.0).map(|count| joules / count));
        }
    }

    fn add_conditions(&self, metrics: &mut Metrics) {
        let each = |value: fn(&Conditions) -> Option<f64>| {
            self.minded().filter_map(move |measured| value(&measured.conditions))
        };
        metrics.set("start_celsius", each(|conditions| conditions.start_celsius).reduce(f64::max));
        metrics.set("peak_celsius", each(|conditions| conditions.peak_celsius).reduce(f64::max));
        metrics.set("throttled_seconds", each(|conditions| conditions.throttled_seconds).reduce(f64::max));
        metrics
            .set("peak_gpu_memory_bytes", each(|conditions| conditions.peak_memory_bytes).reduce(f64::max));
        let clocks: Vec<_> = each(Conditions::mean_clock_mhz).collect();
        metrics.set(
            "mean_clock_mhz",
            (!clocks.is_empty()).then(|| clocks.iter().sum::<f64>() / clocks.len() as f64),
        );
    }

    pub fn warnings(&self, phases: &Phases, metrics: &Metrics) -> Vec<Warning> {
        let mut warnings: Vec<_> =
            self.metered().flat_map(|measured| self.energy_warnings(measured, phases)).collect();
        // One device is enough to say that the window is short.
        let mut charged = self.metered().filter(|measured| self.plan.rules.scope.holds(measured.device));
        let short = |measured: &Measured| {
            doubts::short_window(measured.device, measured.energy(self.window), self.window)
        };
        warnings.extend(charged.find_map(short).or_else(|| self.short_phase(phases)));
        warnings.extend(self.minded().flat_map(|measured| self.condition_warnings(measured)));
        if let Some((mean, idle)) = metrics.get("mean_watts").zip(metrics.get("idle_watts")) {
            warnings
                .extend(self.plan.idle.warnings.iter().filter(|warning| warning.code == UNSTEADY).cloned());
            warnings.extend(doubts::below_idle(mean, idle));
        }
        if self.plan.sees_no_gpu && self.scope().contains(&Part::Gpu) {
            let message = "the experiment sees no GPU, so `energy_joules`, whose scope holds gpu, is absent. \
                           Check its CUDA_VISIBLE_DEVICES, or change `measurement.energy`";
            warnings.push(Warning::new("no_gpu_visible", message));
        }
        warnings
    }

    fn short_phase(&self, phases: &Phases) -> Option<Warning> {
        let mut charged = self.metered().filter(|measured| self.plan.rules.scope.holds(measured.device));
        charged.find_map(|measured| {
            let of_interest = phases.by_name.iter().filter(|(name, _)| !SET_ASIDE.contains(&name.as_str()));
            let short = of_interest
                .filter(|(_, phase)| doubts::is_short(measured.energy(&phase.spans), &phase.spans));
            doubts::short_phases(measured.device, &short.map(|(name, _)| name.as_str()).collect::<Vec<_>>())
        })
    }

    fn energy_warnings(&self, measured: &Measured, phases: &Phases) -> impl Iterator<Item = Warning> + use<> {
        let (device, energy) = (measured.device, measured.energy(self.window));
        let in_a_phase = || {
            let charged = phases.by_name.iter().filter(|_| self.plan.rules.scope.holds(device));
            let mut doubted = charged.filter_map(|(name, phase)| {
                Some((name, doubts::sensor(device, measured.energy(&phase.spans))?))
            });
            let (name, warning) = doubted.next()?;
            Some(Warning { message: format!("in phase {name}, {}", warning.message), ..warning })
        };
        let is_long = !doubts::is_short(energy, self.window);
        let disagreement =
            doubts::disagreement(device, energy, &measured.conditions, self.window).filter(|_| is_long);
        doubts::sensor(device, energy).or_else(in_a_phase).into_iter().chain(disagreement)
    }

    fn condition_warnings(&self, measured: &Measured) -> impl Iterator<Item = Warning> + use<> {
        let Measured { device, conditions, .. } = measured;
        let idle_celsius = self.plan.idle.device(&device.name).and_then(|idle| idle.celsius);
        let warnings = [
            doubts::throttled(device, conditions, self.window),
            idle_celsius
                .and_then(|idle| doubts::started_hot(device, conditions, idle, self.plan.rules.warm_celsius)),
            doubts::company(device, conditions).filter(|_| !self.plan.expects_company),
        ];
        warnings.into_iter().flatten()
    }
}
