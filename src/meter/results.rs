//! An attempt's metrics and warnings, from what its devices did.

use super::context::RecordingContext;
use super::device::Part;
use super::idle::LoadedIdle;
use super::lane_gpus::Charge;
use super::method::phases::{Phases, Span, total_seconds};
use super::method::{Conditions, Measured, sum_over};
use super::sensor::OutsideStatus;
use super::warnings;
use crate::record::phase::{LOADED_IDLE, STARTUP, WARMUP};
use crate::record::{Baseline, MeterUse, Metrics, Warning, code, metric};
use crate::stats::mean;

/// Phases that are marked to keep them out of the window, and whose length the user does not choose.
const SET_ASIDE: [&str; 3] = [STARTUP, WARMUP, LOADED_IDLE];

pub struct DeviceResults<'a> {
    pub context: &'a RecordingContext,
    pub devices: &'a [Measured<'a>],
    pub window: &'a [Span],
}

impl DeviceResults<'_> {
    pub fn scope(&self) -> &[Part] {
        &self.context.rules.scope.parts
    }

    /// Of the whole scope.
    fn scope_joules(&self, spans: &[Span]) -> Option<f64> {
        self.joules(self.scope(), spans).filter(|_| self.context.counted_twice.is_none())
    }

    fn joules(&self, parts: &[Part], spans: &[Span]) -> Option<f64> {
        let each = self.devices.iter().map(|measured| (measured.device, measured.joules(spans)));
        sum_over(parts, each).filter(|&joules| joules > 0.0)
    }

    /// The devices that measure energy.
    pub fn metered(&self) -> impl Iterator<Item = &Measured<'_>> {
        self.devices.iter().filter(|measured| measured.device.part.is_some())
    }

    /// Those in the scope.
    pub fn charged(&self) -> impl Iterator<Item = &Measured<'_>> {
        self.devices.iter().filter(|measured| self.context.rules.scope.holds(measured.device))
    }

    /// Those whose temperature and other conditions count.
    pub fn watched(&self) -> impl Iterator<Item = &Measured<'_>> {
        self.devices.iter().filter(|measured| self.context.rules.scope.counts_heat_of(measured.device))
    }

    /// One entry for each way in which a part of the scope was measured.
    pub fn meters(&self) -> Vec<MeterUse> {
        let mut uses: Vec<_> =
            self.charged().filter_map(|measured| measured.meter_use(self.window)).collect();
        uses.sort_by(|a, b| (&a.part, a.method).cmp(&(&b.part, b.method)));
        uses.dedup_by(|a, b| (&a.part, a.method) == (&b.part, b.method));
        uses
    }

    pub fn loaded_idle(&self, span: Span) -> LoadedIdle {
        let celsius = |measured: &Measured| {
            Some((measured.device.name.clone(), measured.conditions.loaded_idle_celsius?))
        };
        LoadedIdle {
            watts: self.scope_joules(&[span]).map(|joules| joules / span.seconds()),
            first_celsius: self.devices.iter().filter_map(celsius).collect(),
            ..LoadedIdle::default()
        }
    }

    pub fn add_metrics(&self, phases: &Phases, metrics: &mut Metrics) {
        for measured in self.metered() {
            let parts = measured.device.part.as_slice();
            parts.iter().for_each(|part| metrics.set(&part.metric(), self.joules(parts, self.window)));
            if measured.device.is_gpu() {
                let joules = measured.joules(self.window).filter(|&joules| joules > 0.0);
                metrics.set(&format!("{}.joules", measured.device.name), joules);
            }
        }
        for (name, phase) in &phases.by_name {
            metrics.set(&format!("phase.{name}.joules"), self.scope_joules(&phase.spans));
        }
        if let Some(joules) = self.scope_joules(self.window) {
            self.add_derived(joules, metrics);
        }
        self.add_conditions(metrics);
        if self.context.charge != Charge::Command || self.charged().any(|measured| measured.device.is_dcgm())
        {
            metrics.set(
                metric::CHARGED_GPUS,
                self.charged_gpus().filter(|_| self.context.counted_twice.is_none()),
            );
        }
    }

    /// Those of the exporters in the scope, and this host's unless exporters stand in their place.
    fn charged_gpus(&self) -> Option<f64> {
        let counts_own =
            self.scope().contains(&Part::Gpu) || !self.charged().any(|measured| measured.device.is_dcgm());
        let count = |measured: &Measured| match measured.device {
            device if device.is_dcgm() && self.context.rules.scope.holds(device) => {
                Some(self.status_of(measured)?.gpus.len()).filter(|&count| count > 0)
            }
            device if device.is_gpu() && counts_own => measured.rejection.is_none().then_some(1),
            _ => Some(0),
        };
        self.devices
            .iter()
            .map(count)
            .sum::<Option<usize>>()
            .filter(|&count| count > 0)
            .map(|count| count as f64)
    }

    fn status_of(&self, measured: &Measured) -> Option<OutsideStatus> {
        self.context.feeds.iter().find(|feed| feed.device == *measured.device)?.outside_status()
    }

    fn idle_watts(&self) -> Option<f64> {
        self.idle_watts_in(&self.context.idle.baseline)
    }

    /// Of the whole scope.
    pub fn idle_watts_in(&self, baseline: &Baseline) -> Option<f64> {
        let idle = |measured: &Measured| baseline.device(&measured.device.name)?.watts;
        let each = self.devices.iter().map(|measured| (measured.device, idle(measured)));
        sum_over(self.scope(), each).filter(|&watts| watts > 0.0)
    }

    fn below_idle(&self, mean_watts: f64) -> Option<Warning> {
        let is_short = self.charged().any(|measured| measured.is_short(self.window));
        warnings::below_idle(mean_watts, self.idle_watts()?, is_short)
    }

    fn add_derived(&self, joules: f64, metrics: &mut Metrics) {
        let seconds = total_seconds(self.window);
        let idle_watts = self.idle_watts().filter(|_| self.below_idle(joules / seconds).is_none());
        metrics.set(metric::ENERGY, joules);
        metrics.set(metric::MEAN_POWER, joules / seconds);
        metrics.set(metric::EDP, joules * seconds);
        metrics.set(metric::IDLE_POWER, idle_watts);
        metrics.set(metric::NET_ENERGY, idle_watts.map(|watts| joules - watts * seconds));
        let output_tokens = metrics.get(metric::OUTPUT_TOKENS);
        let counts = [
            (metric::PER_TOKEN, output_tokens),
            (
                metric::PER_ANY_TOKEN,
                (output_tokens.or(metrics.get(metric::EMBEDDED_TEXTS).map(|_| 0.0)))
                    .zip(metrics.get(metric::INPUT_TOKENS))
                    .map(|(output, input)| output + input),
            ),
            // A request that failed must not make the others look cheaper.
            (metric::PER_REQUEST, metrics.get(metric::ANSWERED_REQUESTS).or(metrics.get(metric::REQUESTS))),
        ];
        for (name, count) in counts {
            metrics.set(name, count.filter(|&count| count > 0.0).map(|count| joules / count));
        }
    }

    fn add_conditions(&self, metrics: &mut Metrics) {
        let each = |value: fn(&Conditions) -> Option<f64>| {
            self.watched().filter_map(move |measured| value(&measured.conditions))
        };
        metrics.set(metric::START_TEMPERATURE, each(|seen| seen.start_celsius).reduce(f64::max));
        metrics.set(metric::PEAK_TEMPERATURE, each(|seen| seen.peak_celsius).reduce(f64::max));
        metrics.set(metric::THROTTLED, each(|seen| seen.throttled_seconds).reduce(f64::max));
        metrics.set(metric::PEAK_GPU_MEMORY, each(|seen| seen.peak_memory_bytes).reduce(f64::max));
        metrics.set(metric::MEAN_CLOCK, mean(&each(|seen| seen.clock_mhz.value()).collect::<Vec<_>>()));
    }

    pub fn warnings(&self, phases: &Phases, metrics: &Metrics) -> Vec<Warning> {
        let mut found: Vec<_> =
            self.metered().filter_map(|measured| self.energy_warning(measured, phases)).collect();
        found.dedup();
        // One device is enough to say that the window is short. An exporter has a warning of its own.
        let local = self
            .charged()
            .filter(|measured| measured.refresh_seconds.is_none() && measured.is_short(self.window));
        let worst = local.min_by_key(|measured| !measured.is_blurred(self.window));
        found.extend(
            worst
                .and_then(|measured| warnings::short_window(measured, self.window))
                .or_else(|| self.short_phase(phases)),
        );
        found.extend(self.watched().flat_map(|measured| self.condition_warnings(measured)));
        if let Some(mean_watts) = metrics.get(metric::MEAN_POWER) {
            let is_inherited = |warning: &&Warning| {
                self.idle_watts().is_none()
                    && (warning.is(code::UNSTEADY_BASELINE) || warning.is(code::BUSY_BASELINE))
            };
            found.extend(self.context.idle.baseline.warnings.iter().filter(is_inherited).cloned());
            found.extend(self.below_idle(mean_watts));
        }
        found
    }

    fn short_phase(&self, phases: &Phases) -> Option<Warning> {
        self.charged().filter(|measured| !measured.is_short(self.window)).find_map(|measured| {
            let of_interest = phases.by_name.iter().filter(|(name, _)| !SET_ASIDE.contains(&name.as_str()));
            let short = of_interest.filter(|(_, phase)| measured.is_blurred(&phase.spans));
            warnings::short_phases(measured, &short.map(|(name, _)| name.as_str()).collect::<Vec<_>>())
        })
    }

    pub fn why_absent(&self, measured: &Measured, spans: &[Span]) -> Option<Warning> {
        self.sensor_warning(measured, spans).or_else(|| warnings::short_window(measured, spans))
    }

    pub fn sensor_warning(&self, measured: &Measured, spans: &[Span]) -> Option<Warning> {
        measured.rejection.clone().or_else(|| warnings::slow_refresh(measured, spans)).or_else(|| {
            let mut warning = warnings::sensor(measured.device, measured.energy(spans))?;
            let error = self.status_of(measured).and_then(|status| status.last_error);
            if let Some(error) = error.filter(|_| warning.is(code::SENSOR_FAILED)) {
                warning.message += &format!(" ({error})");
            }
            Some(warning)
        })
    }

    fn energy_warning(&self, measured: &Measured, phases: &Phases) -> Option<Warning> {
        self.sensor_warning(measured, self.window).or_else(|| {
            // A brief warm-up is too short for any outside meter, and nobody has asked for its energy.
            let matters = |name: &str| !(measured.device.is_outside() && SET_ASIDE.contains(&name));
            let mut charged = phases
                .by_name
                .iter()
                .filter(|(name, _)| self.context.rules.scope.holds(measured.device) && matters(name));
            let (name, warning) = charged.find_map(|(name, phase)| {
                Some((name, warnings::sensor(measured.device, measured.energy(&phase.spans))?))
            })?;
            Some(Warning { message: format!("in phase {name}, {}", warning.message), ..warning })
        })
    }

    fn condition_warnings(&self, measured: &Measured) -> impl Iterator<Item = Warning> + use<> {
        let (Measured { device, conditions, .. }, context) = (measured, self.context);
        let idle_celsius = context.idle.usual_celsius(&device.name);
        let company = if context.has_url {
            let idle = context.idle.baseline.device(&device.name);
            warnings::busy_server(device, conditions, idle.and_then(|idle| idle.busy_percent))
        } else {
            warnings::other_users(device, conditions)
        };
        // What goes on on a GPU that the work did not run on cannot move any figure.
        let is_elsewhere = measured.rejection.as_ref().is_some_and(|warning| warning.is(code::GPU_IDLE));
        let found = [
            warnings::throttled(device, conditions, self.window),
            warnings::power_limit(device, conditions, context.asked.power_limit_watts),
            warnings::clock(device, conditions, context.asked.clock_mhz),
            idle_celsius
                .and_then(|idle| warnings::started_hot(device, conditions, idle, context.rules.warm_celsius)),
            company,
        ];
        found.into_iter().flatten().filter(move |_| !is_elsewhere)
    }
}
