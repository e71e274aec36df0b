//! One metric against another, with the experiments that nothing beats on both.

use std::collections::HashSet;

use maud::html;

use super::{
    BEST, LONGEST_NOTE, Measured, OUTSIDE, OUTSIDE_LABEL, has_verdict, hollow_if_outside, panels, sentence,
    short_label,
};
use crate::judge;
use crate::record::metric::Better;
use crate::report::Report;
use crate::report::analysis::Verdict;
use crate::report::figure::chart::{ACROSS, Chart, MOST_MARKS, Span, UP};
use crate::report::figure::labels::{Layout, Place};
use crate::report::figure::style::{BLUE, Colour, GREY, PALETTE, Point, Shape, Style};
use crate::report::figure::text::{self, Anchor};
use crate::report::figure::{Figure, Frame};

/// So few that those off the front are labelled too.
const FEW: usize = 6;
/// With more points, bars would hide them.
const MOST_BARS: usize = 30;
/// The most points of a search's fronts whose settings are given.
const MOST_SETTINGS: usize = 24;
/// Deviations that hold 95% of a normal distribution.
const NORMAL_95: f64 = 1.96;
const BEATEN: Style = Style(Shape::Circle, Colour(0xa3adb6));

/// The experiments of one group of `--by`.
struct Set {
    label: String,
    front: Vec<usize>,
    beaten: Vec<usize>,
    /// Where a search found the front: by its estimate, the share by which runs differ on each side.
    noise: Option<[f64; 2]>,
}

struct Pareto<'a> {
    report: &'a Report<'a>,
    sides: [Measured; 2],
    sets: Vec<Set>,
}

/// `metrics` are the horizontal and the vertical one. Each group of `--by` has its own front and colour.
pub fn figure(report: &Report, frame: &Frame, metrics: [&str; 2]) -> Option<Figure> {
    let answer = &report.answer;
    let mut plot =
        Pareto { report, sides: metrics.map(|name| Measured::new(report, name)), sets: Vec::new() };
    let better = plot.sides.each_ref().map(|side| side.better);
    let mut groups = panels(report, &[]);
    if groups.len() > PALETTE.len() {
        groups = vec![(String::new(), answer.ranked().map(|(config, _)| config).collect())];
    }
    plot.sets = groups.into_iter().map(|(label, configs)| plot.set(label, &configs, better)).collect();
    let all: Vec<usize> =
        plot.sets.iter().flat_map(|set| set.front.iter().chain(&set.beaten)).copied().collect();
    all.first()?;
    let [x, y] = [ACROSS, UP].map(|side| plot.sides[side].axis(&all, [].into_iter()));
    let mut chart = frame.chart(1.15 * frame.height(), x, y);
    let lines = plot.draw(&mut chart, &all);
    let points =
        all.iter().filter_map(|&config| plot.point(config)).map(|point| chart.pixel(point)).collect();
    let layout = Layout::new(chart.area, points, lines);
    let is_searched = plot.sets.iter().any(|set| set.noise.is_some());
    let most = if is_searched {
        MOST_SETTINGS
    } else if !frame.is_wide() {
        6
    } else {
        12
    };
    plot.label(&mut chart, layout, &plot.labelled(&all, most));
    let [x, y] = [ACROSS, UP].map(|side| &plot.sides[side].reading.title);
    let vertical = if better[UP] == Better::Low { "lower" } else { "upper" };
    let horizontal = if better[ACROSS] == Better::Low { "left" } else { "right" };
    let own = if plot.sets.len() > 1 { " Each group has its own front." } else { "" };
    let bars = if is_searched {
        " A search chose the runs; bars on the front are 95% intervals from its estimate of their noise."
    } else {
        ""
    };
    let caption = format!("{} against {x}: the {vertical} {horizontal} is better.{own}{bars}", sentence(y));
    Some(Figure::new(report, frame.width, &caption, &[chart]))
}

