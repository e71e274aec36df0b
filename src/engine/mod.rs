//! Engines and their workloads.
//!
//! An engine experiment lowers to an ordinary command, `llem __engine JOB`. That harness starts the
//! server, sends the load, and reports through the marks and metrics that any command may use.

mod attempt;
mod clock;
mod endpoint;
mod harness;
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
    Lowered {
        command: vec![sys::SELF_EXE.into(), "__engine".into(), job],
        outside_tree: server_command(engine).is_none_or(|words| launcher::leaves_tree(&words)),
        remote: engine.url.as_deref().is_some_and(|url| endpoint::is_remote(url, &sys::hostname())),
    }
}

/// The command line that starts the engine, with its placeholders unfilled. None for a `url`.
pub fn server_command(engine: &Engine) -> Option<Vec<String>> {
    engine.url.is_none().then(|| preset::launch(engine).words)
}
