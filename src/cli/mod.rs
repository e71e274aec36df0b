//! The command line: a file per command, each wiring the parts together.

mod bench;
mod changes;
mod compare;
mod completions;
mod detach;
mod doctor;
mod estimate;
mod exec;
mod holders;
mod init;
mod job;
mod like;
mod output;
mod plan;
mod plot;
mod query_flags;
mod report;
mod resume;
mod runs;
mod session;
mod status;
mod stop;
mod study_args;
mod submit;
mod traffic_flags;
mod values;
mod wait;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use crate::record::Exit;

/// Plan, run and resume studies of what LLM inference costs in energy and time.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:\n  llem bench http://localhost:8000\n  llem init && llem plan && llem exec"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Bench(bench::Args),
    Init(init::Args),
    Plan(plan::Args),
    Exec(exec::Args),
    Resume(resume::Args),
    Status(status::Args),
    Stop(stop::Args),
    Submit(submit::Args),
    Report(report::Args),
    Plot(plot::Args),
    Compare(compare::Args),
    Fit(estimate::FitArgs),
    Estimate(estimate::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

pub fn run() -> anyhow::Result<Exit> {
    // llem's own children bypass the parser: they are no part of the interface or its completions.
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let words: Vec<String> = arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    if let [_, child, rest @ ..] = words.as_slice() {
        match child.as_str() {
            "__keeper" => return crate::process::keeper_main(rest),
            "__evaluate" => return crate::study::evaluator_main(rest),
            "__engine" => return crate::engine::harness_main(),
            "__server" => return crate::engine::parent_main(rest),
            "__container" => return crate::process::container::container_main(rest),
            "__gpu" => return crate::meter::gpu_settings_main(rest),
            "__notify" => return crate::notify::messenger_main(),
            "__job" => return job::job_main(rest),
            detach::MARKER => {
                let _ = nix::sys::prctl::set_name(c"llem");
                arguments.remove(1);
            }
            _ => {}
        }
    }
    match Cli::parse_from(arguments).command {
        Command::Bench(args) => bench::run(args),
        Command::Init(args) => init::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Exec(args) => exec::run(args),
        Command::Resume(args) => resume::run(args),
        Command::Status(args) => status::run(args),
        Command::Stop(args) => stop::run(args),
        Command::Submit(args) => submit::run(args),
        Command::Report(args) => report::run(args),
        Command::Plot(args) => plot::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Fit(args) => estimate::fit(args),
        Command::Estimate(args) => estimate::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => completions::run(args),
    }
}
