//! Finds places for the labels of points. Pure geometry, in pixels.

use super::chart::Span;
use super::style::Point;

const HEIGHT: f64 = 13.0;
const MARK_RADIUS: f64 = 6.0;
/// A label this near its point needs no leader, unless another point is about as near.
const ADJACENT: f64 = 8.0;
/// The width of a number, which is too short to reach over to another point.
const SHORT: f64 = 16.0;

#[derive(Clone, Copy)]
pub struct Place {
    pub frame: Span,
    pub leader: Option<Span>,
}

/// What is on a chart so far. No label covers any of it, and no leader crosses a mark, a label or a leader.
#[derive(Clone)]
pub struct Layout {
    area: Span,
    points: Vec<Point>,
    lines: Vec<Span>,
    placed: Vec<Place>,
}

impl Layout {
    pub fn new(area: Span, points: Vec<Point>, lines: Vec<Span>) -> Self {
        Self { area, points, lines, placed: Vec::new() }
    }

    /// The nearest free place for a label of this width, if there is one.
    pub fn place(&mut self, point: Point, width: f64) -> Option<Place> {
        let ways = [[1, -1], [1, 1], [-1, -1], [-1, 1], [1, 0], [-1, 0], [0, -1], [0, 1]];
        let mut candidates =
            [ADJACENT, 16.0, 26.0, 38.0].into_iter().flat_map(|far| ways.map(|way| (far, way)));
        let place =
            candidates.find_map(|(far, way)| self.try_place(point, width, far, way.map(f64::from)))?;
        self.placed.push(place);
        Some(place)
    }

    fn try_place(&self, point: Point, width: f64, far: f64, way: Point) -> Option<Place> {
        let along = |length: f64| [0, 1].map(|side| point[side] + way[side] * length / way[0].hypot(way[1]));
        let (end, size) = (along(far + 1.0), [width, HEIGHT]);
        let frame =
            [-1.0, 1.0].map(|edge| [0, 1].map(|side| end[side] + (way[side] + edge) * size[side] / 2.0));
        let others = || self.points.iter().filter(|other| distance([point; 2], **other) > 3.0);
        let leaders = || self.placed.iter().filter_map(|place| place.leader);
        let frames = || self.placed.iter().map(|place| place.frame);
        let leader = (far > ADJACENT).then(|| [along(MARK_RADIUS - 1.0), along(far)]);
        let clearance = if leader.is_some() { MARK_RADIUS } else { 2.0 * ADJACENT };
        // A reader takes a name to belong to the point nearest its middle, wherever its leader goes.
        let middle = [[0, 1].map(|side| frame[0][side].midpoint(frame[1][side])); 2];
        let is_nearest = || others().all(|&other| distance(middle, other) > distance(middle, point));
        let is_free = (width <= SHORT || is_nearest())
            && frame.iter().all(|&corner| distance(self.area, corner) == 0.0)
            && !frames().any(|other| overlaps(widened(frame, 2.0), other))
            && !self.lines.iter().copied().chain(leaders()).any(|line| enters(line, widened(frame, 1.0)))
            && others().all(|&other| distance(frame, other) >= clearance);
        let is_clear = |leader: Span| {
            !leaders().any(|other| crosses(leader, other))
                && !frames().any(|other| enters(leader, other))
                && !others().any(|&other| enters(leader, widened([other; 2], 3.0)))
        };
        (is_free && leader.is_none_or(is_clear)).then_some(Place { frame, leader })
    }
}

fn widened([[left, top], [right, bottom]]: Span, by: f64) -> Span {
    [[left - by, top - by], [right + by, bottom + by]]
}

fn distance([low, high]: Span, point: Point) -> f64 {
    let [x, y] = [0, 1].map(|side| (low[side] - point[side]).max(point[side] - high[side]).max(0.0));
    x.hypot(y)
}

fn overlaps(a: Span, b: Span) -> bool {
    (0..2).all(|side| a[0][side] < b[1][side] && b[0][side] < a[1][side])
}

fn crosses(a: Span, b: Span) -> bool {
    let side = |[from, to]: Span, [x, y]: Point| {
        (to[0] - from[0]) * (y - from[1]) - (to[1] - from[1]) * (x - from[0])
    };
    side(a, b[0]) * side(a, b[1]) < 0.0 && side(b, a[0]) * side(b, a[1]) < 0.0
}

/// A line that passes through a rectangle crosses one of its diagonals.
fn enters(line: Span, frame: Span) -> bool {
    let [[left, top], [right, bottom]] = frame;
    line.iter().any(|&end| distance(frame, end) == 0.0)
        || crosses(line, frame)
        || crosses(line, [[left, bottom], [right, top]])
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Checked by walking along each line, so that it does not rest on `enters` and `crosses`.
    #[test]
    fn no_bar_strikes_a_label_and_no_leaders_meet() {
        let steps = |[from, to]: Span| {
            (0..=100).map(move |at| {
                [0, 1].map(|side| from[side] + (to[side] - from[side]) * f64::from(at) / 100.0)
            })
        };
        let (mut random, mut leaders_seen) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
        for _ in 0..20 {
            let points: Vec<Point> =
                (0..12).map(|_| [0; 2].map(|_| random.random_range(60.0..200.0))).collect();
            let bars: Vec<Span> = points
                .iter()
                .flat_map(|&[x, y]| [[[x - 25.0, y], [x + 25.0, y]], [[x, y - 15.0], [x, y + 15.0]]])
                .collect();
            let mut layout = Layout::new([[0.0; 2], [260.0; 2]], points.clone(), bars.clone());
            let places: Vec<Place> = points.iter().filter_map(|&point| layout.place(point, SHORT)).collect();
            let leaders: Vec<Span> = places.iter().filter_map(|place| place.leader).collect();
            let ink: Vec<Point> = bars.iter().chain(&leaders).flat_map(|&line| steps(line)).collect();
            assert!(places.iter().all(|place| ink.iter().all(|&dot| distance(place.frame, dot) > 0.0)));
            for (at, &leader) in leaders.iter().enumerate() {
                let earlier: Vec<Point> = leaders[..at].iter().flat_map(|&line| steps(line)).collect();
                assert!(
                    steps(leader)
                        .step_by(2)
                        .all(|dot| earlier.iter().all(|&other| distance([dot; 2], other) > 0.2))
                );
            }
            leaders_seen += leaders.len();
        }
        assert!(leaders_seen > 40, "{leaders_seen}");
    }

    #[test]
    fn a_name_never_stands_over_a_neighbour() {
        let (own, neighbour) = ([290.0, 100.0], [200.0, 100.0]);
        let mut layout = Layout::new([[0.0; 2], [300.0; 2]], vec![own, neighbour], Vec::new());
        assert!(layout.place(own, 150.0).is_none());
        assert!(layout.place(neighbour, 150.0).is_some());
    }
}
