//! The command line: a file per command, each wiring the parts together.

mod compare;
mod completions;
mod doctor;
mod init;
mod output;
mod report;
mod study_args;

use clap::{Parser, Subcommand};

use crate::record::Exit;

/// Plan, run and resume studies of what LLM inference costs in energy and time.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  llem init && llem plan && llem exec")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Report(report::Args),
    Compare(compare::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

pub fn run() -> anyhow::Result<Exit> {
    // llem's own children bypass the parser: they are no part of the interface or its completions.
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    if let [_, child, rest @ ..] = words.as_slice() {
        match child.as_str() {
            "__evaluate" => return crate::study::evaluator_main(rest),
            "__keeper" => {
                return crate::process::keeper_main(std::env::args_os().nth(2).as_ref().map(AsRef::as_ref));
            }
            "__engine" => return crate::engine::harness_main(rest),
            "__gpu" => return crate::meter::gpu_settings_main(rest),
            _ => {}
        }
    }
    match Cli::parse().command {
        Command::Init(args) => init::run(args),
        Command::Report(args) => report::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args),
    }
}
