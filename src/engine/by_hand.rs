//! How to start an engine as llem does, for someone who does it without llem.

use std::path::Path;

use super::preset;
use crate::study::{Engine, EngineKind};

/// Stands for the path of `ByHand::file`, as `{port}` does for the port.
pub const FILE: &str = "{llem-file}";
const OLLAMA_MODEL: &str = "llem-best";

/// With placeholders unfilled.
pub struct ByHand {
    pub words: Vec<String>,
    pub env: Vec<(String, String)>,
    /// The content of a file that a command reads.
    pub file: Option<String>,
    /// A command that succeeds once the engine answers, and one to run then, which gives it its model.
    pub once_ready: Option<[Vec<String>; 2]>,
    /// The name by which to ask for the model, if not the study's.
    pub served_as: Option<&'static str>,
}

/// `root` is the study's folder, where a model's path starts.
pub fn by_hand(engine: &Engine, root: &Path) -> ByHand {
    let mut engine = engine.clone();
    let located = engine.model.as_ref().map(|model| root.join(model));
    if let Some(path) = located.filter(|path| engine.kind != EngineKind::Openai && path.exists()) {
        engine.model = Some(path.to_string_lossy().into_owned());
    }
    let preset::Launch { mut words, env } = preset::launch(&engine);
    let (mut file, mut once_ready, mut served_as) = (None, None, None);
    if let Some(word) = words.iter_mut().find(|word| *word == preset::TENSORRT_OPTIONS_FILE) {
        (*word, file) = (FILE.into(), Some(preset::tensorrt_options(&engine)));
    }
    if let Some(model) = engine.model.as_ref().filter(|_| engine.kind == EngineKind::Ollama) {
        let client = words.iter().take(words.iter().rposition(|word| word == "serve").unwrap_or_default());
        let ollama =
            |rest: &[&str]| client.clone().cloned().chain(rest.iter().map(|&word| word.into())).collect();
        let lines =
            preset::ollama_parameters(&engine).map(|(name, value)| format!("\nPARAMETER {name} {value}"));
        file = Some(format!("FROM {model}{}", lines.collect::<String>()));
        once_ready = Some([ollama(&["list"]), ollama(&["create", OLLAMA_MODEL, "-f", FILE])]);
        served_as = Some(OLLAMA_MODEL);
    }
    ByHand { words, env, file, once_ready, served_as }
}
