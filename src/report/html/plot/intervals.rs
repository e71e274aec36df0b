//! Each experiment's mean and interval, with every run as a point.

use maud::{Markup, html};

use super::{ROW_HEIGHT, axis_for, rows, whisker};
use crate::report::Report;
use crate::report::analysis::Verdict;
use crate::report::html::axis::Axis;
use crate::report::html::chart::{Canvas, Chart, GREY, INK, MOST_MARKS, PALETTE, Point, Shape, Style, WIDE};
use crate::report::metric::Reading;
use crate::stats::Summary;

const MOST_ROWS: usize = 32;
/// Beside an overview of all, fewer are enough.
const LEADING_ROWS: usize = 20;
const MOST_GROUPS: usize = 8;

const KINDS: [(Verdict, Style, &str); 5] = [
    (Verdict::Best, Style(Shape::Diamond, PALETTE[1]), "best"),
    (Verdict::Tied, Style(Shape::Square, PALETTE[2]), "cannot be told from the best"),
    (Verdict::Worse, Style(Shape::Circle, PALETTE[0]), "clearly worse"),
    (Verdict::Undecided, Style(Shape::Circle, GREY), "too few runs to judge"),
    (Verdict::OutsideLimit, Style(Shape::Ring, GREY), "outside the limit"),
];

/// One metric of some experiments, in the answer's order.
struct Plot<'a> {
    report: &'a Report<'a>,
    reading: Reading,
    configs: Vec<usize>,
    summaries: Vec<Summary>,
}

pub fn figures(report: &Report, canvas: Canvas, metric: &str) -> Vec<Markup> {
    let answer = &report.answer;
    let is_own = metric == answer.reading.metric;
    let all: Vec<usize> = answer.ranked().map(|(config, _)| config).collect();
    let sets: Vec<(String, &[usize])> = match &answer.groups[..] {
        groups if is_own && (2..=MOST_GROUPS).contains(&groups.len()) => {
            groups.iter().map(|group| (format!(" for {}", group.label()), &group.ranked[..])).collect()
        }
        _ => vec![(String::new(), &all)],
    };
    let mut figures = Vec::new();
    for (within, configs) in sets {
        let plot = Plot::new(report, metric, configs);
        let (count, subject) = (plot.configs.len(), format!("{}{within}", plot.reading.title));
        let marks = "mean and 95% interval, with each run as a dot.";
        if count > MOST_ROWS {
            let leading = Plot::new(report, metric, &plot.configs[..LEADING_ROWS]);
            figures.push(
                leading.in_rows(
                    canvas,
                    &format!("{subject}, of the first {LEADING_ROWS} in the table: {marks}"),
                ),
            );
            figures.push(plot.overview(canvas, &format!("{subject}, of all {count} experiments: {marks}")));
        } else if count > 0 {
            figures.push(plot.in_rows(canvas, &format!("{subject}: {marks}")));
        }
    }
    figures
}

impl<'a> Plot<'a> {
    fn new(report: &'a Report<'a>, metric: &str, configs: &[usize]) -> Self {
        let results = &report.results;
        let summarise = |&config: &usize| {
            Some((config, Summary::of(results.configs[config].values(metric), results.confidence)?))
        };
        let (configs, summaries) = configs.iter().filter_map(summarise).unzip();
        let is_own = metric == report.answer.reading.metric;
        Self {
            report,
            reading: if is_own { report.answer.reading.clone() } else { results.reading(metric) },
            configs,
            summaries,
        }
    }

    /// Each run's position among the experiments, and its value.
    fn runs(&self) -> impl Iterator<Item = (usize, f64)> {
        let values = |config: usize| self.report.results.configs[config].values(&self.reading.metric);
        self.configs
            .iter()
            .enumerate()
            .flat_map(move |(at, &config)| values(config).iter().map(move |&value| (at, value)))
    }

