//! Power and temperature: through time, with gaps and phases shaded, or run by run where runs are many.

use std::collections::HashSet;

use super::timeline::{MOST_BANDS, Stretch, Timeline};
use super::{BEST, MOST_PANELS};
use crate::record::text::counted;
use crate::refuse;
use crate::report::Report;
use crate::report::figure::axis::Axis;
use crate::report::figure::chart::{Chart, MOST_MARKS};
use crate::report::figure::style::{Colour, GREY, INK, RED, Shape, Style};
use crate::report::figure::{Figure, Frame, WIDE};
use crate::report::results::describe_scope;

/// A run needs so much of a figure's width for its course to be read.
const RUN_WIDTH: f64 = 24.0;

/// In the order of a timeline's curves.
#[derive(Clone, Copy, PartialEq)]
enum Quantity {
    Power,
    Temperature,
}

/// What shares a figure, each part under its heading.
struct Subject {
    description: String,
    parts: Parts,
}

enum Parts {
    Timelines(Vec<(String, Timeline)>),
    Runs(Vec<(String, Vec<RunSpread>)>),
}

struct RunSpread {
    label: String,
    is_of_best: bool,
    spreads: [Option<[f64; 3]>; 2],
}

pub fn figures(report: &Report) -> Vec<Figure> {
    let study = Subject::study(report, WIDE.width);
    let best = report.results.trials().nth(1).map(|_| Subject::best_runs(report, WIDE.width));
    let both = [Quantity::Power, Quantity::Temperature].map(|quantity| study.figure(report, &WIDE, quantity));
    best.and_then(|best| best.figure(report, &WIDE, Quantity::Power))
        .into_iter()
        .chain(both.into_iter().flatten())
        .collect()
}

/// Of the whole study; or, where the question chooses or groups experiments, of a run of each winner.
pub fn file(report: &Report, frame: &Frame, x: Option<&str>, y: Option<&str>) -> anyhow::Result<Figure> {
    let width = frame.width;
    let (quantity, name) = match y {
        None | Some("power" | "watts") => (Quantity::Power, "power"),
        Some("temperature" | "celsius") => (Quantity::Temperature, "temperature"),
        Some(other) => refuse!("--y: --kind power shows power or temperature, not `{other}`"),
    };
    let subject = match x {
        None if report.choices.is_empty() && report.answer.groups.len() < 2 => Subject::study(report, width),
        Some("study") => Subject::study(report, width),
        None | Some("run") => Subject::best_runs(report, width),
        Some(other) => {
            refuse!("--x: --kind power shows the whole `study` or one `run` of the best, not `{other}`")
        }
    };
    match subject.figure(report, frame, quantity) {
        Some(figure) => Ok(figure),
        None => refuse!(
            "no {name} was recorded over {}; `llem doctor` says what this machine can measure",
            subject.description
        ),
    }
}

impl Subject {
    fn study(report: &Report, width: f64) -> Self {
        let runs = report.results.runs;
        let mut lanes = Vec::new();
        for run in runs {
            let own = Stretch::by_lane(run);
            let (has_lanes, folder) = (own.len() > 1, (runs.len() > 1).then(|| run.shown_dir()));
            lanes.extend(own.into_iter().map(|(lane, stretches)| {
                let heading = folder.iter().cloned().chain(has_lanes.then(|| format!("lane {lane}")));
                (heading.collect::<Vec<_>>().join(", "), stretches)
            }));
        }
        let mut description = "the study".to_owned();
        if lanes.len() > MOST_PANELS {
            description += &format!(" ({MOST_PANELS} of {} lanes are drawn)", lanes.len());
        }
        lanes.truncate(MOST_PANELS);
        let count = |stretches: &[Stretch]| stretches.iter().filter(|stretch| stretch.run.is_some()).count();
        if lanes.iter().any(|(_, stretches)| count(stretches) as f64 * RUN_WIDTH > width) {
            let best = report.answer.winners();
            let best: HashSet<&str> =
                best.flat_map(|at| &report.results.configs[at].trials).map(|trial| trial.id).collect();
            let spread = |stretch: &Stretch| {
                let is_of_best = best.contains(stretch.run.as_deref()?);
                Some(RunSpread { label: stretch.label.clone(), is_of_best, spreads: stretch.spreads() })
            };
            let runs =
                lanes.into_iter().map(|(heading, all)| (heading, all.iter().filter_map(spread).collect()));
            return Self { description, parts: Parts::Runs(runs.collect()) };
        }
        let timelines =
            Vec::from_iter(lanes.into_iter().map(|(heading, all)| (heading, Timeline::read(&all, width))));
        match timelines.iter().map(|(_, timeline)| timeline.pauses).sum() {
            0 => {}
            pauses => description += &format!(", with {} cut out", counted(pauses, "pause")),
        }
        Self { description, parts: Parts::Timelines(timelines) }
    }

    fn best_runs(report: &Report, width: f64) -> Self {
        let (results, groups) = (&report.results, &report.answer.groups);
        let of_config = |config: usize| {
            let (label, trial) = (
                &results.configs[config].label,
                results.configs[config].trials.iter().find(|trial| trial.counts())?,
            );
            let run = &results.runs[trial.source];
            let (node, state) = run.nodes().find(|(node, _)| node.id == trial.id)?;
            Some((label.clone(), Timeline::read(&[Stretch::of(run, node, state)?], width)))
        };
        let leaders = groups.iter().filter_map(|group| group.ranked.first().copied());
        let description = match groups.len() {
            ..2 => "one run of the experiment that leads".to_owned(),
            2..=MOST_PANELS => "one run of the experiment that leads each group".to_owned(),
            _ => format!("one run of the experiment that leads each of the first {MOST_PANELS} groups"),
        };
        Self {
            description,
            parts: Parts::Timelines(leaders.take(MOST_PANELS).filter_map(of_config).collect()),
        }
    }

