//! Each run in the order in which it was chosen, and the best mean after it.

use std::collections::{BTreeSet, HashMap};

use super::{
    BEST, MOST_PANELS, Measured, OUTSIDE, OUTSIDE_LABEL, has_verdict, note_winners, panels, sentence,
};
use crate::record::text::counted;
use crate::record::{NodeStatus, Purpose};
use crate::report::Report;
use crate::report::analysis::Verdict;
use crate::report::config::Trial;
use crate::report::figure::axis::Axis;
use crate::report::figure::chart::{Chart, MOST_MARKS, UP};
use crate::report::figure::style::{BLUE, Colour, INK, Point, RED, Shape, Style};
use crate::report::figure::{Figure, Frame};
use crate::stats;

const WITHIN: Style = Style(Shape::Circle, BLUE);
const FAILED: Style = Style(Shape::Cross, RED);
const PURPOSES: [(Purpose, Colour, &str); 3] = [
    (Purpose::Probe, Colour(0xe3e7ea), "probe"),
    (Purpose::Repeat, Colour(0xa9d6f3), "repeat"),
    (Purpose::Confirm, Colour(0xf6cf8d), "confirming run"),
];

/// A run that has ended, with its experiment.
type EndedRun<'r> = (usize, &'r Trial<'r>);

pub fn figure(report: &Report, frame: &Frame, metric: &str) -> Option<Figure> {
    let (results, measured) = (&report.results, Measured::new(report, metric));
    measured.summaries.iter().flatten().next()?;
    let ids = results
        .runs
        .iter()
        .enumerate()
        .flat_map(|(at, run)| run.nodes().map(move |(node, _)| (at, &*node.id)));
    let positions: HashMap<(usize, &str), usize> = ids.zip(0..).collect();
    let panels = panels(report, &[]);
    let height = frame.height() * if panels.len() > 1 { 0.75 } else { 1.0 };
    let values = results.trials().filter_map(|(_, trial)| trial.measured(metric));
    let values = measured.axis(&[], values.map(|value| measured.reading.scaled(value)));
    let panel = |(label, configs): &(String, Vec<usize>)| {
        let trials =
            |&config: &usize| results.configs[config].trials.iter().map(move |trial| (config, trial));
        let mut steps: Vec<EndedRun> = configs.iter().flat_map(trials).collect();
        steps.retain(|(_, trial)| trial.is_measured() || trial.state.status() == NodeStatus::Failed);
        steps.sort_by_key(|(_, trial)| {
            let chosen = trial.state.choice.map(|choice| choice.number);
            (trial.source, chosen, positions.get(&(trial.source, trial.id)))
        });
        let mut chart = chart(report, &measured, &steps, values.clone(), frame, height);
        let tried = steps.iter().map(|(config, _)| config).collect::<BTreeSet<_>>().len();
        let effort = format!(
            "{} of {tried} out of {}",
            counted(steps.len(), "run"),
            counted(configs.len(), "experiment")
        );
        chart.heading = if label.is_empty() { effort } else { format!("{label}: {effort}") };
        chart
    };
    let mut charts: Vec<Chart> = panels.iter().take(MOST_PANELS).map(panel).collect();
    note_winners(report, &mut charts, panels.len());
    let caption = format!(
        "{} of each run, in the order in which the runs were chosen. The line follows the best mean so far{}.",
        sentence(&measured.reading.title),
        if report.answer.limits.is_empty() { "" } else { " that met the limits" }
    );
    Some(Figure::new(report, frame.width, &caption, &charts))
}

