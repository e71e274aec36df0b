//! `llem bench`: writes a study for a server that is already running, and runs it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::value_parser;
use serde_json::json;

use super::session::RunFlags;
use super::values::{Limit, limit};
use super::{exec, output, runs};
use crate::engine::{self, Inspected};
use crate::record::{Exit, Refuse, text};
use crate::store::layout;
use crate::study::{self, Defaults, Engine, Limits, Overrides};
use crate::{refuse, run};

const NAME: &str = "bench";
const STUDY_FILE: &str = "study.ncl";
const INPUT_TOKENS: u32 = 128;
const MAX_TOKENS: u32 = 128;
const MOST_LISTED: usize = 30;
/// Ollama cannot be held to a length, and a model that stopped early would be charged its prompt on fewer tokens.
const ASK_FOR_LENGTH: &str = "Write a very long story that uses these words. Never stop.";

/// Measure a server that is already running, with no study to write
#[derive(clap::Args)]
#[command(after_help = "Examples:
  llem bench http://localhost:8000
  llem bench http://localhost:11434 --model llama3.2 --model qwen3
  llem bench http://localhost:8000 --workload chat --concurrency 8,32,128 --slo ttft=0.5,tpot=0.03")]
pub struct Args {
    /// An OpenAI-compatible server, such as vLLM, llama.cpp or Ollama
    url: String,
    /// Repeat it to compare models [default: the server's only one]
    #[arg(long = "model", value_name = "NAME")]
    models: Vec<String>,
    /// Requests in flight
    #[arg(long, value_name = "N,…", value_delimiter = ',', default_value = "1",
          value_parser = value_parser!(u32).range(1..=65_536))]
    concurrency: Vec<u32>,
    /// The lengths of published traffic, in place of short requests
    #[arg(long, value_name = "NAME", ignore_case = true)]
    workload: Option<Shape>,
    /// The length of each prompt [default: 128, or the workload's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    input_tokens: Option<u32>,
    /// The length of each answer [default: 128, or the workload's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    max_tokens: Option<u32>,
    /// Limits that 95% of requests must meet: ttft, tpot, latency or first_answer
    #[arg(long, value_name = "KEY=SECONDS,…", value_delimiter = ',', value_parser = limit)]
    slo: Vec<Limit>,
    /// The name of the variable that holds the server's key
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,
    /// The run's folder [default: results/bench-TIMESTAMP]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The names in `llem.workloads`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Shape {
    Chat,
    Code,
    Rag,
    Reasoning,
    Agent,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    run::accept_signals();
    if !args.url.contains("://") {
        args.url.insert_str(0, "http://");
    }
    if let Some(mistake) = study::url_mistake(&args.url, "http://localhost:8000", "use --api-key-env") {
        refuse!("URL: {mistake}");
    }
    let engine: Engine =
        serde_json::from_value(json!({"kind": "openai", "url": args.url, "api_key_env": args.api_key_env}))?;
    let server = engine::inspect(&engine).or_refuse()?;
    args.models = choose_models(&args, &server)?;
    if engine::is_remote(&engine) {
        output::note("The server is on another machine, so llem measures its speed but not its energy.");
    }

    let mut dir = runs::choose_dir(args.out.as_deref(), NAME)?;
    let is_new = args.out.is_none() || !dir.exists();
    if args.out.is_none() {
        runs::claim(&mut dir, NAME)?;
    }
    let path = dir.join(STUDY_FILE);
    let cannot_write = || format!("cannot write {}; choose another --out", path.display());
    let created = fs::create_dir_all(&dir).and_then(|()| File::create_new(&path));
    let written =
        created.with_context(cannot_write).or_refuse()?.write_all(source(&args, &server).as_bytes());
    let outcome = written.with_context(cannot_write).and_then(|()| {
        let loaded = study::load(&path, &Overrides::default(), Defaults::CURRENT, &Limits::default())?;
        exec::begin(&RunFlags::default(), false, &dir, loaded, None)
    });
    if dir.join(layout::DEFINITION).exists() {
        output::note(&how_to_grow(&dir));
    } else {
        // A refusal leaves nothing behind.
        let _ = fs::remove_file(&path).and_then(|()| if is_new { fs::remove_dir(&dir) } else { Ok(()) });
    }
    outcome
}

fn how_to_grow(dir: &Path) -> String {
    let shown = dir.to_string_lossy();
    let file = dir.join(STUDY_FILE);
    format!("To try more, edit {} and run: llem resume {} --replan", file.display(), text::shell_word(&shown))
}

