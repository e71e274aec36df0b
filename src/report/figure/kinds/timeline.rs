//! The power and temperature that nodes recorded, laid end to end.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::plan::Node;
use crate::record::{metric, phase};
use crate::report::figure::style::Colour;
use crate::stats;
use crate::store::traces::{self, Curve};
use crate::store::{NodeState, RunFolder};

/// Any more would be narrower than a pixel, and say nothing.
pub const MOST_BANDS: usize = 3000;
/// Of one run, for its median.
const MOST_SAMPLES: f64 = 5000.0;
const GAP: (&str, Colour) = ("gap", Colour(0xc9d0d6));
const IDLE: (&str, Colour) = ("idle baseline", Colour(0xefe9a6));
/// These phases have the same colour in every figure. Any other takes a colour that is still free.
const PHASES: [(&str, Colour); 5] = [
    (phase::MEASURE, Colour(0xf6cf8d)),
    (phase::STARTUP, Colour(0xa9d6f3)),
    (phase::WARMUP, Colour(0xa3e0c8)),
    ("loaded_idle", Colour(0xecc0d9)),
    ("score", Colour(0xd0c4ef)),
];

/// A node or a baseline.
pub struct Stretch {
    pub label: String,
    /// The ID of the run, if it is one.
    pub run: Option<String>,
    shade: Option<(&'static str, Colour)>,
    dir: Option<PathBuf>,
    session: usize,
    /// By the wall clock, which may have been set at any time, so it tells only of the wait before.
    started_at: f64,
    /// By a clock that is never set, where the node has such a measure.
    seconds: f64,
}

impl Stretch {
    pub fn of(run: &RunFolder, node: &Node, state: &NodeState) -> Option<Self> {
        let [started_at, ended_at] = [state.started_at?, state.ended_at?].map(seconds);
        let outcome = &state.outcome;
        let waited = outcome.waited_seconds.map(|waited| waited - outcome.credited_seconds.unwrap_or(0.0));
        Some(Self {
            label: node.label(&run.study),
            run: node.is_experiment().then(|| node.id.to_string()),
            shade: node.is_gap().then_some(GAP),
            dir: state.dir.as_ref().map(|dir| run.dir.join(dir)),
            session: state.session,
            started_at,
            seconds: waited.or(outcome.metrics.get(metric::WALL)).unwrap_or(ended_at - started_at).max(0.0),
        })
    }

    /// Of watts, then of degrees: the least, the median and the greatest sample, in `measure` if it has that phase.
    pub fn spreads(&self) -> [Option<[f64; 3]>; 2] {
        let Some(dir) = &self.dir else { return [None; 2] };
        let mut windows = traces::phases(dir);
        windows.retain(|window| window.name == phase::MEASURE);
        let is_measured = |time: f64| {
            windows.is_empty()
                || windows.iter().any(|window| (window.span[0]..=window.span[1]).contains(&time))
        };
        traces::series(dir, self.seconds.max(1e-3) / MOST_SAMPLES).map(|curve| {
            let mut values =
                Vec::from_iter(curve.iter().filter(|[time, _]| is_measured(*time)).map(|[_, value]| *value));
            values.sort_unstable_by(f64::total_cmp);
            Some([*values.first()?, stats::quantile(&values, 0.5)?, *values.last()?])
        })
    }

