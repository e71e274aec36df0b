//! Power and temperature over the study and over one run, with gaps and phases shaded.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use maud::{Markup, html};

use crate::plan::Node;
use crate::record::text;
use crate::report::Report;
use crate::report::html::axis::Axis;
use crate::report::html::chart::{Canvas, INK, MOST_MARKS, PALETTE, Shape, Style, WIDE};
use crate::report::results::describe_scope;
use crate::report::traces::{self, Curve};
use crate::stats;
use crate::store::{NodeState, Run};

const MOST_LANES: usize = 8;
/// Any more would be narrower than a pixel, and say nothing.
const MOST_BANDS: usize = 3000;
const GAP: (&str, &str) = ("gap", "#c9d0d6");
const IDLE: (&str, &str) = ("idle baseline", "#efe9a6");
const PHASE_COLOURS: [&str; 5] = ["#a9d6f3", "#f6cf8d", "#a3e0c8", "#ecc0d9", "#d0c4ef"];

/// A node or a baseline, in its place on a timeline.
struct Stretch {
    label: String,
    shade: Option<(&'static str, &'static str)>,
    dir: Option<PathBuf>,
    span: [f64; 2],
}

impl Stretch {
    fn of(run: &Run, node: &Node, state: &NodeState) -> Option<Self> {
        let span = [state.started_at?, state.ended_at?].map(seconds);
        let dir = state.dir.as_ref().map(|dir| run.dir.join(dir));
        Some(Self { label: node.label(&run.study), shade: node.is_gap().then_some(GAP), dir, span })
    }
}

fn seconds(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}

pub fn figures(report: &Report, canvas: Canvas) -> Vec<Markup> {
    let results = &report.results;
    let lanes: Vec<_> =
        results.runs.iter().flat_map(|run| lanes(run).into_iter().map(move |lane| (run, lane))).collect();
    let (count, power) = (lanes.len(), format!("{} power (W)", describe_scope(results.scope())));
    let mut figures = Vec::new();
    for (run, (lane, mut stretches)) in lanes.into_iter().take(MOST_LANES) {
        let pauses = close_pauses(&mut stretches);
        let mut subject = if results.runs.len() > 1 {
            format!("the run {}", run.dir.display())
        } else {
            "the study".to_owned()
        };
        if count > results.runs.len() {
            subject += &format!(", on lane {lane}");
        }
        if count > MOST_LANES {
            subject += &format!(" ({MOST_LANES} of {count} lanes are drawn)");
        }
        if pauses > 0 {
            subject += &format!(", with {} cut out", text::counted(pauses, "pause"));
        }
        figures.extend(Timeline::read(&stretches).figures(canvas, &power, &subject));
    }
    if let Some(mut stretch) = best_run(report).filter(|_| results.trials().nth(1).is_some()) {
        close_pauses(std::slice::from_mut(&mut stretch));
        let subject = format!("one run of the best experiment, {}", stretch.label);
        figures.extend(Timeline::read(&[stretch]).figures(canvas, &power, &subject).into_iter().take(1));
    }
    figures
}

fn best_run(report: &Report) -> Option<Stretch> {
    let best = report.answer.groups.iter().find_map(|group| group.best)?;
    let trial = report.results.configs[best].trials.iter().find(|trial| trial.counts())?;
    let run = &report.results.runs[trial.source];
    run.nodes().find(|(node, _)| node.id == trial.id).and_then(|(node, state)| Stretch::of(run, node, state))
}

fn lanes(run: &Run) -> BTreeMap<usize, Vec<Stretch>> {
    let mut lanes: BTreeMap<usize, Vec<Stretch>> = BTreeMap::new();
    for (node, state) in run.nodes().filter(|(node, _)| node.is_gap() || node.is_experiment()) {
        lanes.entry(node.lane).or_default().extend(Stretch::of(run, node, state));
    }
    for idle in run.history.sessions.iter().flat_map(|session| &session.baselines) {
        let start = seconds(idle.started_at);
        let span = [start, start + idle.baseline.settling_seconds + idle.baseline.seconds];
        let stretch =
            Stretch { label: IDLE.0.into(), shade: Some(IDLE), dir: Some(run.dir.join(&idle.dir)), span };
        lanes.entry(idle.lane).or_default().push(stretch);
    }
    lanes.retain(|_, stretches| !stretches.is_empty());
    lanes
}

/// Counts time from the first stretch, leaving out long waits such as a night before a resume.
fn close_pauses(stretches: &mut [Stretch]) -> usize {
    stretches.sort_by(|a, b| a.span[0].total_cmp(&b.span[0]));
    let busy: f64 = stretches.iter().map(|stretch| stretch.span[1] - stretch.span[0]).sum();
    let mut origin = stretches.first().map_or(0.0, |first| first.span[0]);
    let (mut reached, mut pauses) = (origin, 0);
    for stretch in stretches {
        let wait = stretch.span[0] - reached;
        if wait > (0.05 * busy).max(10.0) {
            origin += wait - 0.01 * busy;
            pauses += 1;
        }
        reached = reached.max(stretch.span[1]);
        stretch.span = stretch.span.map(|time| time - origin);
    }
    pauses
}

