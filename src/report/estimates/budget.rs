//! `llem estimate`: what a trace would take on each setting, and the cheapest.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::settings::{self, Group};
use super::traffic::{Demand, Traffic};
use super::{by_sentence, percent};
use crate::estimate::{Fleet, HOUR, Period, Policy};
use crate::record::{Metrics, metric, text};
use crate::refuse;
use crate::report::document::{ABSENT, Column, Document, Role, Section, Table};
use crate::report::reading::{decimals_for, fixed};
use crate::report::results::Results;
use crate::report::{Format, Report};
use crate::study::{IMPLIED_ATTAINMENT, Params, Slo, gpu_hours};

/// A chat template would add tokens to the trace's lengths, which already count it.
const CHECK_API: &str = "completions";
/// Beyond either of these, a total would mislead.
const MOST_UNMEASURED: f64 = 0.2;
const MOST_ERROR: f64 = 0.2;

#[derive(Default, Serialize)]
pub(in crate::report) struct Priced {
    #[serde(skip)]
    pub label: String,
    params: Params,
    peak_replicas: Option<usize>,
    replica_hours: Option<f64>,
    gpu_hours: Option<f64>,
    kwh: Option<f64>,
    usd: Option<f64>,
    co2e_grams: Option<f64>,
    busy_seconds: Option<f64>,
    latency_mean_seconds: Option<f64>,
    slo: Option<Slo>,
    slo_attainment: Option<f64>,
    pub held_out_error: Option<f64>,
    unmeasured_share: f64,
    /// Why a figure is absent, or the setting cannot be the best.
    reasons: Vec<String>,
    #[serde(skip)]
    is_eligible: bool,
    pub timeline: Vec<Period>,
}

impl Priced {
    fn new(results: &Results, group: &Group, fleet: Fleet) -> Self {
        let params = group.params(results);
        let fits = fleet.energy.iter().map(|energy| &energy.fit).chain([&fleet.replica.time]);
        let mut priced = Self {
            label: group.label(results, &params),
            params,
            slo: fleet.policy.slo,
            held_out_error: fits.filter_map(|fit| fit.held_out_error(|_| true)).reduce(f64::max),
            unmeasured_share: fleet.unmeasured_share(),
            ..Self::default()
        };
        if let Some(reason) = priced.why_no_total(&fleet) {
            return Self { reasons: vec![format!("No total: {reason}.")], ..priced };
        }
        let sum = |of: fn(&Period) -> Option<f64>| fleet.periods.iter().map(of).sum::<Option<f64>>();
        let (joules, seconds) = (sum(|it| it.joules), sum(|it| Some(it.seconds * it.replicas as f64)));
        let gpus = |metrics| Some(gpu_hours(metrics)? * HOUR / Metrics::get(metrics, metric::WINDOW)?);
        let mut totals = Metrics::default();
        totals.set(metric::ENERGY, joules);
        totals.set(metric::WINDOW, seconds);
        totals.set(metric::CHARGED_GPUS, group.trials(results).find_map(|trial| gpus(&trial.metrics)));
        results.derived.apply(&priced.params, &mut totals);
        let always_meets = fleet.worst_hour >= fleet.policy.attainment;
        priced.is_eligible = fleet.policy.replicas.is_none() || always_meets;
        let reasons = [
            (
                fleet.policy.slo.is_some_and(|slo| slo.first_answer_seconds.is_some()),
                "A trace tells no reasoning, so first_answer_seconds limits the first token.".to_owned(),
            ),
            (joules.is_none(), "No kWh: they need runs with a meter and a baseline.".to_owned()),
            (
                fleet.policy.slo.is_none(),
                "There is no SLO, so a replica takes as much load as was measured; give --slo.".into(),
            ),
            (
                priced.held_out_error.is_none(),
                "The error is unknown: too few experiments to hold one out.".into(),
            ),
            (
                !always_meets,
                format!(
                    "In the worst hour only {}% of requests meet the SLO.",
                    percent(Some(fleet.worst_hour))
                ),
            ),
        ];
        Self {
            peak_replicas: fleet.periods.iter().map(|period| period.replicas).max(),
            replica_hours: seconds.map(|seconds| seconds / HOUR),
            gpu_hours: gpu_hours(&totals),
            kwh: joules.map(|joules| joules / 1000.0 / HOUR),
            usd: totals.get(metric::USD),
            co2e_grams: totals.get(metric::CARBON),
            busy_seconds: sum(|period| Some(period.busy_seconds)),
            latency_mean_seconds: Some(fleet.mean_latency()),
            slo_attainment: fleet.attainment(),
            reasons: reasons.into_iter().filter(|(holds, _)| *holds).map(|(_, reason)| reason).collect(),
            timeline: fleet.periods,
            ..priced
        }
    }