    /// Of each lane, in the order in which they ran.
    pub fn by_lane(run: &RunFolder) -> BTreeMap<usize, Vec<Self>> {
        let mut lanes: BTreeMap<usize, Vec<Self>> = BTreeMap::new();
        for (session, record) in run.history.sessions.iter().enumerate() {
            for idle in &record.baselines {
                lanes.entry(idle.lane).or_default().push(Self {
                    label: IDLE.0.into(),
                    run: None,
                    shade: Some(IDLE),
                    dir: Some(run.dir.join(&idle.dir)),
                    session,
                    started_at: seconds(idle.started_at),
                    seconds: idle.baseline.settling_seconds + idle.baseline.seconds,
                });
            }
        }
        for (node, state) in run.nodes().filter(|(node, _)| node.is_gap() || node.is_experiment()) {
            lanes.entry(node.lane).or_default().extend(Self::of(run, node, state));
        }
        lanes.retain(|_, stretches| !stretches.is_empty());
        lanes.values_mut().for_each(|stretches| stretches.sort_by_key(|stretch| stretch.session));
        lanes
    }
}

fn seconds(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}

#[derive(Default)]
pub struct Timeline {
    pub length: f64,
    /// Long waits that are left out, such as a night before a resume.
    pub pauses: usize,
    /// Each stretch's label, and where it lies.
    pub spans: Vec<(String, [f64; 2])>,
    /// Of watts, then of degrees: the unbroken pieces.
    pub curves: [Vec<Curve>; 2],
    pub shades: Vec<(String, Colour, Vec<[f64; 2]>)>,
}

impl Timeline {
    /// With no more points than a chart of this width can show.
    pub fn read(stretches: &[Stretch], width: f64) -> Self {
        let busy = stretches.iter().map(|stretch| stretch.seconds).sum::<f64>().max(1e-3);
        let (mut timeline, mut last_end) = (Self::default(), None);
        for stretch in stretches {
            let mut wait = last_end.map_or(0.0, |end: f64| (stretch.started_at - end).max(0.0));
            if wait > (0.05 * busy).max(10.0) {
                (wait, timeline.pauses) = (0.01 * busy, timeline.pauses + 1);
            }
            last_end = Some(stretch.started_at + timeline.add(stretch, wait, busy / width));
        }
        timeline.length = timeline.length.max(1e-3);
        let pixel = timeline.length / width;
        for pieces in &mut timeline.curves {
            let mut joined: Vec<Curve> = Vec::new();
            for piece in std::mem::take(pieces) {
                let continues = |before: &&mut Curve| {
                    before
                        .last()
                        .zip(piece.first())
                        .is_some_and(|(end, start)| start[0] - end[0] < (4.0 * pixel).max(0.5))
                };
                match joined.last_mut().filter(continues) {
                    Some(before) => before.extend(piece),
                    None => joined.push(piece),
                }
            }
            *pieces = joined.iter().map(|piece| stats::thin(piece, pixel)).collect();
        }
        timeline
    }

    /// Returns how long the stretch is.
    fn add(&mut self, stretch: &Stretch, wait: f64, resolution: f64) -> f64 {
        let (start, mut seconds) = (self.length + wait, stretch.seconds);
        if let Some(dir) = &stretch.dir {
            for phase in traces::phases(dir) {
                self.shade(&phase.name, None, phase.span.map(|time| start + time));
            }
            for (pieces, curve) in self.curves.iter_mut().zip(traces::series(dir, resolution)) {
                let Some([last, _]) = curve.last() else { continue };
                seconds = seconds.max(*last);
                pieces.push(curve.into_iter().map(|[time, value]| [start + time, value]).collect());
            }
        }
        self.length = start + seconds;
        if let Some((name, colour)) = stretch.shade {
            self.shade(name, Some(colour), [start, self.length]);
        }
        self.spans.push((stretch.label.clone(), [start, self.length]));
        seconds
    }

    /// A phase for which no colour is left is not shaded.
    fn shade(&mut self, name: &str, own_colour: Option<Colour>, span: [f64; 2]) {
        let is_phase = |colour: &Colour| PHASES.iter().any(|phase| phase.1 == *colour);
        let known = self
            .shades
            .iter_mut()
            .find(|(known, colour, _)| known == name && is_phase(colour) == own_colour.is_none());
        if let Some((_, _, spans)) = known {
            spans.extend((spans.len() <= MOST_BANDS).then_some(span));
            return;
        }
        let free = || PHASES.iter().filter(|phase| self.shades.iter().all(|shade| shade.1 != phase.1));
        let next = free().find(|phase| phase.0 == name).or_else(|| free().next_back()).map(|phase| phase.1);
        self.shades.extend(own_colour.or(next).map(|colour| (name.to_owned(), colour, vec![span])));
    }
}
