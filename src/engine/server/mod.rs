//! The engine's process: started as our child, watched, and ended with all that it started.

mod log;
pub mod ollama;
mod ready;
mod tree;
mod version;

use std::cell::Cell;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::Signal;

pub use log::LOG_FILE;
use log::Log;
pub use ready::wait_until_ready;
pub use version::{ask_version, print_version};

use super::attempt::Attempt;
use super::endpoint::Endpoint;
use super::{Placeholders, preset};
use crate::record::text;
use crate::study::{Engine, EngineKind};
use crate::sys::{self, Reaped};

pub struct Server {
    pub log: Log,
    name: &'static str,
    port: u16,
    pid: i32,
    exit: Cell<Option<ExitStatus>>,
}

impl Server {
    pub fn start(
        engine: &Engine,
        placeholders: &Placeholders,
        attempt: &Attempt,
        endpoint: &Endpoint,
    ) -> Result<Self> {
        let port = placeholders.port;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("port {port} was taken before the engine could start; run the experiment again")
        })?;
        // Workers that outlive their leader then stay ours to find, end and account for.
        nix::sys::prctl::set_child_subreaper(true)?;
        let launch = preset::launch(engine);
        let words = with_options_file(engine, placeholders.fill(&launch.words), attempt)?;
        let (program, args) = words.split_first().context("the engine has no command")?;
        attempt.say(&endpoint.redact(&text::shell_words(&words)));
        let (log, output) = Log::create(&attempt.dir, endpoint.key())?;
        let mut command = Command::new(program);
        command.args(args).envs(launch.env.iter().map(|(name, value)| (name, placeholders.fill_word(value))));
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child = command.spawn().map_err(|error| cannot_start(engine, program, &error))?;
        Ok(Self {
            log,
            name: preset::of(engine.kind).name,
            port,
            pid: child.id() as i32,
            exit: Cell::new(None),
        })
    }

    /// How the engine ended, if it has. A command that leaves a daemon behind and exits 0 lives on in it.
    pub fn death(&self) -> Option<String> {
        let any_left = loop {
            match sys::reap() {
                Reaped::Child { pid, status, .. } if pid == self.pid => self.exit.set(Some(status)),
                Reaped::Child { .. } => {}
                Reaped::NoneEnded => break true,
                Reaped::NoChildren => break false,
            }
        };
        let status = self.exit.get().filter(|status| !(status.success() && any_left))?;
        let how = match status.signal().map(Signal::try_from) {
            Some(Ok(Signal::SIGKILL)) => "was killed by SIGKILL, as when the machine is out of memory".into(),
            Some(Ok(signal)) => format!("was killed by {signal}"),
            _ => format!("exited with status {}", status.code().unwrap_or(-1)),
        };
        Some(format!("{} {how}", self.name))
    }

    pub fn stop(self) {
        tree::end_descendants();
        self.log.close();
    }
}

fn cannot_start(engine: &Engine, program: &str, error: &io::Error) -> anyhow::Error {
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

/// Writes the file that turns TensorRT-LLM's cache off, or checks the study's own.
fn with_options_file(engine: &Engine, mut words: Vec<String>, attempt: &Attempt) -> Result<Vec<String>> {
    if let Some(word) = words.iter_mut().find(|word| *word == preset::TENSORRT_OPTIONS_FILE) {
        *word = word.replace("{attempt_dir}", &attempt.dir.to_string_lossy());
        fs::write(&word, format!("{}\n", preset::TENSORRT_OPTIONS))
            .with_context(|| format!("cannot write {word}"))?;
    }
    let own = preset::own_tensorrt_options(engine).filter(|_| !engine.prefix_cache);
    let turns_off =
        |options: String| options.to_lowercase().replace([' ', '"'], "").contains("enable_block_reuse:false");
    if let Some(file) = own.filter(|file| fs::read_to_string(file).is_ok_and(|options| !turns_off(options))) {
        let fix = format!("add `{}` to it, or set engine.prefix_cache", preset::TENSORRT_OPTIONS);
        attempt.warn("prefix_cache_on", format!("{file} leaves TensorRT-LLM's prefix cache on; {fix}"));
    }
    Ok(words)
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