    fn why_no_total(&self, fleet: &Fleet) -> Option<String> {
        let fix = "`llem init --trace` writes the study that this trace needs";
        let share = percent(Some(self.unmeasured_share));
        if !fleet.is_covered() {
            Some(format!(
                "the runs' lengths and concurrencies differ too little to price this mix of them; {fix}"
            ))
        } else if self.unmeasured_share > MOST_UNMEASURED {
            let or = if fleet.policy.replicas.is_some() { "raise --replicas, or " } else { "" };
            Some(format!(
                "{share}% of the work is in longer requests, or among more of them, than were measured; {or}{fix}"
            ))
        } else if let Some(error) = self.held_out_error.filter(|error| *error > MOST_ERROR) {
            Some(format!(
                "the model misses held-out runs by {}%; see `llem plot --kind fit`",
                percent(Some(error))
            ))
        } else {
            let misses = fleet.attainment().is_some_and(|share| share < fleet.policy.attainment);
            (misses && fleet.policy.replicas.is_none())
                .then(|| "too many requests miss the SLO, or nearly, even with a replica each".to_owned())
        }
    }
}

pub struct Budget<'r, 'a> {
    pub(in crate::report) report: &'r Report<'a>,
    traffic: &'r Traffic,
    pub(in crate::report) demand: Vec<Demand>,
    pub(in crate::report) settings: Vec<Priced>,
    notes: Vec<String>,
}

impl<'r, 'a> Budget<'r, 'a> {
    pub fn new(report: &'r Report<'a>, traffic: &'r Traffic) -> anyhow::Result<Self> {
        let results = &report.results;
        let limit =
            report.question.asked().parsed_conditions().find(|limit| limit.name == metric::ATTAINMENT);
        let attainment = limit.and_then(|limit| limit.number()).unwrap_or(IMPLIED_ATTAINMENT);
        let fleet = |group: Group| {
            let measured = group.measured(results, metric::ENERGY);
            let own_slo =
                || group.configs(results).find_map(|config| config.experiment.workload.as_ref()?.slo);
            let replicas = traffic.replicas.map(|count| count as usize);
            let policy = Policy { slo: traffic.slo.or_else(own_slo), attainment, replicas };
            Some((Fleet::new(measured.replica()?, measured.energy(group.idle_watts(results)), policy), group))
        };
        let mut fleets: Vec<_> = settings::all(results)?.into_iter().filter_map(fleet).collect();
        if fleets.is_empty() {
            refuse!(
                "an estimate needs runs of an engine, with their requests.csv; `llem init --trace` writes the study"
            );
        }
        let (demand, notes) =
            traffic.serve(&mut Vec::from_iter(fleets.iter_mut().map(|(fleet, _)| fleet)))?;
        let settings = fleets.into_iter().map(|(fleet, group)| Priced::new(results, &group, fleet)).collect();
        Ok(Self { report, traffic, demand, settings, notes })
    }