struct Timeline<'a> {
    stretches: &'a [Stretch],
    length: f64,
    /// Of watts, then of degrees: the unbroken pieces.
    curves: [Vec<Curve>; 2],
    shades: Vec<(String, &'static str, Vec<[f64; 2]>)>,
}

impl<'a> Timeline<'a> {
    fn read(stretches: &'a [Stretch]) -> Self {
        let length = stretches.iter().map(|stretch| stretch.span[1]).fold(1e-3, f64::max);
        let mut timeline = Self { stretches, length, curves: Default::default(), shades: Vec::new() };
        let pixel = length / WIDE;
        for Stretch { shade, dir, span, .. } in stretches {
            shade.iter().for_each(|(name, colour)| timeline.shade(name, Some(colour), *span));
            let Some(dir) = dir else { continue };
            for phase in traces::phases(dir) {
                timeline.shade(&phase.name, None, phase.span.map(|time| span[0] + time));
            }
            for (pieces, curve) in timeline.curves.iter_mut().zip(traces::series(dir, pixel)) {
                let mut curve = curve.into_iter().map(|[time, value]| [span[0] + time, value]).peekable();
                let continues = |end: &[f64; 2], start: &[f64; 2]| start[0] - end[0] < (4.0 * pixel).max(0.5);
                match (pieces.last_mut(), curve.peek()) {
                    (_, None) => {}
                    (Some(piece), Some(start)) if piece.last().is_some_and(|end| continues(end, start)) => {
                        piece.extend(curve)
                    }
                    _ => pieces.push(curve.collect()),
                }
            }
        }
        timeline.curves.iter_mut().flatten().for_each(|piece| *piece = stats::thin(piece, pixel));
        timeline
    }

    /// A phase has no colour of its own: it takes the next, while there is one.
    fn shade(&mut self, name: &str, own_colour: Option<&'static str>, span: [f64; 2]) {
        let is_phase = |colour: &str| PHASE_COLOURS.contains(&colour);
        let known = self
            .shades
            .iter_mut()
            .find(|(known, colour, _)| known == name && is_phase(colour) == own_colour.is_none());
        if let Some((_, _, spans)) = known {
            spans.extend((spans.len() <= MOST_BANDS).then_some(span));
            return;
        }
        let next = PHASE_COLOURS.get(self.shades.iter().filter(|(_, colour, _)| is_phase(colour)).count());
        self.shades.extend(own_colour.or(next.copied()).map(|colour| (name.to_owned(), colour, vec![span])));
    }

    fn figures(&self, canvas: Canvas, power: &str, subject: &str) -> Vec<Markup> {
        let (unit, per) = [("h", 3600.0), ("min", 60.0)]
            .into_iter()
            .find(|(_, per)| self.length > 5.0 * per)
            .unwrap_or(("s", 1.0));
        let shades: Vec<_> = self.shades.iter().filter(|(_, _, spans)| spans.len() <= MOST_BANDS).collect();
        let unshaded =
            if shades.len() < self.shades.len() { " Some gaps or phases are too many to shade." } else { "" };
        let kinds = [("Power", power, INK, 200.0), ("Temperature", "temperature (°C)", PALETTE[1], 130.0)];
        let figure = |((kind, title, colour, height), pieces): ((&str, &str, &str, f64), &Vec<Curve>)| {
            let values =
                pieces.iter().flatten().map(|[_, value]| *value).chain((kind == "Power").then_some(0.0));
            let legend =
                shades.iter().map(|(name, colour, _)| (Style(Shape::Band, colour), name.clone())).collect();
            let time = Axis::between(format!("time ({unit})"), [0.0, self.length / per]);
            let chart = canvas.chart([WIDE, height], time, Axis::linear(title.into(), values), legend);
            let scaled = |span: &[f64; 2]| span.map(|time| time / per);
            let lines = pieces
                .iter()
                .map(|piece| piece.iter().map(|[time, value]| [time / per, *value]).collect::<Vec<_>>());
            let marks = html! {
                @for (_, colour, spans) in &shades { (chart.bands(&spans.iter().map(scaled).collect::<Vec<_>>(), colour)) }
                g.curve { (chart.lines(lines, colour, 1.2)) }
                @for stretch in self.stretches.iter().filter(|_| self.stretches.len() <= MOST_MARKS) {
                    @let [start, end] = scaled(&stretch.span);
                    (chart.rectangle([[start, f64::MAX], [end, f64::MIN]], "none", &stretch.label))
                }
            };
            let peak = pieces.iter().flatten().map(|[_, value]| *value).fold(f64::MIN, f64::max);
            let symbol = if kind == "Power" { "W" } else { "°C" };
            chart.figure(&format!("{kind} over {subject}. The peak is {peak:.1} {symbol}.{unshaded}"), &marks)
        };
        kinds.into_iter().zip(&self.curves).filter(|(_, pieces)| !pieces.is_empty()).map(figure).collect()
    }
}