    fn value_axis(&self) -> Axis {
        axis_for(&self.reading, &self.summaries, self.runs().map(|(_, value)| value))
    }

    /// Verdicts are about the report's own metric; on any other, only its best stands out.
    fn kinds(&self) -> Vec<(Style, String, Vec<usize>)> {
        let answer = &self.report.answer;
        let having = |test: &dyn Fn(Verdict) -> bool| {
            (0..self.configs.len()).filter(|&at| test(answer.verdicts[self.configs[at]])).collect()
        };
        let mut kinds: Vec<(Style, String, Vec<usize>)> = if self.reading.metric == answer.reading.metric {
            KINDS
                .iter()
                .map(|&(kind, style, label)| (style, label.into(), having(&|verdict| verdict == kind)))
                .collect()
        } else {
            let best = (
                KINDS[0].1,
                format!("best {}", answer.reading.title),
                having(&|verdict| verdict == Verdict::Best),
            );
            vec![best, (KINDS[2].1, "others".into(), having(&|verdict| verdict != Verdict::Best))]
        };
        kinds.retain(|(_, _, members)| !members.is_empty());
        kinds
    }

    fn legend(&self) -> Vec<(Style, String)> {
        self.kinds()
            .into_iter()
            .map(|(style, label, _)| (style, label))
            .filter(|_| self.configs.len() > 1)
            .collect()
    }

    fn means(&self, chart: &Chart, place: impl Fn(usize, f64) -> Point, weight: f64) -> Markup {
        let mean = |at: usize| place(at, self.reading.scaled(self.summaries[at].mean));
        let title = |at: usize| {
            let (label, summary) =
                (&self.report.results.configs[self.configs[at]].label, &self.summaries[at]);
            format!("{label}: {}, n = {}", self.reading.summary(summary), summary.n)
        };
        let whisker = |&at: &usize| whisker(&self.reading, &self.summaries[at], |value| place(at, value));
        html! {
            @for (style, _, members) in self.kinds().iter().rev() {
                (chart.lines(members.iter().filter_map(whisker), style.1, weight))
                @if members.len() > 3 * MOST_ROWS {
                    (chart.dots(members.iter().map(|&at| mean(at)), style.1, 4.0))
                } @else {
                    @for &at in members { (chart.mark(mean(at), *style, &title(at))) }
                }
            }
            @if (3 * MOST_ROWS..=MOST_MARKS).contains(&self.configs.len()) {
                @for at in 0..self.configs.len() {
                    (chart.rectangle([[at as f64 + 0.5, f64::MAX], [at as f64 + 1.5, f64::MIN]], "none", &title(at)))
                }
            }
        }
    }

    fn in_rows(&self, canvas: Canvas, caption: &str) -> Markup {
        let height = (self.configs.len() as f64 + 0.2)
            * if self.configs.len() > 8 { ROW_HEIGHT } else { 1.4 * ROW_HEIGHT };
        let chart = canvas.chart(
            [WIDE, height],
            self.value_axis(),
            rows(&self.report.results, &self.configs),
            self.legend(),
        );
        let runs = self.runs().map(|(at, value)| [self.reading.scaled(value), at as f64 + 0.3]);
        chart.figure(
            caption,
            &html! { (chart.dots(runs, INK, 4.0)) (self.means(&chart, |at, value| [value, at as f64], 2.0)) },
        )
    }

    fn overview(&self, canvas: Canvas, caption: &str) -> Markup {
        let ranks = Axis::between("row of the table".into(), [0.0, self.configs.len() as f64 * 1.01 + 1.0]);
        let chart = canvas.chart([WIDE, 280.0], ranks, self.value_axis(), self.legend());
        let place = |at: usize, value: f64| [at as f64 + 1.0, value];
        let runs = self.runs().map(|(at, value)| place(at, self.reading.scaled(value)));
        chart.figure(caption, &html! { (chart.dots(runs, GREY, 2.5)) (self.means(&chart, place, 0.7)) })
    }
}
