//! The typed study: the one model behind Nickel, Dhall and JSON.
//!
//! Defaults are left out when serialising, so a field added later moves no ID.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::{Cost, MetricDefinition, Question};
use super::engine::{Container, Engine, Workload};
use crate::record::is_default;

/// Flat, with nested records joined by dots. Values are strings, numbers, booleans or null.
pub type Params = BTreeMap<String, Value>;
pub type Env = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Study {
    pub name: String,
    pub experiments: Vec<Experiment>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: Vec<Step>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finish: Vec<Step>,
    #[serde(default)]
    pub execution: Execution,
    #[serde(default)]
    pub measurement: Measurement,
    #[serde(default, skip_serializing_if = "is_default")]
    pub question: Question,
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics: Vec<MetricDefinition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Cost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Execution {
    pub cycles: u32,
    pub order: Order,
    pub seed: Option<u64>,
    pub config_gap_seconds: f64,
    pub cycle_gap_seconds: f64,
    pub timeout_seconds: Option<f64>,
    pub stall_seconds: Option<f64>,
    pub retries: u32,
    pub grace_seconds: f64,
    pub cleanup_timeout_seconds: f64,
    pub max_consecutive_failures: u32,
    pub max_seconds: Option<f64>,
    pub on_failure: OnFailure,
    pub cool_down: Option<CoolDown>,
    pub until: Option<Until>,
    #[serde(skip_serializing_if = "is_default")]
    pub keep_engine: KeepEngine,
    #[serde(skip_serializing_if = "is_default")]
    pub search: Option<Search>,
    #[serde(skip_serializing_if = "is_default")]
    pub notify: Vec<String>,
}

impl Default for Execution {
    fn default() -> Self {
        Self {
            cycles: 1,
            order: Order::default(),
            seed: None,
            config_gap_seconds: 0.0,
            cycle_gap_seconds: 0.0,
            timeout_seconds: None,
            stall_seconds: None,
            retries: 0,
            grace_seconds: 2.0,
            cleanup_timeout_seconds: 30.0,
            max_consecutive_failures: 10,
            max_seconds: None,
            on_failure: OnFailure::default(),
            cool_down: None,
            until: None,
            keep_engine: KeepEngine::default(),
            search: None,
            notify: Vec::new(),
        }
    }
}

impl Execution {
    /// The most cycles that any experiment can get.
    pub fn most_cycles(&self) -> u32 {
        let further = self.until.as_ref().map_or(0, |until| until.max_cycles);
        self.cycles.max(further)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Interleave,
    Sequential,
    Reverse,
    Shuffle,
    LatinSquare,
}

impl Order {
    pub fn name(self) -> &'static str {
        match self {
            Self::Interleave => "interleave",
            Self::Sequential => "sequential",
            Self::Reverse => "reverse",
            Self::Shuffle => "shuffle",
            Self::LatinSquare => "latin_square",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    #[default]
    Continue,
    SkipExperiment,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CoolDown {
    pub within_celsius: f64,
    pub max_seconds: f64,
}

impl Default for CoolDown {
    fn default() -> Self {
        Self { within_celsius: 2.0, max_seconds: 300.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Until {
    pub metric: String,
    #[serde(default = "Until::default_precision")]
    pub precision: f64,
    pub max_cycles: u32,
}

impl Until {
    fn default_precision() -> f64 {
        0.02
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeepEngine {
    #[default]
    Run,
    Cycle,
    Study,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    pub tolerance: f64,
    pub max_runs: u32,
}

impl Default for Search {
    fn default() -> Self {
        Self { tolerance: 0.02, max_runs: 60 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Measurement {
    /// The scope of `energy_joules`: `gpu`, `cpu`, `dram` or `meter.NAME`.
    pub energy: Option<Vec<String>>,
    /// Indices or UUIDs.
    pub gpus: Option<Vec<String>>,
    pub baseline_seconds: f64,
    pub interval_seconds: f64,
    pub require_energy: bool,
    pub meters: Vec<OutsideMeter>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_method: GpuMethod,
}

impl Default for Measurement {
    fn default() -> Self {
        Self {
            energy: None,
            gpus: None,
            baseline_seconds: 30.0,
            interval_seconds: 0.1,
            require_energy: false,
            meters: Vec::new(),
            gpu_method: GpuMethod::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuMethod {
    #[default]
    Auto,
    Counter,
    Power,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutsideMeter {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gpus: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Experiment {
    /// Never empty once the study is loaded.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub params: Params,
    /// Empty exactly when there is an `engine`.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub engine: Option<Box<Engine>>,
    #[serde(skip_serializing_if = "is_default")]
    pub workload: Option<Box<Workload>>,
    #[serde(skip_serializing_if = "is_default")]
    pub container: Option<Box<Container>>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: Env,
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub prepare: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub score: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub cleanup: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Vec<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub gpu: GpuSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_seconds: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub stall_seconds: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub grace_seconds: Option<f64>,
}

impl Experiment {
    /// The name, followed by the params that it does not already spell out.
    pub fn label(&self) -> String {
        let params = describe_params(&self.params);
        if params.is_empty() || self.name == params {
            self.name.clone()
        } else {
            format!("{} {params}", self.name)
        }
    }

    /// `inputs`, and the workload's prompt and trace files.
    pub fn input_files(&self) -> impl Iterator<Item = &PathBuf> {
        let workload = self.workload.iter();
        let files = workload.flat_map(|workload| workload.prompts.iter().chain(&workload.trace));
        self.inputs.iter().chain(files)
    }
}

/// `level=1 tool=gzip`: also an experiment's default name, and so part of its ID.
pub fn describe_params(params: &Params) -> String {
    let pairs = params.iter().map(|(key, value)| match value {
        Value::String(text) => format!("{key}={text}"),
        other => format!("{key}={other}"),
    });
    pairs.collect::<Vec<_>>().join(" ")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GpuSettings {
    #[serde(skip_serializing_if = "is_default")]
    pub power_limit_watts: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub clock_mhz: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub memory_clock_mhz: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub name: String,
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Env,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cwd: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stall_seconds: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace_seconds: Option<f64>,
}
