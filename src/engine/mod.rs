//! Engines and their workloads.
//!
//! An engine experiment lowers to an ordinary command, `llem __engine JOB`. That harness starts the
//! server, sends the load, and reports through the marks and metrics that any command may use.

mod attempt;
mod clock;
mod endpoint;
mod harness;
mod key;
mod launcher;
mod load;
mod phases;
mod placeholders;
mod preset;
mod records;
mod server;
mod workload;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use harness::harness_main;
pub use placeholders::Placeholders;
pub use workload::check_files;

use crate::study::{Engine, Workload};
use crate::sys;

/// All that the harness needs to know: its one argument, as JSON.
#[derive(Serialize, Deserialize)]
struct Job {
    engine: Engine,
    workload: Workload,
    placeholders: Placeholders,
    /// The study's folder, where relative paths start.
    root: String,
}

pub struct Lowered {
    pub command: Vec<String>,
    /// The engine is no descendant of the command, so the tree's CPU time and memory are not its own.
    pub outside_tree: bool,
    /// The engine is on another host, so this one's energy is not its own.
    pub remote: bool,
}

pub fn lower(engine: &Engine, workload: &Workload, placeholders: &Placeholders, root: &Path) -> Lowered {
    let job = Job {
        engine: engine.clone(),
        workload: workload.clone(),
        placeholders: placeholders.clone(),
        root: root.to_string_lossy().into_owned(),
    };
    // Every path in a job came from text, so it always serialises.
    let job = serde_json::to_string(&job).unwrap_or_default();
    let server = server_command(engine);
    let at_remote_url = engine.url.as_deref().is_some_and(|url| endpoint::is_remote(url, &sys::hostname()));
    Lowered {
        command: vec![sys::SELF_EXE.into(), "__engine".into(), job],
        outside_tree: server.as_deref().is_none_or(launcher::leaves_tree),
        remote: at_remote_url || server.as_deref().is_some_and(launcher::leaves_host),
    }
}

/// The command line that starts the engine, with its placeholders unfilled. None for a `url`.
pub fn server_command(engine: &Engine) -> Option<Vec<String>> {
    engine.url.is_none().then(|| preset::launch(engine).words)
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
            let lowered = lower(&engine, &Workload::default(), &placeholders, Path::new("."));
            assert_eq!((lowered.outside_tree, lowered.remote), (outside_tree, remote), "{engine:?}");
        }
    }
}
