//! The load's side of `heat_up`. It makes a file when it begins, which llem removes once the temperature stands still.

use std::cell::Cell;
use std::fs::File;

use anyhow::{Context, Result};

use super::attempt::AttemptFiles;
use crate::record::{Warning, code};
use crate::sys::monotonic;

/// In the attempt's folder.
pub const HEATING_FILE: &str = "llem-heating";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Until(f64),
    Over,
    TimedOut,
}

pub struct Heating<'a> {
    attempt: &'a AttemptFiles,
    state: Cell<State>,
}

impl<'a> Heating<'a> {
    pub fn begin(attempt: &'a AttemptFiles, most_seconds: Option<f64>) -> Result<Self> {
        if most_seconds.is_some() {
            File::create(attempt.dir.join(HEATING_FILE))
                .with_context(|| format!("cannot create {HEATING_FILE}"))?;
        }
        let state = most_seconds.map_or(State::Over, |seconds| State::Until(monotonic() + seconds));
        Ok(Self { attempt, state: Cell::new(state) })
    }

    pub fn goes_on(&self) -> bool {
        let State::Until(deadline) = self.state.get() else { return false };
        let is_moving = self.attempt.dir.join(HEATING_FILE).exists();
        if is_moving && monotonic() < deadline {
            return true;
        }
        self.state.set(if is_moving { State::TimedOut } else { State::Over });
        false
    }

    pub fn warning(&self) -> Option<Warning> {
        let message = "the temperature was still moving when the window opened; raise heat_up.max_seconds";
        (self.state.get() == State::TimedOut).then(|| Warning::new(code::HEAT_UP_TIMEOUT, message))
    }
}
