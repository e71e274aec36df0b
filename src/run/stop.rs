//! The reasons for which a run ends early. Pure.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};

use crate::record::{Exit, RunStatus, text};
use crate::store::{Closing, Displaced};

#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    Signal(i32),
    /// `llem stop`.
    Requested,
    AfterCurrent,
    Takeover,
    /// Slurm's time limit is near.
    SlotEnding,
    OutOfTime(f64),
    /// Too many failures, or a reason to distrust further measurements. Other lanes' attempts finish.
    Failing(String),
    /// Results can no longer be saved.
    NoStorage(String),
    /// The run's folder has been moved, removed or replaced.
    Displaced(Displaced),
    /// A bug in llem.
    Panic(String),
}

impl Stop {
    pub fn no_storage(error: anyhow::Error) -> Self {
        error.downcast().map_or_else(|error| Self::NoStorage(format!("{error:#}")), Self::Displaced)
    }

    pub fn input_changed(path: &std::path::Path) -> Self {
        let advice = "put it back, or resume with --replan to repeat what used it";
        Self::Failing(format!("The input {} has changed; {advice}", path.display()))
    }

    pub fn cuts_attempts(&self) -> bool {
        !matches!(self, Self::AfterCurrent | Self::Failing(_))
    }

    pub fn reason(&self) -> String {
        match self {
            Self::Signal(SIGINT) => "User interrupted (Ctrl+C)".into(),
            Self::Signal(SIGHUP) => "The terminal hung up (SIGHUP)".into(),
            Self::Signal(number) => format!("Terminated by {}", signal_name(*number)),
            Self::Requested => "Stopped by `llem stop`".into(),
            Self::AfterCurrent => "Stopped by `llem stop --after-current`".into(),
            Self::Takeover => "Taken over by `llem resume --takeover`".into(),
            Self::SlotEnding => "The Slurm job reached its time limit".into(),
            Self::OutOfTime(seconds) => format!("max_seconds ({}) reached", text::duration(*seconds)),
            Self::Failing(why) => why.clone(),
            Self::Displaced(displaced) => displaced.to_string(),
            Self::Panic(what) => {
                format!(
                    "A bug in llem ended the run ({what}). What had finished is saved; please report the bug"
                )
            }
            Self::NoStorage(why) => {
                format!(
                    "Cannot save: {why}. Free some space, or make sure that the run's folder is in place and writable"
                )
            }
        }
    }

    pub fn exit(&self) -> Exit {
        match self {
            Self::Signal(number) => Exit::signal(*number),
            Self::Requested | Self::AfterCurrent | Self::Takeover => Exit::signal(SIGTERM),
            Self::SlotEnding => Exit::signal(SIGUSR1),
            Self::OutOfTime(_) => Exit::OUT_OF_TIME,
            Self::Failing(_) | Self::NoStorage(_) | Self::Displaced(_) | Self::Panic(_) => Exit::FAILED,
        }
    }

    pub fn closing(&self, some_node_failed: bool) -> Closing {
        let failed = some_node_failed && matches!(self, Self::Failing(_));
        let status = if failed { RunStatus::Failed } else { RunStatus::Interrupted };
        Closing { status, abort_reason: Some(self.reason()) }
    }
}

pub fn signal_name(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}
