//! The report's metric against another, with the experiments that nothing beats on both.

use std::collections::HashSet;

use maud::{Markup, html};

use super::{axis_for, whisker};
use crate::report::Report;
use crate::report::analysis::Front;
use crate::report::html::chart::{
    Canvas, Chart, GREY, MOST_MARKS, PALETTE, Point, Shape, Style, WIDE, shorten, text_width,
};
use crate::report::metric::Better;
use crate::stats::Summary;

const ON_FRONT: Style = Style(Shape::Diamond, PALETTE[1]);
const BEATEN: Style = Style(Shape::Circle, GREY);
const MOST_LABELS: usize = 14;
/// So few that those off the front are labelled too.
const FEW: usize = 8;

pub fn figure(report: &Report, canvas: Canvas, front: &Front) -> Markup {
    let Report { results, answer, .. } = report;
    let readings = [&front.reading, &answer.reading];
    let both = |config: usize| Some((config, [front.summaries[config]?, answer.summaries[config]?]));
    let is_member: HashSet<&usize> = front.members.iter().collect();
    let members: Vec<(usize, [Summary; 2])> =
        front.members.iter().filter_map(|&config| both(config)).collect();
    let beaten: Vec<_> =
        (0..results.configs.len()).filter(|config| !is_member.contains(config)).filter_map(both).collect();
    let all = || members.iter().chain(&beaten);
    let [x, y] = [0, 1].map(|side| {
        axis_for(readings[side], &all().map(|(_, pair)| pair[side]).collect::<Vec<_>>(), [].into_iter())
    });
    let legend = [(ON_FRONT, "on the front".into()), (BEATEN, "beaten by another".into())];
    let chart = canvas.chart(
        [WIDE, 320.0],
        x,
        y,
        legend.into_iter().take(1 + usize::from(!beaten.is_empty())).collect(),
    );
    let point = |(_, pair): &(usize, [Summary; 2])| [0, 1].map(|side| readings[side].scaled(pair[side].mean));
    let crosses = |entry: &(usize, [Summary; 2])| {
        let ([x, y], (_, [across, up])) = (point(entry), entry);
        [whisker(readings[0], across, |end| [end, y]), whisker(readings[1], up, |end| [x, end])]
            .into_iter()
            .flatten()
    };
    let title = |(config, [across, up]): &(usize, [Summary; 2])| {
        format!(
            "{}: {}, {}",
            results.configs[*config].label,
            readings[1].summary(up),
            readings[0].summary(across)
        )
    };
    let labelled = all().take(if all().count() <= FEW { FEW } else { members.len().min(4 * MOST_LABELS) });
    let labelled =
        labelled.map(|entry| (chart.pixel(point(entry)), shorten(&results.configs[entry.0].label, 48)));
    let marks = html! {
        (labels(&chart, labelled, all().map(|entry| chart.pixel(point(entry))).collect()))
        g opacity="0.45" { (chart.lines([members.iter().map(point).collect::<Vec<_>>()], ON_FRONT.1, 1.5)) }
        @for (entries, style) in [(&beaten, BEATEN), (&members, ON_FRONT)] {
            @if entries.len() <= 4 * MOST_LABELS { (chart.lines(entries.iter().flat_map(crosses), style.1, 1.0)) }
            @if entries.len() <= MOST_MARKS {
                g opacity=[(entries.len() > 4 * MOST_LABELS).then_some(0.5)] {
                    @for entry in entries { (chart.mark(point(entry), style, &title(entry))) }
                }
            } @else {
                (chart.dots(entries.iter().map(point), style.1, 4.0))
            }
        }
    };
    let vertical = if answer.better == Better::Low { "lower" } else { "upper" };
    let horizontal = if front.better == Better::Low { "left" } else { "right" };
    let caption = format!(
        "{} against {}: the {vertical} {horizontal} is better.",
        readings[1].title, readings[0].title
    );
    chart.figure(&caption, &marks)
}

/// Each near its point, where that covers no point and no other label; else left to hovering.
fn labels(chart: &Chart, wanted: impl Iterator<Item = (Point, String)>, points: Vec<Point>) -> Markup {
    let mut taken: Vec<[Point; 2]> =
        points.iter().map(|[x, y]| [[x - 6.0, y - 6.0], [x + 6.0, y + 6.0]]).collect();
    let overlaps = |a: &[Point; 2], b: &[Point; 2]| {
        (0..2).all(|side| a[0][side] < b[1][side] && b[0][side] < a[1][side])
    };
    let place = |([x, y], label): (Point, String)| {
        let width = text_width(&label);
        let around = |rise: f64| {
            [[1.0, -1.0], [1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0]]
                .map(|[right, down]| [x + right * (8.0 + rise / 2.0), y + down * rise])
        };
        let frame = |[end_x, end_y]: Point| {
            let left = if end_x < x { end_x - width } else { end_x };
            [[left, end_y - 7.5], [left + width, end_y + 7.5]]
        };
        let is_free = |own: [Point; 2]| {
            own.iter().all(|&corner| chart.contains(corner))
                && !taken.iter().any(|other| overlaps(&own, other))
        };
        let end = (0..8)
            .map(|step| 14.0 + 16.0 * f64::from(step))
            .flat_map(around)
            .find(|&end| is_free(frame(end)))?;
        taken.push(frame(end));
        Some(Chart::callout([x, y], end, &label))
    };
    html! { @for label in wanted.filter_map(place).take(MOST_LABELS) { (label) } }
}
