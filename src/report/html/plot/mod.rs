//! A file per kind of figure.

pub mod drift;
pub mod intervals;
pub mod latency;
pub mod params;
pub mod pareto;
pub mod power;

use super::axis::Axis;
use super::chart::{Point, shorten};
use crate::report::metric::Reading;
use crate::report::results::Results;
use crate::stats::Summary;

const ROW_HEIGHT: f64 = 24.0;

/// A labelled row for each of these experiments, from the top.
fn rows(results: &Results, configs: &[usize]) -> Axis {
    let labels = configs.iter().map(|&config| shorten(&results.configs[config].label, 56));
    Axis::categories(String::new(), labels.collect()).reversed()
}

/// An axis that holds these means with their intervals, and further values, in the reading's unit.
fn axis_for(reading: &Reading, summaries: &[Summary], further: impl Iterator<Item = f64>) -> Axis {
    let values: Vec<f64> = summaries
        .iter()
        .map(|summary| summary.mean)
        .chain(further)
        .map(|value| reading.scaled(value))
        .collect();
    let ends = summaries.iter().filter_map(|summary| summary.ci95).flatten().map(|end| reading.scaled(end));
    Axis::fitting(reading.heading(), &values, ends)
}

/// The line that shows an interval, through `place`, which puts a value on the chart.
fn whisker(reading: &Reading, summary: &Summary, place: impl Fn(f64) -> Point) -> Option<[Point; 2]> {
    summary.ci95.map(|ends| ends.map(|end| place(reading.scaled(end))))
}
