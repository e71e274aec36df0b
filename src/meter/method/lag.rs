//! Takes the lag out of power readings that are means of the last second.
//!
//! Which cards and drivers give such means is not as NVML's manual says, so the readings decide: a mean
//! of a second needs a second to follow a step, and an instant reading jumps.

use super::curve::Curve;
use super::phases::Span;
use crate::meter::sensor::Fault;

pub const MEAN_SECONDS: f64 = 1.0;
/// By the time it is read, the second that a mean covers has been over for about so long.
const AGE_SECONDS: f64 = 0.1;
/// Between readings this close, a mean moves by less than `JUMP` of the whole swing.
const CLOSE_SECONDS: f64 = 0.25;
const JUMP: f64 = 0.4;
/// The lag does not matter to power that moves by less than this share.
const STEADY: f64 = 0.1;

#[derive(Default)]
pub struct LagCheck {
    last: Option<(f64, f64)>,
    largest_jump: f64,
}

impl LagCheck {
    pub fn push(&mut self, at: f64, watts: f64) {
        if let Some((_, before)) =
            self.last.replace((at, watts)).filter(|(then, _)| at - then <= CLOSE_SECONDS)
        {
            self.largest_jump = self.largest_jump.max((watts - before).abs());
        }
    }

    /// Given the lowest and the highest reading.
    pub fn shows_lag(&self, (lowest, highest): (f64, f64)) -> bool {
        highest - lowest > STEADY * highest && self.largest_jump < JUMP * (highest - lowest)
    }
}

/// When the means that lie wholly inside a span are read.
pub fn means_inside(span: Span) -> Span {
    Span { begin: span.begin + MEAN_SECONDS + AGE_SECONDS, end: span.end + AGE_SECONDS }
}

/// From those means. Together they weigh its first and its last second by a
/// half, and the means of just those seconds give the other half. The curve needs their edges.
pub fn joules(means: &Curve, span: Span) -> Result<f64, Fault> {
    let inside = means_inside(span);
    if inside.seconds() < 0.0 {
        return Err(Fault::Lagging);
    }
    let ends = means.watts_at(inside.begin)? + means.watts_at(inside.end)?;
    Ok(means.sum(&[inside])?.joules + ends * MEAN_SECONDS / 2.0)
}
