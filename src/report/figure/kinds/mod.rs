//! A file per kind of figure, and what they share.

pub mod drift;
pub mod estimates;
pub mod heatmap;
pub mod intervals;
pub mod latency;
pub mod lines;
pub mod pareto;
pub mod power;
mod rows;
pub mod search;
mod timeline;

use super::axis::{Axis, extent, without_far};
use super::chart::{Chart, Span};
use super::style::{Colour, GREY, Point, Shape, Style};
use super::text;
use crate::record::metric::Better;
use crate::record::text::counted;
use crate::report::Report;
use crate::report::analysis::{Group, Verdict};
use crate::report::params::Param;
use crate::report::reading::{Reading, mentions, split_unit};
use crate::stats::Summary;
use crate::study::Experiment;

const BEST: Style = Style(Shape::Star, Colour(0xff8c1a));
const OUTSIDE: Style = Style(Shape::Ring, GREY);
const OUTSIDE_LABEL: &str = "outside the limit";
/// More charts would not fit a page.
const MOST_PANELS: usize = 8;
const MOST_NAMED: usize = 4;
const LONGEST_NOTE: f64 = 700.0;

/// One metric of every experiment.
struct Measured {
    reading: Reading,
    better: Better,
    summaries: Vec<Option<Summary>>,
    /// The question's limits on it, each in the reading's unit and in words.
    limits: Vec<(f64, String)>,
    is_share: bool,
    /// The winners, which an axis always holds.
    best: Vec<usize>,
}

impl Measured {
    fn new(report: &Report, metric: &str) -> Self {
        let summaries = report.results.summaries(metric);
        let reading = report.results.reading(metric).resolving(&summaries);
        let bounds = report.answer.limits.iter().filter(|limit| limit.name == metric);
        let limit = |bound: f64| (reading.scaled(bound), format!("limit, {}", reading.quantity(bound)));
        let is_own = metric == report.answer.reading.metric;
        let better = if is_own { report.answer.better } else { report.results.derived.better(metric) };
        let is_within = |summary: &Summary| (0.0..=100.0).contains(&reading.scaled(summary.mean));
        Self {
            better,
            is_share: reading.unit == "%" && summaries.iter().flatten().all(is_within),
            best: report.answer.winners().collect(),
            limits: bounds.filter_map(|limit| limit.number()).map(limit).collect(),
            reading,
            summaries,
        }
    }

    /// In the reading's unit.
    fn mean(&self, config: usize) -> Option<f64> {
        self.summaries[config].map(|summary| self.reading.scaled(summary.mean))
    }

    /// The line that shows an interval, through `place`, which puts a value on the chart.
    fn interval(&self, config: usize, place: impl Fn(f64) -> Point) -> Option<Span> {
        let [least, most] = if self.is_share { [0.0, 100.0] } else { [f64::MIN, f64::MAX] };
        Some(self.summaries[config]?.ci95?.map(|end| place(self.reading.scaled(end).clamp(least, most))))
    }

    fn describe(&self, config: usize) -> String {
        let describe = |summary: Summary| format!("{}, n = {}", self.reading.summary(&summary), summary.n);
        self.summaries[config].map(describe).unwrap_or_default()
    }

    /// The values that a scale must hold: all but those far from the rest, unless they are a winner's.
    fn near(&self, values: &[f64]) -> Vec<f64> {
        let [low, high] = extent(values.iter().copied());
        let best = self.best.iter().filter_map(|&config| self.mean(config));
        let near = if self.is_share { values.to_vec() } else { without_far(values) };
        near.into_iter().chain(best.filter(|mean| (low..=high).contains(mean))).collect()
    }

    /// Holds these experiments' means and some further values, and reaches for their intervals and the limits.
    fn axis(&self, configs: &[usize], further: impl Iterator<Item = f64>) -> Axis {
        let means = configs.iter().filter_map(|&config| self.mean(config));
        let all = Vec::from_iter(means.chain(further));
        let values = self.near(&all);
        let [low, high] = extent(values.iter().copied());
        let is_held = |config: &&usize| self.mean(**config).is_some_and(|mean| (low..=high).contains(&mean));
        let intervals = configs.iter().filter(is_held).filter_map(|&config| self.summaries[config]?.ci95);
        let ends = intervals.flatten().map(|end| self.reading.scaled(end));
        let mut axis = Axis::fitting(
            self.reading.heading(),
            &values,
            ends.chain(self.limits.iter().map(|limit| limit.0)),
        );
        axis.values = extent(all);
        if self.is_share { axis.up_to_all() } else { axis }
    }

    fn draw_limits(&self, chart: &mut Chart, side: usize) -> Vec<Span> {
        self.limits.iter().filter_map(|(value, label)| chart.limit(side, *value, label)).collect()
    }