impl Pareto<'_> {
    fn point(&self, config: usize) -> Option<Point> {
        Some([self.sides[ACROSS].mean(config)?, self.sides[UP].mean(config)?])
    }

    fn points(&self, configs: &[usize]) -> Vec<Point> {
        configs.iter().filter_map(|&config| self.point(config)).collect()
    }

    fn is_best(&self, config: usize) -> bool {
        has_verdict(self.report, config, Verdict::Best)
    }

    fn set(&self, label: String, configs: &[usize], better: [Better; 2]) -> Set {
        let mut beaten: Vec<usize> = configs.iter().copied().filter(|&at| self.point(at).is_some()).collect();
        let (front, noise) = self.searched(configs).unzip();
        let by_means =
            || judge::front(configs, &self.report.answer.verdicts, better, |config| self.point(config));
        let front = front.unwrap_or_else(by_means);
        let on_front: HashSet<&usize> = front.iter().collect();
        beaten.retain(|config| !on_front.contains(config));
        Set { label, front, beaten, noise }
    }

    /// The front of these experiments and its noise, if they are one group whose search was for these two metrics.
    fn searched(&self, configs: &[usize]) -> Option<(Vec<usize>, [f64; 2])> {
        let (answer, [across, up]) =
            (&self.report.answer, self.sides.each_ref().map(|side| &side.reading.metric));
        let mut searched = answer.groups.iter().filter(|group| group.search.is_some());
        let group = searched.find(|group| configs.iter().all(|config| group.ranked.contains(config)))?;
        let [own, against] = group.search.as_ref()?.noise;
        let (other, noise) =
            if *up == answer.reading.metric { (across, [against, own]) } else { (up, [own, against]) };
        let front = group.searched_front(other).filter(|_| [across, up].contains(&&answer.reading.metric))?;
        Some((front.to_vec(), noise))
    }

    /// Most points of a search's front have one run, and so no interval of their own.
    fn estimated_bars(&self, config: usize, noise: [f64; 2]) -> Option<[Span; 2]> {
        let ([x, y], runs) = (self.point(config)?, self.report.results.configs[config].counted() as f64);
        let [across, up] = noise.map(|share| NORMAL_95 * share / runs.sqrt());
        Some([[[x - x * across, y], [x + x * across, y]], [[x, y - y * up], [x, y + y * up]]])
    }

    /// Returns the lines that it drew, in pixels.
    fn draw(&self, chart: &mut Chart, all: &[usize]) -> Vec<Span> {
        let mut lines = Vec::new();
        for (at, set) in self.sets.iter().enumerate() {
            let (style, beaten, label) = match self.sets.len() {
                1 => (Style(Shape::Diamond, BLUE), BEATEN, "on the front"),
                _ => (Style::nth(at), Style(Style::nth(at).0, Style::nth(at).1.tint()), set.label.as_str()),
            };
            chart.key(style, label);
            let front = self.points(&set.front);
            chart.lines([&front], style.1, 0.8);
            lines.extend(front.windows(2).map(|pair| [pair[0], pair[1]]));
            lines.extend(self.scatter(chart, &set.beaten, beaten, all.len(), None));
            lines.extend(self.scatter(
                chart,
                &set.front,
                style,
                set.front.len() * self.sets.len(),
                set.noise,
            ));
        }
        if self.sets.iter().any(|set| !set.beaten.is_empty()) {
            chart.key(
                BEATEN,
                if self.sets.len() > 1 { "pale: beaten by another" } else { "beaten by another" },
            );
        }
        if all.iter().any(|&config| has_verdict(self.report, config, Verdict::OutsideLimit)) {
            chart.key(OUTSIDE, OUTSIDE_LABEL);
        }
        for &best in all.iter().filter(|&&config| self.is_best(config)) {
            self.mark(chart, best, BEST, 1.0);
            chart.key(BEST, &self.sides[UP].best_label(self.report));
        }
        let mut lines: Vec<Span> = lines.into_iter().map(|line| line.map(|end| chart.pixel(end))).collect();
        lines.extend([ACROSS, UP].into_iter().flat_map(|side| self.sides[side].draw_limits(chart, side)));
        lines
    }

    /// Returns the bars that it drew.
    fn scatter(
        &self,
        chart: &mut Chart,
        configs: &[usize],
        style: Style,
        crowd: usize,
        noise: Option<[f64; 2]>,
    ) -> Vec<Span> {
        if crowd > MOST_MARKS {
            chart.dots(self.points(configs), style.1, 3.0);
            return Vec::new();
        }
        let bars_of = |&config: &usize| {
            if let Some(noise) = noise {
                return Some(self.estimated_bars(config, noise)?.map(Some));
            }
            let [x, y] = self.point(config).filter(|_| crowd <= MOST_BARS)?;
            let [across, up] = &self.sides;
            Some([across.interval(config, |end| [end, y]), up.interval(config, |end| [x, end])])
        };
        let bars: Vec<Span> = configs.iter().filter_map(bars_of).flatten().flatten().collect();
        chart.intervals(&bars, style.1, 0.9);
        for &config in configs {
            self.mark(
                chart,
                config,
                hollow_if_outside(self.report, config, style),
                if crowd > 12 { 0.65 } else { 1.0 },
            );
        }
        bars
    }

    fn mark(&self, chart: &mut Chart, config: usize, style: Style, size: f64) {
        let [x, y] = [ACROSS, UP].map(|side| self.sides[side].describe(config));
        let title = format!("{}: {y}; {x}", self.report.results.configs[config].label);
        self.point(config).iter().for_each(|&point| chart.mark(point, style, size, &title));
    }

    /// The winners first, then points spread along each front.
    fn labelled(&self, all: &[usize], most: usize) -> Vec<usize> {
        let mut chosen: Vec<usize> = all.iter().copied().filter(|&config| self.is_best(config)).collect();
        let each = (most / self.sets.len()).max(2);
        for front in self.sets.iter().map(|set| &set.front).filter(|front| !front.is_empty()) {
            chosen.extend((0..each).map(|at| front[at * (front.len() - 1) / (each - 1)]));
        }
        chosen.extend(all.iter().filter(|_| all.len() <= FEW));
        let mut seen = HashSet::new();
        chosen.into_iter().filter(|&config| seen.insert(config)).take(most + self.sets.len()).collect()
    }

    /// Where every name finds room beside its point, it stands there. Else points get numbers, which
    /// lines beneath the chart explain. A point that lies under a labelled one gets no label.
    fn label(&self, chart: &mut Chart, mut layout: Layout, configs: &[usize]) {
        let name = |config: usize| self.report.results.configs[config].label.as_str();
        let mut wanted: Vec<(usize, Point)> = Vec::new();
        for (config, [x, y]) in configs.iter().filter_map(|&at| Some((at, chart.pixel(self.point(at)?)))) {
            let is_hidden = wanted.iter().any(|(_, other)| (other[0] - x).hypot(other[1] - y) < 4.0);
            wanted.extend((!is_hidden || self.is_best(config)).then_some((config, [x, y])));
        }
        let mut trial = layout.clone();
        let named: Option<Vec<(Place, String)>> = wanted
            .iter()
            .map(|&(config, point)| {
                Some((trial.place(point, text::width(name(config)))?, name(config).into()))
            })
            .collect();
        let labels = named.unwrap_or_else(|| {
            let mut labels = Vec::new();
            for (config, point) in wanted {
                let (number, name) =
                    ((labels.len() + 1).to_string(), short_label(self.report, config, LONGEST_NOTE));
                match layout.place(point, text::width(&number)) {
                    Some(place) => {
                        chart.notes.push(format!("{number}: {name}"));
                        labels.push((place, number));
                    }
                    None if self.is_best(config) => chart.notes.push(format!("Best: {name}")),
                    None => {}
                }
            }
            labels
        });
        for (Place { frame: [[left, top], [right, bottom]], leader }, label) in labels {
            chart.draw(html! {
                @if let Some([[x, y], [end_x, end_y]]) = leader {
                    path.leader d=(format!("M{x:.1} {y:.1}L{end_x:.1} {end_y:.1}")) stroke=(GREY) stroke-width="0.7" {}
                }
                g.label { (text::draw([left.midpoint(right), top.midpoint(bottom)], Anchor::Middle, &label)) }
            });
        }
    }
}
