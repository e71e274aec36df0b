//! Which engines cannot be kept from one run to the next.

use super::{Engine, EngineKind, Experiment};

impl Engine {
    /// By the field, or by the engine's own flag for it.
    pub fn asks_for_prefix_cache(&self) -> bool {
        let turns_on = |word: &String| matches!(word.as_str(), "--enable-prefix-caching" | "--cache-prompt");
        self.prefix_cache || self.args.iter().any(turns_on)
    }
}

/// Why the experiment's engine must start again for each run, whatever `keep_engine` says.
pub fn restart_reason(experiment: &Experiment) -> Option<&'static str> {
    let engine = experiment.own_engine()?;
    let requests_ask_for_cache = experiment
        .workload
        .as_ref()
        .is_some_and(|workload| workload.extra_body.get("cache_prompt").is_some_and(|asks| asks == true));
    match engine.kind {
        _ if experiment.cleanup.iter().any(|word| word.contains("{attempt}")) => {
            Some("its `cleanup` names the server by {attempt}, and so may end it")
        }
        EngineKind::Ollama => {
            Some("Ollama's prompt cache cannot be turned off, and only a restart clears it")
        }
        EngineKind::Vllm | EngineKind::Sglang => None,
        _ if engine.asks_for_prefix_cache() || requests_ask_for_cache => {
            Some("its prefix cache is on, and only a restart clears it")
        }
        _ => None,
    }
}
