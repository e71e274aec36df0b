//! Which experiments can share a server.

use std::collections::HashMap;

use serde_json::json;

use crate::study::{KeepEngine, Study, restart_reason};

/// Runs that follow one another on a lane, and have the same key, are served by one start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StartKey {
    pub server: usize,
    /// Set where each cycle gets its own start.
    pub cycle: Option<u32>,
}

/// Each experiment's server, numbered from 0 in the study's order. None where no server is kept.
pub fn kept_servers(study: &Study) -> Vec<Option<usize>> {
    match study.execution.keep_engine {
        KeepEngine::Run => vec![None; study.experiments.len()],
        KeepEngine::Cycle | KeepEngine::Study => keepable_servers(study),
    }
}

/// The servers that `keep_engine` keeps when it is set.
pub fn keepable_servers(study: &Study) -> Vec<Option<usize>> {
    let mut numbers = HashMap::new();
    let servers = study.experiments.iter().map(|each| {
        each.own_engine().filter(|_| restart_reason(each).is_none())?;
        let settings = json!([each.engine, each.container, each.env, each.cwd, each.inputs]).to_string();
        let next = numbers.len();
        Some(*numbers.entry(settings).or_insert(next))
    });
    servers.collect()
}
