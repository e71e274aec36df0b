//! What each field of a study may hold. A test keeps the model, both libraries and the docs in step with it.

use super::super::limits::{LONGEST_SECONDS, MOST_NODES, thousands};
use super::super::suggest::either;

#[derive(Clone, Copy)]
pub enum Shape {
    Bool,
    /// A string that is not empty.
    Text,
    /// A string or a number, as a command's word or a variable's value.
    Word,
    Whole {
        least: u64,
        most: u64,
    },
    Number {
        least: f64,
        most: f64,
    },
    /// A number above zero.
    Positive {
        most: f64,
    },
    Choice(&'static [&'static str]),
    /// A list of words that starts with a program.
    Command,
    List(&'static Shape),
    Record(&'static [Field]),
    Env,
    Params,
    /// A record of any data.
    Json,
    /// A list, or a record of lists, of [`EXPERIMENT`].
    Experiments,
}

impl Shape {
    /// What a message says was expected.
    pub fn describe(self) -> String {
        let bound = |most: f64| match most {
            LONGEST_SECONDS => "a year".to_owned(),
            _ => thousands(most as u64),
        };
        let noun = |most: f64| if most == LONGEST_SECONDS { "a number of seconds" } else { "a number" };
        match self {
            Self::Bool => "true or false".into(),
            Self::Text => "a string".into(),
            Self::Word => "a string or a number".into(),
            Self::Whole { least, most } => format!("a whole number from {least} to {}", thousands(most)),
            Self::Number { least, most } => format!("{} from {least} to {}", noun(most), bound(most)),
            Self::Positive { most } => format!("{} above 0 and up to {}", noun(most), bound(most)),
            Self::Choice(names) => either(names),
            Self::Command | Self::List(Self::Word) => "a list of words".into(),
            Self::List(Self::Text) => "a list of strings".into(),
            Self::List(_) => "a list of records".into(),
            Self::Record(_) | Self::Env | Self::Params | Self::Json => "a record".into(),
            Self::Experiments => "a list of experiments".into(),
        }
    }

    /// The fields of the records that it holds.
    pub fn fields(self) -> &'static [Field] {
        match self {
            Self::Record(fields) => fields,
            Self::List(item) => item.fields(),
            Self::Experiments => EXPERIMENT,
            _ => &[],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
}

const fn required(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, required: true }
}

const fn optional(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, required: false }
}

const fn whole(least: u64, most: u64) -> Shape {
    Shape::Whole { least, most }
}

const SECONDS: Shape = Shape::Number { least: 0.0, most: LONGEST_SECONDS };
const SOME_SECONDS: Shape = Shape::Positive { most: LONGEST_SECONDS };
const WORDS: Shape = Shape::List(&Shape::Word);
const TEXTS: Shape = Shape::List(&Shape::Text);
const CYCLES: Shape = whole(1, MOST_NODES);
const RETRIES: Shape = whole(0, 1000);
const SEED: Shape = whole(0, u64::MAX);
const TOKENS: Shape = whole(1, 10_000_000);
const MEGAHERTZ: Shape = whole(1, 100_000);

const ORDERS: &[&str] = &["interleave", "sequential", "reverse", "shuffle", "latin_square"];
const ENGINES: &[&str] = &["llama_cpp", "vllm", "sglang", "tensorrt_llm", "ollama", "transformers", "openai"];

pub const STUDY: &[Field] = &[
    required("name", Shape::Text),
    required("experiments", Shape::Experiments),
    optional("setup", Shape::List(&Shape::Record(STEP))),
    optional("finish", Shape::List(&Shape::Record(STEP))),
    optional("execution", Shape::Record(EXECUTION)),
    optional("measurement", Shape::Record(MEASUREMENT)),
    optional("question", Shape::Record(QUESTION)),
    optional("metrics", Shape::List(&Shape::Record(METRIC))),
    optional("cost", Shape::Record(COST)),
];

const BETTER: Shape = Shape::Choice(&["low", "high"]);
const PRICE: Shape = Shape::Number { least: 0.0, most: 1_000_000.0 };
const SPREAD: Shape = Shape::Number { least: 0.0, most: 5.0 };

const QUESTION: &[Field] = &[
    optional("metric", Shape::Text),
    optional("better", BETTER),
    optional("where", TEXTS),
    optional("by", TEXTS),
];

const METRIC: &[Field] = &[
    required("name", Shape::Text),
    optional("formula", Shape::Text),
    optional("unit", Shape::Text),
    optional("better", BETTER),
];

const COST: &[Field] = &[
    optional("usd_per_kwh", PRICE),
    optional("usd_per_gpu_hour", PRICE),
    optional("grams_per_kwh", PRICE),
    optional("pue", Shape::Number { least: 1.0, most: 10.0 }),
];

const SEARCH: &[Field] =
    &[optional("tolerance", Shape::Positive { most: 1.0 }), optional("max_runs", CYCLES)];

const CONTAINER: &[Field] = &[
    optional("tool", Shape::Choice(&["docker", "podman", "apptainer"])),
    required("image", Shape::Text),
    optional("cache", Shape::Text),
    optional("mounts", TEXTS),
    optional("args", WORDS),
];

