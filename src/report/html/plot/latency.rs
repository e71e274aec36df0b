//! How long single requests took.

use maud::{Markup, html};

use super::{ROW_HEIGHT, rows};
use crate::report::Report;
use crate::report::html::axis::Axis;
use crate::report::html::chart::{Canvas, INK, PALETTE, Shape, Style, WIDE};
use crate::report::metric::Reading;
use crate::report::traces::{self, REQUEST_TIMES};
use crate::stats;

const MOST_ROWS: usize = 24;
/// An experiment's later runs are not read once it has this many.
const ENOUGH_REQUESTS: usize = 1_000_000;
const SHARES: [f64; 6] = [0.05, 0.25, 0.5, 0.75, 0.95, 0.99];
const TITLES: [&str; 3] = ["time to first token", "time per output token", "request latency"];
const BOX: &str = "#9fcbe8";
const TAIL: Style = Style(Shape::Ring, PALETTE[1]);

struct Spread {
    config: usize,
    requests: usize,
    quantiles: [f64; 6],
}

pub fn figures(report: &Report, canvas: Canvas) -> Vec<Markup> {
    let results = &report.results;
    let serves = |config: &usize| {
        results.configs[*config].experiment.engine.is_some() && report.answer.summaries[*config].is_some()
    };
    let configs: Vec<usize> = report.answer.ranked().map(|(config, _)| config).filter(serves).collect();
    let mut spreads: [Vec<Spread>; 3] = Default::default();
    for &config in configs.iter().take(MOST_ROWS) {
        let mut times: [Vec<f64>; 3] = Default::default();
        for trial in results.configs[config].trials.iter().filter(|trial| trial.counts()) {
            if let Some(dir) = trial.state.dir.as_ref().filter(|_| times[2].len() < ENOUGH_REQUESTS) {
                traces::add_requests(&results.runs[trial.source].dir.join(dir), &mut times);
            }
        }
        for (spreads, mut times) in spreads.iter_mut().zip(times).filter(|(_, times)| !times.is_empty()) {
            times.sort_unstable_by(f64::total_cmp);
            let quantiles = SHARES.map(|share| stats::quantile(&times, share).unwrap_or_default());
            spreads.push(Spread { config, requests: times.len(), quantiles });
        }
    }
    let which = if configs.len() > MOST_ROWS {
        format!(", for the first {MOST_ROWS} in the table")
    } else {
        String::new()
    };
    let drawn = spreads.iter().enumerate().filter(|(_, spreads)| !spreads.is_empty());
    drawn.map(|(kind, spreads)| figure(report, canvas, kind, spreads, &which)).collect()
}

fn figure(report: &Report, canvas: Canvas, kind: usize, spreads: &[Spread], which: &str) -> Markup {
    let mut reading = Reading::new(REQUEST_TIMES[kind], spreads.iter().map(|spread| spread.quantiles[2]));
    reading.title = TITLES[kind].to_owned();
    let values: Vec<f64> =
        spreads.iter().flat_map(|spread| spread.quantiles).map(|time| reading.scaled(time)).collect();
    let configs: Vec<usize> = spreads.iter().map(|spread| spread.config).collect();
    let legend = vec![(Style(Shape::Band, BOX), "middle half".into()), (TAIL, "99th percentile".into())];
    let size = [WIDE, (spreads.len() as f64 + 0.2) * ROW_HEIGHT];
    let chart = canvas.chart(
        size,
        Axis::fitting(reading.heading(), &values, [].into_iter()),
        rows(&report.results, &configs),
        legend,
    );
    let row = |(at, spread): (usize, &Spread)| {
        let ([p5, p25, p50, p75, p95, p99], y) =
            (spread.quantiles.map(|time| reading.scaled(time)), at as f64);
        let [_, _, median, _, high, highest] = spread.quantiles.map(|time| reading.quantity(time));
        let title = format!("median {median}, p95 {high}, p99 {highest}, of {} requests", spread.requests);
        html! {
            (chart.lines([[[p5, y], [p95, y]]], PALETTE[0], 1.4))
            (chart.rectangle([[p25, y - 0.28], [p75, y + 0.28]], BOX, &title))
            (chart.mark([p99, y], TAIL, &title))
            (chart.lines([[[p50, y - 0.28], [p50, y + 0.28]]], INK, 2.0))
        }
    };
    let caption = format!(
        "{} over the requests of all counted runs{which}: the median, the middle half, and a line from the 5th to the \
         95th percentile.",
        reading.title
    );
    chart.figure(&caption, &html! { @for marks in spreads.iter().enumerate().map(row) { (marks) } })
}
