//! How far each run lies from its experiment's mean, against what should not matter.

use maud::{Markup, html};

use crate::report::Report;
use crate::report::analysis::{Checks, Places};
use crate::report::config::Trial;
use crate::report::html::axis::Axis;
use crate::report::html::chart::{Canvas, GREY, HALF, PALETTE, Point, Shape, Style, WIDE};
use crate::report::metric::START_TEMPERATURE;
use crate::stats::Scale;

pub fn figures(report: &Report, canvas: Canvas) -> Vec<Markup> {
    let places = Places::devices(&report.results);
    let by_order = deviations(report, &places, &Checks::positions(&report.results));
    let by_heat = deviations(report, &places, &|trial| trial.value(START_TEMPERATURE));
    let width = if by_heat.is_empty() { WIDE } else { HALF };
    let plots = [(by_order, "run order", ""), (by_heat, "start temperature", " (°C)")];
    let plots = plots.into_iter().filter(|(points, ..)| !points.is_empty());
    plots
        .map(|(points, title, unit)| {
            figure(report, canvas, &places.short_names(), &points, [title, unit], width)
        })
        .collect()
}

/// Each with the number of its device.
fn deviations<'a>(
    report: &Report<'a>,
    places: &Places<'a>,
    x: &dyn Fn(&Trial) -> Option<f64>,
) -> Vec<(usize, Point)> {
    let Report { results, answer, .. } = report;
    let mut points = Vec::new();
    for (config, summary) in results.configs.iter().zip(&answer.summaries) {
        let Some(mean) = summary.filter(|summary| summary.n > 1).map(|summary| summary.mean) else {
            continue;
        };
        let deviation = |value: f64| match answer.model.scale {
            Scale::Ratio => (value / mean - 1.0) * 100.0,
            Scale::Difference => answer.reading.scaled(value - mean),
        };
        let point = |trial| {
            Some((places.number(trial), [x(trial)?, deviation(trial.value(&answer.reading.metric)?)]))
        };
        points.extend(config.trials.iter().filter_map(point));
    }
    points
}

fn figure(
    report: &Report,
    canvas: Canvas,
    devices: &[String],
    points: &[(usize, Point)],
    [title, unit]: [&str; 2],
    width: f64,
) -> Markup {
    let reading = &report.answer.reading;
    let colours = if devices.len() <= PALETTE.len() { devices.len() } else { 1 };
    let legend =
        devices.iter().zip(PALETTE).map(|(name, colour)| (Style(Shape::Circle, colour), name.clone()));
    let y_unit = if report.answer.model.scale == Scale::Ratio { "%" } else { &reading.unit };
    let y_title =
        if y_unit.is_empty() { "from its mean".to_owned() } else { format!("from its mean ({y_unit})") };
    let x = Axis::linear(format!("{title}{unit}"), points.iter().map(|(_, [x, _])| *x));
    let y = Axis::linear(y_title, points.iter().flat_map(|(_, [_, y])| [*y, -y]));
    let chart = canvas.chart([width, 190.0], x, y, legend.filter(|_| colours > 1).collect());
    let of_colour =
        |at: usize| points.iter().filter(move |(device, _)| device % colours == at).map(|(_, point)| *point);
    let marks = html! {
        (chart.lines([[[f64::MIN, 0.0], [f64::MAX, 0.0]]], GREY, 1.0))
        @for (at, colour) in PALETTE.iter().enumerate().take(colours) {
            (chart.dots(of_colour(at), colour, if points.len() > 300 { 3.0 } else { 7.0 }))
        }
    };
    chart.figure(
        &format!("Each run's {}, less its experiment's mean, against {title}.", reading.title),
        &marks,
    )
}