const EXECUTION: &[Field] = &[
    optional("cycles", CYCLES),
    optional("order", Shape::Choice(ORDERS)),
    optional("seed", SEED),
    optional("config_gap_seconds", SECONDS),
    optional("cycle_gap_seconds", SECONDS),
    optional("timeout_seconds", SOME_SECONDS),
    optional("stall_seconds", SOME_SECONDS),
    optional("retries", RETRIES),
    optional("grace_seconds", SECONDS),
    optional("cleanup_timeout_seconds", SOME_SECONDS),
    optional("max_consecutive_failures", whole(1, u32::MAX as u64)),
    optional("max_seconds", SOME_SECONDS),
    optional("on_failure", Shape::Choice(&["continue", "skip_experiment", "stop"])),
    optional("cool_down", Shape::Record(COOL_DOWN)),
    optional("until", Shape::Record(UNTIL)),
    optional("keep_engine", Shape::Choice(&["run", "cycle", "study"])),
    optional("search", Shape::Record(SEARCH)),
    optional("notify", Shape::Command),
];

const COOL_DOWN: &[Field] = &[
    optional("within_celsius", Shape::Number { least: 0.0, most: 100.0 }),
    optional("max_seconds", SECONDS),
];

const UNTIL: &[Field] = &[
    required("metric", Shape::Text),
    optional("precision", Shape::Positive { most: 1.0 }),
    required("max_cycles", CYCLES),
];

const MEASUREMENT: &[Field] = &[
    optional("energy", TEXTS),
    optional("gpus", WORDS),
    optional("baseline_seconds", SECONDS),
    optional("interval_seconds", Shape::Number { least: 0.001, most: 3600.0 }),
    optional("require_energy", Shape::Bool),
    optional("meters", Shape::List(&Shape::Record(METER))),
    optional("gpu_method", Shape::Choice(&["auto", "counter", "power"])),
];

const METER: &[Field] = &[
    required("name", Shape::Text),
    optional("command", Shape::Command),
    optional("url", Shape::Text),
    optional("gpus", TEXTS),
];

const STEP: &[Field] = &[
    required("name", Shape::Text),
    required("command", Shape::Command),
    optional("env", Shape::Env),
    optional("cwd", Shape::Text),
    optional("needs", TEXTS),
    optional("timeout_seconds", SOME_SECONDS),
    optional("stall_seconds", SOME_SECONDS),
    optional("retries", RETRIES),
    optional("grace_seconds", SECONDS),
];

pub const EXPERIMENT: &[Field] = &[
    optional("name", Shape::Text),
    optional("params", Shape::Params),
    optional("command", Shape::Command),
    optional("engine", Shape::Record(ENGINE)),
    optional("workload", Shape::Record(WORKLOAD)),
    optional("container", Shape::Record(CONTAINER)),
    optional("env", Shape::Env),
    optional("cwd", Shape::Text),
    optional("needs", TEXTS),
    optional("prepare", Shape::Command),
    optional("score", Shape::Command),
    optional("cleanup", Shape::Command),
    optional("inputs", TEXTS),
    optional("gpu", Shape::Record(GPU)),
    optional("timeout_seconds", SOME_SECONDS),
    optional("stall_seconds", SOME_SECONDS),
    optional("retries", RETRIES),
    optional("grace_seconds", SECONDS),
];

const GPU: &[Field] = &[
    optional("power_limit_watts", Shape::Positive { most: 100_000.0 }),
    optional("clock_mhz", MEGAHERTZ),
    optional("memory_clock_mhz", MEGAHERTZ),
];

const ENGINE: &[Field] = &[
    required("kind", Shape::Choice(ENGINES)),
    optional("model", Shape::Text),
    optional("args", WORDS),
    optional("ready_timeout_seconds", SOME_SECONDS),
    optional("launcher", Shape::Command),
    optional("command", Shape::Command),
    optional("ready_path", Shape::Text),
    optional("url", Shape::Text),
    optional("api_key_env", Shape::Text),
    optional("prefix_cache", Shape::Bool),
];

const WORKLOAD: &[Field] = &[
    optional("prompts", Shape::Text),
    optional("input_tokens", TOKENS),
    optional("requests", whole(1, 10_000_000)),
    optional("duration_seconds", SOME_SECONDS),
    optional("concurrency", whole(1, 65_536)),
    optional("rate", Shape::Positive { most: 1_000_000.0 }),
    optional("trace", Shape::Text),
    optional("max_tokens", TOKENS),
    optional("output_length", Shape::Choice(&["fixed", "natural"])),
    optional("warmup", whole(0, 1_000_000)),
    optional("warmup_seconds", SECONDS),
    optional("window", Shape::Choice(&["whole", "steady"])),
    optional("api", Shape::Choice(&["chat", "completions"])),
    optional("temperature", Shape::Number { least: 0.0, most: 100.0 }),
    optional("seed", SEED),
    optional("extra_body", Shape::Json),
    optional("save_responses", Shape::Bool),
    optional("slo", Shape::Record(SLO)),
    optional("request_timeout_seconds", SOME_SECONDS),
    optional("turns", whole(1, 10_000)),
    optional("think_seconds", SECONDS),
    optional("system", Shape::Text),
    optional("shared_prefix_tokens", whole(0, 10_000_000)),
    optional("prefix_groups", whole(1, 1_000_000)),
    optional("input_spread", SPREAD),
    optional("output_spread", SPREAD),
    optional("burstiness", Shape::Number { least: 0.01, most: 1000.0 }),
    optional("seed_per_cycle", Shape::Bool),
    optional("prompt_field", Shape::Text),
    optional("trace_unit", Shape::Choice(&["seconds", "milliseconds"])),
];

const SLO: &[Field] = &[
    optional("ttft_seconds", SOME_SECONDS),
    optional("tpot_seconds", SOME_SECONDS),
    optional("latency_seconds", SOME_SECONDS),
];
