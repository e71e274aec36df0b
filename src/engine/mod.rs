//! Engines and their workloads.
//!
//! An engine experiment lowers to an ordinary command, `llem __engine`. That harness sends the
//! load, and reports through the marks and metrics that any command may use. The server is a command
//! too, `llem __server`, which runs beside it and may outlive it.

mod attempt;
mod by_hand;
mod clock;
mod collector;
mod endpoint;
mod gpus;
mod grading;
mod harness;
mod heating;
mod inspect;
mod key;
mod launcher;
mod load;
mod phases;
mod placeholders;
mod preset;
mod preview;
mod records;
mod served;
mod server;
mod summary;
mod workload;

use serde::{Deserialize, Serialize};

pub use by_hand::{ByHand, FILE as BY_HAND_FILE, by_hand};
pub use gpus::{gpu_count, is_remote};
pub use grading::read_grades;
pub use harness::harness_main;
pub use heating::HEATING_FILE;
pub use inspect::{Inspected, inspect};
pub use key::Key;
pub use placeholders::Placeholders;
pub use preset::salt_cache;
pub use preview::WorkloadPreview;
pub use server::{ParentSettings, parent_main};
pub use summary::ServerSummary;
pub use workload::{TraceFile, TraceRow};

use crate::process::container;
use crate::record::metric;
use crate::study::{Derived, Engine, Experiment, Goal, Study, Window, Workload};
use crate::sys;
use crate::sys::tree::Identity;

/// In the attempt's folder. A workload's text can be too long for an argument.
const JOB_FILE: &str = "llem-job.json";
const SEED_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const PROBE_SECONDS: f64 = 3.0;

/// All that the harness needs to know.
#[derive(Serialize, Deserialize)]
pub struct HarnessJob {
    pub engine: Engine,
    pub workload: Workload,
    pub placeholders: Placeholders,
    /// The study's folder, where relative paths start.
    pub root: String,
    /// None for an engine at a `url`.
    pub server: Option<ServerAccess>,
    /// The run is one of a search's.
    pub is_searched: bool,
    /// It only guides the search, so its load is as short as can be.
    pub probe: bool,
    /// From [`limits_on`], and how many runs of an experiment they are judged on.
    pub limits: Vec<String>,
    pub cycles: u32,
    /// The names of the study's params and formulas.
    pub own_names: Vec<String>,
    /// The longest that the load heats the devices before its window.
    pub heat_up_seconds: Option<f64>,
}

impl HarnessJob {
    /// With the workload that this attempt sends.
    fn of_cycle(mut self, cycle: u64) -> Self {
        let workload = &mut self.workload;
        if workload.seed_per_cycle && cycle > 1 {
            // Keeps cycle 2 of seed 0 apart from cycle 1 of seed 1, in the 31 bits that every engine takes.
            workload.seed = workload
                .seed
                .wrapping_mul(SEED_STEP)
                .rotate_left(32)
                .wrapping_add(cycle)
                .wrapping_mul(SEED_STEP)
                >> 33;
        }
        self.probe &= workload.window == Window::Steady && workload.trace.is_none();
        if self.probe {
            (workload.requests, workload.duration_seconds) = (None, Some(PROBE_SECONDS));
            self.heat_up_seconds = None;
        }
        if self.probe && self.server.as_ref().is_some_and(|server| !server.is_new) {
            (workload.warmup, workload.warmup_seconds) = (Some(0), None);
        }
        self
    }

    fn leaves_name_to_llem(&self, name: &str) -> bool {
        metric::source(name) != Some(metric::Source::Offered) || self.own_names.iter().all(|own| own != name)
    }
}

/// The question's limits on an experiment. They hold also where it names no metric.
pub fn limits_on(experiment: &Experiment, study: &Study) -> Vec<String> {
    let is_choice = |condition: &_| study.is_choice(condition);
    let goal = Goal::new(
        &study.question,
        String::new(),
        false,
        &Derived::default(),
        experiment.has_slo(),
        is_choice,
    );
    goal.limits.iter().map(ToString::to_string).collect()
}

