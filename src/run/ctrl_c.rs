//! What a press of Ctrl+C means. Pure.

const SECOND_PRESS_SECONDS: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    /// One press interrupts.
    Off,
    /// It takes two; this is when the last lone one came.
    On(Option<f64>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    AskAgain,
    Interrupt,
    Force,
}

pub fn press(guard: Guard, already_interrupted: bool, now: f64) -> (Guard, Meaning) {
    match guard {
        _ if already_interrupted => (guard, Meaning::Force),
        Guard::Off => (guard, Meaning::Interrupt),
        Guard::On(Some(last)) if now - last <= SECOND_PRESS_SECONDS => (Guard::On(None), Meaning::Interrupt),
        Guard::On(_) => (Guard::On(Some(now)), Meaning::AskAgain),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unguarded_presses_interrupt_and_then_force() {
        assert_eq!(press(Guard::Off, false, 0.0).1, Meaning::Interrupt);
        assert_eq!(press(Guard::Off, true, 0.0).1, Meaning::Force);
    }

    #[test]
    fn a_guarded_press_counts_for_two_seconds() {
        let (armed, first) = press(Guard::On(None), false, 10.0);
        assert_eq!(first, Meaning::AskAgain);
        assert_eq!(press(armed, false, 12.0).1, Meaning::Interrupt);
        assert_eq!(press(armed, false, 12.001), (Guard::On(Some(12.001)), Meaning::AskAgain));
        assert_eq!(press(armed, true, 99.0).1, Meaning::Force);
    }
}
