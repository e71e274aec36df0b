//! The metric against one param, with a line through the experiments that differ in nothing else.

use maud::{Markup, html};

use super::{axis_for, whisker};
use crate::report::Report;
use crate::report::analysis::Effect;
use crate::report::html::axis::Axis;
use crate::report::html::chart::{
    CHARACTER, Canvas, Chart, GREY, HALF, PALETTE, Point, Style, WIDE, shorten,
};
use crate::report::metric::Reading;
use crate::report::params::{Param, plain};
use crate::stats::{self, Summary};

const MOST_LABELS: usize = 20;
const MOST_FIGURES: usize = 8;
/// With more, marks and intervals would hide the lines.
const MOST_MARKED: usize = 72;

pub fn figures(report: &Report, canvas: Canvas, effects: &[Effect]) -> Vec<Markup> {
    let params = &report.results.params;
    let figure = |effect: &Effect| {
        let others =
            effects.iter().filter(|other| other.param != effect.param).map(|other| &params[other.param]);
        let colouring = others
            .into_iter()
            .find(|other| other.levels.len() <= PALETTE.len() && !other.level_of.contains(&None));
        let is_crowded = !params[effect.param].is_numeric() && params[effect.param].levels.len() > 6;
        figure(report, canvas, effect, colouring, if effects.len() == 1 || is_crowded { WIDE } else { HALF })
    };
    effects.iter().take(MOST_FIGURES).map(figure).collect()
}

fn level_axis(param: &Param, width: f64) -> Axis {
    let labels = param.levels.iter().map(|level| plain(level).into_owned());
    if param.is_numeric() {
        return Axis::levels(
            param.name.into(),
            param.levels.iter().filter_map(|level| level.as_f64()).zip(labels).collect(),
        );
    }
    let step = param.levels.len().div_ceil(MOST_LABELS);
    let room = (width - 90.0) / param.levels.len().div_ceil(step) as f64 / CHARACTER - 1.0;
    let mut axis = Axis::categories(
        param.name.into(),
        labels.map(|label| shorten(&label, (room as usize).max(4))).collect(),
    );
    axis.ticks = axis.ticks.into_iter().step_by(step).collect();
    axis
}

/// An experiment, in its place on the figure.
#[derive(Clone, Copy)]
struct Member {
    config: usize,
    x: f64,
    colour: usize,
    summary: Summary,
}

/// By cell, each in the order of the param's values.
fn members(report: &Report, effect: &Effect, colouring: Option<&Param>) -> Vec<Vec<Member>> {
    let param = &report.results.params[effect.param];
    let numbers: Option<Vec<f64>> = param.levels.iter().map(|level| level.as_f64()).collect();
    let member = |&config: &usize| {
        let level = param.level_of[config]?;
        let x = numbers.as_ref().map_or(level as f64, |numbers| numbers[level]);
        let colour = colouring.and_then(|other| other.level_of[config]).unwrap_or(0);
        Some(Member { config, x, colour, summary: report.answer.summaries[config]? })
    };
    effect.cells.iter().map(|cell| cell.values().flatten().filter_map(member).collect()).collect()
}

fn figure(report: &Report, canvas: Canvas, effect: &Effect, colouring: Option<&Param>, width: f64) -> Markup {
    let (param, reading) = (&report.results.params[effect.param], &report.answer.reading);
    let cells = members(report, effect, colouring);
    let summaries: Vec<Summary> = cells.iter().flatten().map(|member| member.summary).collect();
    let legend = colouring
        .iter()
        .flat_map(|other| other.levels.iter().map(|level| format!("{}={}", other.name, plain(level))));
    let legend = legend.enumerate().map(|(at, label)| (Style::nth(at), label)).collect();
    let chart = canvas.chart(
        [width, 250.0],
        level_axis(param, width),
        axis_for(reading, &summaries, [].into_iter()),
        legend,
    );
    let colours = 0..colouring.map_or(1, |other| other.levels.len());
    let (marks, meaning) = if summaries.len() > MOST_MARKED {
        let all = chart.dots(cells.iter().flatten().map(|member| member.point(reading)), GREY, 2.5);
        let medians = colours.map(|colour| medians(&chart, reading, &cells, colour));
        (
            html! { g opacity="0.5" { (all) } @for line in medians { (line) } },
            "A dot is an experiment; lines join medians.",
        )
    } else {
        let series = colours.map(|colour| series(&chart, report, &cells, colour, !effect.confounded));
        let lines = "A line joins experiments that differ in nothing else.";
        (
            html! { @for each in series { (each) } },
            if effect.confounded { "Other params change with it." } else { lines },
        )
    };
    chart.figure(&format!("{} against {}. {meaning}", reading.title, param.name), &marks)
}

impl Member {
    fn point(&self, reading: &Reading) -> Point {
        [self.x, reading.scaled(self.summary.mean)]
    }
}

fn series(chart: &Chart, report: &Report, cells: &[Vec<Member>], colour: usize, is_joined: bool) -> Markup {
    let (style, reading) = (Style::nth(colour), &report.answer.reading);
    let members = || cells.iter().flatten().filter(|member| member.colour == colour);
    let is_line = |cell: &&Vec<Member>| {
        is_joined
            && cell.windows(2).all(|pair| pair[0].x < pair[1].x)
            && cell.iter().all(|member| member.colour == colour)
    };
    let lines = cells
        .iter()
        .filter(is_line)
        .map(|cell| cell.iter().map(|member| member.point(reading)).collect::<Vec<_>>());
    let whiskers = members().filter_map(|member| whisker(reading, &member.summary, |y| [member.x, y]));
    let title = |member: &Member| {
        format!("{}: {}", report.results.configs[member.config].label, reading.summary(&member.summary))
    };
    html! {
        g opacity="0.6" { (chart.lines(lines, style.1, 1.4)) }
        (chart.lines(whiskers, style.1, 1.6))
        @for member in members() { (chart.mark(member.point(reading), style, &title(member))) }
    }
}

fn medians(chart: &Chart, reading: &Reading, cells: &[Vec<Member>], colour: usize) -> Markup {
    let members = cells.iter().flatten().filter(|member| member.colour == colour);
    let mut points: Vec<Point> = members.map(|member| member.point(reading)).collect();
    points.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    let median = |same: &[Point]| {
        Some([same[0][0], stats::quantile(&same.iter().map(|[_, y]| *y).collect::<Vec<_>>(), 0.5)?])
    };
    let line: Vec<Point> = points.chunk_by(|a, b| a[0] == b[0]).filter_map(median).collect();
    let style = Style::nth(colour);
    html! {
        (chart.lines([&line], style.1, 1.8))
        @for &point in line.iter().filter(|_| line.len() <= MOST_LABELS) { (chart.mark(point, style, "median")) }
    }
}
