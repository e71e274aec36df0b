//! The metric against one param, with a line through the experiments that differ in nothing else.

use maud::{Markup, html};

use super::{axis_for, whisker};
use crate::report::Report;
use crate::report::analysis::Effect;
use crate::report::html::axis::Axis;
use crate::report::html::chart::{CHARACTER, Canvas, HALF, PALETTE, Point, Style, WIDE, shorten};
use crate::report::params::{Param, plain};
use crate::stats::Summary;

const MOST_FIGURES: usize = 8;
/// With more, marks and intervals would hide the lines.
const MOST_MARKED: usize = 100;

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
    const MOST_LABELS: usize = 20;
    let labels = param.levels.iter().map(|level| plain(level).into_owned());
    if param.is_numeric() {
        return Axis::levels(
            param.name.into(),
            param.levels.iter().filter_map(|level| level.as_f64()).zip(labels).collect(),
        );
    }
    let step = param.levels.len().div_ceil(MOST_LABELS);
    let room = (width - 90.0) / param.levels.len().div_ceil(step) as f64 / CHARACTER;
    let mut axis = Axis::categories(
        param.name.into(),
        labels.map(|label| shorten(&label, (room as usize).max(4))).collect(),
    );
    axis.ticks = axis.ticks.into_iter().step_by(step).collect();
    axis
}

fn figure(report: &Report, canvas: Canvas, effect: &Effect, colouring: Option<&Param>, width: f64) -> Markup {
    let Report { results, answer, .. } = report;
    let (param, reading) = (&results.params[effect.param], &answer.reading);
    let numbers: Option<Vec<f64>> = param.levels.iter().map(|level| level.as_f64()).collect();
    let xs = numbers.unwrap_or_else(|| (0..param.levels.len()).map(|level| level as f64).collect());
    let located = |&config: &usize| Some((config, xs[param.level_of[config]?], answer.summaries[config]?));
    let cells: Vec<Vec<(usize, f64, Summary)>> =
        effect.cells.iter().map(|cell| cell.values().flatten().filter_map(located).collect()).collect();
    let summaries: Vec<Summary> = cells.iter().flatten().map(|(_, _, summary)| *summary).collect();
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
    let colour = |config: usize| colouring.and_then(|other| other.level_of[config]).unwrap_or(0);
    let point = |(_, x, summary): &(usize, f64, Summary)| [*x, reading.scaled(summary.mean)];
    let is_marked = summaries.len() <= MOST_MARKED;
    let series = |at: usize| {
        let (style, members) =
            (Style::nth(at), || cells.iter().flatten().filter(|(config, ..)| colour(*config) == at));
        let is_line = |cell: &&Vec<(usize, f64, Summary)>| {
            !effect.confounded
                && cell.windows(2).all(|pair| pair[0].1 < pair[1].1)
                && cell.iter().all(|(config, ..)| colour(*config) == at)
        };
        let lines = cells.iter().filter(is_line).map(|cell| cell.iter().map(point).collect::<Vec<Point>>());
        html! {
            g opacity="0.55" { (chart.lines(lines, style.1, if is_marked { 1.4 } else { 0.7 })) }
            @if is_marked {
                (chart.lines(members().filter_map(|(_, x, summary)| whisker(reading, summary, |y| [*x, y])), style.1, 1.6))
                @for member in members() {
                    (chart.mark(point(member), style, &format!("{}: {}", results.configs[member.0].label, reading.summary(&member.2))))
                }
            } @else {
                (chart.dots(members().map(point), style.1, 4.0))
            }
        }
    };
    let lines = if effect.confounded {
        "Other params change with it."
    } else {
        "A line joins experiments that differ in nothing else."
    };
    let caption = format!("{} against {}. {lines}", reading.title, param.name);
    chart.figure(
        &caption,
        &html! { @for at in 0..colouring.map_or(1, |other| other.levels.len()) { (series(at)) } },
    )
}
