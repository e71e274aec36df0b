//! `llem init`: a study to start from, and the library beside it for editors.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::json;

use super::{output, values};
use crate::estimate::Profile;
use crate::record::{Exit, Refuse, metric, text};
use crate::refuse;
use crate::report::read_trace;
use crate::study::{self, DHALL_LIBRARY, EngineKind, NICKEL_LIBRARY, TraceUnit, Workload};

const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Write a short study that runs as it stands
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  llem init && llem exec\n  llem init --dhall --engine vllm")]
pub struct Args {
    /// Write study.dhall instead of study.ncl
    #[arg(long)]
    dhall: bool,
    /// Start from an engine: llama_cpp, vllm, sglang, tensorrt_llm, ollama, transformers or openai
    #[arg(long, value_name = "KIND", value_parser = engine_kind)]
    engine: Option<EngineKind>,
    /// Write the study that `llem estimate` needs for this trace [default engine: vllm]
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// seconds or milliseconds, where the trace's format does not say
    #[arg(long, value_name = "UNIT", value_parser = values::trace_unit, requires = "trace")]
    trace_unit: Option<TraceUnit>,
    /// Write or renew only the library that editors read (llem.ncl or llem.dhall)
    #[arg(long, conflicts_with_all = ["engine", "trace"])]
    library: bool,
}

fn engine_kind(word: &str) -> Result<EngineKind, String> {
    study::parse_choice("experiments.engine.kind", word)
}

struct Starter {
    study_file: &'static str,
    library_file: &'static str,
    library: &'static str,
    with_command: &'static str,
    with_engine: &'static str,
    with_trace: &'static str,
}

const NICKEL: Starter = Starter {
    study_file: "study.ncl",
    library_file: "llem.ncl",
    library: NICKEL_LIBRARY,
    with_command: include_str!("../../schemas/starters/command.ncl"),
    with_engine: include_str!("../../schemas/starters/engine.ncl"),
    with_trace: include_str!("../../schemas/starters/trace.ncl"),
};

const DHALL: Starter = Starter {
    study_file: "study.dhall",
    library_file: "llem.dhall",
    library: DHALL_LIBRARY,
    with_command: include_str!("../../schemas/starters/command.dhall"),
    with_engine: include_str!("../../schemas/starters/engine.dhall"),
    with_trace: include_str!("../../schemas/starters/trace.dhall"),
};

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let starter = if args.dhall { DHALL } else { NICKEL };
    let Starter { study_file, library_file, .. } = starter;
    if args.library {
        write_library(&starter).or_refuse()?;
        output::print(&format!("Wrote {library_file}.\n"))?;
        return Ok(Exit::SUCCESS);
    }
    let text = match (&args.trace, args.engine) {
        (Some(trace), kind) => {
            let kind = kind.unwrap_or(EngineKind::Vllm);
            for_engine(starter.with_trace, kind).replace("@LOADS@", &loads(trace, args.trace_unit, kind)?)
        }
        (None, Some(kind)) => for_engine(starter.with_engine, kind),
        (None, None) => starter.with_command.into(),
    };
    write_study(study_file, &text)?;
    let beside = match write_library(&starter) {
        Ok(()) => format!(", and {library_file} for your editor"),
        Err(error) => {
            output::warn(&format!("{error:#}; llem uses its built-in copy"));
            String::new()
        }
    };
    // study.ncl would be chosen first.
    let named = if args.dhall && Path::new(NICKEL.study_file).exists() { " study.dhall" } else { "" };
    output::print(&format!(
        "Wrote {study_file}{beside}. Next:\n  llem plan{named}    shows what it would run\n  llem exec{named}    runs it\n"
    ))?;
    if let Some(trace) = &args.trace {
        let file = trace.to_string_lossy();
        let unit = args.trace_unit.map(|unit| format!(" --trace-unit {}", text::plain(&json!(unit))));
        let flags = format!("--trace {}{}", text::shell_word(&file), unit.unwrap_or_default());
        output::print(&format!("  llem estimate {flags}\n"))?;
    }
    Ok(Exit::SUCCESS)
}

fn serves_few(kind: EngineKind) -> bool {
    matches!(kind, EngineKind::LlamaCpp | EngineKind::Ollama | EngineKind::Transformers)
}

/// Records that read the same in both languages.
fn loads(trace: &Path, trace_unit: Option<TraceUnit>, kind: EngineKind) -> anyhow::Result<String> {
    let mut profile = Profile::default();
    read_trace(trace, &Workload { trace_unit, ..Workload::default() }, |request| {
        profile.add(request);
        Ok(true)
    })?;
    let record = |[streams, input, output]: [u32; 3]| {
        format!("  {{ concurrency = {streams}, input_tokens = {input}, max_tokens = {output} }}")
    };
    let loads = profile.loads(if serves_few(kind) { 4 } else { 128 });
    Ok(loads.into_iter().map(record).collect::<Vec<_>>().join(",\n"))
}

fn for_engine(template: &str, kind: EngineKind) -> String {
    let started =
        "llem starts the engine, which must be installed, and stops it again. Put your own model here.";
    let (field, value, note) = match kind {
        EngineKind::Openai => {
            ("url", "http://127.0.0.1:8000", "A server that is already running. Put its address here.")
        }
        EngineKind::LlamaCpp => {
            ("model", "model.gguf", "Needs llama-server on PATH. Put the path of a GGUF file here.")
        }
        EngineKind::Ollama => ("model", "smollm2:135m", started),
        _ => ("model", SMALL_MODEL, started),
    };
    // A study that asks for energy where nothing measures it would stop after its first run.
    let (metric, question) = if crate::meter::survey().is_ok_and(|survey| !survey.scope.is_empty()) {
        (
            metric::PER_TOKEN,
            "Which setting takes the least energy per token, with 95% of requests within the `slo`?",
        )
    } else {
        (
            metric::THROUGHPUT,
            "`llem init` found no energy meter. Where there is one, ask for \"joules_per_output_token\".",
        )
    };
    let blanks = [
        ("@KIND@", kind.name()),
        ("@FIELD@", field),
        ("@VALUE@", value),
        ("@NOTE@", note),
        ("@METRIC@", metric),
        ("@QUESTION@", question),
        ("@MOST@", if serves_few(kind) { "4" } else { "64" }),
    ];
    blanks.into_iter().fold(template.to_owned(), |text, (blank, filling)| text.replace(blank, filling))
}

fn write_study(name: &str, text: &str) -> anyhow::Result<()> {
    let mut file = match File::create_new(name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            refuse!("{name} already exists, and is left as it is: move it, or start in another folder")
        }
        created => created.with_context(|| format!("cannot write {name}")).or_refuse()?,
    };
    file.write_all(text.as_bytes()).with_context(|| {
        let _ = fs::remove_file(name);
        format!("cannot write {name}")
    })
}

/// Replaces an earlier copy, known by its first line, and no other file.
fn write_library(starter: &Starter) -> anyhow::Result<()> {
    let name = starter.library_file;
    let is_copy =
        || fs::read_to_string(name).is_ok_and(|text| text.lines().next() == starter.library.lines().next());
    anyhow::ensure!(
        fs::symlink_metadata(name).is_err() || is_copy(),
        "{name} is not llem's library, and is left as it is"
    );
    fs::write(name, starter.library).with_context(|| format!("cannot write {name}"))
}
