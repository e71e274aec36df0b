//! The part of the model that describes an engine and its workload.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::record::is_default;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Engine {
    pub kind: EngineKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_timeout_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub launcher: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_path: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_key_env: Option<String>,
    /// Leave the engine's prefix cache on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix_cache: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineKind {
    LlamaCpp,
    Vllm,
    Sglang,
    TensorrtLlm,
    Ollama,
    Transformers,
    Openai,
}

impl EngineKind {
    /// As a study spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::LlamaCpp => "llama_cpp",
            Self::Vllm => "vllm",
            Self::Sglang => "sglang",
            Self::TensorrtLlm => "tensorrt_llm",
            Self::Ollama => "ollama",
            Self::Transformers => "transformers",
            Self::Openai => "openai",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    #[serde(skip_serializing_if = "is_default")]
    pub prompts: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub input_tokens: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub requests: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub duration_seconds: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub concurrency: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub rate: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub trace: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub output_length: OutputLength,
    #[serde(skip_serializing_if = "is_default")]
    pub warmup: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub warmup_seconds: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub window: Window,
    #[serde(skip_serializing_if = "is_default")]
    pub api: Api,
    #[serde(skip_serializing_if = "is_default")]
    pub temperature: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub seed: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub extra_body: Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub save_responses: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub slo: Option<Slo>,
    #[serde(skip_serializing_if = "is_default")]
    pub request_timeout_seconds: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub turns: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub think_seconds: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub system: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub shared_prefix_tokens: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub prefix_groups: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub input_spread: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub output_spread: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub burstiness: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub seed_per_cycle: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub prompt_field: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub trace_unit: Option<TraceUnit>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputLength {
    #[default]
    Fixed,
    Natural,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    #[default]
    Whole,
    Steady,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    #[default]
    Chat,
    Completions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slo {
    #[serde(skip_serializing_if = "is_default")]
    pub ttft_seconds: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub tpot_seconds: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub latency_seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TraceUnit {
    Seconds,
    Milliseconds,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Container {
    #[serde(default)]
    pub tool: ContainerTool,
    pub image: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mounts: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContainerTool {
    #[default]
    Docker,
    Podman,
    Apptainer,
}
