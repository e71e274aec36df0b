//! What differs between engines: how each is started, asked whether it is ready, and sent a request.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::launcher;
use crate::study::{Engine, EngineKind, Workload};

/// TensorRT-LLM takes this setting from a file only.
pub const TENSORRT_CACHE_OFF: &str = "kv_cache_config: {enable_block_reuse: false}";
pub const TENSORRT_OPTIONS_FILE: &str = "{attempt_dir}/trtllm-options.yaml";
const TENSORRT_OPTIONS_FLAGS: [&str; 2] = ["--extra_llm_api_options", "--config"];
/// Flags that older versions forget when the options file has `kv_cache_config`, with their keys in it.
const TENSORRT_CACHE_FLAGS: [(&str, &str); 3] = [
    ("--kv_cache_free_gpu_memory_fraction", "free_gpu_memory_fraction"),
    ("--free_gpu_memory_fraction", "free_gpu_memory_fraction"),
    ("--kv_cache_dtype", "dtype"),
];

pub struct Preset {
    pub name: &'static str,
    /// None: the list of models.
    pub ready_path: Option<&'static str>,
    /// Paths that may answer with the version, in the order in which to ask.
    pub version_paths: &'static [&'static str],
    /// Prints the version, where no path does.
    pub version_command: &'static [&'static str],
    pub install_hint: &'static str,
    /// A POST to it empties the prefix cache.
    pub clear_cache_path: Option<&'static str>,
}

pub fn of(kind: EngineKind) -> Preset {
    let healthy = |name, version_paths, version_command, install_hint| Preset {
        name,
        ready_path: Some("/health"),
        version_paths,
        version_command,
        install_hint,
        clear_cache_path: None,
    };
    match kind {
        EngineKind::LlamaCpp => healthy(
            "llama.cpp",
            &["/props"],
            &["llama-server", "--version"],
            "micromamba install -c conda-forge llama.cpp",
        ),
        EngineKind::Vllm => healthy("vLLM", &["/version"], &["vllm", "--version"], "pip install vllm"),
        EngineKind::Sglang => Preset {
            clear_cache_path: Some("/flush_cache"),
            ..healthy("SGLang", &["/server_info", "/get_server_info"], &[], "pip install sglang")
        },
        EngineKind::TensorrtLlm => healthy("TensorRT-LLM", &["/version"], &[], "pip install tensorrt_llm"),
        EngineKind::Transformers => healthy(
            "transformers",
            &[],
            &["transformers", "version"],
            "pip install torch 'transformers[serving]'",
        ),
        EngineKind::Ollama => Preset {
            ready_path: Some("/api/version"),
            ..healthy("Ollama", &["/api/version"], &[], "micromamba install -c conda-forge ollama")
        },
        EngineKind::Openai => Preset {
            ready_path: None,
            ..healthy("the server", &["/version", "/props", "/api/version"], &[], "")
        },
    }
}

/// How to start an engine, with placeholders unfilled.
pub struct Launch {
    pub words: Vec<String>,
    pub env: Vec<(String, String)>,
}

pub fn launch(engine: &Engine) -> Launch {
    let host = launcher::listen_address(&engine.launcher);
    let mut words = engine.launcher.clone();
    let ollama_host = format!("{host}:{{port}}");
    let env: &[(&str, &str)] = match engine.kind {
        EngineKind::Ollama => &[
            ("OLLAMA_HOST", &ollama_host),
            ("OLLAMA_KEEP_ALIVE", "-1"),
            // Pruning at start-up would delete what another Ollama on this host is downloading.
            ("OLLAMA_NOPRUNE", "1"),
            ("OLLAMA_NO_CLOUD", "1"),
            ("DO_NOT_TRACK", "1"),
        ],
        EngineKind::Openai => &[],
        _ => &[("DO_NOT_TRACK", "1")],
    };
    let mut env: Vec<(String, String)> =
        env.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    if !env.is_empty()
        && (launcher::is_container(&engine.launcher) || launcher::leaves_tree(&engine.launcher))
    {
        words.push("env".into());
        words.extend(env.drain(..).map(|(name, value)| format!("{name}={value}")));
    }
    words.extend(own_words(engine, host));
    words.extend(engine.command.iter().cloned());
    let is_argument = |word: &&String| engine.kind != EngineKind::Ollama || ollama_parameter(word).is_none();
    words.extend(engine.args.iter().filter(is_argument).cloned());
    Launch { words, env }
}

/// vLLM shares its cache only among requests with one `cache_salt`. Its way to clear the cache needs dev mode,
/// which lets every local user run its workers' methods.
pub fn is_salted(engine: &Engine) -> bool {
    engine.kind == EngineKind::Vllm && engine.asks_for_prefix_cache()
}

/// Keeps this attempt from what others have left in a kept engine's cache.
pub fn salt_cache(engine: &Engine, workload: &mut Workload, attempt: &str) {
    if is_salted(engine) {
        let own = workload.extra_body.get("cache_salt").and_then(Value::as_str).unwrap_or_default();
        workload.extra_body.insert("cache_salt".into(), format!("{own}{attempt}").into());
    }
}

