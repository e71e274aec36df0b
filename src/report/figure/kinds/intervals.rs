//! Each experiment's mean and interval, with every run as a point.

use super::rows::Rows;
use super::{BEST, Measured, OUTSIDE, OUTSIDE_LABEL, drawn_verdict, sentence};
use crate::report::Report;
use crate::report::analysis::Verdict;
use crate::report::figure::axis::Axis;
use crate::report::figure::chart::{ACROSS, Chart, MOST_MARKS, UP};
use crate::report::figure::style::{BLUE, GREEN, GREY, INK, Point, Shape, Style};
use crate::report::figure::{Figure, Frame};

struct Intervals<'a> {
    report: &'a Report<'a>,
    measured: Measured,
}

/// Where the rows would be too many, the first of them stand above an overview of all.
pub fn figure(report: &Report, frame: &Frame, metric: &str) -> Option<Figure> {
    let plot = Intervals { report, measured: Measured::new(report, metric) };
    let rows = |most| Rows::leading(report, most, |config| plot.measured.summaries[config].is_some());
    let (most_rows, leading_rows) = if frame.is_wide() { (32, 20) } else { (20, 8) };
    let (all, title) = (rows(usize::MAX), sentence(&plot.measured.reading.title));
    let (charts, which) = match all.configs().len() {
        0 => return None,
        count if count <= most_rows => (vec![plot.in_rows(&all, frame)], String::new()),
        count => {
            let leading = rows(leading_rows);
            let which =
                format!(", of the {} that lead and of all {count} experiments", leading.configs().len());
            (vec![plot.in_rows(&leading, frame), plot.overview(&all, frame)], which)
        }
    };
    let caption = format!("{title}{which}: mean and 95% interval, with each run as a dot.");
    Some(Figure::new(report, frame.width, &caption, &charts))
}

impl Intervals<'_> {
    /// Each run's position among these experiments, and its value.
    fn runs(&self, configs: &[usize]) -> Vec<(usize, f64)> {
        let reading = &self.measured.reading;
        let of_config = |(at, &config): (usize, &usize)| {
            let values = self.report.results.configs[config].values(&reading.metric);
            values.iter().map(move |&value| (at, reading.scaled(value)))
        };
        configs.iter().enumerate().flat_map(of_config).collect()
    }

    fn axis(&self, configs: &[usize]) -> Axis {
        self.measured.axis(configs, self.runs(configs).into_iter().map(|(_, value)| value))
    }

    /// Ties and losses are about the question's own metric, so they are not shown on any other.
    fn look(&self, verdict: Verdict) -> (Style, String) {
        let is_own = self.measured.reading.metric == self.report.answer.reading.metric;
        let (style, label) = match verdict {
            Verdict::Best => return (BEST, self.measured.best_label(self.report)),
            Verdict::OutsideLimit => (OUTSIDE, OUTSIDE_LABEL),
            Verdict::Tied if is_own => (Style(Shape::Square, GREEN), "cannot be told from the best"),
            Verdict::Worse if is_own => (Style(Shape::Circle, BLUE), "clearly worse"),
            _ if is_own => (Style(Shape::Triangle, GREY), "too few runs to judge"),
            _ => (Style(Shape::Circle, BLUE), "others"),
        };
        (style, label.to_owned())
    }

    /// `place` takes a position among the experiments, and a value. The best is drawn last, on top.
    fn means(&self, chart: &mut Chart, configs: &[usize], place: impl Fn(usize, f64) -> Point, size: f64) {
        let (measured, verdict) = (&self.measured, |at: usize| drawn_verdict(self.report, configs[at]));
        let mut order: Vec<usize> = (0..configs.len()).collect();
        order.sort_by_key(|&at| verdict(at));
        let kinds: Vec<&[usize]> = order.chunk_by(|&a, &b| verdict(a) == verdict(b)).collect();
        for members in kinds.iter().filter(|_| configs.len() > 1) {
            let (style, label) = self.look(verdict(members[0]));
            chart.key(style, &label);
        }
        for members in kinds.into_iter().rev() {
            let (style, _) = self.look(verdict(members[0]));
            let interval = |&at: &usize| measured.interval(configs[at], |value| place(at, value));
            chart.intervals(&members.iter().filter_map(interval).collect::<Vec<_>>(), style.1, 1.6 * size);
            let means =
                members.iter().filter_map(|&at| Some((configs[at], place(at, measured.mean(configs[at])?))));
            if members.len() > MOST_MARKS {
                chart.dots(means.map(|(_, point)| point), style.1, 3.0);
                continue;
            }
            for (config, point) in means {
                let title =
                    format!("{}: {}", self.report.results.configs[config].label, measured.describe(config));
                chart.mark(point, style, if style == BEST { 1.0 } else { size }, &title);
            }
        }
    }

    fn in_rows(&self, rows: &Rows, frame: &Frame) -> Chart {
        let configs = rows.configs();
        let (mut chart, places) = rows.chart(self.report, frame, self.axis(&configs));
        chart.dots(self.runs(&configs).into_iter().map(|(at, value)| [value, places[at] + 8.0]), INK, 3.5);
        self.means(&mut chart, &configs, |at, value| [value, places[at]], 1.0);
        self.measured.draw_limits(&mut chart, ACROSS);
        chart
    }

    fn overview(&self, rows: &Rows, frame: &Frame) -> Chart {
        let configs = rows.configs();
        let mut ranks = Axis::counting("rank".into(), configs.len());
        if rows.groups().len() > 1 {
            let mut end = 0.5;
            let middle = |(label, configs): &(String, Vec<usize>)| {
                end += configs.len() as f64;
                (end - configs.len() as f64 / 2.0, label.clone())
            };
            let ticks = rows.groups().iter().map(middle).collect();
            ranks = Axis::labelled("by rank within each group".into(), ranks.ends, ticks);
        }
        // The metric, which lies across in the rows, stands upright here.
        let values = self.axis(&configs).chosen("--x", &frame.x);
        let mut chart = Chart::new([frame.width, 0.8 * frame.height()], ranks, values);
        let place = |at: usize, value: f64| [at as f64 + 1.0, value];
        chart.dots(self.runs(&configs).into_iter().map(|(at, value)| place(at, value)), GREY, 1.8);
        self.means(&mut chart, &configs, place, 0.5);
        self.measured.draw_limits(&mut chart, UP);
        chart
    }
}