fn chart(
    report: &Report,
    measured: &Measured,
    steps: &[EndedRun],
    values: Axis,
    frame: &Frame,
    height: f64,
) -> Chart {
    let value =
        |trial: &Trial| trial.measured(&measured.reading.metric).map(|value| measured.reading.scaled(value));
    let mut chart = frame.chart(height, Axis::counting("run".into(), steps.len()), values);
    let best = format!("run of the {}", measured.best_label(report));
    let mut marks: Vec<(usize, usize, Point)> = Vec::new();
    for (at, &(config, trial)) in steps.iter().enumerate() {
        let (look, y) = match value(trial) {
            Some(y) if has_verdict(report, config, Verdict::Best) => (0, y),
            Some(y) if has_verdict(report, config, Verdict::OutsideLimit) => (2, y),
            Some(y) => (1, y),
            None if trial.is_measured() => continue,
            None => (3, f64::MIN),
        };
        marks.push((look, config, [at as f64 + 1.0, y]));
    }
    let looks =
        [(BEST, &*best), (WITHIN, "other run"), (OUTSIDE, OUTSIDE_LABEL), (FAILED, "failed, no value")];
    marks.sort_by_key(|(look, ..)| *look);
    marks.iter().for_each(|(look, ..)| chart.key(looks[*look].0, looks[*look].1));
    shade_purposes(&mut chart, steps);
    let leads = leads(report, measured, steps);
    if leads.iter().any(|line| !line.is_empty()) {
        chart.lines(leads, INK, 1.2);
        chart.key(Style(Shape::Line, INK), "best mean so far");
    }
    measured.draw_limits(&mut chart, UP);
    for alike in marks.chunk_by(|a, b| a.0 == b.0).rev() {
        let style = looks[alike[0].0].0;
        if alike.len() > MOST_MARKS {
            chart.dots(alike.iter().map(|(.., point)| *point), style.1, 2.5);
            continue;
        }
        let size = if steps.len() as f64 * 8.0 < frame.width {
            1.0
        } else if style == BEST {
            0.8
        } else {
            0.6
        };
        for &(_, config, point) in alike {
            chart.mark(point, style, size, &report.results.configs[config].label);
        }
    }
    chart
}

fn shade_purposes(chart: &mut Chart, steps: &[EndedRun]) {
    for (purpose, colour, label) in PURPOSES {
        let has_it = |at: &usize| steps[*at].1.purpose() == Some(purpose);
        let places: Vec<usize> = (0..steps.len()).filter(has_it).collect();
        if !places.is_empty() {
            chart.bands(places.into_iter().map(|at| [at as f64 + 0.5, at as f64 + 1.5]), colour);
            chart.key(Style(Shape::Band, colour), label);
        }
    }
}

/// The best mean after each step, from the runs up to then. It breaks off while none meets the limits.
fn leads(report: &Report, measured: &Measured, steps: &[EndedRun]) -> Vec<Vec<Point>> {
    let answer = &report.answer;
    let mut so_far: HashMap<usize, Vec<&Trial>> = HashMap::new();
    // Of those that meet the limits: the cost, the experiment and the mean to draw, cheapest first.
    let mut standings: Vec<(f64, usize, f64)> = Vec::new();
    let mut lines: Vec<Vec<Point>> = vec![Vec::new()];
    for (at, &(config, trial)) in steps.iter().enumerate() {
        let trials = so_far.entry(config).or_default();
        trials.push(trial);
        let mean = |metric: &str| {
            stats::mean(&trials.iter().filter_map(|trial| trial.measured(metric)).collect::<Vec<_>>())
        };
        let meets =
            answer.limits.iter().all(|limit| mean(&limit.name).is_some_and(|mean| limit.holds_for(mean)));
        standings.retain(|(_, other, _)| *other != config);
        if let (true, Some(own), Some(shown)) =
            (meets, mean(&answer.reading.metric), mean(&measured.reading.metric))
        {
            let cost = answer.better.cost(own);
            let place = standings.partition_point(|(other, ..)| *other <= cost);
            standings.insert(place, (cost, config, measured.reading.scaled(shown)));
        }
        match (standings.first(), lines.last_mut()) {
            (Some(&(.., y)), Some(line)) => line.extend([[at as f64 + 1.0, y], [at as f64 + 2.0, y]]),
            _ => lines.push(Vec::new()),
        }
    }
    lines
}
