//! Arguments in, exit status out.
#![deny(unsafe_code)]

mod cli;
mod engine;
mod meter;
mod plan;
mod process;
mod record;
mod report;
mod run;
mod search;
mod slurm;
mod stats;
mod store;
mod study;
mod sys;
mod ui;

use std::io::Write;
use std::process::ExitCode;

use record::{Exit, Refusal, text};

fn main() -> ExitCode {
    let exit = cli::run().unwrap_or_else(|error| {
        let message = format!("{error:#}");
        let lines: Vec<_> = message.lines().map(text::printable).collect();
        let _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
        if error.is::<Refusal>() { Exit::REFUSED } else { Exit::FAILED }
    });
    ExitCode::from(exit.0)
}