    /// Its charts share both axes, so that they can be compared.
    fn figure(&self, report: &Report, frame: &Frame, quantity: Quantity) -> Option<Figure> {
        let at = quantity as usize;
        let values: Vec<f64> = match &self.parts {
            Parts::Timelines(all) => {
                all.iter().flat_map(|(_, it)| &it.curves[at]).flatten().map(|point| point[1]).collect()
            }
            Parts::Runs(all) => {
                all.iter().flat_map(|(_, runs)| runs).filter_map(|run| run.spreads[at]).flatten().collect()
            }
        };
        let peak = values.iter().copied().reduce(f64::max)?;
        let power = format!("{} power (W)", describe_scope(report.results.scope()));
        let (name, title, symbol, colour, zero) = match quantity {
            Quantity::Power => ("Power", power, "W", INK, Some(0.0)),
            Quantity::Temperature => ("Temperature", "temperature (°C)".to_owned(), "°C", RED, None),
        };
        let values = Axis::linear(title, values.into_iter().chain(zero));
        let chart = |heading: &String, x: Axis, count: usize| {
            let height = (frame.height() * if count > 1 { 0.6 } else { 0.8 }).min(200.0);
            let mut chart = frame.chart(height, x, values.clone());
            chart.heading.clone_from(heading);
            chart
        };
        let (mut charts, mut manner) = (Vec::new(), "");
        match &self.parts {
            Parts::Timelines(all) => {
                let length = all.iter().map(|(_, timeline)| timeline.length).fold(0.0, f64::max);
                let units = [("h", 3600.0), ("min", 60.0)];
                let (unit, per) = units.into_iter().find(|(_, per)| length > 5.0 * per).unwrap_or(("s", 1.0));
                for (heading, timeline) in all.iter().filter(|(_, timeline)| !timeline.curves[at].is_empty())
                {
                    let mut chart = chart(
                        heading,
                        Axis::between(format!("time ({unit})"), [0.0, length / per]),
                        all.len(),
                    );
                    draw_timeline(&mut chart, timeline, at, per, colour);
                    charts.push(chart);
                }
            }
            Parts::Runs(all) => {
                manner = ", run by run, while each was measured";
                let most = all.iter().map(|(_, runs)| runs.len()).max().unwrap_or_default();
                for (heading, runs) in all {
                    let mut chart = chart(heading, Axis::counting("run".into(), most), all.len());
                    draw_runs(
                        &mut chart,
                        runs,
                        at,
                        colour,
                        (frame.width / most as f64 / 12.0).clamp(0.3, 0.8),
                    );
                    charts.push(chart);
                }
            }
        }
        let caption = format!("{name} over {}{manner}. The peak is {peak:.1} {symbol}.", self.description);
        Some(Figure::new(report, frame.width, &caption, &charts))
    }
}

/// `per` is the seconds in the axis's unit.
fn draw_timeline(chart: &mut Chart, timeline: &Timeline, quantity: usize, per: f64, colour: Colour) {
    for (name, colour, spans) in &timeline.shades {
        if spans.len() > MOST_BANDS {
            chart.notes.push(format!("`{name}` comes too often to be shaded."));
            continue;
        }
        chart.key(Style(Shape::Band, *colour), name);
        chart.bands(spans.iter().map(|span| span.map(|time| time / per)), *colour);
    }
    let scaled =
        |piece: &Vec<[f64; 2]>| Vec::from_iter(piece.iter().map(|[time, value]| [time / per, *value]));
    chart.lines(timeline.curves[quantity].iter().map(scaled), colour, 1.1);
    for (label, [start, end]) in &timeline.spans {
        chart.rectangle([[start / per, f64::MAX], [end / per, f64::MIN]], None, label);
    }
}

fn draw_runs(chart: &mut Chart, runs: &[RunSpread], quantity: usize, colour: Colour, size: f64) {
    let place =
        |(run, number): (&'_ RunSpread, u32)| Some(run.spreads[quantity]?.map(|y| [f64::from(number), y]));
    let points =
        Vec::from_iter(runs.iter().zip(1..).filter_map(|numbered| Some((numbered.0, place(numbered)?))));
    let median = Style(Shape::Circle, colour);
    chart.key(median, "median");
    chart.key(Style(Shape::Tick, GREY), "least to greatest sample");
    chart.lines(points.iter().map(|(_, [low, _, high])| [*low, *high]), GREY, 1.5 * size);
    if points.len() > MOST_MARKS {
        chart.dots(points.iter().map(|(_, [_, point, _])| *point), colour, 2.5);
    } else {
        points.iter().for_each(|(run, [_, point, _])| chart.mark(*point, median, size, &run.label));
    }
    for (run, [_, point, _]) in points.iter().filter(|(run, _)| run.is_of_best) {
        chart.mark(*point, BEST, 0.8, &run.label);
        chart.key(BEST, "run of the best");
    }
}
