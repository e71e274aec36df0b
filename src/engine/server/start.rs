//! Has the engine started, with the files and the paths that its command line needs.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};

use super::link::Server;
use crate::engine::attempt::AttemptFiles;
use crate::engine::endpoint::Endpoint;
use crate::engine::placeholders::Placeholders;
use crate::engine::preset::{self, Launch};
use crate::process;
use crate::record::text;
use crate::study::{Engine, EngineKind};

/// The host had no room for another process, which is no fault of the experiment's.
#[derive(Debug)]
pub struct HostShortage(String);

impl std::fmt::Display for HostShortage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// Returns when the engine was started.
pub fn start(
    engine: &Engine,
    launch: Launch,
    placeholders: &Placeholders,
    server: &Server,
    endpoint: &Endpoint,
    attempt: &AttemptFiles,
) -> Result<f64> {
    let mut words = placeholders.fill(&launch.words);
    if let Some(word) = words.iter_mut().find(|word| *word == preset::TENSORRT_OPTIONS_FILE) {
        *word = word.replace("{attempt_dir}", &attempt.dir.to_string_lossy());
        fs::write(&word, format!("{}\n", preset::tensorrt_options(engine)))
            .with_context(|| format!("cannot write {word}"))?;
    }
    attempt.say(&endpoint.redact(&text::shell_words(&words)));
    let program = words.first().cloned().unwrap_or_default();
    let env = launch.env.into_iter().map(|(name, value)| (name, placeholders.fill_word(&value))).collect();
    server.start(words, env)?.map_err(|error| cannot_start(engine, &program, &error))
}

fn cannot_start(engine: &Engine, program: &str, error: &io::Error) -> anyhow::Error {
    if let Some(fix) = process::host_shortage(error) {
        return anyhow!(HostShortage(format!("cannot start `{program}`: {error}; {fix}")));
    }
    let hint = preset::of(engine.kind).install_hint;
    match error.kind() {
        io::ErrorKind::NotFound if engine.launcher.is_empty() && !hint.is_empty() => {
            anyhow!(
                "`{program}` was not found on PATH; install it (`{hint}`), or give a `launcher` that has it"
            )
        }
        io::ErrorKind::NotFound => anyhow!("`{program}` was not found; install it, or correct its path"),
        _ => anyhow!("cannot start `{program}`: {error}"),
    }
}

/// The study's own options file for TensorRT-LLM, if it leaves the prefix cache on unasked.
pub fn file_that_leaves_cache_on(engine: &Engine) -> Option<&str> {
    let turns_off =
        |options: String| options.to_lowercase().replace([' ', '"'], "").contains("enable_block_reuse:false");
    let own = preset::own_tensorrt_options(engine).filter(|_| !engine.prefix_cache);
    own.filter(|file| fs::read_to_string(file).is_ok_and(|options| !turns_off(options)))
}

/// A model's path starts from the study's folder, even where the experiment has a `cwd` of its own.
pub fn with_model_located(engine: &Engine, root: &Path) -> Engine {
    let mut engine = engine.clone();
    let is_path = engine.kind != EngineKind::Openai;
    if let Some(model) = engine.model.as_mut().filter(|model| is_path && !Path::new(model).exists()) {
        let located = root.join(&model);
        if located.exists() {
            *model = located.to_string_lossy().into_owned();
        }
    }
    engine
}