    /// The cheapest, by the first of these that every candidate has, and that measure's name.
    pub(in crate::report) fn best(&self) -> Option<(usize, &'static str)> {
        type Measure = (&'static str, fn(&Priced) -> Option<f64>);
        let measures: [Measure; 3] = [
            ("dollars", |it| it.usd),
            ("GPU-hours", |it| it.gpu_hours),
            ("replica-hours", |it| it.replica_hours),
        ];
        let eligible = || self.settings.iter().enumerate().filter(|(_, priced)| priced.is_eligible);
        let (name, of) = measures.into_iter().find(|(_, of)| eligible().all(|(_, it)| of(it).is_some()))?;
        let order = |a: &Priced, b: &Priced| {
            (of(a), a.kwh).partial_cmp(&(of(b), b.kwh)).unwrap_or(std::cmp::Ordering::Equal)
        };
        eligible().min_by(|a, b| order(a.1, b.1)).map(|(at, _)| (at, name))
    }

    /// A workload's fields that give one replica its share of the busiest period.
    fn check(&self, priced: &Priced) -> Option<[(&'static str, f64); 3]> {
        let periods = priced.timeline.iter().zip(&self.demand);
        let (peak, _) = periods
            .max_by(|a, b| a.0.replicas.cmp(&b.0.replicas).then(a.1.burst_rate.total_cmp(&b.1.burst_rate)))?;
        let (Traffic { trace_start_seconds: start, trace_scale: scale, .. }, replicas) =
            (self.traffic, peak.replicas as f64);
        Some([
            ("trace_start_seconds", start + peak.start_seconds * scale),
            ("trace_scale", (1e6 * scale / replicas).round() / 1e6),
            ("duration_seconds", (peak.seconds * replicas).ceil()),
        ])
    }

    fn table(&self) -> Table {
        let rows = || self.settings.iter();
        let number = |title, of: fn(&Priced) -> Option<f64>| {
            let shown = |it: f64| fixed(it, if it.fract() == 0.0 { 0 } else { decimals_for(it, 3) });
            Column::numbers(title, "", Role::Main, rows().map(|row| of(row).map_or(ABSENT.into(), shown)))
        };
        let share = |title, of: fn(&Priced) -> Option<f64>| {
            Column::numbers(title, "%", Role::Extra, rows().map(|row| percent(of(row))))
        };
        let mut columns = vec![
            Column::text("setting", Role::Key, rows().map(|row| row.label.clone())),
            number("peak replicas", |it| it.peak_replicas.map(|count| count as f64)),
            number("GPU-hours", |it| it.gpu_hours),
            number("replica-hours", |it| it.replica_hours.filter(|_| it.gpu_hours.is_none())),
            number("kWh", |it| it.kwh),
            number("USD", |it| it.usd),
            number("CO2e grams", |it| it.co2e_grams),
            share("SLO met", |it| it.slo_attainment),
            Column {
                unit: "s".into(),
                role: Role::Extra,
                ..number("mean latency", |it| it.latency_mean_seconds)
            },
            share("held-out error", |it| it.held_out_error),
            share("unmeasured work", |it| Some(it.unmeasured_share)),
        ];
        columns.retain(|column| !column.is_blank());
        Table::new(columns)
    }

    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        let file = self.traffic.trace.as_deref().map(|file| file.to_string_lossy()).unwrap_or_default();
        let [requests, seconds] = [|it: &Demand| it.requests, |it: &Demand| it.seconds]
            .map(|of| self.demand.iter().map(of).sum::<f64>());
        let best = self.best();
        let check = best.and_then(|(at, _)| self.check(&self.settings[at]));
        let cheapest = best
            .filter(|_| self.settings.len() > 1)
            .map(|(at, by)| format!("Cheapest in {by}: {}.", self.settings[at].label));
        let reasons = self
            .settings
            .iter()
            .flat_map(|it| it.reasons.iter().map(|reason| (it.label.clone(), reason.clone())));
        let replay = |fields: [(&str, f64); 3]| {
            let flags = fields.map(|(name, value)| format!("--{} {value}", name.replace('_', "-"))).join(" ");
            let fields = fields.map(|(name, value)| format!("{name} = {value}")).join(", ");
            let lines = vec![
                format!(
                    "Replay one replica's share of the peak: workload = {{ trace = {}, api = '{CHECK_API}, {fields} }}",
                    json!(file)
                ),
                format!("That slice's estimate: add --replicas 1 {flags}"),
            ];
            Section::new("To check", lines)
        };
        let fleet = match self.traffic.replicas {
            Some(_) => "The fleet is fixed",
            None => "The fleet follows the load every five minutes, with no time to start a replica",
        };
        let document = Document {
            title: format!(
                "{} over {} in {file}",
                text::counted(requests as usize, "request"),
                text::duration(seconds)
            ),
            answer: cheapest
                .into_iter()
                .chain(by_sentence(reasons, self.settings.len()))
                .map(|line| vec![line])
                .collect(),
            caveats: self.notes.clone(),
            table: self.table(),
            legend: vec![format!(
                "{fleet}, and idle time counts. Held-out error: the median miss on an experiment that the fit had not seen."
            )],
            sections: check.map(replay).into_iter().collect(),
        };
        let workload = |fields: [(&str, f64); 3]| {
            Value::from_iter(
                fields.map(|(name, it)| (name, json!(it))).into_iter().chain([("api", json!(CHECK_API))]),
            )
        };
        let json = json!({
            "trace": {"file": file, "requests": requests as u64, "seconds": seconds},
            "settings": self.settings,
            "best": best.map(|(at, _)| at),
            "check": check.map(workload),
        });
        super::write(self.report, document, json, format, out)
    }
}