/// A server may answer to any name with its one model, so a name that it does not list is refused.
fn choose_models(args: &Args, server: &Inspected) -> anyhow::Result<Vec<String>> {
    let names = server.models.iter().map(|name| format!("  {}", text::printable(name)));
    let listed = text::first_lines(names, MOST_LISTED, "  ").join("\n");
    let is_listed = |name: &&String| {
        server.models.is_empty()
            || server.models.iter().any(|known| known == *name || *known == format!("{name}:latest"))
    };
    match (args.models.iter().find(|name| !is_listed(name)), &args.models[..], &server.models[..]) {
        (Some(unknown), ..) => {
            refuse!("--model: the server has no `{}`; it lists:\n{listed}", text::printable(unknown))
        }
        (None, [], []) => refuse!("{} lists no model; check the address, or name one with --model", args.url),
        (None, [], [only]) => Ok(vec![only.clone()]),
        (None, [], _) => {
            refuse!("the server has several models; choose with --model, once for each to compare:\n{listed}")
        }
        (None, named, _) => Ok(named.to_vec()),
    }
}

/// A Nickel string that holds exactly this text.
fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' | '%' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\x{:02x}", c as u8),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

/// The items of a Nickel array, each once.
fn items(all: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    all.filter(|item| seen.insert(item.clone())).collect()
}

fn source(args: &Args, server: &Inspected) -> String {
    let models = items(args.models.iter().map(|name| quoted(name)));
    let streams = items(args.concurrency.iter().map(u32::to_string));
    let by = if models.len() > 1 && streams.len() > 1 && args.slo.is_empty() {
        " by = [\"concurrency\"] "
    } else {
        ""
    };

    let mut engine = format!("kind = 'openai, url = {}, model = p.model", quoted(&args.url));
    engine.extend(args.api_key_env.iter().map(|name| format!(", api_key_env = {}", quoted(name))));
    if matches!(args.workload, Some(Shape::Rag | Shape::Reasoning | Shape::Agent)) {
        engine += ", prefix_cache = true";
    }

    let shape = args.workload.map(|shape| format!("llem.workloads.{shape:?} & ").to_lowercase());
    let tokens = |given: Option<u32>, usual: u32| given.or(shape.is_none().then_some(usual));
    let mut load = vec![
        "concurrency = p.concurrency,".to_owned(),
        "# Random words. For your own prompts, put `prompts = \"file.jsonl\"` in place of `input_tokens`."
            .into(),
    ];
    load.extend(tokens(args.input_tokens, INPUT_TOKENS).map(|tokens| format!("input_tokens = {tokens},")));
    load.extend(tokens(args.max_tokens, MAX_TOKENS).map(|tokens| format!("max_tokens = {tokens},")));
    if server.is_ollama {
        load.push("# Ollama cannot be held to a length, so each model is asked to fill it.".into());
        load.push(format!("system = {},", quoted(ASK_FOR_LENGTH)));
    }
    let slo = std::collections::BTreeMap::from_iter(args.slo.iter().copied());
    load.extend(slo.iter().map(|(key, seconds)| format!("slo.{key}_seconds = {seconds},")));

    let (models, streams, shape) = (models.join(", "), streams.join(", "), shape.unwrap_or_default());
    let load = load.join("\n        ");
    // On a noisy machine a load may take minutes to settle, and the cycles' intervals show that noise anyway.
    let length = if args.workload.is_none() && args.slo.is_empty() {
        "duration_seconds = 6,"
    } else {
        "# A run lasts until its throughput has settled to this share, and any limits can be judged.\n        precision = 0.05,"
    };
    format!(
        r#"# Written by `llem bench`. After an edit, `llem resume --replan` runs only what is new.
let llem = import "llem.ncl" in
{{
  name = "{NAME}",

  # Without a `metric`, the least energy per token wins; or, where no meter sees the server, the most tokens a second.
  question = {{{by}}},

  # Each experiment runs three times, in shuffled order, which gives the intervals.
  # A GPU draws more once it is warm: add `heat_up = {{}}` to wait for that.
  execution = {{ cycles = 3, config_gap_seconds = 1 }},

  # Idle power is not measured. Remove this line for `net_joules`.
  measurement.baseline_seconds = 0,

  # One experiment for each combination of these lists.
  experiments =
    llem.sweep {{ model = [{models}], concurrency = [{streams}] }} (fun p => {{
      engine = {{ {engine} }},
      workload = {shape}{{
        {load}
        # Unmeasured requests come first, so that no run includes a model's loading.
        warmup = p.concurrency,
        {length}
      }},
    }}),
}} | llem.Study
"#
    )
}