    /// What a star means on a plot of this metric.
    fn best_label(&self, report: &Report) -> String {
        let own = &report.answer.reading;
        match report.answer.is_param {
            true => format!("{} {}", report.answer.better.superlative().to_lowercase(), own.title),
            false if own.metric == self.reading.metric => "best".to_owned(),
            false => format!("best {}", own.title),
        }
    }
}

/// The metric to draw over params: the question's or, where that is itself a param, the one that limits it.
pub fn deciding_metric<'r>(report: &'r Report) -> &'r str {
    let limit = report.answer.limits.first().filter(|_| report.answer.is_param);
    limit.map_or(&report.answer.reading.metric, |limit| &limit.name)
}

fn has_verdict(report: &Report, config: usize, verdict: Verdict) -> bool {
    drawn_verdict(report, config) == verdict
}

/// Whatever has numbers and may not win gets one mark.
fn drawn_verdict(report: &Report, config: usize) -> Verdict {
    match report.answer.verdicts[config] {
        Verdict::NotShown | Verdict::Unreliable => Verdict::OutsideLimit,
        verdict => verdict,
    }
}

fn hollow_if_outside(report: &Report, config: usize, style: Style) -> Style {
    if has_verdict(report, config, Verdict::OutsideLimit) { Style(Shape::Ring, style.1) } else { style }
}

fn is_grouped_by(report: &Report, name: &str) -> bool {
    report.answer.groups.first().is_some_and(|group| group.params.contains_key(name))
}

/// The params that vary within a group of `--by`.
pub fn free_params<'r, 'a>(report: &'r Report<'a>) -> Vec<&'r Param<'a>> {
    report.results.varying().filter(|param| !is_grouped_by(report, param.name)).collect()
}

/// The experiments of each group of `--by`, best first, under its label. Groups that differ only in
/// params that are on the axes share a panel.
fn panels(report: &Report, on_axes: &[&str]) -> Vec<(String, Vec<usize>)> {
    let (mut panels, mut known) = (Vec::new(), std::collections::HashMap::new());
    for group in &report.answer.groups {
        let mut params = group.params.clone();
        params.retain(|name, _| !on_axes.contains(&name.as_str()));
        let at = *known.entry(params.clone()).or_insert(panels.len());
        if at == panels.len() {
            panels.push((report.results.describe(&params), Vec::new()));
        }
        panels[at].1.extend(&group.ranked);
    }
    panels
}

/// Beneath the figure: the winners, whose params are hard to read off an axis, and any panels left out.
fn note_winners(report: &Report, charts: &mut [Chart], panels: usize) {
    let Some(last) = charts.last_mut() else { return };
    let groups = &report.answer.groups;
    let note = |group: &Group| {
        let label = short_label(report, group.best?, LONGEST_NOTE);
        Some(match report.answer.with(group, Verdict::Tied).len() {
            0 => format!("Best: {label}"),
            ties => format!("Best: {label}, tied with {}", counted(ties, "other")),
        })
    };
    last.notes.extend(groups.iter().filter(|_| groups.len() <= MOST_NAMED).filter_map(note));
    if panels > MOST_PANELS {
        last.notes.push(format!("The first {MOST_PANELS} of {panels} groups are drawn."));
    }
}

/// An experiment's label, with whatever tells it from the others.
fn short_label(report: &Report, config: usize, room: f64) -> String {
    let configs = &report.results.configs;
    text::shorten_among(&configs[config].label, configs.iter().map(|other| other.label.as_str()), room)
}

/// `clock (MHz)`: with the unit of the field that the param sets, or else the one that ends its name.
fn param_title(report: &Report, param: &Param) -> String {
    type Field = fn(&Experiment) -> Option<f64>;
    let fields: [(&str, Field); 8] = [
        ("MHz", |it| Some(it.gpu.clock_mhz?.into())),
        ("MHz", |it| Some(it.gpu.memory_clock_mhz?.into())),
        ("W", |it| it.gpu.power_limit_watts),
        ("requests/s", |it| it.workload.as_ref().filter(|load| load.turns.is_none())?.rate),
        ("tokens", |it| Some(it.workload.as_ref()?.input_tokens?.into())),
        ("tokens", |it| Some(it.workload.as_ref()?.max_tokens?.into())),
        ("tokens", |it| Some(it.workload.as_ref()?.shared_prefix_tokens.into())),
        ("s", |it| Some(it.workload.as_ref()?.think_seconds)),
    ];
    let is_set = |(_, field): &(&str, Field)| {
        let mut configs = report.results.configs.iter().enumerate();
        configs.all(|(at, config)| {
            param.value_of(at).is_none_or(|value| value.as_f64() == field(config.experiment))
        })
    };
    let (stem, unit) = match split_unit(param.name) {
        (name, "") => (name, fields.into_iter().find(is_set).map_or("", |(unit, _)| unit)),
        named => named,
    };
    let has_unit = param.is_numeric() && !unit.is_empty() && !mentions(stem, unit);
    if has_unit { format!("{stem} ({unit})") } else { param.name.to_owned() }
}

fn sentence(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
