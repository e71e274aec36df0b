//! Writes to standard error: live lines where it is a terminal, and a log where it is not.

use std::io::{self, IsTerminal};
use std::mem::{Discriminant, discriminant};

use console::Style;

use super::terminal::Terminal;
use super::{Activity, Frame, Tone, keyboard, output};
use crate::record::text;

/// A log names an attempt that has run this long, so that it never looks dead.
const LONG_ATTEMPT_SECONDS: f64 = 60.0;

/// What a log last said of a lane.
type Announced = Option<(Discriminant<Activity>, bool)>;

pub struct Painter {
    terminal: Option<Terminal>,
    colours: bool,
    announced: Vec<Announced>,
}

impl Painter {
    pub fn new() -> Self {
        let can_draw = std::env::var_os("TERM").is_some_and(|term| !term.is_empty() && term != "dumb");
        let terminal = (can_draw && io::stderr().is_terminal()).then(Terminal::new);
        let colours = terminal.is_some() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { terminal, colours, announced: Vec::new() }
    }

    pub fn say(&mut self, tone: Tone, line: &str) {
        let style = match tone {
            Tone::Plain => Style::new(),
            Tone::Quiet => Style::new().dim(),
            Tone::Good => Style::new().green(),
            Tone::Notice => Style::new().yellow(),
            Tone::Bad => Style::new().red(),
        };
        if let Some(terminal) = &mut self.terminal {
            terminal.clear();
        }
        let line = format!("{}\n", style.force_styling(self.colours).apply_to(text::printable(line)));
        output::write_patiently(&line);
    }

    pub fn announce_gap(&mut self, lane: &str, gap: &Activity) {
        if self.terminal.is_none()
            && matches!(gap, Activity::Gap { remaining_seconds, .. } if *remaining_seconds > 0.0)
        {
            self.say(Tone::Plain, &format!("{lane}{}", gap.line(keyboard::is_ours())));
        }
    }

    pub fn undo_echoed_lines(&mut self, lines: usize) {
        self.terminal.iter_mut().for_each(|terminal| terminal.undo_echoed_lines(lines));
    }

    pub fn forget_live_lines(&mut self) {
        self.terminal.iter_mut().for_each(Terminal::forget);
    }

    pub fn draw(&mut self, frame: &Frame) {
        let Some(terminal) = &mut self.terminal else { return self.announce(frame) };
        // A job in the background must not draw over the shell's prompt.
        if keyboard::is_foreground(io::stderr()) {
            terminal.draw(frame, keyboard::is_ours());
        }
    }

    /// Logs the start of each long stretch that has no line of its own yet.
    fn announce(&mut self, frame: &Frame) {
        self.announced.resize(frame.lanes.len(), None);
        for (index, (lane, activity)) in frame.lanes.iter().enumerate() {
            let is_news = match activity {
                Activity::Attempt { seconds, .. } => *seconds >= LONG_ATTEMPT_SECONDS,
                Activity::Gap { until_cool, .. } => *until_cool,
                Activity::Baseline { .. } | Activity::Settling => true,
                Activity::Idle | Activity::StoppingEngine => false,
            };
            let current = Some((discriminant(activity), is_news));
            if std::mem::replace(&mut self.announced[index], current) != current && is_news {
                self.say(Tone::Plain, &format!("{lane}{}", activity.line(keyboard::is_ours())));
            }
        }
    }
}