/// How an attempt is to use the server that llem holds for it.
#[derive(Serialize, Deserialize)]
pub struct ServerAccess {
    /// The server's own keeper.
    pub keeper: Identity,
    /// Another run may follow on it.
    pub is_kept: bool,
    /// No attempt has used it yet.
    pub is_new: bool,
    /// How long to idle after a start, for the meters.
    pub idle_seconds: f64,
    /// Runs a second command where the engine runs, while the engine is up.
    pub version_launcher: Vec<String>,
}

pub struct Lowered {
    pub command: Vec<String>,
    /// The name and the content of the file that the command reads in its attempt's folder.
    pub job_file: (String, String),
    /// The engine is no descendant of the command, so the tree's CPU time and memory are not its own.
    pub outside_tree: bool,
}

pub fn lower(job: HarnessJob) -> Lowered {
    let engine = &job.engine;
    let server = server_command(engine);
    Lowered {
        command: vec![sys::SELF_EXE.into(), "__engine".into()],
        // Every path in a job came from text, so it always serialises.
        job_file: (JOB_FILE.into(), serde_json::to_string(&job).unwrap_or_default()),
        outside_tree: server.as_deref().is_none_or(launcher::leaves_tree),
    }
}

/// The command line that starts the engine, with its placeholders unfilled. None for a `url`.
fn server_command(engine: &Engine) -> Option<Vec<String>> {
    engine.url.is_none().then(|| preset::launch(engine).words)
}

/// Whether the engine's own command line hands it to a client such as `docker`, whose GPUs are numbered anew.
pub fn runs_behind_client(engine: &Engine) -> bool {
    server_command(engine).is_some_and(|words| launcher::leaves_tree(&words))
}

/// The command that holds an engine between its start and its end.
pub fn parent_command(settings: &ParentSettings) -> serde_json::Result<Vec<String>> {
    Ok(vec![sys::SELF_EXE.into(), "__server".into(), serde_json::to_string(settings)?])
}

/// What an experiment starts, as `plan` shows it: its command or its engine, in its container.
pub fn shown_command(experiment: &Experiment) -> Vec<String> {
    let launcher = experiment.container.as_deref().map(container::outline).unwrap_or_default();
    match experiment.engine.as_deref() {
        Some(engine) => server_command(&behind(launcher, engine)).unwrap_or_default(),
        None => [launcher, experiment.command.clone()].concat(),
    }
}

/// The engine, with these words before its own launcher.
pub fn behind(launcher: Vec<String>, engine: &Engine) -> Engine {
    Engine { launcher: [launcher, engine.launcher.clone()].concat(), ..engine.clone() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_runs_here_is_measured_here() {
        let placeholders = Placeholders { port: 1, gpus: String::new(), attempt: String::new() };
        for (engine, outside_tree, remote) in [
            (json!({"kind": "vllm", "model": "m", "launcher": ["uv", "run"]}), false, false),
            (json!({"kind": "vllm", "model": "m", "launcher": ["docker", "run", "image"]}), true, false),
            (
                json!({"kind": "vllm", "model": "m", "launcher": ["ssh", "-L{port}:localhost:{port}", "b"]}),
                true,
                true,
            ),
            (json!({"kind": "openai", "url": "http://localhost:8000"}), true, false),
            (json!({"kind": "openai", "url": "https://llm.example/v1"}), true, true),
        ] {
            let engine: Engine = serde_json::from_value(engine).unwrap();
            let lowered = lower(HarnessJob {
                engine: engine.clone(),
                workload: Workload::default(),
                placeholders: placeholders.clone(),
                root: ".".into(),
                server: None,
                is_searched: false,
                probe: false,
                limits: Vec::new(),
                cycles: 1,
                own_names: Vec::new(),
                heat_up_seconds: None,
            });
            assert_eq!((lowered.outside_tree, is_remote(&engine)), (outside_tree, remote), "{engine:?}");
        }
    }
}