fn own_words(engine: &Engine, host: &str) -> Vec<String> {
    let model = engine.model.as_deref().unwrap_or_default();
    let (start, cache_off): (&[&str], &[&str]) = match engine.kind {
        EngineKind::LlamaCpp => {
            (&["llama-server", "-m", model, "--metrics"], &["--no-cache-prompt", "--cache-ram", "0"])
        }
        EngineKind::Vllm => (
            &["vllm", "serve", model, "--enable-prompt-tokens-details", "--mm-processor-cache-gb", "0"],
            &["--no-enable-prefix-caching"],
        ),
        EngineKind::Sglang => (
            &[
                "python3",
                "-m",
                "sglang.launch_server",
                "--model-path",
                model,
                "--enable-cache-report",
                "--enable-metrics",
            ],
            &["--disable-radix-cache"],
        ),
        EngineKind::TensorrtLlm => return tensorrt_words(engine, model, host),
        EngineKind::Transformers => (&["transformers", "serve", model], &[]),
        EngineKind::Ollama => return vec!["ollama".into(), "serve".into()],
        EngineKind::Openai => return Vec::new(),
    };
    // vLLM leaves it off for some models.
    let cache_on: &[&str] = if engine.kind == EngineKind::Vllm { &["--enable-prefix-caching"] } else { &[] };
    let cache = if engine.asks_for_prefix_cache() { cache_on } else { cache_off };
    [start, &["--host", host, "--port", "{port}"], cache].concat().into_iter().map(String::from).collect()
}

fn tensorrt_words(engine: &Engine, model: &str, host: &str) -> Vec<String> {
    let serve = ["trtllm-serve", model, "--host", host, "--port", "{port}"];
    let [flag, _] = TENSORRT_OPTIONS_FLAGS;
    // A container cannot see the attempt's folder, so there the file is made inside.
    let write_then_run = format!(r#"f=$(mktemp) && printf '%s\n' "$0" >"$f" && exec "$@" {flag} "$f""#);
    let options = tensorrt_options(engine);
    let words = if engine.asks_for_prefix_cache() || own_tensorrt_options(engine).is_some() {
        serve.to_vec()
    } else if launcher::is_container(&engine.launcher) {
        [&["sh", "-c", &write_then_run, &options], &serve[..]].concat()
    } else {
        [&serve[..], &[flag, TENSORRT_OPTIONS_FILE]].concat()
    };
    words.into_iter().map(String::from).collect()
}

/// The options file that llem writes. It repeats the study's own settings of the cache, which it would undo.
pub fn tensorrt_options(engine: &Engine) -> String {
    let words: Vec<&str> = engine.args.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let setting = |pair: &[&str]| {
        let (_, key) = TENSORRT_CACHE_FLAGS.iter().find(|(flag, _)| *flag == pair[0])?;
        Some((*key, pair[1].parse::<f64>().map_or_else(|_| Value::from(pair[1]), Value::from)))
    };
    let own: BTreeMap<&str, Value> = words.windows(2).filter_map(setting).collect();
    let own: String = own.iter().map(|(key, value)| format!(", {key}: {value}")).collect();
    TENSORRT_CACHE_OFF.replace('}', &format!("{own}}}"))
}

/// The options file that the study passes itself. TensorRT-LLM reads only one.
pub fn own_tensorrt_options(engine: &Engine) -> Option<&str> {
    let mut words = engine.args.iter().flat_map(|word| word.splitn(2, '='));
    let given =
        engine.kind == EngineKind::TensorrtLlm && words.any(|word| TENSORRT_OPTIONS_FLAGS.contains(&word));
    words.next().filter(|_| given)
}

pub fn ollama_parameters(engine: &Engine) -> impl DoubleEndedIterator<Item = (&str, Value)> {
    engine.args.iter().filter_map(|word| ollama_parameter(word))
}

/// `ollama serve` takes no settings, so an argument `num_thread=2` sets a parameter of the model.
fn ollama_parameter(word: &str) -> Option<(&str, Value)> {
    let (name, value) = word.split_once('=').filter(|_| !word.starts_with('-'))?;
    Some((name, serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

/// The field of a request that keeps the engine from stopping before `tokens`, if it has one.
pub fn fixed_length_field(kind: EngineKind, tokens: u32) -> Option<(&'static str, Value)> {
    match kind {
        EngineKind::Ollama => None,
        EngineKind::Transformers => {
            Some(("generation_config", json!({ "min_new_tokens": tokens }).to_string().into()))
        }
        _ => Some(("ignore_eos", true.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(engine: Value) -> String {
        launch(&serde_json::from_value(engine).unwrap()).words.join(" ")
    }

    #[test]
    fn the_studys_arguments_come_last_so_that_they_win() {
        assert_eq!(
            line(json!({"kind": "llama_cpp", "model": "m", "launcher": ["nice"], "args": ["-t", "2"]})),
            "nice llama-server -m m --metrics --host 127.0.0.1 --port {port} --no-cache-prompt --cache-ram 0 -t 2"
        );
    }

    #[test]
    fn the_prefix_cache_is_off_unless_asked_for() {
        for (kind, off) in [
            ("llama_cpp", "--no-cache-prompt"),
            ("vllm", "--no-enable-prefix-caching"),
            ("sglang", "--disable-radix-cache"),
            ("tensorrt_llm", "--extra_llm_api_options"),
        ] {
            assert!(line(json!({"kind": kind, "model": "m"})).contains(off));
            assert!(!line(json!({"kind": kind, "model": "m", "prefix_cache": true})).contains(off));
        }
        let by_flag = json!({"kind": "vllm", "model": "m", "args": ["--enable-prefix-caching"]});
        assert!(!line(by_flag).contains("--no-enable"));
    }

    #[test]
    fn ollamas_settings_are_carried_into_a_container() {
        let launcher = ["docker", "run", "-p", "{port}:{port}", "img"];
        let line = line(json!({"kind": "ollama", "model": "m", "launcher": launcher, "args": ["num_ctx=8"]}));
        assert!(
            line.contains("img env OLLAMA_HOST=0.0.0.0:{port} ") && line.ends_with(" ollama serve"),
            "{line}"
        );
    }
}
